"""Identifying a path from what is played and heard, and checking the microphone."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from momentap.monitor import Report
from momentap.plots.overview import Overview
from momentap.tuning.filtering import AnyFilter
from momentap.tuning.source import Samples
from momentap.tuning.thresholds import CLEAR_DB

_INTERVAL = 0.2  # Seconds between two readings of the weights.
_READINGS_KEPT, _READINGS_RECENT = 64, 6  # About 13 seconds, and one.
_GOOD_DB = 45.0  # A reading with this reduction is never passed over.
_CLIPPING, _SILENT_DB = 0.999, -90.0  # Of full scale.
_LONGEST_ROUND_TRIP = 2.5  # Seconds.
_BROKEN = 1e6  # A sample this far past full scale is a driver's fault, like NaN.
_SETTLED = 2.5  # The most that settled weights differ, in squared distance, over that of neighbouring readings.


class _Reading(NamedTuple):
    weights: Samples
    reduction_db: float


def decibels(power: float) -> float:
    return 10 * math.log10(max(power, 1e-30))


class Measurement:
    """Feeds a filter, and keeps its recent weights."""

    def __init__(self, f: AnyFilter, rate: float) -> None:
        self._filter, self.rate = f, rate
        self.overview = Overview(2)
        self._report, self._finished = f.report(), False
        self.level_db = decibels(0)
        """The microphone's recent RMS level."""
        self.clipped = self.broken = 0
        """Samples at full scale, and samples that the driver gave as NaN or infinity."""
        self._readings = deque([_Reading(f.weights, 0.0)], _READINGS_KEPT)
        self._energies, self._count = np.zeros(2), 0

    @property
    def samples(self) -> int:
        return self.overview.samples

    @property
    def weights(self) -> Samples:
        """As they were at the last reading."""
        return self._readings[-1].weights

    @property
    def report(self) -> Report:
        """The filter's report at the last reading, with the warnings at the head of its advice."""
        return self._report.model_copy(update={"advice": [*self.warnings().values(), *self._report.advice]})

    def feed(self, played: Samples, heard: Samples) -> None:
        usable = np.abs(heard) < _BROKEN
        self.broken += len(heard) - int(usable.sum())
        heard = np.where(usable, heard, 0)
        # Floating-point devices pass values beyond 1 unharmed; clipping leaves them at the limit.
        self.clipped += int(np.count_nonzero(np.abs(np.abs(heard) - 1) <= 1 - _CLIPPING))
        _, e = self._filter.process(played, heard)
        self.overview.add(heard, e)
        self._energies += len(heard) * np.array([np.var(heard, dtype=float), np.mean(np.abs(e) ** 2)])
        self._count += len(heard)
        if self._count >= _INTERVAL * self.rate:
            self._read()

    def finish(self) -> None:
        self._read()
        self._finished = True

    def _read(self) -> None:
        """Bring the report up to date, and keep the weights. They are then safe if a service fails."""
        if self._count:
            self.level_db, error_db = (decibels(energy / self._count) for energy in self._energies)
            self._readings.append(_Reading(self._filter.weights, self.level_db - error_db))
            self._energies, self._count = np.zeros(2), 0
            self._report = self._filter.report()

    def response(self) -> Samples:
        """The mean of the weights since they last moved, which takes out most of their jitter.

        A cough or an xrun in the last second is passed over.
        """
        readings = list(self._readings)
        enough = min(max(reading.reduction_db for reading in readings[-_READINGS_RECENT:]) - CLEAR_DB, _GOOD_DB)
        while readings[-1].reduction_db < enough:
            readings.pop()
        weights = np.array([reading.weights for reading in reversed(readings)])
        if len(weights) < _READINGS_RECENT:
            return np.asarray(weights[0])
        # Jitter keeps its size however old the weights are. A distance that grows is convergence, or a change.
        jitter = np.median(np.sum(np.diff(weights[:_READINGS_RECENT], axis=0) ** 2, axis=1))
        settled = np.sum((weights - weights[0]) ** 2, axis=1) <= _SETTLED * jitter
        count = len(weights) if settled.all() else int(settled.argmin())
        return np.asarray(weights[: count if count >= _READINGS_RECENT else 1].mean(axis=0))

    @property
    def round_trip(self) -> int | None:
        """Samples from playing to the strongest tap, once the path is found."""
        reading = self._readings[-1]
        if reading.reduction_db < CLEAR_DB or not reading.weights.any():
            return None
        return round(self._report.delay or 0) + int(np.abs(reading.weights).argmax())

    def warnings(self) -> dict[str, str]:
        """What is wrong with the microphone, by kind."""
        found = {}
        if self.level_db < _SILENT_DB and (self._finished or self.samples > _LONGEST_ROUND_TRIP * self.rate):
            found["silent"] = (
                "The microphone is silent. Check that it is not muted, that this program may use it, "
                "and --input-device and --input-channel."
            )
        if self.clipped:
            found["clipping"] = (
                f"The microphone is clipping ({self.clipped:,} samples), which distorts the response. "
                "Lower --level or the input gain."
            )
        if self.broken:
            found["broken"] = f"The device gave {self.broken:,} samples that are not finite; they count as silence."
        return found
