"""A recording as the theory sees it: free of offset and delay, at a chosen number of taps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from momentap import theory
from momentap.errors import InputError
from momentap.stages.alignment.delay import estimate_delay
from momentap.tuning.design import length
from momentap.tuning.source import Block, Samples, Source, lined_up
from momentap.tuning.thresholds import SLIGHT_RATIO, has_offset

USUAL_GOAL = 0.05
"""The misadjustment to design for if none is given."""

_LONG_DELAY = 1024  # A shorter delay is covered with taps, which is simpler than alignment.
_UNRELATED = 0.95  # The share of d left, above which only a peak in the cross-correlation shows a relation.
_STRETCHED = 512  # The most weights that are spent on speed alone.
_CURVE_POINTS = 600  # Times, evenly spaced in their logarithm, at which a learning curve is computed.
_RANGE = 1e40  # Of amplitudes, both ways from 1. The theory works with fourth powers.


@dataclass(frozen=True)
class Problem:
    """The signals as the adapting part of the filter will get them, and the theory of that filter."""

    x: Samples
    d: Samples
    offset: Samples | None
    """Of each input, if the filter is to remove offsets."""
    delay: int
    """Samples by which x must be delayed first; negative if it must be taken early."""
    errors: dict[int, float]
    """The share of d left by the best filter of each length tried."""
    optimum: theory.Wiener
    modes: theory.Modes

    @property
    def taps(self) -> int:
        return len(self.optimum.weights)

    @property
    def moves(self) -> bool:
        """If so, the optimum holds the mean weights, and only the level of the noise."""
        return bool(np.any(self.modes.drift))

    @cached_property
    def progress(self) -> Samples:
        """The energy of x up to each sample, in samples of mean power. LMS converges by this, not by time."""
        energy = np.concatenate([[0], np.cumsum(np.sum(np.abs(self.x) ** 2, axis=1))])
        return np.asarray(energy / energy[-1] * len(self.d))

    @cached_property
    def half(self) -> int:
        """The sample from which filters are judged: the middle, moved so that each side has some of x's energy."""
        middle = int(np.clip(len(self.d) // 2, *np.searchsorted(self.progress, np.array([0.2, 0.8]) * len(self.d))))
        return max(min(middle, len(self.d) * 9 // 10), self.taps)

    @property
    def usual_time(self) -> float:
        """Samples in which plain LMS converges at the usual goal."""
        return theory.setting_for(self.modes, USUAL_GOAL).convergence_time

    @property
    def best_db(self) -> float:
        """The reduction by the Wiener filter, which no fixed filter of this length beats."""
        return self.reduction_db(float(np.sum(np.abs(self.optimum.noise[self.half :]) ** 2)))

    def reduction_db(self, energy: float) -> float:
        """Compare d with an error that has this energy in the second half."""
        d = self.d[self.half :]
        whole = float(np.sum(np.abs(d if self.offset is None else d - d.mean()) ** 2))
        return float(10 * np.log10(whole / max(energy, length.FLOOR * whole))) if whole else 0.0

    def error_energies(self, edges: Samples, setting: theory.Setting) -> Samples:
        """Predict the energy of e between each two of these sample numbers."""
        times = np.unique(np.rint(np.geomspace(1, len(self.d) + 1, _CURVE_POINTS))) - 1
        curve = self.modes.learning_curve(times, setting.step, setting.momentum)
        # Summed from the end, since the start may be so much louder that it would round the rest away.
        to_come = np.append(np.cumsum((np.diff(times) * (curve[1:] + curve[:-1]) / 2)[::-1])[::-1], 0)
        noise = np.add.reduceat(np.abs(self.optimum.noise[: edges[-1]]) ** 2, edges[:-1])
        return np.asarray(noise - np.diff(np.interp(self.progress[edges], times, to_come)))

    def predicted_db(self, setting: theory.Setting) -> float:
        """Predict the reduction in the second half."""
        return self.reduction_db(self.error_energies(np.array([self.half, len(self.d)]), setting).item())


def analyse(source: Source, x: Samples, d: Samples, taps: int | None) -> Problem:
    """Find what an excerpt of the source needs. x is (samples, inputs) and d is (samples,)."""
    _check(x, d, taps or 1)
    found = estimate_delay(x, d, source.rate)
    delay, errors = 0, None
    if found and (found.late or found.start > _LONG_DELAY) and abs(found.start) < len(d) // 2:
        delay = found.start
        errors = length.errors_by_taps(*_centred(*lined_up(x, d, delay)))
    if errors is None or delay < 0:
        # Feedback and resonance can make a reference look late that is not.
        plain = length.errors_by_taps(*_centred(x, d))
        if errors is None or min(plain.values()) < SLIGHT_RATIO * min(errors.values()) < _UNRELATED:
            delay, errors = 0, plain
    if min(errors.values()) > (1 if found else _UNRELATED) and taps is None:
        raise InputError(
            f"x explains next to nothing of d at any length up to {max(errors):,} taps: "
            f"check that these are the right signals, or give {source.option('taps')} to go on"
        )
    x, d = lined_up(x, d, delay)
    fitted = _fitted(x, d, taps or length.enough_taps(errors), delay, errors)
    # A tone, or any input that is smooth at this sample rate, is learnt far sooner with more taps than it needs.
    while taps is None and 4 * fitted.modes.size <= min(_STRETCHED, length.most_taps(len(d), 1)):
        longer = _fitted(x, d, 4 * fitted.taps, delay, errors)
        if not longer.usual_time < fitted.usual_time / 2:
            break
        fitted = longer
    return fitted


def doubled(problem: Problem) -> Problem | None:
    """The same problem with twice the taps, if the recording supports so many."""
    x, taps = problem.x, 2 * problem.taps
    if taps > length.most_taps(*x.shape):
        return None
    return replace(_fitted(x, problem.d, taps, problem.delay, problem.errors), offset=problem.offset)


def _fitted(x: Samples, d: Samples, taps: int, delay: int, errors: dict[int, float]) -> Problem:
    """The problem without its offsets, if it has any and their removal lowers the error or speeds convergence."""
    floor = length.FLOOR * float(np.var(d))

    def fit(signals: Block, offset: Samples | None) -> Problem:
        optimum = theory.wiener(*signals, taps)
        modes = theory.Modes.from_signals(signals.x, optimum)
        if modes.noise_power < floor:
            modes = replace(modes, noise_power=floor, diffusion=floor * modes.eigenvalues)
        return Problem(*signals, offset=offset, delay=delay, errors=errors, optimum=optimum, modes=modes.merged())

    plain = fit(Block(x, d), None)
    if not has_offset(x, d, plain.optimum.noise):
        return plain
    centred = fit(_centred(x, d), x.mean(axis=0))
    is_quieter = plain.modes.noise_power > SLIGHT_RATIO * centred.modes.noise_power
    return centred if is_quieter or plain.usual_time > SLIGHT_RATIO * centred.usual_time else plain


def _centred(x: Samples, d: Samples) -> Block:
    return Block(x - x.mean(axis=0), d - d.mean())


def _check(x: Samples, d: Samples, taps: int) -> None:
    inputs = x.shape[1]
    if taps * inputs > length.MAX_WEIGHTS:
        raise InputError(f"a design may have up to {length.MAX_WEIGHTS:,} weights, not {taps * inputs:,}")
    if (most := length.most_taps(len(d), inputs)) < taps:
        enough = f"enough for only {most:,} taps, not {taps:,}" if most else "too few to design a filter from"
        raise InputError(f"{len(d):,} samples are {enough}")
    for name, signal in ("x", x), ("d", d):
        if (signal == signal[0]).all():
            raise InputError(f"{name} never changes, so there is nothing to learn")
        if not 1 / _RANGE < (peak := np.abs(signal).max()) < _RANGE:
            raise InputError(f"{name} peaks at {peak:.3g}: scale it to between {1 / _RANGE:g} and {_RANGE:g}")
