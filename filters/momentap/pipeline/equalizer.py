"""The channel of an equaliser. It reviews the error now and then, and acquires anew when that is too large.

Reviews fall at positions that follow from the symbols alone, so chunking changes nothing.
"""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from momentap.config import Config
from momentap.constellations import Constellation, constellation
from momentap.engine.base import HOLD
from momentap.engine.buffer import Cursor
from momentap.engine.equalizer.acquisition import MOST_LAG, NO_DELAY, Fit, Window, fit_blind, fit_decided, fit_known
from momentap.engine.equalizer.decisions import MOST_TURN
from momentap.engine.equalizer.engine import EqualizerEngine
from momentap.engine.switch import SwitchEngine
from momentap.engine.table import engine_for
from momentap.engine.time.recursion import RecursionEngine
from momentap.errors import DivergenceError, InputError
from momentap.jit.compile import kernel
from momentap.monitor import Report
from momentap.pipeline.channel import Channel
from momentap.stages.base import require
from momentap.state import Record, State, Stateful

#: The most symbols that a blind fit and a trained one rest on, and the most that the error is measured over.
WINDOW, _TRAINED_WINDOW, _RECENT = 4096, 1024, 1024
#: The wait for a review is as long as the episode so far, within these bounds. The last is for a search that keeps
#: failing, as on noise, where each review costs a fit.
_LEAST_WAIT, _LOCKED_WAIT, _SEARCHING_WAIT = 32, 4096, 8192
#: So many known symbols in a row are training. Fewer are pilots, which only stand in for decisions.
_LEAST_TRAINING = 16
#: A trained fit gains little from more symbols for each weight than this.
_SYMBOLS_A_WEIGHT = 8
#: The equaliser is locked while its error is below this share of what a spinning constellation would have.
_LOCK = 0.5
#: Known symbols have been found in x if a fit leaves less than this share of their power.
_FOUND = 0.4
#: Outside training, a fit replaces the weights only if it has this share of their error, since y may slip by it.
_CLEARLY_BETTER = 0.7

_NO_LOCK = "The equaliser is not locked, so its decisions are unreliable, and the true EVM is higher."
_REMEDIES = (
    "Check the constellation and the samples a symbol. If they are right, the signal is too noisy, its symbol clock"
    " is off, or the channel needs more taps."
)


class Progress(Record):
    #: Positions: where the episode began, which is at training or at a loss of lock; the next review; the last fit
    #: that was taken on; and the start of the present run of known symbols, or -1.
    episode: int
    due: int
    fitted: int
    run: int
    #: Whether the weights are worth keeping, whether the last review found lock, and whether any has.
    acquired: int
    locked: int
    was_locked: int
    #: The known symbols that the weights were fitted to.
    trained: int
    #: The error of that last fit. It stands in until there are symbols to measure one.
    fit_error: float


class History(Stateful):
    """What reviews need beside the buffer's x."""

    def __init__(self, engine: EqualizerEngine) -> None:
        self._engine, self._record = engine, Progress.zeros()
        self.progress = Progress.view(self._record)
        self.progress.due, self.progress.run = _LEAST_WAIT, -1
        buffer = engine.buffer
        self._kept = {"d": (buffer.d, WINDOW), "jobs": (engine.jobs, WINDOW)}
        self._kept |= {"y": (buffer.y, _RECENT), "e": (buffer.e, _RECENT)}

    @property
    def state(self) -> State:  # type: ignore[override]
        stop = self._engine.buffer.cursor
        signals = {name: signal[stop - length : stop] for name, (signal, length) in self._kept.items()}
        return signals | {"progress": self._record}

    def restore(self, stored: State) -> None:
        super().restore(stored)
        progress, carrier, position = self.progress, self._engine.carrier, self._engine.buffer.position
        require(
            "equaliser",
            all(0 <= each <= position for each in (progress.episode, progress.fitted)),
            -1 <= progress.run <= position <= progress.due <= position + _SEARCHING_WAIT,
            NO_DELAY <= carrier.delay <= MOST_LAG + 2 * self._engine.sizes.taps,
            0.9 < abs(complex(carrier.cos, carrier.sin)) < 1.1,
            0.98 < abs(complex(carrier.advance_cos, carrier.advance_sin)) < 1.02,
            abs(carrier.turn) <= MOST_TURN,
        )

    def roll(self) -> None:
        buffer = self._engine.buffer
        for signal, length in self._kept.values():
            signal[buffer.history - length : buffer.history] = signal[buffer.end - length : buffer.end]


