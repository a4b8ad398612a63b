"""Filtered-x NLMS against a fused C loop of the same rule, what `output` and `update` cost, and wrong models."""

import ctypes

import numpy as np
from scipy import signal

import momentap as mt
from benchmarks.baseline import library
from benchmarks.measure import heading, race, row, run_parts
from momentap.jit.vectors import aligned

SAMPLES, STEP, EPS, BLOCK = 16_384, 0.01, 1e-3, 16


def duct(taps, path_taps, dtype="float64"):
    """x, d, and a secondary path that is a delay and then a decay."""
    rng = np.random.default_rng(0)
    path = rng.standard_normal(path_taps) * np.exp(-8 * np.arange(path_taps) / path_taps)
    path[: path_taps // 8] = 0
    x = rng.standard_normal(SAMPLES)
    d = np.convolve(np.convolve(x, path), rng.standard_normal(taps // 2) / taps)[:SAMPLES]
    return x.astype(dtype), (d + 1e-3 * rng.standard_normal(SAMPLES)).astype(dtype), path


def c_loop(x, d, path, taps):
    """All memory is ready beforehand."""
    history, function = max(taps, len(path)), library(x.dtype.name, "control").filtered_x
    function.argtypes = [ctypes.c_void_p] * 7 + [ctypes.c_long] * 4 + [np.ctypeslib.as_ctypes_type(x.dtype)] * 2
    function.restype, padded = None, np.pad(x, (history, 1))
    s, filtered, played, w, e = (aligned(n, x.dtype) for n in (len(path), len(padded), len(padded), taps, len(d)))
    s[:] = path[::-1]

    def run():
        w[:] = 0
        arrays = padded, d, s, filtered, played, w, e
        function(*(array.ctypes.data for array in arrays), len(d), history, taps, len(path), STEP, EPS)
        return e

    return run


def long_calls():
    heading("Type", "Taps", "Path", "momentap, ns a sample", "With the monitor", "C", "Speed over C")
    for dtype in ("float64", "float32"):
        for taps, path_taps in ((32, 16), (128, 64), (512, 256), (2048, 256)):
            x, d, path = duct(taps, path_taps, dtype)
            rule, rival = mt.NLMS(step=STEP, eps=EPS), c_loop(x, d, path, taps)
            filters = [mt.Filter(taps, rule, secondary_path=path, dtype=dtype, monitor=on) for on in (False, True)]
            np.testing.assert_allclose(filters[0].process(x, d)[1], rival(), atol=1e-9 if dtype == "float64" else 1e-3)
            times = race(*(lambda f=f, x=x, d=d: f.process(x, d) for f in filters), rival, rounds=15) / SAMPLES * 1e9
            row(dtype, taps, path_taps, *(f"{each:.1f}" for each in times), f"{times[2] / times[0]:.2f}")


def pairs():
    """The errors are small noise, so that only the two calls are timed."""
    x, _, path = duct(512, 256)
    blocks = list(zip(x.reshape(-1, BLOCK), 1e-3 * x[::-1].reshape(-1, BLOCK).copy(), strict=True))

    def run(f):
        for samples, errors in blocks:
            f.output(samples)
            f.update(errors)

    heading("512 taps, 16 samples", "µs a pair", "With a path of 256 taps")
    nlms = mt.NLMS(step=STEP, eps=EPS)
    for name, settings in {
        "NLMS with a step, no monitor": {"rule": nlms, "monitor": False},
        "NLMS with a step": {"rule": nlms},
        "The default rule": {},
    }.items():
        filters = [mt.Filter(512, secondary_path=each, **settings) for each in (None, path)]
        times = race(*(lambda f=f: run(f) for f in filters), rounds=25)
        row(name, *(f"{each / len(blocks) * 1e6:.1f}" for each in times))


def wrong_models():
    """The default rule in a simulated duct, on low-pass noise with a floor 60 dB down."""
    rng, path = np.random.default_rng(0), signal.firwin(255, 0.5)
    x = signal.lfilter([1], [1, -1.6, 0.68], rng.standard_normal(64_000))
    d = signal.lfilter(np.convolve(path, np.r_[np.zeros(50), 1, 0, -0.5, 0.2]), 1, x)
    d += 1e-3 * d.std() * rng.standard_normal(len(d))
    models = {"Exact": path, "One sample late": np.r_[0, path], "Wrong sign": -path}
    heading("Model", "Quieter at the end, dB", "Loudest 1,000 samples over the noise, dB", "State")
    for name, model in (models | {f"Gain times {gain}": gain * path for gain in (3, 0.5, 0.3, 0.05)}).items():
        f, memory, e = mt.Filter(512, secondary_path=model), np.zeros(len(path) - 1), d.copy()
        for samples, errors in zip(x.reshape(-1, 32), e.reshape(-1, 32), strict=True):
            played, memory = signal.lfilter(path, 1, f.output(samples), zi=memory)
            errors -= played
            f.update(errors)
        levels = 10 * np.log10(np.mean(e.reshape(-1, 1000) ** 2, axis=1) / d.var())
        row(name, f"{-levels[-8:].mean():.0f}", f"{levels.max():.0f}", f.report().state)


if __name__ == "__main__":
    run_parts(__doc__, long_calls, pairs, wrong_models)
