"""`Filter.process` against C loops and other libraries: `python -m benchmarks.kernels [PART ...]`."""

import subprocess
import sys
from functools import partial

import cmsisdsp
import numpy as np
import padasip.filters as pa
import pyroomacoustics.adaptive as pra

import momentap as mt
from benchmarks import baseline, family
from benchmarks.measure import heading, race, row, run_parts
from tests.filters.engine.twins import largest_difference
from tests.filters.signals import system

SIZES = (4, 16, 37, 64, 128, 256, 512, 1200, 5000, 20000)
FEW_SIZES = (16, 64, 256, 1024, 4096)


def signals(taps, dtype="float64"):
    """Enough samples for some milliseconds, in whole 160-sample calls."""
    count = 160 * (1600 if taps <= 256 else 400 if taps < 2000 else 100)
    return [signal.astype(dtype) for signal in system(count, min(taps, 64))[:2]]


def rules(taps):
    """Each rule in its textbook form, with the second number that its C loop takes."""
    step = 0.02 / taps
    yield mt.LMS(step=step), 0
    yield mt.NLMS(step=0.1, eps=1e-3), 1e-3
    yield mt.Momentum(step=step / 10, momentum=0.9), 0.9
    yield mt.AdaptiveMomentum(step=step, offset=10 * taps), 10 * taps


def against_c(taps, dtype):
    x, d = signals(taps, dtype)
    for rule, other in rules(taps):
        f, loop = (
            mt.Filter(taps, rule, dtype=dtype, monitor=False),
            baseline.loop(rule.name, x, d, taps, rule.step, other),
        )
        gap = np.abs(f.process(x, d)[1] - loop()).max()
        assert gap < (1e-9 if dtype == "float64" else 0.02), f"the C loop of {rule.name} differs by {gap}"
        ours, theirs = race(partial(f.process, x, d), loop)
        yield f"{1e9 * ours / len(d):.1f} ({theirs / ours:.2f}×)"


def loops():
    for dtype in ("float64", "float32"):
        heading(f"{dtype} taps", "LMS", "NLMS", "Momentum", "Adaptive momentum")
        for taps in SIZES:
            row(f"{taps:,}", *against_c(taps, dtype))
        peak = baseline.peak(dtype)
        print(f"\nns a sample (times as fast as C). The peak is {peak() / race(peak)[0] / 1e9:.0f} multiply-adds a ns.")


def cmsis(taps):
    def run(x, d):
        instance, state = cmsisdsp.arm_lms_instance_f32(), np.zeros(taps + len(x) - 1, np.float32)
        cmsisdsp.arm_lms_init_f32(instance, taps, np.zeros(taps, np.float32), state, family.STEP)
        cmsisdsp.arm_lms_f32(instance, x.astype(np.float32), d.astype(np.float32), np.zeros(len(x), np.float32))

    return "cmsisdsp (C, float32)", run


def peers():
    columns = []
    for taps in FEW_SIZES:
        (x, d), f = signals(taps), mt.Filter(taps, mt.LMS(step=family.STEP), monitor=False)
        others = [
            family.padasip(pa.FilterLMS, taps, mu=family.STEP),
            family.adaptfilt_(family.adaptfilt.lms, taps, family.STEP),
            family.pyroomacoustics(pra.NLMS, taps, mu=0.1),
            family.adafilt_(taps, 1, stepsize=family.STEP, normalized=False),
            cmsis(taps),
        ]
        ours = race(partial(f.process, x, d))[0] * 1e9 / len(d)
        columns.append({name: f"{family.nanoseconds(run, x, d, 256) / ours:,.0f}×" for name, run in others})
    heading("LMS is this much faster than", *(f"{taps:,} taps" for taps in FEW_SIZES))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def each(process, *columns):
    """A function that makes one call for each row of the columns."""
    pieces = list(zip(*columns, strict=True))

    def run():
        for piece in pieces:
            process(*piece)

    return run


def calls():
    heading("Taps", "LMS, ns", "160 a call, µs more", "Default, ns", "160 a call, µs more", "Monitor, ns more")
    for taps in FEW_SIZES:
        x, d = signals(taps)
        textbook, bare = mt.Filter(taps, mt.LMS(step=0.02 / taps), monitor=False), mt.Filter(taps, monitor=False)
        whole = [partial(f.process, x, d) for f in (textbook, bare, mt.Filter(taps))]
        framed = [each(f.process, x.reshape(-1, 160), d.reshape(-1, 160)) for f in (textbook, bare)]
        lms, default, watched, lms_framed, default_framed = race(*whole, *framed, rounds=15) * 1e9 / len(d)
        figures = lms, 0.16 * (lms_framed - lms), default, 0.16 * (default_framed - default), watched - default
        row(f"{taps:,}", *(f"{figure:.1f}" for figure in figures))

    x, d = (signal[:10_000] for signal in signals(64))
    regressors = np.lib.stride_tricks.sliding_window_view(np.pad(x, (63, 0)), 64)
    contestants = {
        "momentap, default": each(mt.Filter(64).process, x, d),
        "momentap, LMS": each(mt.Filter(64, mt.LMS(step=1e-3)).process, x, d),
        "padasip, given its regressor": each(pa.FilterLMS(64, mu=1e-3).adapt, d, regressors),
        "pyroomacoustics": each(pra.NLMS(64).update, x, d),
    }
    heading("One sample a call, 64 taps", "µs")
    for name, seconds in zip(contestants, race(*contestants.values()), strict=True):
        row(name, f"{1e6 * seconds / len(d):.2f}")


def silence():
    heading("Time against that of signal", "Zeros", "Denormal samples", "Fading weights")
    for taps, dtype in ((64, "float32"), (64, "float64"), (4096, "float32"), (4096, "float64")):
        (x, d), tiny = signals(taps, dtype), np.finfo(dtype).tiny / 100
        inputs = (x, d), (0 * x, 0 * d), (tiny * x, tiny * d), (x, 0 * d)
        filters = [mt.Filter(taps, mt.Momentum(step=0.02 / taps), dtype=dtype) for _ in inputs]
        for f in filters:
            f.process(x, d)
        usual, *others = race(*(partial(f.process, *pair) for f, pair in zip(filters, inputs, strict=True)))
        row(f"Momentum, {taps:,} taps, {dtype}", *(f"{other / usual:.2f}" for other in others))


def start():
    first_output = "import momentap, os; momentap.Filter(64).process([1], [1]); os._exit(0)"
    commands = {
        "`momentap --help`": ["-m", "momentap_client.cli", "--help"],
        "Import, `Filter(taps=64)` and first output": ["-c", first_output],
    }
    heading("From launch, with kernels in the cache", "s")
    for name, arguments in commands.items():
        run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        row(name, f"{race(run, rounds=5)[0]:.2f}")


def exactness():
    heading("1,037 taps, 10⁷ samples", "Largest gap between the two engines")
    for rule in [*(rule for rule, _ in rules(1037)), mt.NLMS(), mt.Momentum(), mt.AdaptiveMomentum()]:
        row(f"`{rule!r}`", f"{largest_difference(rule, 1037, 10**7, seed=0):.0e}")


if __name__ == "__main__":
    run_parts(__doc__, loops, peers, calls, silence, start, exactness)
