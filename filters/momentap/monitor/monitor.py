"""The monitor of one output: it reads the tape in bulk, and makes reports on request."""

from typing import TYPE_CHECKING

import numpy as np

from momentap.engine import fft
from momentap.engine.vectors import aligned
from momentap.monitor import follow, review, spectra
from momentap.monitor.advice import advise
from momentap.monitor.books import FRAME, POINTS, WINDOWS, Books
from momentap.monitor.details import details
from momentap.monitor.findings import Findings, as_vector
from momentap.monitor.prediction import is_annealed
from momentap.monitor.report import Comparison, Covariance, Details, Misadjustment, Report
from momentap.monitor.steering import steered_load
from momentap.monitor.verdict import verdict
from momentap.state import Stateful

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.tape import Tape


class Monitor(Stateful):
    """Every decision is tied to a count of strides, so no result depends on when `observe` is called."""

    def __init__(self, config: "Config", tape: "Tape", latency: int) -> None:
        self._config, self._tape, self._latency = config, tape, latency
        self._books = books = Books(config.size, config.inputs, tape.dtype)
        self.state = books.state
        # Below this share of d's power, the error is rounding.
        self._floor = float(30 * np.finfo(tape.dtype).eps) ** 2
        self._rule = np.zeros(follow.FLOOR + 1)
        self._describe_rule()

        rows = aligned((follow.ROWS, -(-config.size // follow.LANES) * follow.LANES), tape.dtype)
        rows[follow.ONES, -config.size :] = 1
        self._frames = np.empty((tape.capacity // max(FRAME, tape.stride) + 1, 2, FRAME), np.complex128)
        self._arguments = (
            (tape.frames.ravel(), tape.d, tape.e, tape.step, tape.marks),
            (books.ledgers, books.windows, books.buckets, books.history),
            (books.means, books.last, books.truth, books.residual),
            (books.variance, books.powers, books.products),
            (rows, np.zeros((WINDOWS + 1, 3)), self._frames),
            self._rule,
        )
        self._spectra = (books.ledgers, books.windows, books.spectra, books.echoes)
        self._spectra_scratch = (aligned(FRAME * fft.ROW, np.float32), spectra.TAPER, spectra.TWIDDLES)
        review.begin(books, tape.stride)
        # Compile now, so that the first stream does not have to wait.
        follow.follow(0, 0, tape.stride, 0, *self._arguments)
        spectra.add_frames(self._frames, 0, *self._spectra, *self._spectra_scratch)

    def loaded(self) -> None:
        self._books.check(self._tape.stride)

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
        moved = renewed and books.ledger["known"] and books.ledger["settled"]
        books.truth[:], books.ledger["known"] = truth, weights is not None
        if renewed:
            self._begin(changed=bool(moved))

    def observe(self, start: int, stop: int) -> None:
        """Take in the whole strides between two indices of the tape."""
        books, ledger, stride = self._books, self._books.ledger, self._tape.stride
        while start < stop:
            room = int(ledger["span"] * POINTS - ledger["now"]) * stride
            limit = min(stop, start + room)
            reached, made, reason = follow.follow(start, limit, stride, self._tape.mark(start), *self._arguments)
            if made:
                spectra.add_frames(self._frames, made, *self._spectra, *self._spectra_scratch)
            if reached == start + room:
                books.halve_history()
            if reason == follow.CHANGE:
                self._begin(changed=True)
            elif reason == follow.REVIEW:
                annealed = is_annealed(self._config, ledger["adapted"])
                review.review(books, self._config.size, stride, self._floor, annealed)
                if self._config.rule.dynamics().goal is not None:
                    ledger["steering"] = steered_load(self._config, books)
            start = reached

    def steer(self) -> float | None:
        """The load μ_eff tr R that meets a requested misadjustment, once the signals have shown what it is."""
        return float(self._books.ledger["steering"]) or None

    def retune(self, config: "Config") -> None:
        if config != self._config:
            self._config = config
            self._describe_rule()
            self._books.ledger["steering"] = 0
            self._begin(changed=False)

    def restart(self) -> None:
        """The weights were replaced from outside."""
        self._begin(changed=False)

    def report(self, position: int, weights: np.ndarray, start: int, stop: int) -> Report:
        """The present verdict and figures. `start:stop` is the unfinished stride."""
        found = Findings(self._config, self._books, self._tape, weights, slice(start, stop))
        state = verdict(found, self._latency)
        gap, step = 1 - found.rule.momentum, found.effective_step
        measured = None if state == "diverging" else found.measured
        predicted, expected = (state != "diverging" and found.predicted) or (None, None)
        covariance = measured and measured.covariance
        return Report(
            position=position,
            state=state,
            advice=advise(found, state),
            misadjustment=Misadjustment(
                measured=measured and measured.misadjustment,
                low=measured and measured.low,
                high=measured and measured.high,
                predicted=predicted,
            ),
            covariance=Covariance(
                measured=covariance,
                predicted=expected,
                normalised=Comparison(measured=covariance and covariance / gap, predicted=expected and expected / gap),
            ),
            c=step and step / gap,
            effective_step=step,
            reduction_db=found.reduction_db,
            time_constant=1 / found.pace if found.pace else None,
            noise_power=found.noise_power or None,
            window=int(found.window["weight"]) * self._tape.stride,
            exact=found.known,
        )

    def details(self, position: int, weights: np.ndarray, start: int, stop: int, matrices: bool) -> Details:
        return details(Findings(self._config, self._books, self._tape, weights, slice(start, stop)), position, matrices)

    def _begin(self, changed: bool) -> None:
        ledger = self._books.ledger
        review.begin(self._books, self._tape.stride)
        ledger["changed"] = ledger["now"] if changed else 0

    def _describe_rule(self) -> None:
        """Tell compiled code how fast the rule forgets."""
        rule, numbers = self._config.rule.dynamics(), self._rule
        numbers[:] = 0
        numbers[follow.GAIN], numbers[follow.FLOOR] = 1 / (1 - rule.momentum), self._floor
        numbers[follow.FASTEST] = (1 - rule.momentum) / 2
        if rule.family in ("lms", "nlms"):
            numbers[follow.PER_LOAD] = 1 / self._config.size
        elif rule.family == "adaptive_momentum" and rule.step:
            numbers[follow.PER_STEP] = 1 / rule.step
        elif rule.family == "adaptive_momentum":
            numbers[follow.PER_LOAD] = 2
        else:
            numbers[follow.OBSERVED] = 1
