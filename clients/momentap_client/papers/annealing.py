"""Figures 1 to 3 of Leen and Orr, *Optimal Stochastic Search and Adaptive Momentum*, NIPS 1993."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from momentap import AdaptiveMomentum, Filter, Momentum, theory
from momentap.formulas.arrays import Array
from momentap.plots.style import COLOURS
from momentap_client.papers.lab import Finding, Lab, Source
from momentap_client.plots.saving import figure

_ERROR = r"$E\,\|w - w^*\|^2$"


def figure_1(lab: Lab, path: Path) -> list[Finding]:
    """Annealed LMS in one dimension: the error falls as 1/t only above the critical step."""
    settings = {f"μ0 = {step}": (step, 0.0) for step in (0.2, 0.4, 0.6, 0.8, 1.0, 1.5)}
    return _one_dimension(lab, path, settings, "Leen and Orr, figure 1: LMS with the step μ0/t", 9)


def figure_2(lab: Lab, path: Path) -> list[Finding]:
    """The same with momentum: only the effective step matters."""
    settings = {f"γ = {momentum}": (0.2, momentum) for momentum in (0.0, 0.4, 0.5, 0.6, 0.7, 0.8)}
    return _one_dimension(lab, path, settings, "Leen and Orr, figure 2: momentum γ with the step 0.2/t", 19)


def _one_dimension(
    lab: Lab, path: Path, settings: Mapping[str, tuple[float, float]], title: str, equation: int
) -> list[Finding]:
    times = np.array([100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000])
    late = times >= 5000
    trials = [(_annealed(1, *setting), times) for setting in settings.values()]
    errors = _squared_errors(lab, trials, np.ones(1), np.ones(1), runs=2000)
    findings = []
    with figure(path, columns=2, size=(9.5, 4), title=title) as (curves, slopes):
        effective = np.linspace(0.01, 1.6, 160)
        limits = [theory.annealed_exponent(1, float(step)) for step in effective]
        slopes.plot(effective, limits, "--", color="grey", label="limit for t → ∞")
        for (label, setting), error, colour in zip(settings.items(), errors, COLOURS, strict=False):
            predicted = _predicted(times, np.ones(1), setting, error[0])
            curves.loglog(times, predicted, color=colour)
            curves.loglog(times, error[:, 0], "o", color=colour, markersize=4, label=label)
            found, expected = _exponent(times[late], error[late, 0]), _exponent(times[late], predicted[late])
            place = theory.effective_step(*setting)
            slopes.plot(place, expected, "_", color="black", markersize=14)
            slopes.plot(place, found, "o", color=colour, markersize=5)
            findings.append(Finding(f"{label}: exponent", found, expected))
            findings.append(
                Finding(f"{label}: t·error at the end", times[-1] * error[-1, 0], times[-1] * predicted[-1])
            )
        slopes.plot([], [], "_", color="black", markersize=14, label=f"equation {equation}")
        slopes.plot([], [], "o", color="grey", markersize=5, label="simulation")
        slopes.axvline(theory.critical_step(1), color="grey", linestyle=":", label="critical step")
        curves.set(xlabel="samples t", ylabel=_ERROR)
        curves.set_title(f"{lab.runs(2000):,} runs (dots), equation {equation} (lines)")
        slopes.set(xlabel="effective step μ0/(1 − γ)", ylabel="p, where the error falls as $t^{-p}$")
        slopes.set(xlim=(0, 1.6), ylim=(0, 1.2), title="Exponent from t = 5,000 to 50,000")
        curves.legend(loc="lower left", ncols=2, columnspacing=0.6, handletextpad=0)
        slopes.legend(loc="lower right")
    return findings


def figure_3(lab: Lab, path: Path) -> list[Finding]:
    """Adaptive momentum in two dimensions: the rate does not depend on μ0, but the level does."""
    values, start, steps = np.array([0.4, 4.0]), np.array([0.2, 0.3]), (0.1, 0.5, 1.5)
    times = np.array([1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000])
    settled, late = times >= 100, times >= 3000
    plain = [_annealed(2, step, 0.0) for step in steps]
    adaptive = [Filter(taps=1, inputs=2, rule=AdaptiveMomentum(step=step), monitor=False) for step in steps]
    errors = _squared_errors(lab, [(f, times) for f in plain + adaptive], values, start, runs=1000)
    regressors = np.random.default_rng(lab.seed).standard_normal((100_000, 2)) * np.sqrt(values)
    least = theory.least_squares_level(values, values)
    findings = []
    title = f"Leen and Orr, figure 3: eigenvalues 0.4 and 4, {lab.runs(1000):,} runs (dots) and theory (lines)"
    with figure(path, columns=3, size=(11, 4), title=title) as (left, middle, right):
        middle.sharey(left)
        for step, without, with_, colour in zip(steps, errors, errors[len(steps) :], COLOURS, strict=False):
            label, level = f"μ0 = {step}", theory.adaptive_level(regressors, 1.0, step)
            predicted = _predicted(times[settled], values, (step, 0.0), without[settled][0])
            left.loglog(times[settled], predicted, color=colour)
            middle.loglog(times[times >= 300], level / times[times >= 300], color=colour)
            for axes, error in (left, without), (middle, with_):
                axes.loglog(times, error.sum(axis=1), "o:", color=colour, markersize=4, linewidth=0.8, label=label)
            tail = with_[late].sum(axis=1)
            found = float(np.mean(times[late] * tail))
            right.plot(step, found, "o", color=colour, zorder=3)
            exponents = (
                _exponent(times[late], without[late].sum(axis=1)),
                _exponent(times[late], predicted[late[settled]]),
            )
            findings.append(Finding(f"{label}, no momentum: exponent", *exponents))
            findings.append(Finding(f"{label}, adaptive: exponent", _exponent(times[late], tail), 1.0))
            findings.append(Finding(f"{label}, adaptive: t·error", found, level))
        grid = np.linspace(0.01, 1.7, 25)
        levels = [theory.adaptive_level(regressors, 1.0, float(step)) for step in grid]
        right.plot(grid, levels, color="black", label="theory with the momentum's noise")
        right.axhline(least, linestyle="--", color="grey", label="least squares")
        for axes, name in (left, "No momentum"), (middle, "Adaptive momentum"):
            axes.loglog(times[2:], least / times[2:], "--", color="grey", label="least squares")
            axes.set(xlabel="samples t", title=name)
        left.set_ylabel(_ERROR)
        middle.legend(loc="upper right")
        right.set(xlabel="μ0", ylabel=f"t · {_ERROR}", title="Its level grows with μ0", xlim=(0, 1.7), ylim=(0, 18))
        right.legend(loc="upper left")
    return findings


def _annealed(inputs: int, step: float, momentum: float) -> Filter:
    rule = Momentum(step=step, momentum=momentum, schedule="annealed")
    return Filter(taps=1, inputs=inputs, rule=rule, monitor=False)


def _teacher(values: Array, optimum: Array) -> Source:
    """Independent Gaussian regressors with these variances, and noise of unit power."""

    def source(rng: np.random.Generator, samples: int) -> tuple[Array, Array]:
        x = rng.standard_normal((samples, len(values))) * np.sqrt(values)
        d = np.einsum("ni,i->n", x, optimum) + rng.standard_normal(samples)
        return x[:, 0] if len(values) == 1 else x, d

    return source


def _squared_errors(
    lab: Lab, trials: list[tuple[Filter, Array]], values: Array, start: Array, runs: int
) -> list[Array]:
    """Return each trial's mean squared error, (times, modes). Filters start at 0, so w* is −`start`."""
    return [np.mean((weights + start) ** 2, axis=0) for weights in lab.weights(_teacher(values, -start), trials, runs)]


def _predicted(times: Array, values: Array, setting: tuple[float, float], initial: Array) -> Array:
    """The paper's equations hold for late times, so they start from the simulated error at the first time."""
    variances = theory.annealed_variances(times, values, values, *setting, start=times[0], initial=initial)
    return np.asarray(variances.sum(axis=1))


def _exponent(times: Array, errors: Array) -> float:
    return -float(np.polyfit(np.log(times), np.log(errors), 1)[0])
