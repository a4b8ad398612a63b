"""A reference made of the mains frequency and its harmonics.

An oscillator runs at the frequency that the last three seconds of d show. Only harmonics that were seen get a
cosine and a sine, so a signal without hum passes untouched. Offset and slow wander go round the filter, into e.

In sound, loud syllables would set the notches ringing. So x and d are both scaled by a trust that is high in the
pauses, and y is scaled back: the filter learns the hum where it is heard alone. Slow signals such as an ECG are
not scaled, since that would mix their large low frequencies into the notches.
"""

import cmath
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from momentap.errors import InputError
from momentap.jit.compile import kernel
from momentap.stages.base import Stage
from momentap.stages.comb import CLEAR, find_comb
from momentap.stages.settings import Mains, harmonics_within

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.pipeline.channel import Channel

_FRAME_SECONDS, _FRAMES = 0.25, 12
#: Frames for which a harmonic stays on after it was last seen.
_PATIENCE = 40
#: The most columns of d that are searched.
_SEARCHED = 8
_MOST_TRUST = 1.7
_FILL, _FRAMES_TAKEN = range(2)


class MainsStage(Stage):
    def __init__(self, config: "Config", mains: Mains) -> None:
        assert config.rate is not None
        nominals = [f for f in ([mains.frequency] if mains.frequency else [50, 60]) if harmonics_within(config.rate, f)]
        # The search reads sums of `pool` samples, at a rate that still holds the last harmonic.
        last = min(mains.harmonics, harmonics_within(config.rate, mains.frequency))
        self._pool = max(int(config.rate / (2.5 * max(nominals) * max(last, 4))), 1)
        self._nominals = [nominal * self._pool / config.rate for nominal in nominals]
        self._rows = round(_FRAME_SECONDS * max(50 / nominals[0], 1) * config.rate / self._pool)
        self._follow = min(2 * math.pi * nominals[0] / 25 / config.rate, 1.0)
        self._is_sound = config.rate >= 8000
        self.state = {
            "counts": np.zeros(2, np.int64),
            "oscillator": np.ones(2, np.complex128),  # its value, and its turn in one sample
            "seen": np.zeros(mains.harmonics, np.int64),  # frames for which each harmonic will stay on
            "baseline": np.zeros((config.outputs, 2)),
            "recent": np.zeros((_FRAMES * self._rows, min(config.outputs, _SEARCHED)), config.dtype),
            "powers": np.zeros(2),  # of d: just now, and as usual in its pauses
            "excess": np.zeros(1),
        }
        nothing = np.zeros((0, config.outputs), config.dtype)
        self.before(nothing, nothing)

    def room(self) -> int:
        return self._rows * self._pool - int(self.state["counts"][_FILL])

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state, counts = self.state, self.state["counts"]
        x, baseline = np.zeros((len(d), 2 * len(state["seen"])), d.dtype), np.empty_like(d)
        if len(d) and not counts.any():
            state["baseline"][:] = d[0, :, None]
        frame, self._trust = state["recent"][-self._rows :], np.empty((len(d), 1), d.dtype)
        _split(d, state["baseline"], self._follow, baseline, frame, counts[_FILL], self._pool)
        rest = d - baseline
        _weigh(rest, state["powers"], self._follow, self._is_sound and bool(state["seen"].any()), self._trust)
        _oscillate(state["oscillator"], state["seen"], self._trust, x)
        counts[_FILL] += len(d)
        self._d = d
        return x, rest * self._trust

    def after(self, y: np.ndarray, e: np.ndarray) -> None:
        y[:] = y / self._trust + e * (self._trust * e.dtype.type(self.state["excess"][0]))
        e[:] = self._d - y

    def settle(self, channels: Sequence["Channel"], adapt: bool) -> None:
        state, counts, recent = self.state, self.state["counts"], self.state["recent"]
        counts[:] = 0, counts[_FRAMES_TAKEN] + 1
        if adapt and (counts[_FRAMES_TAKEN] < _FRAMES or counts[_FRAMES_TAKEN] % 2):
            self._search(recent[-min(counts[_FRAMES_TAKEN], _FRAMES) * self._rows :])
        recent[: -self._rows], recent[-self._rows :] = recent[self._rows :], 0
        state["oscillator"][0] /= abs(state["oscillator"][0])
        # Between its notches, LMS has the gain 1/(1 - μ‖u‖²/2). `after` takes that off again.
        rule = channels[0].engine.config.rule.dynamics()
        plain = adapt and rule.family == "lms" and not rule.momentum and not rule.annealed
        state["excess"][0] = plain * min((rule.step or 0) * np.count_nonzero(state["seen"]) / 2, 0.5)

    def loaded(self) -> None:
        counts, sizes = self.state["counts"], abs(self.state["oscillator"])
        if counts.min() < 0 or self.room() < 1 or abs(sizes - 1).max() > 1e-3 or abs(self.state["excess"][0]) > 1:
            raise InputError("the snapshot's mains reference is invalid")

    def _search(self, signal: np.ndarray) -> None:
        seen, oscillator = self.state["seen"], self.state["oscillator"]
        seen -= np.minimum(seen, 2)
        if (comb := find_comb(signal, self._nominals, len(seen))) is None:
            return
        turn = 2 * math.pi * comb.frequency / self._pool
        if abs(turn - cmath.phase(oscillator[1])) > 0.05 * turn:
            seen[:] = 0
        oscillator[1] = cmath.exp(1j * turn)
        # The frequency is known now, so a fainter line will do.
        seen[comb.heights > 0.7 * CLEAR] = _PATIENCE


@kernel
def _oscillate(oscillator: Any, seen: Any, trust: Any, x: Any) -> None:
    value, turn, count = oscillator[0], oscillator[1], len(seen)
    while count and not seen[count - 1]:
        count -= 1
    for t in range(len(x)):
        value *= turn
        harmonic = value * trust[t, 0]
        for k in range(count):
            if seen[k]:
                x[t, 2 * k], x[t, 2 * k + 1] = harmonic.real, harmonic.imag
            harmonic *= value
    oscillator[0] = value


@kernel
def _split(d: Any, poles: Any, follow: float, baseline: Any, frame: Any, fill: int, pool: int) -> None:
    """Write the baseline, a two-pole low-pass of d, and pool the rest of d into the frame."""
    for column in range(d.shape[1]):
        first, second, row, left = poles[column, 0], poles[column, 1], fill // pool, pool - fill % pool
        for t in range(len(d)):
            first += follow * (d[t, column] - first)
            second += follow * (first - second)
            if abs(first) + abs(second) < 1e-100:  # Long silence would end in slow denormal numbers.
                first = second = 0.0
            baseline[t, column] = second
            if column < frame.shape[1]:
                frame[row, column] += d[t, column] - baseline[t, column]
            row, left = (row, left - 1) if left > 1 else (row + 1, pool)
        poles[column, 0], poles[column, 1] = first, second


@kernel
def _weigh(d: Any, powers: Any, follow: float, active: bool, trust: Any) -> None:
    """Write each sample's trust. Its square is 1 on average, and lower the louder d is."""
    power, usual = powers[0], powers[1]
    for t in range(len(d)):
        power += 2 * follow * (1e-200 - power)
        for column in range(d.shape[1]):
            power += 2 * follow * np.float64(d[t, column]) ** 2
        usual = min(max(usual, 1e-3 * power), 1e3 * power) if active else power
        ratio = min(usual / power, _MOST_TRUST)
        usual *= 1 + follow / 12 * (1 - ratio * ratio)
        trust[t, 0] = ratio
    powers[0], powers[1] = power, usual
