"""The echo preset beside speexdsp: `python -m benchmarks.echo [PART ...]`.

All parts but `speed` need the recordings that docs/echo.md names, in the folder MOMENTAP_TEST_DATA.
"""

from functools import partial
from itertools import product

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve

import momentap as mt
from benchmarks.measure import heading, race, row, run_parts
from tests.filters import echoes
from tests.filters.echoes import RATE, ours, recordings, scores, speech, speex
from tests.filters.signals import db
from tests.support import DATA

SCORES = ("whole", "late", "double", "talker")


def compare(title, x, d, talker):
    both = np.array([scores(cancel, x, d, talker) for cancel in (ours, speex)])
    show(title, both)
    return both


def show(title, both):
    row(title, *(f"{mine:z.1f} ({theirs:z.1f})" for mine, theirs in both.T))


def clips():
    heading("Clip: momentap (speexdsp), dB", *SCORES)
    show("Mean", np.mean([compare(name[6:], *pair, speech()) for name, pair in recordings("st_ms").items()], axis=0))
    for name, pair in recordings("st_room").items():
        compare(name[3:], *pair, speech())


def mixes():
    """Read speech through measured rooms, with noise 40 dB down, a delay and a drift."""
    heading("Mix: momentap (speexdsp), dB", *SCORES)
    rng, x = np.random.default_rng(0), 0.5 * np.resize(speech("aew"), 20 * RATE)
    for path, (delay, ppm) in product(sorted(DATA.glob("rooms/*.wav")), ((0.02, 0), (0.09, -60), (0.7, 400))):
        room, rate = soundfile.read(path, always_2d=True)
        echo = fftconvolve(x, np.pad(soxr.resample(room[:, 0], rate, RATE), (round(delay * RATE), 0)))
        d = soxr.resample(echo, RATE, RATE * (1 + 1e-6 * ppm), "VHQ")[: len(x)]
        d = 0.03 * (d / d.std() + 0.01 * rng.standard_normal(len(d)))
        compare(f"{path.stem.replace('_', ' ')}, {1000 * delay:.0f} ms, {ppm} ppm", x, d, speech("axb"))


def robustness():
    heading("Case", "dB")
    for title, (of_x, of_d) in {
        "as recorded": (1, 1),
        "x 30 dB down": (0.0316, 1),
        "d 30 dB down": (1, 0.0316),
    }.items():
        each = [scores(ours, of_x * x, of_d * d, speech()) for x, d in recordings("st_ms").values()]
        row(f"Mean whole, late and double, {title}", ", ".join(f"{score:.1f}" for score in np.mean(each, axis=0)[:3]))
    worst = max(echoes.loudest_second(d, ours(x, d)) for x, d in recordings("dt_").values())
    row("e over d in the worst second of real double talk", f"{worst:z.2f}")
    rng, x, late = np.random.default_rng(0), soxr.resample(speech(), RATE, 8000), []
    for path in echoes.g168_paths():
        echo = np.convolve(x, path)[: len(x)]
        d = 0.03 * (echo / echo.std() + 0.01 * rng.standard_normal(len(x)))
        late.append(db(d[len(d) // 2 :], ours(x, d, 8000)[len(d) // 2 :]))
    row("G.168 paths at 8 kHz, noise at -40 dB, second half", f"{min(late):.1f} to {max(late):.1f}")


def stream(frames, rate, tail):
    f = mt.Filter.preset("echo", rate=rate, tail=tail)
    for x, d in frames:
        f.process(x, d)


def speed():
    heading("Rate", "Tail, ms", "momentap, ms a second", "speexdsp", "Ratio")
    for rate, tail in ((8000, 0.256), (16_000, 0.128), (16_000, 0.256), (16_000, 0.512), (48_000, 0.256)):
        x, d, _ = echoes.scene(0, seconds := 30, rate)
        frames = list(zip(*(signal.astype(np.float32).reshape(-1, rate // 100) for signal in (x, d)), strict=True))
        mine, theirs = race(partial(stream, frames, rate, tail), echoes.speex_run(x, d, rate, tail), rounds=5)
        row(
            f"{rate:,}",
            round(1000 * tail),
            *(f"{1000 * t / seconds:.1f}" for t in (mine, theirs)),
            f"{mine / theirs:.2f}",
        )


if __name__ == "__main__":
    run_parts(__doc__, speed, *((clips, mixes, robustness) if DATA.is_dir() else ()))
