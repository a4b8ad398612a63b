"""Finding the lines of the mains in a stretch of signal."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

#: A line stands this many times above the median of the spectrum around it. Noise does so once in 250,000 bins.
LINE_HEIGHT = 18.0
_TOLERANCE = 0.02  # how far the mains may be from its nominal frequency, as a share of it
_PADDING = 3  # of the FFT, so that a line spans enough bins for a parabola
_NOISE_HEIGHT = 6  # times the median; a lower bin adds nothing to a comb's score
_ALONE = 18.0  # times the mean on each side
_LOBE, _SIDE = 2.5, 0.15  # a line's own half width, in 1/duration; and that of a side, as a share of the mains
_KNOWN_WITHIN = 1.0  # how far a comb may be from the known one and count as it, in 1/duration
_LOW_HARMONICS, _LEAST_LINES = 6, 3  # one low line proves hum; among high ones, one or two turn up by chance
_AROUND = np.linspace(-0.4, 0.4, 96)  # where the median is taken, as shares of the mains


class Comb(NamedTuple):
    frequency: float  # of the first harmonic, in cycles a sample
    heights: np.ndarray  # for each harmonic, its power over the median around it


def find_comb(signal: np.ndarray, nominals: Sequence[float], harmonics: int, known: float | None) -> Comb | None:
    """The best comb near one of the nominal frequencies, in cycles a sample, if its lines stand out from the noise.

    A comb at the `known` frequency, where hum is being removed already, needs less proof than a new one.
    """
    size = fft.next_fast_len(_PADDING * len(signal), real=True)
    power = _spectrum(signal, size, round(2 / nominals[0]))
    _, frequency, orders, floors = max((_best(power, size, each, harmonics) for each in nominals), key=lambda b: b[0])
    bins = np.rint(orders * frequency * size).astype(int)
    bins += power[bins[:, None] + [-1, 0, 1]].argmax(axis=1) - 1
    heights = power[bins] / floors
    # A parabola through the logarithms places a peak between bins. High and strong lines fix the frequency best.
    below, peak, above = np.log(power[bins + np.array([[-1], [0], [1]])])
    places = bins + ((above - below) / np.maximum(2 * (2 * peak - below - above), 1e-9)).clip(-1, 1)
    weights = np.where(heights > LINE_HEIGHT, heights * orders**2, 0)
    lines = np.flatnonzero(weights)
    if not len(lines):
        return None
    found = places / orders @ weights / (weights.sum() * size)
    if known is None or abs(found - known) * len(signal) > _KNOWN_WITHIN:
        lines = lines[_stand_alone(power, size, bins[lines], size / len(signal), frequency * size)]
    if not (len(lines) >= _LEAST_LINES or (len(lines) and lines[0] < _LOW_HARMONICS)):
        return None
    return Comb(found, np.concatenate([heights, np.zeros(harmonics - len(orders))]))


def _stand_alone(power: np.ndarray, size: int, bins: np.ndarray, resolution: float, spacing: float) -> np.ndarray:
    """Whether lines stand far above the mean on both sides. Widths are in bins.

    The median alone is passed by the harmonics of a heartbeat, and by noise next to a filter's stop band.
    """
    first = min(_LOBE * resolution, spacing / 2)
    offsets = np.arange(round(first), round(first + max(_SIDE * spacing, _LOBE * resolution)) + 1)
    sides = abs(bins[:, None, None] + [offsets, -offsets])
    within = sides <= size // 2  # Past half the rate lies the line's own mirror image.
    means = (power[sides * within] * within).sum(axis=2) / np.maximum(within.sum(axis=2), 1)
    return np.asarray(power[bins] > _ALONE * means.max(axis=1))


def _spectrum(signal: np.ndarray, size: int, cell: int) -> np.ndarray:
    """The power in each bin, summed over the columns, with loud moments turned down: hum shows best in pauses."""
    signal = signal[len(signal) % cell :].T.astype(np.float64)
    levels = (signal**2).reshape(len(signal), -1, cell).mean(axis=2) + 1e-200
    levels = np.maximum(levels, _median(levels)[:, None] / 100)
    times, window = _window(signal.shape[1])
    power = np.full(size // 2 + 3, 1e-30)
    for column, level in zip(signal, levels, strict=True):
        # Each end of a cell takes the louder of its two neighbours, so that no onset gets through.
        ends = np.concatenate([level[:1], np.maximum(level[:-1], level[1:]), level[-1:]])
        weighted = column * window * np.interp(times, cell * np.arange(len(ends)), ends.min() / ends)
        spectrum = fft.rfft(weighted / (np.sqrt(weighted @ weighted) + 1e-200), size)
        power[:-2] += spectrum.real**2 + spectrum.imag**2
    return power


def _median(rows: np.ndarray) -> np.ndarray:
    """Of each row. `np.median` takes five times as long on so few numbers."""
    ordered, count = np.sort(rows), rows.shape[1]
    return np.asarray((ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2)


@lru_cache(maxsize=32)
def _window(length: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(length, dtype=np.float64), np.hanning(length)


@lru_cache(maxsize=32)
def _grid(size: int, nominal: float, harmonics: int) -> tuple[np.ndarray, ...]:
    """The harmonics' numbers and the bins around each; and the frequencies to try, with their harmonics' bins."""
    orders = np.arange(1, min(harmonics, int(0.49 / nominal)) + 1)
    around = (orders[:, None] + _AROUND) * nominal
    trials = nominal * (1 + _TOLERANCE * np.linspace(-1, 1, 3 + int(2 * _TOLERANCE * nominal * size * len(orders))))
    around_bins = np.rint(np.minimum(around, 1 - around) * size).astype(int)
    return orders, around_bins, trials, np.rint(np.outer(trials, orders) * size).astype(int)


def _best(power: np.ndarray, size: int, nominal: float, harmonics: int) -> tuple[float, float, np.ndarray, np.ndarray]:
    """The score and frequency of the best comb near this one, and the numbers and floors of its harmonics."""
    orders, around, trials, bins = _grid(size, nominal, harmonics)
    floors = _median(power[around])
    scores = np.log(np.maximum(power[bins] / floors / _NOISE_HEIGHT, 1)).sum(axis=1)
    best = scores.argmax()
    return scores[best], trials[best], orders, floors
