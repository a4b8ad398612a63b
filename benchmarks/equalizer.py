"""The equaliser against a fused C loop of the same rule, and what short calls and acquisition cost."""

import ctypes

import numpy as np

import momentap as mt
from benchmarks.baseline import library
from benchmarks.measure import heading, race, row, run_parts
from momentap.constellations import constellation
from momentap.jit.vectors import aligned

SYMBOLS, STEP = 32_768, 0.05


def link(samples, dtype="complex128"):
    """16-QAM through a channel whose eye is open, so that both contestants can start from a single tap."""
    rng = np.random.default_rng(0)
    sent = rng.choice(constellation("qam16").points, SYMBOLS)
    x = np.convolve(np.repeat(sent, samples), [1, 0.03j, 0.02])[: SYMBOLS * samples]
    x = x * np.exp(2j * np.pi * np.arange(len(x)) / len(x)) + 0.02 * rng.standard_normal((len(x), 2)) @ [1, 1j]
    return sent, x.astype(dtype)


def equalizer(samples=1, **settings):
    return mt.Filter.preset("equalize", constellation="qam16", samples_per_symbol=samples, **settings)


def c_loop(x, taps, samples):
    """All memory is ready beforehand, and x is already split into its parts."""
    real, size = x.real.dtype, taps * samples
    function = library(real.name, "equalizer").equalize
    function.argtypes, function.restype = [ctypes.c_void_p] * 5 + [ctypes.c_long] * 3 + [ctypes.c_double] * 2, None
    parts = [np.pad(part, (size - samples, samples)) for part in (x.real, x.imag)]
    w, out = aligned((2, size), real), aligned((SYMBOLS, 2), x.dtype)

    def run():
        w[:] = 0
        w[0, -samples] = 1
        function(*(array.ctypes.data for array in (*parts, *w, out)), SYMBOLS, size, samples, STEP, 4)
        return out[:, 0]

    return run


def long_calls():
    heading("Type", "Samples a symbol", "Taps", "momentap, ns a symbol", "C", "Speed over C")
    for dtype in ("complex128", "complex64"):
        for samples, taps in ((1, 16), (1, 32), (1, 64), (2, 24)):
            x, f = link(samples, dtype)[1], equalizer(samples, taps=taps, dtype=dtype)
            f.weights = np.eye(1, taps * samples).reshape(f.weights.shape)
            rival = c_loop(x, taps, samples)
            np.testing.assert_allclose(f.process(x)[0], rival(), atol=1e-8 if dtype == "complex128" else 1e-3)
            ours, theirs = race(lambda f=f, x=x: f.process(x), rival, rounds=100) / SYMBOLS * 1e9
            row(dtype, samples, taps, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}")


def short_calls():
    sent, x = link(1)
    f = equalizer()
    f.process(x, sent)
    heading("Symbols a call", "µs a call")
    for size in (1, 16, 256):
        pieces = x.reshape(-1, size)[:128]
        row(size, f"{race(lambda pieces=pieces: [f.process(piece) for piece in pieces])[0] / len(pieces) * 1e6:.1f}")


def acquisition():
    sent, x = link(1)
    noise = np.random.default_rng(0).standard_normal((SYMBOLS, 2)) @ [1, 1j]
    heading("A new filter takes", "ms")
    for job, signals in {
        "300 known symbols": (x[:300], sent[:300]),
        "2,048 symbols, blind": (x[:2048],),
        f"{SYMBOLS:,} samples of noise": (noise,),
    }.items():
        row(job, f"{race(lambda signals=signals: equalizer().process(*signals), rounds=3)[0] * 1e3:.1f}")


if __name__ == "__main__":
    run_parts(__doc__, long_calls, short_calls, acquisition)
