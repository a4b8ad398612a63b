"""The figures of one moment, which the verdict, the advice and the details all draw on."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from momentap.monitor import spectra
from momentap.monitor.books import BUCKET, LEDGER, RESTLESS, WINDOW, WINDOWS, Books, as_vector, sums
from momentap.monitor.measurement import Measurement, measure, noise_power, widened
from momentap.monitor.modes import Modes
from momentap.monitor.prediction import Prediction, predict

if TYPE_CHECKING:
    from momentap.config import Config
    from momentap.engine.buffer import SampleBuffer

# A window shorter than this many time constants is mostly hidden by its own mean.
_SHORTEST = 0.9


class Findings:
    """Reads the books and the unfinished stride, and changes neither."""

    def __init__(
        self,
        config: "Config",
        books: Books,
        buffer: "SampleBuffer",
        weights: np.ndarray,
        unfinished: slice,
        annealed: bool,
    ) -> None:
        self.config, self.books, self.rule = config, books, config.rule.dynamics()
        self.ledger = ledger = sums(LEDGER, books.state["ledger"][0])
        self.position = buffer.position
        self.weights = as_vector(weights).astype(books.means.dtype)
        self.known, self.annealed = bool(ledger["known"]), annealed
        self.restless = bool(ledger["unrest"] > RESTLESS)
        self._read_powers(buffer, unfinished)

        windows = [sums(WINDOW, row) for row in books.state["windows"][:WINDOWS]]
        # While the error falls, the newest window that is long enough says most about the present.
        ripe = [i for i, window in enumerate(windows) if window["length"] >= _SHORTEST]
        self.index = ripe[-1] if ripe and not (ledger["settled"] or self.annealed) else 0
        self.windows, self.oldest, self.window = windows, windows[0], windows[self.index]
        self.modes: Modes | None = None
        self.model: Prediction | None = None
        self.measured: Measurement | None = None
        self.load = self.trace = self.pace = self.noise_power = 0.0
        if min(self.window["error"], self.window["miss"], self.window["spread"] + self.window["load"]) > 0:
            self._estimate(buffer)

    @property
    def is_exact(self) -> bool:
        """Whether nothing but rounding is left of d."""
        return bool(self.error <= (300 * np.finfo(self.books.last.dtype).eps) ** 2 * self.desired)

    @cached_property
    def goes_on(self) -> bool:
        """Whether x from beyond the last tap shows in the noise. With coloured x, so would unsettled weights."""
        if not self.ledger["settled"] or self.is_exact or self.config.reference is not None:
            return False
        return spectra.share_beyond(self.books.echoes, self.ledger["echo_frames"]) > 0.05

    @property
    def doubt(self) -> str | None:
        """Why there is no prediction."""
        if self.modes is None or self.model is None:
            return None
        # Bursts average out only under a constant step whose time constant spans many of them.
        if self.restless and self.rule.family and (self.annealed or self.load > 0.02 or self.pace > 1e-4):
            return "x comes in bursts, as speech does, and theory needs it steady. So there is no prediction."
        return self.model.doubt

    @cached_property
    def predicted(self) -> tuple[float, float] | None:
        """The misadjustment and the trace of the covariance, where theory holds."""
        if self.modes is None or self.model is None or self.doubt or not self.window["frames"]:
            return None
        variances = self.model.variances
        return self.modes.total(self.modes.eigenvalues * variances), self.modes.total(variances) * self.noise_power

    @property
    def present_load(self) -> float:
        """μ_eff tr R for the step that the prediction is made for."""
        if self.annealed and self.rule.family != "rls":
            return np.float64(self.ledger["step"] / (1 - self.rule.momentum) * self.trace)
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

    def _read_powers(self, buffer: "SampleBuffer", unfinished: slice) -> None:
        """Recent mean powers, and that of e over the last stride or two."""
        count, stride = unfinished.stop - unfinished.start, buffer.stride
        recent = sums(BUCKET, self.books.state["buckets"].sum(axis=0))
        samples = max(recent["strides"] * stride + count, 1)
        fresh = [_energy(signal[unfinished]) for signal in (buffer.frames, buffer.d, buffer.e)]
        self.input = (recent["input"] * stride + fresh[0] / buffer.inputs) / samples
        self.desired = (recent["desired"] * stride + fresh[1]) / samples
        self.error = (recent["error"] * stride + fresh[2]) / samples
        latest = count + stride * bool(self.ledger["now"]) or 1
        self.latest_error = (self.ledger["last_error"] * stride + fresh[2]) / latest
        self.peak_desired = max(self.ledger["peak_desired"], fresh[1] / latest)

    def _estimate(self, buffer: "SampleBuffer") -> None:
        window, ledger, config = self.window, self.ledger, self.config
        if self.rule.family == "lms" and self.rule.step and window["input"] > 0:
            # A fixed step's load follows the power of x, which is known better than the probes show it.
            for name in ("load", "drive", "energy"):
                window[name] = window[name] * (window["input"] * config.size / window["energy"])
        self.load, self.trace = window["load"] / window["weight"], window["energy"] / window["weight"]
        self.pace = window["length"] / (window["weight"] * buffer.stride)
        self.noise_power = noise_power(window, self.known)
        if not (self.noise_power > 0 and self.pace > 0 and (ledger["step"] > 0 or not self.rule.annealed)):
            return
        self.modes = Modes.of(self.books, self.index, config.taps, self.trace)
        self.model = predict(config, self.modes, window, ledger["step"], ledger["adapted"], self.pace, self.annealed)
        if not 0 < self.modes.total(self.model.variances * self.modes.eigenvalues) < 1e100:
            self.model = None
        elif self.known and (self.annealed or not ledger["settled"]):
            self.measured = self._present_error(buffer)
        elif not self.annealed and (self.known or window["length"] >= _SHORTEST) and window["spread"] > 0:
            self.measured = measure(window, self.modes, self.model, self.rule.momentum, buffer.stride, self.known)
            if not ledger["settled"]:
                self.measured = widened(self.measured, self.oldest)

    def _present_error(self, buffer: "SampleBuffer") -> Measurement:
        """The point that the exact learning curve has reached."""
        window, error = self.window, self.weights - self.books.truth
        visits = window["weight"] ** 2 / window["weight_squares"]
        if buffer.inputs == 1 and window["frames"]:
            spectrum = spectra.unscrambled(self.books.spectra[self.index, 0])
            excess = spectra.filtered_power(error[::-1], spectrum) * self.trace / len(error)
            variance = 0.75 / visits
        else:
            first, size = (buffer.stride_start - self.config.taps - 255) * buffer.inputs, len(error)
            regressors = np.lib.stride_tricks.sliding_window_view(buffer.frames.ravel()[first:], size)
            count = int(min(self.ledger["now"] * buffer.stride, 256))
            excess = _energy(regressors[:: buffer.inputs][256 - count : 256] @ error) / count
            variance = 0.5 / visits + 4 / count
        value, margin = excess / self.noise_power, math.exp(2 * math.sqrt(variance))
        return Measurement(value, value / margin, value * margin, _energy(error), self.noise_power)


def _energy(values: np.ndarray) -> float:
    wide = values.astype(np.result_type(values, np.float64), copy=False)
    return float(np.vdot(wide, wide).real)
