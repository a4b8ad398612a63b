"""The monitor of one output: it reads the buffer in bulk, and makes reports on request."""

from typing import TYPE_CHECKING

import numpy as np

from momentap.jit import fft
from momentap.jit.vectors import aligned
from momentap.monitor import follow, review, spectra
from momentap.monitor.books import FRAME, POINTS, TRAITS, WINDOWS, Books, as_vector
from momentap.monitor.report import Details, Report
from momentap.monitor.steering import load_for, steered_load
from momentap.stages.alignment.timing import TimingWatch
from momentap.state import Stateful

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.buffer import SampleBuffer


class Monitor(Stateful):
    """Every decision is tied to a count of strides, so no result depends on when `observe` is called."""

    def __init__(self, config: "Config", buffer: "SampleBuffer", latency: int) -> None:
        self._buffer, self._latency = buffer, latency
        self._books = books = Books(config.size, config.inputs, buffer.dtype)
        self.state = dict(books.state)
        self._timing = None
        if config.taps > 1 and not config.align and config.reference is None:
            self._timing = TimingWatch(config)
            self.state |= {f"timing.{name}": array for name, array in self._timing.state.items()}
        self._traits = np.zeros(1, TRAITS)
        self._configure(config)

        rows = aligned((follow.ROWS, -(-config.size // follow.LANES) * follow.LANES), buffer.dtype)
        rows[follow.ONES, -config.size :] = 1
        self._frames = np.empty((buffer.capacity // max(FRAME, buffer.stride) + 1, 2, FRAME), np.complex128)
        self._following = (
            (buffer.frames.ravel(), buffer.d, buffer.e, buffer.step, buffer.weight_snapshots),
            (books.ledgers, books.windows, books.buckets, books.history, self._traits),
            (books.means, books.last, books.truth, books.residual),
            (books.variance, books.powers, books.products),
            (rows, np.zeros((WINDOWS + 1, 3)), self._frames),
        )
        scratch = (aligned(FRAME * fft.ROW, np.float32), spectra.TAPER, spectra.TWIDDLES)
        self._adding = (books.ledgers, books.windows, books.spectra, books.echoes, *scratch)
        means = books.means.view(np.float64)
        self._reviewing = (books.ledgers, books.windows, means, books.spectra, self._traits, buffer.stride, config.size)
        # Compile now, so that the first stream does not have to wait.
        follow.follow(0, 0, buffer.stride, 0, *self._following)
        spectra.add_frames(self._frames, 0, *self._adding)
        review.review(*self._reviewing, False)
        books.begin()

    def loaded(self) -> None:
        self._books.check(self._buffer.stride)
        if self._timing is not None:
            self._timing.loaded()

    @property
    def true_weights(self) -> np.ndarray | None:
        """(inputs, taps), as the caller gave them."""
        books = self._books
        return books.truth.reshape(self._config.taps, -1)[::-1].T.copy() if books.ledger["known"] else None

    @true_weights.setter
    def true_weights(self, weights: np.ndarray | None) -> None:
        books = self._books
        truth = np.zeros_like(books.truth) if weights is None else as_vector(weights)
        renewed = weights is not None and not (books.ledger["known"] and np.array_equal(truth, books.truth))
        moved = renewed and books.ledger["known"] and books.ledger["adapted"]
        books.truth[:], books.ledger["known"] = truth, weights is not None
        if renewed:
            books.begin(changed=bool(moved))

    def observe(self, start: int, stop: int) -> None:
        """Take in the whole strides between two indices of the buffer."""
        books, ledger, buffer = self._books, self._books.ledger, self._buffer
        if self._timing is not None:
            self._timing.observe(buffer.first_input[start:stop], buffer.d[start:stop])
        while start < stop:
            full = start + int(ledger["span"] * POINTS - ledger["now"]) * buffer.stride
            start, made, reason = follow.follow(
                start, min(stop, full), buffer.stride, buffer.snapshot_row(start), *self._following
            )
            if made:
                spectra.add_frames(self._frames, made, *self._adding)
            if start == full:
                books.halve_history()
            if reason == follow.CHANGE:
                books.begin(changed=True)
            elif reason == follow.REVIEW and review.review(*self._reviewing, self._annealed()):
                books.forget_shapes()

    @property
    def steers(self) -> bool:
        """Whether a misadjustment was asked for."""
        return self._rule.goal is not None

    def steer(self) -> float:
        """The load μ_eff tr R to use from now on, to hold that misadjustment."""
        assert self._rule.goal is not None
        with np.errstate(all="ignore"):
            self._books.ledger["command"] = load = steered_load(self._config, self._books, self._rule.goal)
        return load

    def retune(self, config: "Config") -> None:
        if config != self._config:
            self._configure(config)
            self._books.begin()

    def restart(self) -> None:
        """The weights were replaced from outside."""
        self._books.begin()

    def report(self, position: int, weights: np.ndarray, start: int, stop: int) -> Report:
        """The present verdict and figures. `start:stop` is the unfinished stride."""
        from momentap.monitor.findings import Findings
        from momentap.monitor.summary import summary

        with np.errstate(all="ignore"):
            found = Findings(self._config, self._books, self._buffer, weights, slice(start, stop), self._annealed())
            return summary(found, position, self._latency, self._timing)

    def details(self, position: int, weights: np.ndarray, start: int, stop: int, matrices: bool) -> Details:
        from momentap.monitor.details import details
        from momentap.monitor.findings import Findings

        with np.errstate(all="ignore"):
            found = Findings(self._config, self._books, self._buffer, weights, slice(start, stop), self._annealed())
            return details(found, position, matrices)

    def _annealed(self) -> bool:
        """Whether the step is still falling. Adaptive momentum's stops once its `memory` is full."""
        memory = self._rule.annealed and getattr(self._config.rule, "memory", None)
        return self._rule.annealed and not (memory and self._books.ledger["adapted"] > memory)

    def _configure(self, config: "Config") -> None:
        """Tell compiled code how fast the rule forgets."""
        self._config, self._rule = config, config.rule.dynamics()
        rule, trait = self._rule, self._traits[0]
        self._books.ledger["command"] = load_for(rule.goal or 0)
        self._traits[:] = 0
        trait["gain"], trait["fastest"] = 1 / (1 - rule.momentum), (1 - rule.momentum) / 2
        trait["floor"] = float(30 * np.finfo(self._buffer.d.real.dtype).eps) ** 2
        trait["notice"] = max(min(config.rate or 0, 1 << 16), 4096, 8 * config.stride)
        trait["sparsest"] = 2 if rule.goal else 8
        if rule.family == "adaptive_momentum":
            trait["per_step" if rule.step else "per_load"] = 1 / (rule.step or 0.5)
        elif rule.family is None:
            trait["observed"] = 1
        else:
            trait["per_load"] = 1 / config.size
