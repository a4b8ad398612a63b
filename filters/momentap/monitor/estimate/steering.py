"""The step that holds a requested misadjustment.

Theory gives the step from the recent colour of the signals. What it misses, as on speech, the measurement trims.
"""

from momentap.config import Config
from momentap.monitor.collect import statistics
from momentap.monitor.collect.spectra import colour
from momentap.monitor.collect.statistics import Progress, Statistics, Window, probe_count, read, tracking_score
from momentap.rules.base import SampleRule

#: After the start or a change, the normalised step falls as this times weights/samples, from at most the ceiling.
_STARTUP, _STARTUP_CEILING = 6, 0.25
_MOST_TRIM = 4  # the factor by which the measurement may overrule theory
_HALF_TRUST = 200  # independent probes at which the trim moves half way to the measurement


def step_for(goal: float, noisiness: float = 1.0) -> float:
    """The normalised step s = μ_eff tr R at which M = noisiness·s/(2 - s) is the goal."""
    return 2 * goal / (noisiness + goal)


def _unevenness(window: Window) -> float:
    """The normalised step in effect over the one asked for: dividing by a ‖u‖² that varies lets in more noise."""
    ratio = window.gradient_noise / window.error * (window.energy / window.normalised_step)
    ratio = ratio * window.strides / window.requested_step
    return float(ratio) if 0 < ratio < 1e6 else 1.0


def steered_step(config: Config, stats: Statistics, progress: Progress, goal: float) -> float:
    """The normalised step to use from now on. Updates the trim."""
    rule = config.rule
    oldest, recent = read(Window, stats.windows[0]), read(Window, stats.windows[statistics.WINDOWS - 2])
    if progress.settled and oldest.time_constants > 6 and oldest.spread > 0 and tracking_score(oldest) < 2:
        measured = oldest.excess / statistics.visible_share(oldest) / oldest.residual
        step = oldest.requested_step / oldest.strides
        ratio = measured / (colour(stats.spectra[0]) * _unevenness(oldest) * step / (2 - step))
        evidence = min(oldest.time_constants * config.size, probe_count(oldest))
        wanted = min(max(ratio, 1 / _MOST_TRIM), _MOST_TRIM)
        progress.trim *= (wanted / progress.trim) ** (evidence / (evidence + _HALF_TRUST))
    usual = rule.normalised_step() / (1 - rule.dynamics().momentum) if isinstance(rule, SampleRule) else 0.5
    startup = _STARTUP * config.size / max(progress.adapted - progress.adapted_at_change, 1)
    step = max(step_for(goal, progress.colour * _unevenness(recent) * progress.trim), min(startup, _STARTUP_CEILING))
    return float(min(step, max(usual, step_for(goal))))
