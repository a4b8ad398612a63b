"""Lining x up with d: the bulk delay, jumps in it, and clock drift.

Once a frame, the tracker checks that the path is where it was, which is cheap. Only while it is not found does
GCC-PHAT search the whole range of delays, and less and less often. Every decision rests on x and d alone, so it
works the same under any rule. Of d, only the unfinished frame is kept. Of x, while the path is in sight, only what
the filter would need after a small move.
"""

from collections.abc import Sequence

import numpy as np

from momentap.config import Config
from momentap.engine import table
from momentap.stages.alignment.backups import Backups, error, shifted
from momentap.stages.alignment.delay import Delay, frame_length, longest_delay, mix
from momentap.stages.alignment.line import DelayLine
from momentap.stages.alignment.resample import HALF_WIDTH
from momentap.stages.alignment.search import Search
from momentap.stages.alignment.tracker import LEAST_DRIFT, LEAST_SLIP, LOOKAHEAD, MOST_DRIFT, MOST_SLIP, Tracker
from momentap.stages.base import Channel, Stage, overload, require
from momentap.state import Record, State, largest

_PATIENCE = 8  # misses, about a second, after which a path that is found near the old one counts as new
_BACKUP_PERIOD = 4  # hits between backups of the weights, so that the older backup is from before a jump
_STEADY = 16  # hits after which one check for each backup is enough
_REMEASURE, _MEASURING = 128, 6  # hits between searches for the response's extent, as rooms change, and in each
_SLIPPING = 48  # checks after a slip in which another is expected, as from a device that drops samples
_LEAST_MOVE = 0.05  # samples; a smaller move costs less than 30 dB of cancellation
_GAIN = 0.7  # weights replace those that are the likelier choice only if they leave this share of their error
_PEAK_DECAY = 0.97  # a frame, so that a peak lasts about four seconds
_ONSET, _LOUD, _QUIET = 8, 0.1, 1e-3  # energies over the peak: of a new sound, a loud one, and an x too faint to show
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


