"""The figure of a design."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from momentap import theory
from momentap.plots.style import COLOURS, figure
from momentap.tuning.design.choice import Choice
from momentap.tuning.design.problem import Problem
from momentap.tuning.design.trial import Trial
from momentap.tuning.source import Samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STRETCHES = 80  # Points of a learning curve.
_TIME = "samples to converge"


def draw_design(problem: Problem, choice: Choice, alternative: Trial | None, title: str | None) -> Figure:
    with figure(rows=2, columns=2, size=(10.5, 7.2), title=title) as sheet:
        trade_off, over_c, over_taps, learning = sheet.axes
        _trade_off(trade_off, problem, choice)
        _over_c(over_c, problem, choice.setting)
        _over_taps(over_taps, problem)
        _learning(learning, problem, choice, alternative)
        for axes in sheet.axes:
            axes.legend()
    return sheet


def _critical_c(problem: Problem) -> float:
    return float(0.25 / problem.modes.eigenvalues.max())


def _mark(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "*", color="black", markersize=12, label="recommended", zorder=3)


def _trade_off(axes: Axes, problem: Problem, choice: Choice) -> None:
    chosen = choice.setting
    goals = np.geomspace(min(chosen.misadjustment / 20, 0.002), max(chosen.misadjustment, 0.5), 14)
    for c in _critical_c(problem) * np.array([0, 0.3, 1, 4]):
        settings = [theory.setting_for(problem.modes, goal, c, choice.ceiling) for goal in goals]
        points = [(setting.misadjustment, setting.convergence_time) for setting in settings]
        axes.loglog(*zip(*points, strict=True), label=f"c = {c:.2g}" if c else "no momentum")
    _mark(axes, chosen.misadjustment, chosen.convergence_time)
    axes.set(title="Speed against accuracy", xlabel="misadjustment", ylabel=_TIME)
    axes.locator_params("x", subs=(1, 3))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")


def _over_c(axes: Axes, problem: Problem, chosen: theory.Setting) -> None:
    critical = _critical_c(problem)
    cs = np.geomspace(min(theory.effective_step(chosen.step, chosen.momentum), critical / 10), 8 * critical, 30)
    times = [theory.setting_for(problem.modes, chosen.misadjustment, c).convergence_time for c in cs]
    axes.semilogx(cs, times)
    axes.axvline(critical, color="grey", linestyle=":", label="critical damping")
    _mark(axes, theory.c_value(chosen.step, chosen.momentum), chosen.convergence_time)
    axes.set(title=f"Momentum at a misadjustment of {chosen.misadjustment:.2g}", ylim=(0, None))
    axes.set(xlabel="c = step / (1 − momentum)²", ylabel=_TIME)


def _over_taps(axes: Axes, problem: Problem) -> None:
    taps, errors = zip(*problem.errors.items(), strict=True)
    reductions = -10 * np.log10(errors)
    axes.semilogx(taps, reductions, "o-", markersize=3.5, label="best fixed filter")
    _mark(axes, problem.taps, float(np.interp(problem.taps, taps, reductions)))
    axes.set(title="Length", xlabel="taps", ylabel="reduction (dB)")


def _learning(axes: Axes, problem: Problem, choice: Choice, alternative: Trial | None) -> None:
    setting = choice.setting
    end = min(int(np.searchsorted(problem.progress, 4 * setting.convergence_time + 400)), len(problem.d))
    edges = np.unique(np.linspace(0, end, min(_STRETCHES, end // 16 + 1) + 1).astype(int))

    def draw(energies: Samples, label: str, colour: str) -> None:
        levels = 10 * np.log10(np.where(energies > 0, energies / np.diff(edges), np.nan))
        axes.plot((edges[1:] + edges[:-1]) / 2, levels, color=colour, label=label)

    signals = {"d": (problem.d, "#BBBBBB"), "e, measured": (choice.trial.e, COLOURS[0])}
    if alternative:
        signals["e, self-tuning filter"] = (alternative.e, COLOURS[2])
    for label, (signal, colour) in signals.items():
        draw(np.add.reduceat(np.abs(signal[:end]) ** 2, edges[:-1]), label, colour)
    draw(problem.error_energies(edges, setting), "e, predicted", COLOURS[1])
    axes.set(title="On this recording", xlabel="samples", ylabel="power (dB)")
    axes.locator_params("x", nbins=5)