class EqualizerChannel(Channel):
    """The d that it is given holds the known symbols, and 0 for each that is not known."""

    engine: EqualizerEngine

    def __init__(self, config: Config, cursor: Cursor) -> None:
        assert config.constellation is not None
        if engine_for(config.rule) not in (RecursionEngine, SwitchEngine):
            raise InputError(f"an equaliser cannot run {config.rule.name}: choose nlms, lms or a momentum rule")
        self.symbols: Constellation = constellation(config.constellation)
        super().__init__(config, cursor, partial(EqualizerEngine, symbols=self.symbols))
        self.parts["equalizer"] = self._history = History(self.engine)
        self._progress, self._lock_error = self._history.progress, _LOCK * self.symbols.spinning_error

    def prepare(self, known: np.ndarray) -> int:
        """Do what is due before the next symbols, and return how many of them may be taken before the next call."""
        progress, position = self._progress, self.position
        training, is_known = progress.run >= 0 and position - progress.run >= _LEAST_TRAINING, bool(known[0] != 0)
        if training and progress.episode != progress.run and position - progress.run == _LEAST_TRAINING:
            progress.episode, progress.due = progress.run, progress.run + _LEAST_WAIT
        if position == progress.due or (training and not is_known):
            self._review(training)
        if is_known != (progress.run >= 0):
            progress.run = position if is_known else -1
        room = progress.due - position
        if is_known and position - progress.run < _LEAST_TRAINING:
            room = min(room, progress.run + _LEAST_TRAINING - position)
        return _alike(known[:room])

    def recent(self) -> np.ndarray:
        """The newest y."""
        return np.array(self.buffer.y[self.buffer.cursor - min(self.position, _RECENT) : self.buffer.cursor])

    def end_lap(self) -> int:
        self._history.roll()
        return super().end_lap()

    def assign(self, weights: np.ndarray) -> None:
        super().assign(weights)
        self._progress.acquired = bool(weights.any())

    def report(self, failure: DivergenceError | None, delay: float) -> Report:
        progress, carrier, stop = self._progress, self.engine.carrier, self.buffer.cursor
        error, count = self._error()
        if failure or not self.buffer.frames[stop - max(count, 1) : stop].any():
            advice = ["The last call diverged, and was undone. Lower the step."] if failure else []
            return Report(position=self.position, state="diverged" if failure else "idle", advice=advice)
        locked = progress.acquired and error < self._lock_error
        failing = not locked and self.position - progress.episode >= 2 * WINDOW
        return Report(
            position=self.position,
            state="steady"
            if locked
            else "unrelated"
            if failing
            else "changed"
            if progress.was_locked
            else "converging",
            advice=[] if locked else [_NO_LOCK, _REMEDIES][: 1 + failing],
            evm=math.sqrt(error / self.symbols.power),
            carrier_offset=carrier.turn / (2 * math.pi) if locked else None,
            delay=None if carrier.delay == NO_DELAY else carrier.delay,
            window=count,
        )

    def _error(self) -> tuple[float, int]:
        """The mean square error of the present weights, and the symbols that it is measured over."""
        progress, position, stop = self._progress, self.position, self.buffer.cursor
        count = min(position - max(progress.fitted, progress.episode), _RECENT)
        if count < _LEAST_TRAINING and progress.fitted > progress.episode:
            return progress.fit_error, max(count, 1)
        e = self.buffer.e[stop - count : stop].astype(complex, copy=False)
        return float(np.vdot(e, e).real) / max(count, 1), count

    def _review(self, training: bool) -> None:
        progress, position = self._progress, self.position
        error, count = self._error()
        locked = bool(progress.acquired and error < self._lock_error)
        if progress.locked and not locked and not (training and position - progress.episode <= _TRAINED_WINDOW):
            progress.episode = position - count // 2  # The older symbols are those of another channel.
        enough = min(position - progress.run, _SYMBOLS_A_WEIGHT * self.engine.sizes.size)
        adapting = self.engine.jobs[self.buffer.cursor - 1] != HOLD
        lacking = not locked or (training and progress.trained < enough)
        young = progress.episode < progress.fitted and position - progress.episode <= 2 * _RECENT
        if adapting and (lacking or young):
            # A signal that is no modulation may give a fit that is singular, or NaN, which is never taken on.
            with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
                if lacking:
                    self._acquire(error, training, locked)
                else:
                    self._polish(error, count)
        progress.locked, progress.was_locked = locked, progress.was_locked or locked
        most = _LOCKED_WAIT if locked else _SEARCHING_WAIT
        progress.due = position + min(max(position - progress.episode, _LEAST_WAIT), most)

    def _acquire(self, error: float, training: bool, locked: bool) -> None:
        """Fit the episode's symbols, and take the fit on if it beats this error."""
        progress, engine = self._progress, self.engine
        window, level = self._window(_TRAINED_WINDOW)
        if level and np.count_nonzero(window.known) >= _LEAST_TRAINING and window.known[-MOST_LAG:].any():
            fit = fit_known(window)
            if fit and fit.error < _FOUND * self.symbols.power:
                untrained = engine.carrier.delay == NO_DELAY
                if untrained or fit.error < error * (1 if training else _CLEARLY_BETTER):
                    self._take_on(fit, level)
                    error = fit.error
                progress.trained = int(np.count_nonzero(window.known))
                if training or error < self._lock_error:
                    return
        window, level = self._window(WINDOW)
        fit = fit_blind(window, self.symbols) if level and not locked else None
        if fit and fit.error < (_CLEARLY_BETTER * error if progress.acquired else np.inf):
            self._take_on(fit, level)
            progress.acquired, progress.trained = fit.error < self._lock_error or len(window.known) == WINDOW, 0

    def _polish(self, error: float, count: int) -> None:
        """A first fit rests on few symbols, and the rule is slow to mend it in bands where x is weak."""
        (window, level), newest = self._window(count), slice(self.buffer.cursor - count, self.buffer.cursor)
        if level and len(window.known) == count:
            fit = fit_decided(window, self.weights(), self.buffer.y[newest] + self.buffer.e[newest])
            if fit and fit.error < error:
                self._take_on(fit._replace(delay=self.engine.carrier.delay), level)

    def _window(self, most: int) -> tuple[Window, float]:
        """The episode's newest symbols, and the level that their x has been divided by."""
        engine, stop = self.engine, self.buffer.cursor
        start = stop - min(self.position - self._progress.episode, most)
        x = self.buffer.frames[start - engine.sizes.taps + 1 : stop].astype(complex)
        level = float(np.abs(x).max(initial=0))
        level *= level**2 > engine.sizes.silence
        usable = (engine.jobs[start:stop] != HOLD) & self.buffer.frames[start:stop].any(axis=1)
        return Window(x / (level or 1), usable, self.buffer.d[start:stop].astype(complex)), level

    def _take_on(self, fit: Fit, level: float) -> None:
        self.assign((fit.weights / level).astype(self.engine.sizes.dtype))
        carrier, self._progress.fitted, self._progress.fit_error = self.engine.carrier, self.position, fit.error
        carrier.cos, carrier.sin = fit.carrier.real, fit.carrier.imag
        carrier.turn, carrier.ahead, carrier.behind = min(max(fit.turn, -MOST_TURN), MOST_TURN), 0, 0
        carrier.advance_cos, carrier.advance_sin = math.cos(carrier.turn), math.sin(carrier.turn)
        carrier.delay = fit.delay


@kernel
def _alike(known: np.ndarray) -> int:
    """How many symbols in a row are known, or unknown, as the first is."""
    count = nonzero = 0
    for symbol in known:  # This loop vectorises, and nearly always is all that it takes.
        nonzero += (symbol.real != 0) | (symbol.imag != 0)
    if nonzero in (0, len(known)):
        return len(known)
    while count < len(known) and (known[count] == 0) == (known[0] == 0):
        count += 1
    return count
