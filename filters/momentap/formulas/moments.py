"""R and S estimated from recordings. `x` is (samples,) or (samples, inputs), as for a filter."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from momentap.errors import InputError
from momentap.formulas.arrays import Array, signal_pair

_CHUNK = 1 << 18  # Samples transformed at once, which bounds the working memory.


def correlation(x: ArrayLike, d: ArrayLike, taps: int) -> Array:
    """Return E conj(x[n − lag]) d[n] for lags below `taps`, shaped (taps, channels of x, channels of d).

    Every lag is divided by the whole length, so that a Toeplitz matrix of `correlation(x, x, taps)` has no
    negative eigenvalue.
    """
    x, d = signal_pair(x, d, taps)
    size = 1 << (4 * max(taps, 64) - 1).bit_length()
    span = size - taps + 1
    total = sum(
        xs.conj().transpose(2, 1, 0) @ ds.transpose(2, 0, 1)
        for xs, ds in _spectra(x, d, taps, np.ones(span), span, size)
    )
    return _lags(np.asarray(total), x, d, size, axis=0)[:taps] / len(x)


def toeplitz(lags: Array) -> Array:
    """Return a delay line's covariance matrix from its autocorrelation, (taps,) or (taps, inputs, inputs)."""
    taps = len(lags)
    blocks = lags if lags.ndim == 3 else lags[:, None, None]
    both_ways = np.concatenate([blocks[:0:-1].conj().swapaxes(1, 2), blocks])
    rows = sliding_window_view(both_ways, taps, axis=0)[..., ::-1]
    return np.array(rows.swapaxes(2, 3)).reshape(taps * blocks.shape[1], -1)


def spectral_matrices(lags: Array, points: int, smooth: bool = True) -> Array:
    """Return the spectra (points, inputs, inputs) of an autocorrelation, for at least as many points as lags.

    `smooth` applies Bohman's lag window, which keeps them positive and leaks little into weak bands.
    """
    place = np.arange(len(lags)) / len(lags)
    window = (1 - place) * np.cos(np.pi * place) + np.sin(np.pi * place) / np.pi if smooth else place**0
    half = np.fft.fft(lags * window[:, None, None], points, axis=0)
    return np.asarray(half + half.conj().swapaxes(1, 2) - lags[0])


def input_covariance(x: ArrayLike, taps: int) -> Array:
    """Return R = E conj(u) uᵀ."""
    return toeplitz(correlation(x, x, taps))


def gradient_batches(x: ArrayLike, noise: ArrayLike, taps: int, span: int | None = None) -> Iterator[Array]:
    """Yield arrays (batches, taps, inputs) of sums of conj(u) v, whose outer products add up to S.

    Each sum runs over `span` samples, by default √samples; that must exceed the lags over which x and the
    noise are both correlated. Batches overlap by half under a sine window, whose squares add to 1: its bias
    falls with the square of the span, where that of plain batch means falls only with the span.
    """
    x, v = signal_pair(x, noise, taps)
    if v.shape[1] != 1:
        raise InputError(f"the noise must be one signal, not {v.shape[1]}")
    hop = max((math.isqrt(len(x)) if span is None else span) // 2, 1)
    window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)) / math.sqrt(len(x))
    size = 1 << (2 * hop + taps - 2).bit_length()
    lead = ((hop, 0), (0, 0))  # The first samples, too, must lie under two windows.
    for xs, vs in _spectra(np.pad(x, lead), np.pad(v, lead), taps, window, hop, size):
        yield _lags(xs.conj() * vs, x, v, size, axis=2)[..., :taps].swapaxes(1, 2)


def gradient_covariance(x: ArrayLike, noise: ArrayLike, taps: int, span: int | None = None) -> Array:
    """Return S, the covariance of conj(u) v summed over all lags, where `noise` is v = d − w*·u.

    It equals σ²R only for white noise that is independent of x. This estimate assumes neither.
    """
    flat = (sums.reshape(len(sums), -1) for sums in gradient_batches(x, noise, taps, span))
    return np.asarray(sum(sums.T @ sums.conj() for sums in flat))


def _spectra(x: Array, d: Array, taps: int, window: Array, hop: int, size: int) -> Iterator[tuple[Array, Array]]:
    """Yield the transforms (batches, channels, bins) of windowed pieces of d, and of the x that they see."""
    transform = np.fft.fft if np.iscomplexobj(x) or np.iscomplexobj(d) else np.fft.rfft
    span = len(window)
    xs = sliding_window_view(np.pad(x, ((taps - 1, span - 1), (0, 0))), span + taps - 1, axis=0)[::hop]
    ds = sliding_window_view(np.pad(d, ((0, span - 1), (0, 0))), span, axis=0)[::hop]
    group = max(_CHUNK // (size * x.shape[1]), 1)
    for first in range(0, len(ds), group):
        pieces = np.pad(ds[first : first + group] * window, ((0, 0), (0, 0), (taps - 1, 0)))
        yield transform(xs[first : first + group], size), transform(pieces, size)


def _lags(products: Array, x: Array, d: Array, size: int, axis: int) -> Array:
    inverse = np.fft.ifft if np.iscomplexobj(x) or np.iscomplexobj(d) else np.fft.irfft
    return inverse(products, size, axis=axis)
