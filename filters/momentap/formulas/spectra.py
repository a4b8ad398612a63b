"""R and S from power spectra, for signals that are described and not recorded.

A spectrum is sampled evenly around the whole circle, in the order of `numpy.fft.fft`, and its mean is the
signal's power. A number stands for white noise of that power.
"""

import numpy as np
from numpy.typing import ArrayLike

from momentap.errors import InputError
from momentap.formulas.arrays import Array, numbers
from momentap.formulas.moments import toeplitz


def power_spectrum(b: ArrayLike = 1.0, a: ArrayLike = 1.0, points: int = 1 << 14) -> Array:
    """Return the spectrum of `scipy.signal.lfilter(b, a, noise)` for white noise of unit power."""
    zeros, poles = np.atleast_1d(numbers(b, "b")), np.atleast_1d(numbers(a, "a"))
    if points < max(len(zeros), len(poles)):
        raise InputError(f"{points} points are fewer than the filter's coefficients")
    return np.asarray(np.abs(np.fft.fft(zeros, points) / np.fft.fft(poles, points)) ** 2)


def input_covariance_from_spectrum(spectrum: ArrayLike, taps: int) -> Array:
    """Return R for a delay line fed with this spectrum."""
    return toeplitz(_lags(_sampled(spectrum, taps), taps))


def gradient_covariance_from_spectra(
    spectrum: ArrayLike, noise_spectrum: ArrayLike, taps: int, error: ArrayLike | None = None
) -> Array:
    """Return S for noise that is independent of the input: the Toeplitz matrix of the spectra's product.

    With `error` = w − w*, return S(w) for a real Gaussian input. Away from the optimum the filter's own
    error is noise too, and this S drives the spread on the way there.
    """
    x, v = numbers(spectrum, "the spectrum"), numbers(noise_spectrum, "the noise spectrum")
    if x.size != v.size and min(x.size, v.size) > 1:
        raise InputError(f"the spectra must have the same number of points, not {x.size} and {v.size}")
    product = _sampled(x * v, taps)
    if error is None:
        return toeplitz(_lags(product, taps))
    leak = x * np.fft.fft(numbers(error, "error"), len(product))
    # Isserlis' theorem pairs the four Gaussian factors in two ways, for a Toeplitz and a Hankel matrix.
    hankel = _lags(leak**2, 2 * taps - 1)[np.add.outer(np.arange(taps), np.arange(taps))]
    return np.asarray(toeplitz(_lags(product + np.abs(leak) ** 2, taps)) + hankel)


def _sampled(spectrum: ArrayLike, taps: int) -> Array:
    values = numbers(spectrum, "the spectrum")
    if values.size == 1:
        values = np.full(2 * taps, values.item())
    if values.ndim != 1 or np.iscomplexobj(values) or (values < 0).any():
        raise InputError("a power spectrum must be one row of real values, none negative")
    if not 1 <= taps <= len(values) // 2:
        raise InputError(f"a spectrum of {len(values)} points serves 1 to {len(values) // 2} taps, not {taps}")
    return values


def _lags(spectrum: Array, count: int) -> Array:
    lags = np.fft.ifft(spectrum)[:count]
    return lags.real if np.abs(lags.imag).max() <= 1e-10 * np.abs(spectrum).mean() else lags
