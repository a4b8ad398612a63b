"""Lining x up with d: the bulk delay, jumps in it, and clock drift.

Once a frame, the tracker checks that the path is where it was, which is cheap. Only while it is not found does
GCC-PHAT search the whole range of delays, and less and less often. Every decision rests on x and d alone, so it
works the same under any rule.
"""

from collections.abc import Sequence

import numpy as np
import scipy.fft
import scipy.ndimage  # noqa: F401 - a search needs both, and must not stop a stream to import them

from momentap.config import Config
from momentap.engine import table
from momentap.stages.alignment.delay import Delay, frame_length, locate, longest_delay, mix
from momentap.stages.alignment.line import DelayLine
from momentap.stages.alignment.resample import HALF_WIDTH
from momentap.stages.alignment.tracker import LEAST_DRIFT, LEAST_SLIP, MOST_DRIFT, MOST_SLIP, Tracker
from momentap.stages.base import Channel, Stage, overload, require
from momentap.state import Record, State, largest

_WINDOW = 8  # frames of d that a search reads: about a second
_BACKUP_PERIOD = 4  # hits between backups of the weights, so that the older backup is from before a jump
_STEADY = 16  # hits after which one check for each backup is enough
_REMEASURE = 48  # hits between searches for the response's extent: the first is short, and rooms change
_SLIPPING = 48  # checks after a slip in which another is expected, as from a device that drops samples
_PEAK_DECAY = 0.97  # a frame, so that a peak lasts about four seconds
_ONSET, _QUIET = 8, 1e-3  # energies over the peak: of a new sound, and of an x too faint to show in d
_GLIDE = 5e-6  # samples a sample: a return to a whole delay that is slow enough for the weights to keep up


class Status(Record):
    fill: int  # samples in the present frame
    locked: int  # whether the tracker has been given a path
    start: float  # the visible ends of the response, relative to the tracker's lag
    end: float
    misses: int  # frames since the path was last seen, not counting those in which x was too quiet to show it
    hits: int  # frames in which it has been seen since it was found or jumped
    slipping: int  # checks for which another slip is expected
    skip: int  # frames to let pass before the next check
    x_peak: float  # decaying peaks of the frames' energies
    d_peak: float
    drifting: int  # whether drift is being compensated
    older_tap: float  # for each backup of the weights, the tap at which the tracker's lag then lay
    newer_tap: float


