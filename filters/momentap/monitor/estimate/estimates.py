"""The figures of one moment, which the verdict, the advice and the details all draw on."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from momentap.config import Config
from momentap.engine.base import Engine
from momentap.engine.buffer import SampleBuffer
from momentap.monitor.collect import spectra, statistics
from momentap.monitor.estimate.measurement import Measurement, measure, widened, with_gain, with_lag
from momentap.monitor.estimate.modes import Modes
from momentap.monitor.estimate.prediction import Prediction, predict
from momentap.monitor.estimate.situation import SHORTEST, Collected, Situation, energy

_MOST_LOG = 700  # whose exponential is finite


class Estimates(Situation):
    """Adds the measured and the predicted misadjustment."""

    def __init__(self, config: Config, collected: Collected, engine: Engine) -> None:
        super().__init__(config, collected, engine)
        self.model: Prediction | None = None
        self.measured: Measurement | None = None
        self.predicted: float | None = None
        if modes := self.modes:
            model = predict(config, modes, self.window, self.progress, self.annealed)
            if 0 < (formula := modes.total(model.variances * modes.eigenvalues)) < 1e100:
                self.model = model
                self._estimate(modes, model, formula, engine.buffer)

    @cached_property
    def is_truncated(self) -> bool:
        """Whether x from beyond the last tap shows in the noise. With coloured x, so would unsettled weights."""
        if not self.progress.settled or self.is_exact or self.config.reference is not None:
            return False
        return spectra.tail_share(self.stats.tail_phase, self.progress.tail_frames) > 0.05

    @property
    def expected_covariance(self) -> float | None:
        """The trace of the covariance, by the rule's formula."""
        if self.modes is None or self.model is None or not (self.rule.family and self.window.frames):
            return None
        return self.modes.total(self.model.variances) * self.noise_power

    @property
    def small_step(self) -> float | None:
        """μ_eff tr S/(2σ²), which is tr(R (1-γ) c P0)/σ²."""
        if self.modes is None or self.rule.family not in ("lms", "nlms"):
            return None
        return self.present_step * self.modes.colour / 2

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

    def _estimate(self, modes: Modes, model: Prediction, predicted: float, buffer: SampleBuffer) -> None:
        window, progress, twinned = self.window, self.progress, self.twin.episodes > 0 and self.needs_twin
        if twinned:
            predicted = self.twin.misadjustment
        elif self.annealed and not self.known:
            # The measurement is over the window, in which the step, and all that follows it, was larger than now.
            first = max(1 - window.strides * buffer.stride / (progress.adapted + buffer.stride), 0.1)
            earlier = -np.log(first) / (1 - first)
            predicted, model = predicted * earlier, replace(model, rates=model.rates * earlier)
        self.predicted = predicted

        if self.known and (self.annealed or not progress.settled):
            measured = self._present_error(buffer)
        elif (self.known or self.annealed or window.time_constants >= SHORTEST) and window.excess > 0:
            exact, steady = self.known or self.is_fitted, self.steady or self.known
            measured = measure(window, modes, model, self.rule.momentum, buffer.stride, exact, steady)
        else:
            return
        if self.is_moving and not self.known:
            measured, self.noise_power = with_lag(measured, window, min(predicted, measured.misadjustment))
        elif twinned and not (self.steady or self.is_moving):
            # The twin ran part of the time, and other sounds came in between. Those scale both figures alike.
            self.predicted = predicted = measured.misadjustment * math.exp(min(self.twin.share, _MOST_LOG))
        if self.known:
            self.measured = measured._replace(
                lag=measured.misadjustment - predicted if measured.low > predicted else 0.0
            )
            return
        if self.is_outrun:
            measured = with_gain(measured, self.trial.gain_db, min(predicted, measured.misadjustment))
        self.measured = measured if progress.settled else widened(measured, self.oldest)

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
            excess = energy(regressors[:: buffer.inputs][256 - count : 256] @ error) / count
            variance = 0.5 / probes + 4 / count
        value, margin = excess / self.noise_power, math.exp(2 * math.sqrt(variance))
        return Measurement(value, value / margin, value * margin, energy(error))
