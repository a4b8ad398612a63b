"""The figures of one moment, which the verdict, the advice and the details all draw on."""

import math
from functools import cached_property

import numpy as np

from momentap.config import Config
from momentap.engine.buffer import SampleBuffer
from momentap.monitor.collect import spectra, statistics
from momentap.monitor.collect.statistics import WINDOWS, Powers, Progress, Statistics, Window, read
from momentap.monitor.estimate.measurement import Measurement, measure, noise_power, widened
from momentap.monitor.estimate.modes import Modes
from momentap.monitor.estimate.prediction import Prediction, predict

_SHORTEST = 0.9  # time constants; in a shorter window, the mean absorbs most of the jitter


class Estimates:
    """Reads the statistics and the unfinished stride, and changes neither."""

    def __init__(
        self, config: Config, stats: Statistics, buffer: SampleBuffer, weights: np.ndarray, unfinished: slice
    ) -> None:
        self.config, self.stats, self.rule = config, stats, config.rule.dynamics()
        self.progress = progress = read(Progress, stats.progress)
        self.position = buffer.position
        self.weights = statistics.regressor_order(weights).astype(stats.means.dtype)
        self.known, self.annealed = bool(progress.known), self.rule.annealed and is_annealing(config, progress)
        self.bursty = bool(statistics.is_bursty(progress))
        self._read_powers(buffer, unfinished)

        windows = [read(Window, row) for row in stats.windows[:WINDOWS]]
        # While the error falls, the newest window that is long enough says most about the present.
        long_enough = [i for i, window in enumerate(windows) if window.time_constants >= _SHORTEST]
        self.index = long_enough[-1] if long_enough and not (progress.settled or self.annealed) else 0
        self.windows, self.oldest, self.window = windows, windows[0], windows[self.index]
        self.modes: Modes | None = None
        self.model: Prediction | None = None
        self.measured: Measurement | None = None
        self.normalised_step = self.trace = self.decay_rate = self.noise_power = 0.0
        if min(self.window.error, self.window.residual, self.window.spread + self.window.normalised_step) > 0:
            self._estimate(buffer)

    @property
    def is_exact(self) -> bool:
        """Whether nothing but rounding is left of d."""
        return bool(self.error <= (300 * np.finfo(self.stats.last.dtype).eps) ** 2 * self.desired)

    @cached_property
    def is_truncated(self) -> bool:
        """Whether x from beyond the last tap shows in the noise. With coloured x, so would unsettled weights."""
        if not self.progress.settled or self.is_exact or self.config.reference is not None:
            return False
        return spectra.tail_share(self.stats.tail_phase, self.progress.tail_frames) > 0.05

    @property
    def caveat(self) -> str | None:
        """Why there is no prediction."""
        if self.modes is None or self.model is None:
            return None
        # Bursts average out only under a constant step whose time constant spans many of them.
        fast = self.annealed or self.normalised_step > 0.02 or self.decay_rate > 1e-4
        if self.bursty and self.rule.family and fast:
            return "x comes in bursts, as speech does, and theory needs it steady. So there is no prediction."
        return self.model.caveat

    @cached_property
    def predicted(self) -> tuple[float, float] | None:
        """The misadjustment and the trace of the covariance, where theory holds."""
        if self.modes is None or self.model is None or self.caveat or not self.window.frames:
            return None
        variances = self.model.variances
        return self.modes.total(self.modes.eigenvalues * variances), self.modes.total(variances) * self.noise_power

    @property
    def present_step(self) -> float:
        """μ_eff tr R for the step that the prediction is made for."""
        if self.annealed and self.rule.family != "rls":
            return np.float64(self.progress.step / (1 - self.rule.momentum) * self.trace)
        return self.normalised_step

    @property
    def effective_step(self) -> float | None:
        if self.rule.family not in ("lms", "nlms"):
            return None
        if self.rule.annealed:
            return self.progress.step / (1 - self.rule.momentum) or None
        if self.rule.family == "lms" and self.rule.step:
            return self.rule.step / (1 - self.rule.momentum)
        return self.normalised_step / self.trace if self.trace else None

    @property
    def reduction_db(self) -> float | None:
        """An error of exactly zero counts as the least that the filter's precision could show."""
        least = self.desired * float(np.finfo(self.stats.last.dtype).eps) ** 2
        return 10 * (math.log10(self.desired) - math.log10(max(self.error, least))) if least > 0 else None

    def _read_powers(self, buffer: SampleBuffer, unfinished: slice) -> None:
        """Recent mean powers, and that of e over the last stride or two."""
        count, stride = unfinished.stop - unfinished.start, buffer.stride
        recent = read(Powers, self.stats.buckets[:, None].view(np.float64).sum(axis=0))
        samples = max(recent.strides * stride + count, 1)
        fresh = [_energy(signal[unfinished]) for signal in (buffer.frames, buffer.d, buffer.e)]
        self.input = (recent.input * stride + fresh[0] / buffer.inputs) / samples
        self.desired = (recent.desired * stride + fresh[1]) / samples
        self.error = (recent.error * stride + fresh[2]) / samples
        latest = count + stride * bool(self.progress.now) or 1
        self.latest_error = (self.progress.last_error * stride + fresh[2]) / latest
        self.peak_desired = max(self.progress.peak_desired, fresh[1] / latest)

    def _estimate(self, buffer: SampleBuffer) -> None:
        window, progress, config = self.window, self.progress, self.config
        if self.rule.family == "lms" and self.rule.step and window.input > 0:
            # A fixed step, normalised, is proportional to x's power, which is known better than from probes.
            scale = window.input * config.size / window.energy
            window.normalised_step *= scale
            window.gradient_noise *= scale
            window.energy *= scale
        self.normalised_step, self.trace = window.normalised_step / window.strides, window.energy / window.strides
        self.decay_rate = statistics.decay_rate(window, buffer.stride)
        self.noise_power = noise_power(window, self.known)
        if not (self.noise_power > 0 and self.decay_rate > 0 and (progress.step > 0 or not self.rule.annealed)):
            return
        self.modes = Modes.of(self.stats, self.index, config.taps, self.trace)
        self.model = predict(config, self.modes, window, progress, self.annealed)
        if not 0 < self.modes.total(self.model.variances * self.modes.eigenvalues) < 1e100:
            self.model = None
        elif self.known and (self.annealed or not progress.settled):
            self.measured = self._present_error(buffer)
        elif not self.annealed and (self.known or window.time_constants >= _SHORTEST) and window.spread > 0:
            self.measured = measure(window, self.modes, self.model, self.rule.momentum, buffer.stride, self.known)
            if not progress.settled:
                self.measured = widened(self.measured, self.oldest)

    def _present_error(self, buffer: SampleBuffer) -> Measurement:
        """The point that the exact learning curve has reached."""
        window, error = self.window, self.weights - self.stats.truth
        probes = statistics.probe_count(window)
        if buffer.inputs == 1 and window.frames:
            spectrum = spectra.by_frequency(self.stats.spectra[self.index, 0])
            excess = spectra.filtered_power(error[::-1], spectrum) * self.trace / len(error)
            variance = 0.75 / probes
        else:
            first, size = (buffer.stride_start - self.config.taps - 255) * buffer.inputs, len(error)
            regressors = np.lib.stride_tricks.sliding_window_view(buffer.frames.ravel()[first:], size)
            count = int(min(self.progress.now * buffer.stride, 256))
            excess = _energy(regressors[:: buffer.inputs][256 - count : 256] @ error) / count
            variance = 0.5 / probes + 4 / count
        value, margin = excess / self.noise_power, math.exp(2 * math.sqrt(variance))
        return Measurement(value, value / margin, value * margin, _energy(error))


def is_annealing(config: Config, progress: Progress) -> bool:
    """Whether an annealed step is still falling. Adaptive momentum's stops once its `memory` is full."""
    memory = getattr(config.rule, "memory", None)
    return not (memory and progress.adapted > memory)


def _energy(values: np.ndarray) -> float:
    wide = values.astype(np.result_type(values, np.float64), copy=False)
    return float(np.vdot(wide, wide).real)
