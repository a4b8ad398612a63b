"""A recording as the theory sees it: free of offset and delay, at a chosen number of taps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from momentap import theory
from momentap.errors import InputError
from momentap.formulas.arrays import Array
from momentap.stages.alignment.delay import estimate_delay
from momentap_client.design import length

USUAL_GOAL = 0.05
"""The misadjustment to design for if none is given."""

_OFFSET = 0.1  # An offset of x with this share of its variance is a strong mode, which slows all the others.
_CLEARLY = 1.1  # A remedy must lower the error power by this factor.
_LONG_DELAY = 1024  # A shorter delay is covered with taps, which is simpler than alignment.
_UNRELATED = 0.95  # The share of d left, above which only a peak in the cross-correlation shows a relation.
_STRETCHED = 512  # The most weights that are spent on speed alone.
_RANGE = 1e40  # Of amplitudes, both ways from 1. The theory works with fourth powers.


@dataclass(frozen=True)
class Problem:
    """The signals as the adapting part of the filter will get them, and the theory of that filter."""

    x: Array
    d: Array
    offset: Array | None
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

    @cached_property
    def clock(self) -> Array:
        """The time after each number of samples, as LMS feels it: it runs with x's power, and stops in a pause."""
        energy = np.concatenate([[0], np.cumsum(np.sum(np.abs(self.x) ** 2, axis=1))])
        return np.asarray(energy / energy[-1] * len(self.d))

    @cached_property
    def half(self) -> int:
        """The sample from which filters are judged: the middle, moved so that each side has some of x's energy."""
        middle = int(np.clip(len(self.d) // 2, *np.searchsorted(self.clock, np.array([0.2, 0.8]) * len(self.d))))
        return max(min(middle, len(self.d) * 9 // 10), self.taps)

    @property
    def best_db(self) -> float:
        """The reduction by the Wiener filter, which no fixed filter of this length beats."""
        return self.reduction_db(float(np.sum(np.abs(self.optimum.noise[self.half :]) ** 2)))

    def reduction_db(self, energy: float) -> float:
        """Compare d with an error that has this energy in the second half."""
        d = self.d[self.half :]
        whole = float(np.sum(np.abs(d if self.offset is None else d - d.mean()) ** 2))
        return float(10 * np.log10(whole / max(energy, length.FLOOR * whole))) if whole else 0.0

    def error_energies(self, edges: Array, setting: theory.Setting) -> Array:
        """Predict the energy of e between each two of these sample numbers."""
        times = np.unique(np.rint(np.geomspace(1, len(self.d) + 1, 600))) - 1
        curve = self.modes.learning_curve(times, setting.step, setting.momentum)
        # Summed from the end, since the start may be so much louder that it would round the rest away.
        to_come = np.append(np.cumsum((np.diff(times) * (curve[1:] + curve[:-1]) / 2)[::-1])[::-1], 0)
        noise = np.add.reduceat(np.abs(self.optimum.noise[: edges[-1]]) ** 2, edges[:-1])
        return np.asarray(noise - np.diff(np.interp(self.clock[edges], times, to_come)))

    def predicted_db(self, setting: theory.Setting) -> float:
        """Predict the reduction in the second half."""
        return self.reduction_db(self.error_energies(np.array([self.half, len(self.d)]), setting).item())


def analyse(x: Array, d: Array, rate: float | None, taps: int | None = None) -> Problem:
    """Find what the recording needs. x is (samples, inputs) and d is (samples,)."""
    _check(x, d, taps or 1)
    found = estimate_delay(x, d, rate)
    delay, errors = 0, None
    if found and (found.late or found.start > _LONG_DELAY) and abs(found.start) < len(d) // 2:
        delay = found.start
        errors = length.errors_by_taps(*_centred(*lined_up(x, d, delay)))
    if errors is None or delay < 0:
        # Feedback and resonance can make a reference look late that is not.
        plain = length.errors_by_taps(*_centred(x, d))
        if errors is None or min(plain.values()) < _CLEARLY * min(errors.values()) < _UNRELATED:
            delay, errors = 0, plain
    if min(errors.values()) > (1 if found else _UNRELATED) and taps is None:
        raise InputError(
            f"x explains next to nothing of d at any length up to {max(errors):,} taps: "
            "check that these are the right files and columns, or give --taps to go on"
        )
    x, d = lined_up(x, d, delay)
    fitted = _fitted(x, d, taps or length.enough_taps(errors), delay, errors)
    # A tone, or any input that is smooth at this sample rate, is learnt far sooner with more taps than it needs.
    while taps is None and 4 * fitted.modes.size <= min(_STRETCHED, length.most_taps(len(d), 1)):
        longer = _fitted(x, d, 4 * fitted.taps, delay, errors)
        before, after = (theory.setting_for(each.modes, USUAL_GOAL).convergence_time for each in (fitted, longer))
        if not after < before / 2:
            break
        fitted = longer
    return fitted


def _fitted(x: Array, d: Array, taps: int, delay: int, errors: dict[int, float]) -> Problem:
    optimum, offset = theory.wiener(x, d, taps), None
    centred = _centred(x, d)
    without_offsets = theory.wiener(*centred, taps)
    floor = length.FLOOR * float(np.var(d))
    if (
        optimum.noise_power > _CLEARLY * max(without_offsets.noise_power, floor)
        or (np.abs(x.mean(axis=0)) ** 2 > _OFFSET * x.var(axis=0)).any()
    ):
        optimum, offset, (x, d) = without_offsets, x.mean(axis=0), centred
    modes = theory.Modes.from_signals(x, optimum)
    if modes.noise_power < floor:
        modes = replace(modes, noise_power=floor, diffusion=floor * modes.eigenvalues)
    return Problem(x, d, offset, delay, errors, optimum, modes.merged())


def lined_up(x: Array, d: Array, delay: int) -> tuple[Array, Array]:
    """Return the samples that x and d have in common once x is delayed."""
    count = len(d) - abs(delay)
    return x[max(-delay, 0) :][:count], d[max(delay, 0) :][:count]


def _centred(x: Array, d: Array) -> tuple[Array, Array]:
    return x - x.mean(axis=0), d - d.mean()


def _check(x: Array, d: Array, taps: int) -> None:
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
