"""Identifying a path from what is played and heard, and keeping an eye on the microphone."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from momentap.monitor import Report
from momentap_client.files.filtering import AnyFilter
from momentap_client.files.recording import Samples
from momentap_client.plots.overview import Overview

_LOOK = 0.2  # Seconds between two looks at the weights.
_LOOKS_KEPT, _LOOKS_RECENT = 64, 6
_GOOD_DB = 45.0
_CLIPPING, _SILENT_DB = 0.999, -90.0
_PATIENCE = 2.5  # Seconds that the sound may take to come round.


class _Look(NamedTuple):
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
        self._looks = deque([_Look(f.weights, 0.0)], _LOOKS_KEPT)
        self._energies, self._count = np.zeros(2), 0

    @property
    def samples(self) -> int:
        return self.overview.samples

    @property
    def weights(self) -> Samples:
        """As they were at the last look."""
        return self._looks[-1].weights

    @property
    def report(self) -> Report:
        """The filter's report at the last look, with the warnings at the head of its advice."""
        return self._report.model_copy(update={"advice": [*self.warnings().values(), *self._report.advice]})

    def feed(self, played: Samples, heard: Samples) -> None:
        usable = np.abs(heard) < 1e6
        self.broken += len(heard) - int(usable.sum())
        heard = np.where(usable, heard, 0)
        # Floating-point devices pass values beyond 1 unharmed; clipping leaves them at the limit.
        self.clipped += int(np.count_nonzero(np.abs(np.abs(heard) - 1) <= 1 - _CLIPPING))
        _, e = self._filter.process(played, heard)
        self.overview.add(heard, e)
        self._energies += len(heard) * np.array([np.var(heard, dtype=float), np.mean(np.abs(e) ** 2)])
        self._count += len(heard)
        if self._count >= _LOOK * self.rate:
            self._look()

    def finish(self) -> None:
        self._look()
        self._finished = True

    def _look(self) -> None:
        """Bring the report up to date, and keep the weights. They outlive a service that goes away."""
        if self._count:
            self.level_db, error_db = (decibels(energy / self._count) for energy in self._energies)
            self._looks.append(_Look(self._filter.weights, self.level_db - error_db))
            self._energies, self._count = np.zeros(2), 0
            self._report = self._filter.report()

    def response(self) -> Samples:
        """The mean of the weights since they last moved, which takes out most of their jitter.

        A cough or an xrun in the last second is passed over.
        """
        looks = list(self._looks)
        enough = min(max(look.reduction_db for look in looks[-_LOOKS_RECENT:]) - 3, _GOOD_DB)
        while looks[-1].reduction_db < enough:
            looks.pop()
        weights = np.array([look.weights for look in reversed(looks)])
        if len(weights) < _LOOKS_RECENT:
            return np.asarray(weights[0])
        # Jitter keeps its size however far back one looks. A distance that grows is convergence, or a change.
        jitter = np.median(np.sum(np.diff(weights[:_LOOKS_RECENT], axis=0) ** 2, axis=1))
        settled = np.sum((weights - weights[0]) ** 2, axis=1) <= 2.5 * jitter
        count = len(weights) if settled.all() else int(settled.argmin())
        return np.asarray(weights[: count if count >= _LOOKS_RECENT else 1].mean(axis=0))

    @property
    def round_trip(self) -> int | None:
        """Samples from playing to the strongest tap, once the path is found."""
        look = self._looks[-1]
        if look.reduction_db < 3 or not look.weights.any():
            return None
        return round(self._report.delay or 0) + int(np.abs(look.weights).argmax())

    def warnings(self) -> dict[str, str]:
        """What is wrong with the microphone, by kind."""
        found = {}
        if self.level_db < _SILENT_DB and (self._finished or self.samples > _PATIENCE * self.rate):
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