class Alignment(Stage):
    """Delays and resamples x, so that the response stays inside the filter and stands still there."""

    def __init__(self, config: Config) -> None:
        self._config, self._frame, longest = config, frame_length(config.rate), longest_delay(config.rate)
        # A response that starts within this many taps is left there. One that is moved gets `_margin` before it.
        self._slack = max(config.taps // 4, min(config.taps // 2, longest // 60))
        self._margin = max(longest // 200, HALF_WIDTH)
        rewritten = max(config.taps + 256, table.history(config.rule, config.sizes)) + 16 + config.sizes.stride
        self._line = DelayLine(config.inputs, config.dtype, self._frame, longest, rewritten + 3 * self._frame)
        self._tracker, self._backups = Tracker(self._frame, config.is_complex), Backups(config)
        self._search = Search(self._frame, longest + self._frame, config.taps)
        self._d = np.zeros(LOOKAHEAD + self._frame, config.dtype)
        self.state = {"d": self._d, "status": Status.zeros()}
        self.state |= self._line.state | self._tracker.state | self._backups.state | self._search.state
        self._status, self._path = Status.view(self.state["status"]), self._tracker.estimate

    def figures(self) -> dict[str, float]:
        return {"delay": round(self._line.delay), "drift_ppm": 1e6 * self._path.drift if self._status.drifting else 0.0}

    def lag(self) -> float | None:
        """The samples by which the path's peak lags x, once the tracker has confirmed one."""
        return self._path.lag if self._status.locked and self._path.agreements else None

    def room(self) -> int:
        return self._frame - self._status.fill

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fill = self._status.fill
        self._status.fill, at = fill + len(d), LOOKAHEAD + fill
        self._d[at : at + len(d)] = mix(d)
        return self._line.push(x, fill), d

    def end_frame(self, channels: Sequence[Channel], adapt: bool) -> None:
        status, line = self._status, self._line
        misses, kept = status.misses, line.reach
        line.roll()
        self._tracker.predict()
        # A change of delay would change what held weights mean, so none is decided while they are held.
        if adapt:
            self._check(channels)
        # The filter needs x up to its last tap after a move, and the next frame adds to what is kept here.
        needed = max(
            line.delay + max(self._config.taps - self._frame // 4, 2 * HALF_WIDTH), self._path.lag + self._frame // 4
        )
        is_searching = not status.locked or status.misses > misses
        line.forget(max(int(needed), line.longest + self._frame if is_searching else kept if status.misses else 0))
        status.fill, self._d[:LOOKAHEAD], self._d[LOOKAHEAD:] = 0, self._d[-LOOKAHEAD:], 0

    def loaded(self) -> None:
        self._line.loaded()

    def stored(self) -> State:
        """x and d end with the newest sample. The search's sums stop at the last that is not zero."""
        fill, sums = self._status.fill, self.state["search"]
        sums = sums[: np.flatnonzero(sums).max(initial=-1) + 1]
        return self.state | {"x": self._line.samples(fill), "d": self._d[: LOOKAHEAD + fill], "search": sums}

    def restore(self, stored: State) -> None:
        own, dtype = self.state["x"], self._config.dtype
        x, d = stored.get("x", own), stored.get("d", self._d)
        fill = d.size - LOOKAHEAD
        require("alignment", 0 <= fill < self._frame, x.shape[1:] == own.shape[1:])
        # How far back x goes depends on the engine that wrote it.
        x = np.concatenate([np.zeros_like(own), x, np.zeros_like(own[: self._frame - fill])])[-len(own) :]
        padded = {name: _padded(stored[name], len(self.state[name])) for name in ("d", "search") if name in stored}
        super().restore(stored | padded | {"x": x})
        reachable = self.state["line"] == stored["line"] and abs(self._line.drift) <= MOST_DRIFT
        samples = max(overload(dtype, own), overload(dtype, self._d) / self._config.outputs) <= 20
        status = self._status.fill == fill and largest(self.state["status"]) <= 1e150
        require("alignment", reachable, samples, status, self._tracker.is_valid())

    def _check(self, channels: Sequence[Channel]) -> None:
        """Look for the path if it is time to, and keep the response in place."""
        status, x = self._status, mix(self._line.recent)
        is_excited, is_heard = self._update_peaks(x)
        if status.skip > 0:
            # Delays change most often in pauses, so two quiet frames bring on the next check.
            status.skip = max(status.skip - (1 if is_excited else 2), 0)
            if self._line.drift and not status.drifting:
                self._place(channels)
            return
        move = None
        if is_excited:
            move = self._find_path(x)
        elif is_heard and status.locked and (move := self._tracker.measure(x, self._d)) is not None:
            status.x_peak *= _QUIET  # x shows in d, so its peak is stale.
        if move is not None:
            self._follow(channels, move)
            self._count_hit(x, move)
        self._place(channels)
        if move is not None and (status.hits % _BACKUP_PERIOD == 0 or status.skip):
            self._backups.add(_weights(channels), self._path.lag - self._line.delay)

    def _update_peaks(self, x: np.ndarray) -> tuple[bool, bool]:
        """Return whether x has lately been loud enough to show in d, and whether d is loud while x is not silent."""
        status, frame = self._status, self._frame
        of_x, of_d = _ac_energy(x[-frame:]), _ac_energy(self._d[-frame:])
        if of_x > _ONSET * status.x_peak or of_d > _ONSET * status.d_peak:
            status.misses = min(status.misses, 1)
        status.x_peak, status.d_peak = max(of_x, _PEAK_DECAY * status.x_peak), max(of_d, _PEAK_DECAY * status.d_peak)
        if not status.locked:
            return bool(status.x_peak and of_d and x[-self._line.longest - frame :].any()), False
        end = len(x) - int(min(max(self._path.lag, 0), self._line.longest + frame))
        of_x = _ac_energy(x[end - frame : end])
        return bool(of_d and of_x > _QUIET * status.x_peak), bool(of_x and of_d > _LOUD * status.d_peak)

    def _find_path(self, x: np.ndarray) -> float | None:
        """Check for the known path, or else search. Returns how far it moved, or None unless it was seen."""
        status, tracker = self._status, self._tracker
        if status.locked and (move := tracker.measure(x, self._d)) is not None:
            return move
        status.misses += 1
        if not (_search_is_due(status) and (found := self._search.add(x, self._d[LOOKAHEAD:], 0, self._line.reach))):
            return None
        is_known = status.locked and self._path.frames >= 2
        if is_known and (move := tracker.measure(x, self._d, found.peak)) is not None:
            return move
        is_near = status.locked and abs(found.peak - self._path.lag) < self._margin
        # A path that is still about there is probably only masked by double talk.
        if not is_near or (is_known and status.misses >= _PATIENCE):
            tracker.start(found.peak)
            tracker.measure(x, self._d)
            status.locked, status.misses, status.hits = 1, 0, 0
            self._set_extent(found)
        return None

    def _count_hit(self, x: np.ndarray, move: float) -> None:
        """Decide when to check next, and measure the response's extent if it is time."""
        status, lag, taps = self._status, int(self._path.lag), self._config.taps
        if is_jump := abs(move) >= MOST_SLIP:
            self._search.clear()
        status.misses, status.hits = 0, 0 if is_jump else status.hits + 1
        status.slipping = _SLIPPING if LEAST_SLIP <= abs(move) < MOST_SLIP else max(status.slipping - 1, 0)
        status.skip = (_BACKUP_PERIOD - 1) * (status.hits >= _STEADY and not status.slipping)
        if 0 < (turn := status.hits % _REMEASURE) <= _MEASURING:
            found = self._search.add(x, self._d[LOOKAHEAD:], lag - taps, min(lag + taps + 256, self._line.reach))
            if found and turn == _MEASURING:
                self._set_extent(found)
        if not 0 < turn < _MEASURING:
            self._search.clear()

    def _set_extent(self, found: Delay) -> None:
        lag, taps = self._path.lag, self._config.taps
        if found.start - taps <= lag <= found.end + taps:
            self._status.start, self._status.end = found.start - lag, found.end - lag

    @np.errstate(all="ignore")
    def _follow(self, channels: Sequence[Channel], move: float) -> None:
        """When the path has moved or come back, move with it, and take the weights that suit the newest d best."""
        if abs(move) < _LEAST_MOVE and self._status.misses < 2:
            return None
        line, before, present = self._line, self._line.delay, _weights(channels)
        d, tap = self._d[-self._frame // 2 :], self._path.lag - move - before
        least = _ac_energy(error(present, line.history(len(d) + self._config.taps), d))
        least, best = least * (_GAIN if abs(move) < LEAST_SLIP else 1), None
        line.set(before + (move if line.drift else round(move)), line.drift)
        x = line.history(len(d) + self._config.taps)
        for weights, old_tap in [(present, tap), *self._backups]:
            shift = old_tap - (self._path.lag - line.delay)
            for moved in (shifted(weights, samples) for samples in (np.rint(shift), shift)):
                if (left := _ac_energy(error(moved, x, d))) < least:
                    least, best = _GAIN * left, moved
        if best is None:
            return line.set(before, line.drift)
        self._set_delay(channels, line.delay, weights_suit=line.delay)
        for channel, weights in zip(channels, best, strict=True):
            channel.assign(weights)
        return None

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


def _weights(channels: Sequence[Channel]) -> np.ndarray:
    return np.array([channel.weights() for channel in channels])


def _padded(array: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([array.ravel(), np.zeros(max(length - array.size, 0), array.dtype)])


def _search_is_due(status: Status) -> bool:
    """Search in every frame at first, though one miss of a known path means nothing, and in the end in one of 16."""
    misses = status.misses
    return misses > status.locked and misses % (1 if misses <= 16 else 4 if misses <= 48 else 16) == 0