class Alignment(Stage):
    """Delays and resamples x, so that the response stays inside the filter and stands still there."""

    def __init__(self, config: Config) -> None:
        self._config, self._frame, longest = config, frame_length(config.rate), longest_delay(config.rate)
        # A response that starts within this many taps is left there. One that is moved gets `_margin` before it.
        self._slack = max(config.taps // 4, min(config.taps // 2, longest // 60))
        self._margin = max(longest // 200, HALF_WIDTH)
        rewritten = max(config.taps + 256, table.history(config.rule, config.sizes)) + 16 + config.sizes.stride
        history = max(rewritten, (_WINDOW + 1) * self._frame)
        self._line = DelayLine(config.inputs, config.dtype, self._frame, longest, history)
        self._lags, self._tracker = range(longest + self._frame), Tracker(self._frame, config.is_complex)
        self._d = np.zeros(_WINDOW * self._frame, config.dtype)
        self._backups = np.zeros((2, config.outputs, config.inputs, config.taps), config.dtype)
        self.state = {"d": self._d, "backups": self._backups, "status": Status.zeros()}
        self.state |= self._line.state | self._tracker.state
        self._status, self._path = Status.view(self.state["status"]), self._tracker.estimate

    def figures(self) -> dict[str, float]:
        return {"delay": round(self._line.delay), "drift_ppm": 1e6 * self._path.drift if self._status.drifting else 0.0}

    def lag(self) -> float | None:
        """The samples by which the path's peak lags x, once one has been found."""
        return self._path.lag if self._status.locked else None

    def room(self) -> int:
        return self._frame - self._status.fill

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fill = self._status.fill
        self._status.fill, at = fill + len(d), (_WINDOW - 1) * self._frame + fill
        self._d[at : at + len(d)] = mix(d)
        return self._line.push(x, fill), d

    def end_frame(self, channels: Sequence[Channel], adapt: bool) -> None:
        status = self._status
        self._line.roll()
        self._tracker.predict()
        # A change of delay would change what held weights mean, so none is decided while they are held.
        if adapt and status.skip > 0:
            status.skip -= 1
            if self._line.drift and not status.drifting:
                self._place(channels)
        elif adapt:
            move = self._find_path(channels)
            self._place(channels)
            if move is not None:
                self._schedule(channels, move)
        status.fill, self._d[: -self._frame], self._d[-self._frame :] = 0, self._d[self._frame :], 0

    def loaded(self) -> None:
        self._line.loaded()

    def restore(self, stored: State) -> None:
        own, dtype = self.state["x"], self._config.dtype
        # x ends with the present frame. How far back it goes depends on the engine that wrote it.
        if "x" in stored and stored["x"].shape[1:] == own.shape[1:]:
            stored = stored | {"x": np.concatenate([np.zeros_like(own), stored["x"]])[-len(own) :]}
        super().restore(stored)
        reachable = self.state["line"] == stored["line"] and abs(self._line.drift) <= MOST_DRIFT
        samples = max(overload(dtype, own), overload(dtype, self._d) / self._config.outputs) <= 20
        status = 0 <= self._status.fill < self._frame and largest(self.state["status"]) <= 1e150
        require("alignment", reachable, samples, status, self._tracker.is_valid())

    def _find_path(self, channels: Sequence[Channel]) -> float | None:
        """Check for the known path, or else search. Returns how far it moved, or None unless it was seen."""
        status, tracker, x = self._status, self._tracker, mix(self._line.recent)
        if not self._is_excited(x):
            return None
        lags = self._lags[: channels[0].position]
        move = tracker.measure(x, self._d, slipping=status.slipping > 0) if status.locked else None
        if move is None:
            status.misses += 1
            frames = min(max(status.misses + 1, 3), _WINDOW) if status.locked else _WINDOW
            if not (_search_is_due(status) and (found := self._search(x, frames, lags))):
                return None
            if self._path.frames < 2 or (move := tracker.measure(x, self._d, found.peak)) is None:
                self._lock(x, found, frames)
                return None
        self._move_with_path(channels, move)
        status.misses, status.hits, lag, taps = 0, status.hits + 1, int(self._path.lag), self._config.taps
        near = lags[max(lag - taps, 0) : max(lag + taps + 256, 0)]
        if status.hits % _REMEASURE == _WINDOW and near and (found := self._search(x, _WINDOW, near)):
            self._set_extent(found)
        return move

    def _schedule(self, channels: Sequence[Channel], move: float) -> None:
        """After a hit: decide when to check next, and back the weights up if it is time."""
        status = self._status
        status.slipping = _SLIPPING if LEAST_SLIP <= abs(move) < MOST_SLIP else max(status.slipping - 1, 0)
        status.skip = (_BACKUP_PERIOD - 1) * (status.hits >= _STEADY and not status.slipping)
        if status.hits % _BACKUP_PERIOD == 0 or status.skip:
            self._backups[0], self._backups[1] = self._backups[1], [channel.weights() for channel in channels]
            status.older_tap, status.newer_tap = status.newer_tap, self._path.lag - self._line.delay

    def _is_excited(self, x: np.ndarray) -> bool:
        """Update the peaks, and return whether x has lately been loud enough to show in d."""
        status, frame = self._status, self._frame
        of_x, of_d = _ac_energy(x[-frame:]), _ac_energy(self._d[-frame:])
        if of_x > _ONSET * status.x_peak or of_d > _ONSET * status.d_peak:
            status.misses = min(status.misses, 1)
        status.x_peak, status.d_peak = max(of_x, _PEAK_DECAY * status.x_peak), max(of_d, _PEAK_DECAY * status.d_peak)
        if not status.locked:
            return bool(status.x_peak and of_d and x[-len(self._lags) :].any())
        end = len(x) - int(min(max(self._path.lag, 0), len(self._lags)))
        return bool(of_d and _ac_energy(x[end - frame : end]) > _QUIET * status.x_peak)

    def _search(self, x: np.ndarray, frames: int, lags: range) -> Delay | None:
        d = self._d[-frames * self._frame :]
        return locate(x[-len(d) - lags.stop : len(x) - lags.start], d, lags.stop, lags, self._config.taps)

    def _lock(self, x: np.ndarray, found: Delay, frames: int) -> None:
        """Track a path that does not match the template, starting with the frames in which it was found."""
        status, tracker = self._status, self._tracker
        if self._path.frames >= 2 and abs(found.peak - self._path.lag) < self._margin and status.misses < _WINDOW:
            return  # The path is still about there, and is probably only masked by double talk.
        tracker.start(found.peak)
        for back in range(min(frames, 4) - 1, -1, -1):
            tracker.predict()
            tracker.measure(x[: len(x) - back * self._frame], self._d[: len(self._d) - back * self._frame])
        status.locked, status.misses, status.hits = 1, 0, 0
        self._set_extent(found)

    def _set_extent(self, found: Delay) -> None:
        lag, taps = self._path.lag, self._config.taps
        if found.start - taps <= lag <= found.end + taps:
            self._status.start, self._status.end = found.start - lag, found.end - lag

    def _move_with_path(self, channels: Sequence[Channel], move: float) -> None:
        """Change the delay by as much as the path moved. After a jump, go back to weights from before it."""
        status, line = self._status, self._line
        is_jump, has_backup = abs(move) >= MOST_SLIP, status.hits >= 2 * _BACKUP_PERIOD
        if abs(move) >= LEAST_SLIP and (has_backup or not is_jump):
            delay = line.delay + (move if line.drift else round(move))
            self._set_delay(channels, delay, weights_suit=delay)
        if is_jump and has_backup:
            shift = status.older_tap - (self._path.lag - line.delay)
            for channel, weights in zip(channels, self._backups[0], strict=True):
                channel.assign(weights)
                channel.shift(round(min(max(shift, -(2**31)), 2**31)), None)
        status.hits *= not is_jump

    def _place(self, channels: Sequence[Channel]) -> None:
        """Move the response back into the filter if it is not well inside, and set the line's drift."""
        status, line, path = self._status, self._line, self._path
        if not status.locked:
            return
        if self._tracker.shows_drift():
            status.drifting = 1
        elif abs(path.drift) < max(self._tracker.drift_error(), LEAST_DRIFT / 4):
            status.drifting = 0
        start, end = path.lag + status.start, path.lag + status.end
        spare = max(self._config.taps - (end - start), 0)
        best = min(max(round(start - min(spare / 3, self._margin)), 0), line.longest)
        fits = min(spare / 8, HALF_WIDTH / 4) - 1 <= start - line.delay <= min(self._slack, 0.75 * spare + 1)
        needed = min(start // 2, 2 * HALF_WIDTH) if status.drifting else 0  # the delay that interpolation wants
        if (line.delay < 0.6 * needed - 1 or not fits) and (change := round(max(best, needed) - line.delay)):
            self._set_delay(channels, line.delay + change, weights_suit=line.delay)
        # Without drift, glide back to a whole delay, which needs no interpolation.
        glide = min(max((round(line.delay) - line.delay) / self._frame, -_GLIDE), _GLIDE)
        if status.drifting or abs(glide) >= 1e-12:
            line.set(line.delay, path.drift if status.drifting else glide)
        else:
            line.set(round(line.delay), 0)

    def _set_delay(self, channels: Sequence[Channel], delay: float, weights_suit: float) -> None:
        """Jump to a delay, as if it had always held, and shift the weights there from the delay that they suit."""
        self._line.set(delay, self._line.drift)
        for channel in channels:
            channel.shift(round(self._line.delay - weights_suit), self._line.history)


def _ac_energy(signal: np.ndarray) -> float:
    """The energy of a signal's first difference, which ignores its offset."""
    changes = signal[1:] - signal[:-1]
    return float(np.vdot(changes, changes).real)


def _search_is_due(status: Status) -> bool:
    """Search soon after the first misses, then about once a second, and in the end every four."""
    if (misses := status.misses) > 48:
        return misses % (16 if misses < 128 else 32) == 0
    return misses in (3, 6) or (misses % 8 == 2 and misses > 2) if status.locked else misses <= 3 or misses % 3 == 0
