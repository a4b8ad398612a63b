"""Every rule against its fastest pure-Python peer: `python -m benchmarks.family [RULE ...]`.

Both sides run the same recursion with the same numbers on one long float64 signal. Ours is timed through
`Filter.process` with the monitor on, as it is by default. A peer that wants a regressor matrix gets it for free.
Where no peer has the rule, the peer is the cheapest one of its kind, which has less to do.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import adafilt
import adaptfilt
import numpy as np
import padasip.filters as pa
import pydaptivefiltering as diniz
import pyroomacoustics.adaptive as pra

import momentap as mt
from benchmarks.measure import heading, row

SIZES = (4, 32, 256, 1024, 4096)
MOST_FOR_RLS = 1024
#: The least ratio that is wanted at 32 taps, and at any size.
AT_32_TAPS, AT_ANY_SIZE = 30, 2
STEP, BLOCK = 1e-5, 32

Run = Callable[[np.ndarray, np.ndarray], object]


def padasip(kind: Any, taps: int, **settings: Any) -> tuple[str, Run]:
    def run(x: np.ndarray, d: np.ndarray) -> None:
        rows = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(taps - 1), x], taps)
        kind(taps, w="zeros", **settings).run(d, rows)

    return "padasip", run


def adaptfilt_(function: Any, taps: int, *settings: Any) -> tuple[str, Run]:
    return "adaptfilt", lambda x, d: function(*(np.r_[np.zeros(taps - 1), s] for s in (x, d)), taps, *settings)


def pydaptivefiltering(kind: Any, taps: int, **settings: Any) -> tuple[str, Run]:
    return "pydaptivefiltering", lambda x, d: kind(filter_order=taps - 1, **settings).optimize(x, d)


def pyroomacoustics(kind: Any, taps: int, **settings: Any) -> tuple[str, Run]:
    def run(x: np.ndarray, d: np.ndarray) -> None:
        peer = kind(taps, **settings)
        for pair in zip(x, d, strict=True):
            peer.update(*pair)

    return "pyroomacoustics", run


def adafilt_(taps: int, block: int, **settings: Any) -> tuple[str, Run]:
    def run(x: np.ndarray, d: np.ndarray) -> None:
        peer = adafilt.FastBlockLMSFilter(max(taps, block), block, **settings)
        for xs, ds in zip(x.reshape(-1, block), d.reshape(-1, block), strict=True):
            peer.adapt(xs, ds - peer.filt(xs))

    return "adafilt", run


def contests(taps: int) -> Iterator[tuple[Any, list[tuple[str, Run]]]]:
    """Each rule, with the peers that it is compared with."""
    lms = [padasip(pa.FilterLMS, taps, mu=STEP), adaptfilt_(adaptfilt.lms, taps, STEP)]
    nlms = [padasip(pa.FilterNLMS, taps, mu=0.1), adaptfilt_(adaptfilt.nlmsru, taps, 0.1)]
    yield mt.LMS(step=STEP), lms
    yield mt.NLMS(step=0.1, eps=1e-3), [*nlms, pyroomacoustics(pra.NLMS, taps, mu=0.1)]
    yield mt.Momentum(step=STEP / 10), lms
    yield mt.Nesterov(step=STEP / 10), lms
    yield mt.AdaptiveMomentum(step=STEP), lms
    yield mt.SignError(step=STEP), [pydaptivefiltering(diniz.SignError, taps, step_size=STEP)]
    yield mt.SignData(step=STEP), [pydaptivefiltering(diniz.SignData, taps, step_size=STEP / 2)]
    yield mt.SignSign(step=STEP), [padasip(pa.FilterSSLMS, taps, mu=STEP)]
    yield mt.LMF(step=STEP), [padasip(pa.FilterLMF, taps, mu=STEP)]
    yield mt.GNGD(step=0.1, eps=1.0), [padasip(pa.FilterGNGD, taps, mu=0.1)]
    yield mt.Huber(step=0.1, eps=1e-3, threshold=0.1), nlms
    yield mt.IPNLMS(step=0.1, eps=1e-3), nlms
    projection = [padasip(pa.FilterAP, taps, order=4, mu=0.1), adaptfilt_(adaptfilt.ap, taps, 0.1, 4)]
    yield mt.AffineProjection(order=4, step=0.1, eps=1e-3), projection
    if taps <= MOST_FOR_RLS:
        settings = {"forgetting_factor": 0.9999, "delta": 1.0}
        peers = [padasip(pa.FilterRLS, taps, mu=0.9999, eps=1.0)] if taps <= 32 else []  # Its work is cubic.
        peers += [pydaptivefiltering(diniz.RLSAlt, taps, **settings), pyroomacoustics(pra.RLS, taps, lmbd=0.9999)]
        yield mt.RLS(forgetting=0.9999, delta=1.0), peers
    summed = [
        pyroomacoustics(pra.BlockLMS, taps, mu=STEP, L=BLOCK),
        adafilt_(taps, BLOCK, stepsize=0, normalized=False),
    ]
    yield mt.BlockLMS(step=STEP, block=BLOCK), summed
    rule = mt.PBFDAF(step=0.1, eps=1e-3)
    yield rule, [adafilt_(taps, mt.Filter(taps, rule).latency, stepsize=0.01)]


def nanoseconds(run: Run, x: np.ndarray, d: np.ndarray, count: int) -> float:
    """CPU time a sample: the best of three runs, each of at least `count` samples and 20 ms."""
    times: list[float] = []
    while len(times) < 3:
        start = time.process_time()
        run(x[:count], d[:count])
        elapsed = time.process_time() - start
        if times or elapsed > 0.02 or count == len(x):
            times.append(elapsed)
        else:
            count = min(2 * count, len(x))
    return 1e9 * min(times) / count


def main(names: list[str]) -> int:
    rng, rows, missed = np.random.default_rng(0), dict[str, list[str]](), []
    x = rng.standard_normal(1 << 19)
    d = np.convolve(x, [0.5, -0.3, 0.1], "full")[: len(x)] + 0.01 * rng.standard_normal(len(x))
    warnings.simplefilter("ignore")
    for taps in SIZES:
        for rule, peers in contests(taps):
            if names and rule.name not in names:
                continue
            f = mt.Filter(taps, rule)
            least = 64 if f.config.work > 1e5 else 1024
            f.process(x[: 16 * least], d[: 16 * least])
            ours = nanoseconds(f.process, x, d, 16 * least)
            theirs, peer = min((nanoseconds(run, x, d, least), name) for name, run in peers)
            rows.setdefault(rule.name, []).append(f"{ours:,.0f} ({theirs / ours:.0f}×{f', {peer}' * (taps == 32)})")
            if theirs < ours * (AT_32_TAPS if taps == 32 else AT_ANY_SIZE):
                missed.append(f"{rule.name} at {taps} taps")
    heading("ns a sample (times as fast as the peer)", *(f"{taps} taps" for taps in SIZES))
    for name, cells in rows.items():
        row(name, *cells, *[""] * (len(SIZES) - len(cells)))
    print(f"\nUnder {AT_32_TAPS}× at 32 taps or {AT_ANY_SIZE}× elsewhere: {', '.join(missed) or 'none'}.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
