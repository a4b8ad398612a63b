"""Lining x up with d: the bulk delay, jumps in it, and clock drift.

Once a frame, the tracker checks that the path is where it was, which is cheap. Only while it is not found does
the whole range of delays get searched, and less and less often. Every decision rests on x and d alone, so it
works the same under any rule.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy.fft
import scipy.ndimage  # noqa: F401 - a search needs both, and must not stop a stream to import them

from momentap.errors import InputError
from momentap.stages.alignment.delay import Delay, frame_length, locate, longest_delay, mix
from momentap.stages.alignment.drift import LEAST_DRIFT, LEAST_SLIP, SLIP, Tracker
from momentap.stages.alignment.resample import HALF
from momentap.stages.base import Stage
from momentap.stages.line import DelayLine

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.pipeline.channel import Channel

_FIELDS = (
    "locked",  # whether the tracker has been given a path
    "start",  # the visible ends of the response, relative to the tracker's lag
    "end",
    "misses",  # frames since the path was last seen, not counting those in which x was too quiet to show it
    "hits",  # frames in which it has been seen since it was found or jumped
    "wary",  # looks for which a slip of a sample or two is expected again, as from a device that drops samples
    "rest",  # frames to let pass before the next look
    "x_peak",  # slowly falling peaks of the frames' powers
    "d_peak",
    "drifting",  # whether drift is being compensated
    "older",  # for each set of saved weights, the tap at which the tracker's lag then lay
    "newer",
)
_WINDOW = 8  # frames of d that a search reads
_SAVING = 4  # frames between two savings of the weights
_SETTLED = 16  # hits after which one look for each saving is enough
_WARY = 48  # looks after a slip


class Alignment(Stage):
    """Delays and resamples x, so that the response stays inside the filter and stands still there."""

    def __init__(self, config: "Config") -> None:
        self._taps, self._frame = config.taps, frame_length(config.rate)
        longest = longest_delay(config.rate)
        # A response may start this far into the filter and be left there.
        self._slack = max(config.taps // 4, min(config.taps // 2, longest // 60))
        self._margin = max(longest // 200, HALF)
        rewritten = max(config.taps + 256, config.rule.reach(config)) + 16 + config.stride
        history = max(rewritten, (_WINDOW + 1) * self._frame)
        self._line = DelayLine(config.inputs, config.dtype, self._frame, longest, history)
        self._lags = range(longest + self._frame)
        self._tracker = Tracker(self._frame, config.is_complex)
        self._d = np.zeros(_WINDOW * self._frame, config.dtype)
        self._saved = np.zeros((2, config.outputs, config.inputs, config.taps), config.dtype)
        self._fill = np.zeros(1, np.int64)
        self.state = {"d": self._d, "saved": self._saved, "fill": self._fill, "notes": np.zeros(len(_FIELDS))}
        self._notes = self.state["notes"].view([(name, np.float64) for name in _FIELDS])[0]
        self.state |= self._line.state | self._tracker.state

    @property
    def delay(self) -> int:
        """The samples by which x is delayed. The weights are the response from there on."""
        return round(self._line.delay)

    @property
    def drift_ppm(self) -> float:
        """How fast the delay grows, in samples a million, or 0 while no drift has been shown."""
        return 1e6 * self._tracker.rate if self._notes["drifting"] else 0.0

    def figures(self) -> dict[str, float]:
        return {"delay": self.delay, "drift_ppm": self.drift_ppm}

    def room(self) -> int:
        return self._frame - self._fill.item()

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fill = self._fill.item()
        self._fill[0] = fill + len(d)
        at = (_WINDOW - 1) * self._frame + fill
        self._d[at : at + len(d)] = mix(d)
        return self._line.push(x, fill), d

    def settle(self, channels: Sequence["Channel"], adapt: bool) -> None:
        self._fill[0] = 0
        self._line.roll()
        self._tracker.advance()
        # A delay that moves would change what held weights mean, so it keeps its course while they are held.
        if adapt and self._notes["rest"] > 0:
            self._notes["rest"] -= 1
            if self._line.rate and not self._notes["drifting"]:
                self._steer(channels)
        elif adapt:
            self._review(channels, self._lags[: channels[0].buffer.position])
        self._d[: -self._frame] = self._d[self._frame :]

    def loaded(self) -> None:
        self._line.loaded()
        self._tracker.loaded()
        if not 0 <= self._fill.item() < self._frame or np.abs(self.state["notes"]).max() > 1e150:
            raise InputError("the snapshot's alignment is invalid")

    def _review(self, channels: Sequence["Channel"], lags: range) -> None:
        notes, x = self._notes, mix(self._line.recent)
        lively = self._note_levels(x)
        step = self._tracker.follow(x, self._d, slips=notes["wary"] > 0) if notes["locked"] and lively else None
        if step is None:
            notes["misses"] += lively
            if not (lively and _due(int(notes["misses"]), bool(notes["locked"]))):
                return self._steer(channels)
            frames = int(min(max(notes["misses"] + 1, 3), _WINDOW)) if notes["locked"] else _WINDOW
            if (found := self._search(x, frames, lags)) is None:
                return self._steer(channels)
            step = self._tracker.follow(x, self._d, found.peak) if self._tracker.frames >= 2 else None
            if step is None:
                self._adopt(x, found, frames)
                return self._steer(channels)
        self._take_step(channels, step)
        notes["misses"], notes["hits"] = 0, notes["hits"] + 1
        # The first look at a response is a short one, and rooms change: look again.
        near = lags[max(int(self._tracker.lag) - self._taps, 0) : max(int(self._tracker.lag) + self._taps + 256, 0)]
        if notes["hits"] % 48 == _WINDOW and near and (found := self._search(x, _WINDOW, near)):
            self._measure(found)
        self._steer(channels)
        notes["wary"] = _WARY if LEAST_SLIP <= abs(step) < SLIP else max(notes["wary"] - 1, 0)
        notes["rest"] = (_SAVING - 1) * (notes["hits"] >= _SETTLED and not notes["wary"])
        if notes["hits"] % _SAVING == 0 or notes["rest"]:
            self._saved[0], self._saved[1] = self._saved[1], [channel.engine.weights() for channel in channels]
            notes["older"], notes["newer"] = notes["newer"], self._tracker.lag - self._line.delay
        return None

    def _note_levels(self, x: np.ndarray) -> bool:
        """Return whether x has lately been loud enough to show in d."""
        notes, frame = self._notes, self._frame
        x_power, d_power = _liveliness(x[-frame:]), _liveliness(self._d[-frame:])
        if x_power > 8 * notes["x_peak"] or d_power > 8 * notes["d_peak"]:
            notes["misses"] = min(notes["misses"], 1)
        notes["x_peak"], notes["d_peak"] = max(x_power, 0.97 * notes["x_peak"]), max(d_power, 0.97 * notes["d_peak"])
        if not notes["locked"]:
            return bool(notes["x_peak"] and d_power and x[-len(self._lags) :].any())
        end = len(x) - int(min(max(self._tracker.lag, 0), len(self._lags)))
        return bool(d_power and _liveliness(x[end - frame : end]) > 1e-3 * notes["x_peak"])

    def _search(self, x: np.ndarray, frames: int, lags: range) -> Delay | None:
        count = frames * self._frame
        return locate(x[-count - lags.stop : len(x) - lags.start], self._d[-count:], lags.stop, lags, self._taps)

    def _adopt(self, x: np.ndarray, found: Delay, frames: int) -> None:
        """Track a path that matches no fingerprint, starting with the frames in which it was found."""
        notes, tracker = self._notes, self._tracker
        if tracker.frames >= 2 and abs(found.peak - tracker.lag) < self._margin and notes["misses"] < _WINDOW:
            return  # The path is still about there, and is probably only drowned by a second source.
        tracker.start(found.peak)
        for back in range(min(frames, 4) - 1, -1, -1):
            tracker.advance()
            tracker.follow(x[: len(x) - back * self._frame], self._d[: len(self._d) - back * self._frame])
        notes["locked"], notes["misses"], notes["hits"] = 1, 0, 0
        self._measure(found)

    def _measure(self, found: Delay) -> None:
        lag = self._tracker.lag
        if found.start - self._taps <= lag <= found.end + self._taps:
            self._notes["start"], self._notes["end"] = found.start - lag, found.end - lag

    def _take_step(self, channels: Sequence["Channel"], step: float) -> None:
        """Move the delay with the path, so that the weights stay right."""
        notes, line = self._notes, self._line
        if abs(step) < LEAST_SLIP:
            return
        wanted = line.delay + (step if line.rate else round(step))
        if abs(step) < SLIP:
            self._move(channels, wanted)
            return
        if notes["hits"] >= 2 * _SAVING:
            self._move(channels, wanted)
            for channel, weights in zip(channels, self._saved[0], strict=True):
                channel.assign(weights)
                channel.shift(round(notes["older"] - (self._tracker.lag - line.delay)))
        notes["hits"] = 0

    def _steer(self, channels: Sequence["Channel"]) -> None:
        """Set the delay's rate, and move the response back into the filter if it is not well inside."""
        notes, line, tracker = self._notes, self._line, self._tracker
        if not notes["locked"]:
            return
        if tracker.drifts:
            notes["drifting"] = 1
        elif abs(tracker.rate) < max(tracker.rate_error, LEAST_DRIFT / 4):
            notes["drifting"] = 0
        start, end = tracker.lag + notes["start"], tracker.lag + notes["end"]
        spare = max(self._taps - (end - start), 0)
        best = min(max(round(start - min(spare / 3, self._margin)), 0), line.longest)
        ahead = start - line.delay
        fits = min(spare / 8, HALF / 4) - 1 <= ahead <= min(self._slack, 0.75 * spare + 1)
        # Interpolation needs some delay to work with.
        needed = min(start // 2, 2 * HALF) if notes["drifting"] else 0
        best, cramped = max(best, needed), line.delay < 0.6 * needed - 1
        if (cramped or not fits) and (change := round(best - line.delay)):
            before = line.delay
            self._move(channels, before + change, shift=True)
        # Without drift, glide back to a whole delay.
        glide = min(max((round(line.delay) - line.delay) / self._frame, -5e-6), 5e-6)
        arrived = abs(glide) < 1e-12 and not notes["drifting"]
        line.set(self.delay if arrived else line.delay, tracker.rate if notes["drifting"] else glide * (not arrived))

    def _move(self, channels: Sequence["Channel"], delay: float, shift: bool = False) -> None:
        """Jump to a delay, as if it had always held. With `shift` the weights move too, and y stays as it was."""
        line, before = self._line, self._line.delay
        line.set(delay, line.rate)
        for channel in channels:
            channel.observe()
            buffer = channel.buffer
            first = buffer.stride_start - buffer.lead
            buffer.frames[first : buffer.cursor] = line.history(buffer.cursor - first)
            channel.shift(round(line.delay - (before if shift else delay)))


def _liveliness(signal: np.ndarray) -> float:
    """The energy of a signal's changes, which is blind to its offset."""
    changes = signal[1:] - signal[:-1]
    return float(np.vdot(changes, changes).real)


def _due(misses: int, locked: bool) -> bool:
    """Whether to search after this many misses: soon at first, then every few seconds."""
    if misses > 48:
        return misses % (16 if misses < 128 else 32) == 0
    return misses in (3, 6) or (misses % 8 == 2 and misses > 2) if locked else misses <= 3 or misses % 3 == 0
