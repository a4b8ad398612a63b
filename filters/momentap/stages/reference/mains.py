"""A reference made of the mains frequency and its harmonics, which turns LMS into a bank of notch filters.

An oscillator runs at the frequency that the last three seconds of d show. Only harmonics that were seen get a
cosine and a sine, so a signal without hum passes untouched. The baseline of d bypasses the filter, into e.

In sound, loud syllables would set the notches ringing. So x and d are both scaled down while d is loud, and y is
scaled back: this is weighted least squares, and learns the hum in the pauses. Slow signals such as an ECG are not
scaled, since that would mix their large low frequencies into the notches.
"""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from momentap.config import Config
from momentap.jit.compile import kernel
from momentap.jit.vectors import pointer
from momentap.references import Mains, harmonics_within
from momentap.stages.base import Channel, Stage, overload, require
from momentap.stages.reference.comb import LINE_HEIGHT, find_comb
from momentap.state import Record, State

_FRAME_SECONDS, _FRAMES = 0.25, 12  # a search reads this many frames: enough to resolve a third of a hertz
_HOLD = 40  # frames for which a harmonic stays on after it was last seen, to outlast speech that masks it
_SAME_MAINS = 3e-4  # a relative change of frequency that costs a notch nothing
_STEADY = 4  # searches that found no change, after which each waits two frames longer than the last
_SEARCHED = 8  # the most columns of d that are searched, to bound the cost
_OVERSAMPLING = 2.5  # samples that the search keeps for each cycle of the last harmonic
_BASELINE_CUTOFF = 1 / 25  # of the mains frequency, so that next to no hum gets into the baseline
_OTHER_MAINS = 0.05  # a relative change of frequency that no one supply makes
_KNOWN_LINE = 0.7 * LINE_HEIGHT  # once the frequency is known, a fainter line is proof enough
_MOST_SCALE = 1.7  # keeps the step in a pause below three times the rule's


class Status(Record):
    fill: int  # samples in the present run of frames
    steady: int  # searches in a row that found no change
    frames: int  # finished so far; from _FRAMES on, only whether their number is odd is kept
    power: float  # of d without its baseline, just now
    pause_power: float  # the same, as usual in its pauses
    excess_gain: float  # μ‖u‖²/2: between its notches LMS has the gain 1/(1 - μ‖u‖²/2), which `after` removes


