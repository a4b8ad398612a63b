"""The frequency response and its error: the weights' jitter, the limit that noise sets, and what is not learnt yet."""

import numpy as np

from momentap.engine.memory import in_tap_order
from momentap.monitor.collect import spectra
from momentap.monitor.collect.statistics import FRAME
from momentap.monitor.estimate.estimates import Estimates
from momentap.monitor.response import Response

_LEAST_POINTS = 512  # around the circle, for a smooth curve
_SMOOTHING = 12  # independent frequencies in a local mean, which then scatters by under a third
_UNKNOWN = 0.1  # the share of the response's power that may be left to learn where it counts as excited
#: The sine taper leaks a band's power to a distance of k bins by this over k⁴, summed over both of its ends.
_LEAKAGE = 1 / 16
_HUGE = 1e150  # so that a square is finite


def response(found: Estimates) -> Response:
    config, progress = found.config, found.progress
    points = max(1 << (2 * config.taps - 1).bit_length(), _LEAST_POINTS)
    width = min(_SMOOTHING * points // config.taps, points) | 1

    def transform(vector: np.ndarray) -> np.ndarray:
        return np.fft.fft(np.nan_to_num(in_tap_order(vector, config.inputs)).astype(complex), points)

    values = transform(found.weights)
    size, moved = (
        _local_mean(np.minimum(abs(each), _HUGE) ** 2, width)
        for each in (values, transform(found.weights - found.stats.mean(0)))
    )
    shares = (found.stats.powers + 1e-300) / (found.stats.powers + 1e-300).sum()
    taught = shares[:, None] * config.inputs * _resampled(_without_leakage(found.stats.excitation), points)
    noise = (found.noise_power or found.error) * _resampled(_spectrum(found.stats.spectra[found.index, 1]), points)

    # Before anything is known, the response may be anything that could give d its power.
    gain = found.desired / (found.input * config.inputs) if min(found.input, found.desired) > 0 else 1.0
    prior = np.maximum(size, np.clip(gain, 1 / _HUGE, _HUGE))
    left = 1 / (1 + prior * progress.input_energy * taught / (config.taps * noise + 1e-300))  # as by least squares
    if found.rule.family != "rls":
        # A gradient rule learns each band at a rate that follows its power. A band that has stopped moving is learnt.
        span = max(found.oldest.time_constants / (progress.exposure or 1), 0.05)
        moving = (moved + 1e-300) / (size + 1e-300) * (2 / span) ** 2 if found.progress.settled else 1.0
        left = np.maximum(left, np.minimum(np.exp(-2 * progress.exposure * taught), moving))
    # One moment's spread is made up to the window's, unless that is taken about other weights and so holds the bias.
    covariance = 0.0 if found.is_fitted or found.known else (found.measured and found.measured.covariance) or 0.0
    jitter = moved * max(covariance / (moved.mean(axis=1).sum() or np.inf), 1)

    explained = abs(values) ** 2 * found.input * shares[:, None] * config.inputs
    explained = explained * _resampled(_spectrum(found.stats.spectra[found.index, 0]), points)
    columns = {
        "values": values,
        "deviation": np.sqrt(np.nan_to_num(jitter + prior * left, nan=_HUGE)),
        "coherence": np.nan_to_num(explained / (explained.sum(axis=0) + noise + 1e-300)),
        "excited": left < _UNKNOWN,
    }
    bins = np.arange(-points // 2, points // 2) if config.is_complex else np.arange(points // 2 + 1)
    shown = {name: each.T[bins] if config.inputs > 1 else each[0, bins] for name, each in columns.items()}
    return Response(position=found.position, frequencies=bins * ((config.rate or 1) / points), **shown)


def _spectrum(held: np.ndarray) -> np.ndarray:
    """White, until there is a frame."""
    return spectra.by_frequency(held) if held.any() else np.ones(FRAME)


def _without_leakage(held: np.ndarray) -> np.ndarray:
    """The spectrum less what strong bands may have leaked into weak ones, which would pass for excitation."""
    spectrum, distance = _spectrum(held), np.minimum(np.arange(FRAME), FRAME - np.arange(FRAME))
    kernel = np.where(distance > 1, 2 * _LEAKAGE / np.maximum(distance, 1.0) ** 4, 0)
    return np.asarray(np.maximum(spectrum - np.fft.ifft(np.fft.fft(spectrum) * np.fft.fft(kernel)).real, 0))


def _resampled(spectrum: np.ndarray, points: int) -> np.ndarray:
    return np.asarray(np.interp(np.arange(points) * (FRAME / points), np.arange(FRAME), spectrum, period=FRAME))


def _local_mean(rows: np.ndarray, width: int) -> np.ndarray:
    """Means over an odd number of neighbours around the circle."""
    wrapped = np.pad(rows, ((0, 0), (width // 2, width // 2)), mode="wrap")
    return np.asarray(np.lib.stride_tricks.sliding_window_view(wrapped, width, axis=1).mean(axis=2))
