"""The figures of one moment, which the verdict, the advice and the details all draw on."""

import math
from typing import TYPE_CHECKING

import numpy as np

from momentap.monitor import review, spectra
from momentap.monitor.books import BUCKET, Books
from momentap.monitor.measurement import Measurement, measure, noise_power, widened
from momentap.monitor.modes import Modes
from momentap.monitor.prediction import Prediction, is_annealed, predict

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.tape import Tape

# A window shorter than this many time constants is mostly hidden by its own mean.
_SHORTEST = 0.9


class Findings:
    """Reads the books and the unfinished stride, and changes neither."""

    def __init__(self, config: "Config", books: Books, tape: "Tape", weights: np.ndarray, unfinished: slice) -> None:
        self.config, self.books, self.rule = config, books, config.rule.dynamics()
        self.ledger = ledger = dict(
            zip(books.ledgers.dtype.names or (), books.state["ledger"][0].tolist(), strict=True)
        )
        self.weights = as_vector(weights).astype(books.means.dtype)
        self.known, self.annealed = bool(ledger["known"]), is_annealed(config, ledger["adapted"])
        self._read_powers(tape, unfinished)

        windows = review.sums(books)
        # While the error falls, the newest window that is long enough says most about the present.
        ripe = [i for i, window in enumerate(windows) if window["length"] >= _SHORTEST]
        self.index = ripe[-1] if ripe and not (ledger["settled"] or self.annealed) else 0
        self.oldest, self.window = windows[0], windows[self.index]
        self.modes: Modes | None = None
        self.model: Prediction | None = None
        self.measured: Measurement | None = None
        self.load = self.trace = self.pace = self.noise_power = 0.0
        if min(self.window["error"], self.window["miss"], self.window["spread"] + self.window["load"]) > 0:
            with np.errstate(all="ignore"):
                self._estimate(tape)

    @property
    def predicted(self) -> tuple[float, float] | None:
        """The misadjustment and the trace of the covariance, where theory holds."""
        if self.modes is None or self.model is None or self.model.doubt or not self.window["frames"]:
            return None
        variances = self.model.variances
        return self.modes.total(self.modes.eigenvalues * variances), self.modes.total(variances) * self.noise_power

    @property
    def present_load(self) -> float:
        """μ_eff tr R for the step that the prediction is made for."""
        if self.annealed and self.rule.family != "rls":
            return self.ledger["step"] / (1 - self.rule.momentum) * self.trace
        return self.load

    @property
    def effective_step(self) -> float | None:
        if self.rule.family not in ("lms", "nlms"):
            return None
        if self.rule.annealed:
            return self.ledger["step"] / (1 - self.rule.momentum) or None
        if self.rule.family == "lms" and self.rule.step:
            return self.rule.step / (1 - self.rule.momentum)
        return self.load / self.trace if self.trace else None

    @property
    def reduction_db(self) -> float | None:
        """An error of exactly zero counts as the least that the filter's precision could show."""
        least = self.desired * float(np.finfo(self.books.last.dtype).eps) ** 2
        return 10 * (math.log10(self.desired) - math.log10(max(self.error, least))) if least > 0 else None

    def _read_powers(self, tape: "Tape", unfinished: slice) -> None:
        """Recent mean powers, and that of e over the last stride or two."""
        count, stride = unfinished.stop - unfinished.start, tape.stride
        recent = dict(zip(BUCKET.names or (), self.books.state["buckets"].sum(axis=0).tolist(), strict=True))
        samples = max(recent["strides"] * stride + count, 1)
        fresh = [_energy(signal[unfinished]) for signal in (tape.frames, tape.d, tape.e)]
        self.input = (recent["input"] * stride + fresh[0] / tape.inputs) / samples
        self.desired = (recent["desired"] * stride + fresh[1]) / samples
        self.error = (recent["error"] * stride + fresh[2]) / samples
        latest = count + stride * bool(self.ledger["now"]) or 1
        self.latest_error = (self.ledger["last_error"] * stride + fresh[2]) / latest
        self.peak_desired = max(self.ledger["peak_desired"], fresh[1] / latest)

    def _estimate(self, tape: "Tape") -> None:
        window, ledger, config = self.window, self.ledger, self.config
        self.load, self.trace = window["load"] / window["weight"], window["energy"] / window["weight"]
        self.pace = window["length"] / (window["weight"] * tape.stride)
        self.noise_power = noise_power(window, self.known)
        if not (self.noise_power > 0 and self.pace > 0 and (ledger["step"] > 0 or not self.rule.annealed)):
            return
        self.modes = Modes.of(self.books, self.index, config.taps, self.trace)
        self.model = predict(config, self.modes, window, ledger["step"], ledger["adapted"], self.pace)
        if not 0 < self.modes.total(self.model.variances * self.modes.eigenvalues) < 1e100:
            self.model = None
        elif self.known and (self.annealed or not ledger["settled"]):
            self.measured = self._present_error(tape)
        elif not self.annealed and (self.known or window["length"] >= _SHORTEST) and window["spread"] > 0:
            self.measured = measure(window, self.modes, self.model, self.rule.momentum, tape.stride, self.known)
            if not ledger["settled"]:
                self.measured = widened(self.measured, self.oldest)

    def _present_error(self, tape: "Tape") -> Measurement:
        """The point that the exact learning curve has reached."""
        window, error = self.window, self.weights - self.books.truth
        visits = window["weight"] ** 2 / window["weight_squares"]
        if tape.inputs == 1 and window["frames"]:
            spectrum = spectra.unscrambled(self.books.spectra[self.index, 0])
            excess = spectra.filtered_power(error[::-1], spectrum) * self.trace / len(error)
            variance = 0.75 / visits
        else:
            first, size = (tape.stride_start - self.config.taps - 255) * tape.inputs, len(error)
            regressors = np.lib.stride_tricks.sliding_window_view(tape.frames.ravel()[first:], size)
            count = int(min(self.ledger["now"] * tape.stride, 256))
            excess = _energy(regressors[:: tape.inputs][256 - count : 256] @ error) / count
            variance = 0.5 / visits + 4 / count
        value, margin = excess / self.noise_power, math.exp(2 * math.sqrt(variance))
        return Measurement(value, value / margin, value * margin, _energy(error), self.noise_power)


def as_vector(weights: np.ndarray) -> np.ndarray:
    """(inputs, taps) weights in the books' order."""
    return weights.T[::-1].ravel()


def _energy(values: np.ndarray) -> float:
    wide = values.astype(np.result_type(values, np.float64), copy=False)
    return float(np.vdot(wide, wide).real)