class MainsReference(Stage):
    def __init__(self, config: Config, mains: Mains) -> None:
        assert config.rate is not None
        nominals = [f for f in ([mains.frequency] if mains.frequency else [50, 60]) if harmonics_within(config.rate, f)]
        last = min(mains.harmonics, harmonics_within(config.rate, mains.frequency))
        self._decimation = max(int(config.rate / (_OVERSAMPLING * max(nominals) * max(last, 4))), 1)
        self._nominals = [nominal * self._decimation / config.rate for nominal in nominals]
        self._rows = round(_FRAME_SECONDS * max(50 / nominals[0], 1) * config.rate / self._decimation)
        self._smoothing = min(2 * math.pi * nominals[0] * _BASELINE_CUTOFF / config.rate, 1.0)
        self._is_sound = config.rate >= 8000
        self.state = {
            "status": Status.zeros(),
            "phasor": np.ones(1, np.complex128),  # of the first harmonic
            "rotation": np.ones(1, np.complex128),  # of the phasor, in one sample
            "hold": np.zeros(mains.harmonics, np.int64),  # frames for which each harmonic will stay on
            "baseline": np.zeros((config.outputs, 2)),  # the outputs of two one-pole low-pass filters in series
            "decimated": np.zeros((_FRAMES * self._rows, min(config.outputs, _SEARCHED)), config.dtype),
        }
        self._status, self._status_address = Status.view(self.state["status"]), self.state["status"].ctypes.data
        self.before(*np.zeros((2, 0, config.outputs), config.dtype))  # Compile now, not in mid-stream.

    @property
    def _run(self) -> int:
        """The frames that are taken together. No more pass between two searches than one search reads."""
        return min(max(2 * (self._status.steady - _STEADY + 1), 1), _FRAMES)

    def room(self) -> int:
        return self._run * self._rows * self._decimation - self._status.fill

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state, status, hold = self.state, self._status, self.state["hold"]
        if len(d) and not (status.fill or status.frames):
            state["baseline"][:] = d[0, :, None]
        x, rest, scale = np.zeros((len(d), 2 * len(hold)), d.dtype), np.empty_like(d), np.empty((len(d), 1), d.dtype)
        frame = state["decimated"][-self._run * self._rows :]
        _remove_baseline(d, state["baseline"], self._smoothing, rest, frame, status.fill, self._decimation)
        _favour_pauses(rest, self._status_address, self._smoothing, self._is_sound and bool(hold.any()), scale)
        _oscillate(state["phasor"], state["rotation"], hold, scale, x)
        status.fill, self._d, self._scale = status.fill + len(d), d, scale
        return x, rest * scale

    def after(self, y: np.ndarray, e: np.ndarray) -> None:
        y[:] = y / self._scale + e * (self._scale * self._status.excess_gain)
        e[:] = self._d - y

    def end_frame(self, channels: Sequence[Channel], adapt: bool) -> None:
        state, status, decimated = self.state, self._status, self.state["decimated"]
        status.fill, status.frames = 0, status.frames + 1 if status.frames <= _FRAMES else _FRAMES
        if adapt and (status.frames != _FRAMES or self._run > 1):  # Every frame at first, then every other.
            same = self._search(decimated[-min(status.frames, _FRAMES) * self._rows :])
            status.steady = min(status.steady + 1, _FRAMES) if same and status.frames >= _FRAMES else 0
        rows = self._run * self._rows
        decimated[: len(decimated) - rows], decimated[-rows:] = decimated[rows:], 0
        state["phasor"][0] /= abs(state["phasor"][0])
        rule = channels[0].rule.dynamics()
        is_plain_lms = adapt and rule.family == "lms" and not rule.momentum and not rule.annealed
        status.excess_gain = is_plain_lms * min((rule.step or 0) * np.count_nonzero(state["hold"]) / 2, 0.5)

    def restore(self, stored: State) -> None:
        super().restore(stored)
        state, status, dtype = self.state, self._status, self.state["decimated"].dtype.name
        # The phasor may leave the unit circle by a few roundings a sample, until the frame ends.
        on_circle = np.abs(abs(np.r_[state["phasor"], state["rotation"]]) - 1) < [1e-14 * (status.fill + 1), 1e-15]
        counted = status.fill >= 0 < self.room() and 0 <= status.frames <= _FRAMES + 1 and 0 <= status.steady <= _FRAMES
        powers = min(status.power, status.pause_power) >= 0 and status.power < 1e120
        in_range = overload(dtype, state["baseline"]) <= 2 and abs(status.excess_gain) <= 1
        require("mains reference", on_circle.all(), counted, powers, in_range)

    def _search(self, signal: np.ndarray) -> bool:
        """Return whether it found nothing new."""
        hold, rotation = self.state["hold"], self.state["rotation"]
        hold -= np.minimum(hold, max(self._run, 2))
        known = cmath.phase(rotation[0]) * self._decimation / (2 * math.pi) if hold.any() else None
        if (comb := find_comb(signal, self._nominals, len(hold), known)) is None:
            return True
        angle = 2 * math.pi * comb.frequency / self._decimation
        change, seen = abs(angle - cmath.phase(rotation[0])) / angle, comb.heights > _KNOWN_LINE
        if change > _OTHER_MAINS:
            hold[:] = 0
        rotation[0] = cmath.exp(1j * angle)
        same, hold[seen] = change < _SAME_MAINS and bool(hold[seen].all()), _HOLD
        return same


@kernel
def _oscillate(phasor: np.ndarray, rotation: np.ndarray, hold: np.ndarray, scale: np.ndarray, x: np.ndarray) -> None:
    value, turn, count = phasor[0], rotation[0], len(hold)
    while count and not hold[count - 1]:
        count -= 1
    for t in range(len(x)):
        value *= turn
        harmonic = value * scale[t, 0]
        for k in range(count):
            if hold[k]:
                x[t, 2 * k], x[t, 2 * k + 1] = harmonic.real, harmonic.imag
            harmonic *= value
    phasor[0] = value


@kernel
def _remove_baseline(
    d: np.ndarray, poles: np.ndarray, smoothing: float, rest: np.ndarray, frame: np.ndarray, fill: int, factor: int
) -> None:
    """Write d without its baseline to `rest`, and add that to the frame, `factor` samples to a row."""
    for column in range(d.shape[1]):
        first, second, row, left = poles[column, 0], poles[column, 1], fill // factor, factor - fill % factor
        for t in range(len(d)):
            first += smoothing * (d[t, column] - first)
            second += smoothing * (first - second)
            if abs(first) + abs(second) < 1e-100:  # Long silence would end in slow denormal numbers.
                first = second = 0.0
            rest[t, column] = d[t, column] - d.dtype.type(second)
            if column < frame.shape[1]:
                frame[row, column] += rest[t, column]
            row, left = (row, left - 1) if left > 1 else (row + 1, factor)
        poles[column, 0], poles[column, 1] = first, second


@kernel
def _favour_pauses(d: np.ndarray, address: int, smoothing: float, active: bool, scale: np.ndarray) -> None:
    """Write each sample's scale. It is lower the louder d is, and `usual` adapts until its mean square is 1."""
    status = pointer(address, Status)
    power, usual = status.power, status.pause_power
    for t in range(len(d)):
        power += 2 * smoothing * (1e-200 - power)
        for column in range(d.shape[1]):
            power += 2 * smoothing * np.float64(d[t, column]) ** 2
        usual = min(max(usual, 1e-3 * power), 1e3 * power) if active else power
        ratio = min(usual / power, _MOST_SCALE)
        usual *= 1 + smoothing / 12 * (1 - ratio * ratio)
        scale[t, 0] = ratio
    status.power, status.pause_power = power, usual
