"""Finding the lines of the mains in a stretch of signal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

#: A line stands this many times above the median of the spectrum around it. Noise does so once in 250,000 bins.
LINE_HEIGHT = 18.0
_TOLERANCE = 0.02  # how far the mains may be from its nominal frequency, as a share of it
_PADDING = 3  # of the FFT, so that a line spans enough bins for a parabola
_NOISE_HEIGHT = 6  # times the median; a lower bin adds nothing to a comb's score
_LOW_HARMONICS, _LEAST_LINES = 6, 3  # one low line proves hum; among high ones, one or two turn up by chance


class Comb(NamedTuple):
    frequency: float  # of the first harmonic, in cycles a sample
    heights: np.ndarray  # for each harmonic, its power over the median around it


def find_comb(signal: np.ndarray, nominals: Sequence[float], harmonics: int) -> Comb | None:
    """The best comb near one of the nominal frequencies, in cycles a sample, if its lines stand out from the noise."""
    size = fft.next_fast_len(_PADDING * len(signal), real=True)
    power = _spectrum(signal, size, round(2 / nominals[0]))
    _, frequency, orders, floors = max((_best(power, size, each, harmonics) for each in nominals), key=lambda b: b[0])
    bins = np.rint(orders * frequency * size).astype(int)
    bins += power[bins[:, None] + [-1, 0, 1]].argmax(axis=1) - 1
    heights = power[bins] / floors
    # A parabola through the logarithms places a peak between bins. High and strong lines fix the frequency best.
    below, peak, above = np.log(power[bins + np.array([[-1], [0], [1]])])
    places = bins + np.clip((above - below) / np.maximum(2 * (2 * peak - below - above), 1e-9), -1, 1)
    weights = np.where(heights > LINE_HEIGHT, heights * orders**2, 0)
    if not weights[:_LOW_HARMONICS].any() and np.count_nonzero(weights) < _LEAST_LINES:
        return None
    return Comb(np.average(places / orders, weights=weights) / size, np.pad(heights, (0, harmonics - len(orders))))


def _spectrum(signal: np.ndarray, size: int, cell: int) -> np.ndarray:
    """The power in each bin, summed over the columns, with loud moments turned down: hum shows best in pauses."""
    signal = signal[len(signal) % cell :].T.astype(np.float64)
    levels = (signal**2).reshape(len(signal), -1, cell).mean(axis=2) + 1e-200
    levels = np.maximum(levels, np.median(levels, axis=1, keepdims=True) / 100)
    times, window = np.arange(signal.shape[1]), np.hanning(signal.shape[1])
    power = np.full(size // 2 + 3, 1e-30)
    for column, level in zip(signal, levels, strict=True):
        # Each end of a cell takes the louder of its two neighbours, so that no onset gets through.
        ends = np.maximum(np.r_[level[0], level], np.r_[level, level[-1]])
        weighted = column * window * np.interp(times, cell * np.arange(len(ends)), ends.min() / ends)
        spectrum = fft.rfft(weighted / (np.linalg.norm(weighted) + 1e-200), size)
        power[:-2] += spectrum.real**2 + spectrum.imag**2
    return power


def _best(power: np.ndarray, size: int, nominal: float, harmonics: int) -> tuple[float, float, np.ndarray, np.ndarray]:
    """The score and frequency of the best comb near this one, and the numbers and floors of its harmonics."""
    orders = np.arange(1, min(harmonics, int(0.49 / nominal)) + 1)
    around = (orders[:, None] + np.linspace(-0.4, 0.4, 96)) * nominal
    floors = np.median(power[np.rint(np.minimum(around, 1 - around) * size).astype(int)], axis=1)
    trials = nominal * (1 + _TOLERANCE * np.linspace(-1, 1, 3 + int(2 * _TOLERANCE * nominal * size * len(orders))))
    heights = power[np.rint(np.outer(trials, orders) * size).astype(int)] / floors
    scores = np.log(np.maximum(heights / _NOISE_HEIGHT, 1)).sum(axis=1)
    return scores.max(), trials[scores.argmax()], orders, floors
