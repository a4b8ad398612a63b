"""How the filter stands at one moment, as far as that follows from a few sums. It is cheap enough for the stream."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from momentap.config import Config
from momentap.engine.base import Engine
from momentap.engine.buffer import SampleBuffer
from momentap.monitor.collect import statistics
from momentap.monitor.collect.change import is_suspicious
from momentap.monitor.collect.statistics import WINDOWS, Powers, Progress, Statistics, Window, read
from momentap.monitor.collect.trial import TrialRecord
from momentap.monitor.collect.twin import TwinRecord
from momentap.monitor.estimate.measurement import is_moving, noise_power
from momentap.monitor.estimate.modes import Modes
from momentap.monitor.estimate.prediction import formula_holds

SHORTEST = 0.9  # time constants; in a shorter window, the mean absorbs most of the jitter
_BIASED = 2  # The weights are still biased while the fit shows this many times the excess that their mean does.
#: A gradual move counts as going on for this many time constants, and at least this many samples.
_DRIFT_MEMORY, _LEAST_DRIFT_MEMORY = 8, 65536
_BURST_MARGIN = 8  # on an unnormalised step, for speech, whose loudest sounds are that far above its mean


class Collected(NamedTuple):
    """All that the monitor has gathered."""

    stats: Statistics
    twin: TwinRecord
    trial: TrialRecord


class Situation:
    """Reads the statistics and the unfinished stride, and changes neither."""

    def __init__(self, config: Config, collected: Collected, engine: Engine) -> None:
        self.stats, self.twin, self.trial = stats, _, _ = collected
        self.config, self.rule, self._engine, buffer = config, config.rule.dynamics(), engine, engine.buffer
        self.progress = progress = read(Progress, stats.progress)
        self.position, self.stride = buffer.position, buffer.stride
        self.known, self.annealed = bool(progress.known), self.rule.annealed and is_annealing(config, progress)
        self.bursty, self.steady = (
            bool(statistics.is_bursty(progress)),
            bool(progress.nonstationarity < statistics.STEADY),
        )
        self._read_powers(buffer, slice(buffer.stride_start, buffer.cursor))

        windows = [
            read(Window, row) for row in stats.windows.view(np.float64).reshape(len(stats.windows), -1)[:WINDOWS]
        ]
        # While the error falls, the newest window that is long enough says most about the present.
        long_enough = [i for i, window in enumerate(windows) if window.time_constants >= SHORTEST]
        self.index = long_enough[-1] if long_enough and not (progress.settled or self.annealed) else 0
        self.windows, self.oldest, self.window = windows, windows[0], windows[self.index]
        #: Whether the fit explains d better than both the weights and their mean do.
        self.is_fitted = bool(
            progress.fitting and self.window.true_residual < min(self.window.residual, self.window.error)
        )
        #: Whether the weights' spread is largely motion, while they converge or because the system moves.
        self.is_moving = False
        self.normalised_step = self.trace = self.decay_rate = self.noise_power = 0.0
        if min(self.window.error, self.window.residual, self.window.spread + self.window.normalised_step) > 0:
            self._read_window(buffer)

    @cached_property
    def weights(self) -> np.ndarray:
        """In regressor order and double precision."""
        weights = statistics.regressor_order(self._engine.weights())
        return weights.astype(np.promote_types(weights.dtype, np.float64))

    @cached_property
    def modes(self) -> Modes | None:
        """Once the window has seen the filter adapt."""
        if not (self.noise_power > 0 and self.decay_rate > 0 and (self.progress.step > 0 or not self.rule.annealed)):
            return None
        return Modes.of(self.stats, self.index, self.config.taps, self.trace)

    @property
    def newest_input(self) -> np.ndarray:
        """The last two rows of x."""
        buffer = self._engine.buffer
        return buffer.frames[buffer.cursor - 2 : buffer.cursor]

    @property
    def is_adapting(self) -> bool:
        progress = self.progress
        timeout: float = max(512, 3 * self.stride, 3 * self._engine.latency)
        timeout = max(timeout, 2 * (progress.next_probe - progress.last_probe) * self.stride)
        # A filter that chooses its own step rests whenever x is faint or someone else is talking.
        if self.config.rule.automatic and self.stats.buckets[0]["input"] > 0 and progress.last_adapted:
            timeout = max(timeout, min(progress.last_adapted * self.stride / 8, 16384))
        return bool((progress.now - progress.last_adapted) * self.stride < timeout)

    @property
    def is_biased(self) -> bool:
        """Whether most of the excess is in bands that the weights have yet to learn."""
        return self.is_fitted and bool(self.window.true_excess > _BIASED * self.window.excess)

    @property
    def is_tracking(self) -> bool:
        """Whether the system keeps moving: it was lately seen to, or settled weights do better than their mean."""
        progress, memory = self.progress, max(_DRIFT_MEMORY / (self.decay_rate or math.inf), _LEAST_DRIFT_MEMORY)
        # At first each new sound of speech or music moves the weights, as a drift would.
        young = not self.steady and (progress.now - progress.start) * self.stride < _LEAST_DRIFT_MEMORY / 2
        if self.is_fitted or self.is_exact or young:
            return False
        if progress.last_drift and (progress.now - progress.last_drift) * self.stride < memory:
            return True
        return self.is_outrun or bool(
            progress.settled and self.is_moving and not (self.annealed or is_suspicious(progress))
        )

    @property
    def is_outrun(self) -> bool:
        """Whether the filter has settled, and yet a faster copy did better."""
        return bool(self.progress.settled and self.trial.settled and self.trial.best and self.trial.is_faster)

    @property
    def is_exact(self) -> bool:
        """Whether nothing but rounding is left of d."""
        return bool(self.error <= (300 * np.finfo(self.stats.last.dtype).eps) ** 2 * self.desired)

    @property
    def needs_twin(self) -> bool:
        """Whether no formula holds. A twin cannot speak for a falling step, which remembers the whole stream."""
        holds = self.steady and formula_holds(self.config, self.normalised_step)
        return bool(self.decay_rate > 0 and not (holds or self.annealed or self.is_exact))

    @property
    def system(self) -> np.ndarray:
        """The best estimate of the true weights."""
        return self.stats.truth if self.known or self.is_fitted else self.stats.mean(self.index)

    @property
    def stable_step(self) -> float | None:
        """A step that is stable for the recent x."""
        trace = self.input * self.config.size
        if not 0 < trace < math.inf:
            return None
        largest = self.modes.largest * trace / self.trace if self.modes else trace
        return self.config.rule.stable_step(float(trace), float(largest), self.config.size)

    @property
    def fastest_step(self) -> float:
        """The largest step to try. A normalised rule's stable step is half of its fastest, and suits any level."""
        rule = self.config.rule
        if hasattr(rule, "eps"):
            return 2 * (rule.stable_step(1, 1, self.config.size) or 0.0)
        return (self.stable_step or self.rule.step or 0.0) / (1 if self.steady else _BURST_MARGIN)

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
        fresh = [energy(signal[unfinished]) for signal in (buffer.frames, buffer.d, buffer.e)]
        self.input = (recent.input * stride + fresh[0] / buffer.inputs) / samples
        self.desired = (recent.desired * stride + fresh[1]) / samples
        self.error = (recent.error * stride + fresh[2]) / samples
        latest = count + stride * bool(self.progress.now) or 1
        self.latest_error = (self.progress.last_error * stride + fresh[2]) / latest
        self.peak_desired = max(self.progress.peak_desired, fresh[1] / latest)

    def _read_window(self, buffer: SampleBuffer) -> None:
        window, config = self.window, self.config
        if self.rule.family == "lms" and self.rule.step and window.input > 0:
            # A fixed step, normalised, is proportional to x's power, which is known better than from probes.
            scale = window.input * config.size / window.energy
            window.normalised_step *= scale
            window.gradient_noise *= scale
            window.energy *= scale
        self.normalised_step, self.trace = window.normalised_step / window.strides, window.energy / window.strides
        self.decay_rate = statistics.decay_rate(window, buffer.stride)
        self.noise_power = noise_power(window, self.known or self.is_fitted)
        self.is_moving = self.decay_rate > 0 and not self.is_fitted and is_moving(window, self.steady)


def is_annealing(config: Config, progress: Progress) -> bool:
    """Whether an annealed step is still falling. Adaptive momentum's stops once its `memory` is full."""
    memory = getattr(config.rule, "memory", None)
    return not (memory and progress.adapted > memory)


def energy(values: np.ndarray) -> float:
    wide = values.astype(np.result_type(values, np.float64), copy=False)
    return float(np.vdot(wide, wide).real)
