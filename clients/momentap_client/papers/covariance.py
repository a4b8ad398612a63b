"""The steady covariance under momentum: Theorem 3 of Gerencsér, Csáji and Sabanis, and their lemma."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from momentap import Filter, theory
from momentap.formulas.arrays import Array
from momentap.plots.style import COLOURS
from momentap_client.papers.lab import DelayLine, Finding, Lab, Source, constant
from momentap_client.plots.saving import figure

_RUNS, _SETTLING, _LENGTH = 24, 4, 64  # Runs, and the time constants dropped from and spent on each.


def theorem_3(lab: Lab, path: Path) -> list[Finding]:
    """The trace of the normalised covariance tends to that of c P0, provided S sums all lags."""
    optimum, cs, gaps = (0.0,) * 4, np.array([0.25, 0.5, 1.0, 2.0]), (0.03, 0.01, 0.002)
    lines = {
        "White input, white noise": DelayLine(optimum),
        "AR(0.5) input, white noise": DelayLine(optimum, 0.5),
        "AR(0.5) input, AR(0.8) noise": DelayLine(optimum, 0.5, 0.8),
    }
    findings, fine = [], np.linspace(0.01, 2.1, 50)
    title = "Theorem 3, four taps: the covariance tends to c·P0 as 1 − γ shrinks"
    with figure(path, rows=2, columns=3, size=(11, 6.2), title=title) as axes:
        for (name, line), top, bottom in zip(lines.items(), axes[:3], axes[3:], strict=True):
            modes, slope = line.modes(), float(np.trace(theory.p0(line.r(), line.s())))
            filters = [(constant(c * gap**2, 1 - gap, taps=4), c, gap) for gap, c in product(gaps, cs)]
            covariances = _steady(lab, line, modes.eigenvalues, filters)
            traces = np.trace(covariances, axis1=1, axis2=2).reshape(len(gaps), -1)
            top.plot(fine, slope * fine, color="black", label="c · tr P0")
            if line.noise_pole:
                textbook = np.trace(theory.p0(line.r(), line.r()))
                top.plot(fine, textbook * fine, "--", color="grey", label="with S = σ²R")
            bottom.axhline(1, color="black")
            for gap, found, colour in zip(gaps, traces, COLOURS, strict=False):
                top.plot(cs, found, "o", color=colour, markersize=5, label=f"1 − γ = {gap}")
                bottom.plot(cs, found / (slope * cs), "o", color=colour, markersize=5)
                bottom.plot(fine, [_correction(modes, c * gap**2, 1 - gap) for c in fine], ":", color=colour)
                findings.append(Finding(f"{name}, c = 1, 1 − γ = {gap}: trace", found[cs == 1].item(), slope))
            top.set(title=name, xlim=(0, 2.1), ylim=(0, None))
            bottom.set(xlabel="c", xlim=(0, 2.1), ylim=(0.9, 1.7))
        axes[0].set_ylabel("tr Cov(w) / (1 − γ)")
        axes[3].set_ylabel("simulation / (c · tr P0)")
        axes[3].plot([], [], ":", color="grey", label="finite-step correction")
        for index in 0, 2, 3:
            axes[index].legend(loc="upper left")
    return findings


def lemma(lab: Lab, path: Path) -> list[Finding]:
    """Where R and S do not commute, c P0 has the right diagonal and too large a correlation."""
    values, gap, cs = np.array([0.4, 4.0]), 0.002, np.array([0.1, 0.25, 0.5, 1.0, 1.5, 2.0])
    r, s = np.diag(values), np.diag(values) + np.sqrt(np.outer(values, values))

    def source(rng: np.random.Generator, samples: int) -> tuple[Array, Array]:
        # Noise that is loud when the two inputs agree gives the S above.
        first, second, white = draws = rng.standard_normal((3, samples))
        return draws[:2].T * np.sqrt(values), white * (first + second) / np.sqrt(2)

    found = _steady(lab, source, values, [(constant(c * gap**2, 1 - gap, inputs=2), c, gap) for c in cs])
    fine = np.linspace(0, 2.1, 60)
    claimed = np.array([theory.cp0(r, s, c) for c in fine])
    solved = np.array([theory.lyapunov_covariance(r, s, c) for c in fine])
    title = f"The lemma behind Theorem 3, when R and S do not commute: eigenvalues 0.4 and 4, 1 − γ = {gap}"
    with figure(path, columns=2, size=(9.5, 3.8), title=title) as panels:
        for axes, name, (i, j) in zip(panels, ("A variance", "The covariance"), ((1, 1), (0, 1)), strict=True):
            axes.plot(fine, solved[:, i, j], color="black", label="the Lyapunov equation, solved")
            axes.plot(fine, claimed[:, i, j], "--", color=COLOURS[1], label="c · P0")
            axes.plot(cs, found[:, i, j], "o", color=COLOURS[0], markersize=5, label="simulation")
            axes.set(title=name, xlabel="c", ylabel=f"Cov(w{i + 1}, w{j + 1}) / (1 − γ)")
            axes.set(xlim=(0, 2.1), ylim=(0, None))
        panels[0].legend(loc="upper left")
    covariance = found[cs == 1, 0, 1].item()
    return [
        Finding("c = 1: covariance, against c·P0", covariance, theory.cp0(r, s, 1)[0, 1]),
        Finding("c = 1: covariance, against the equation", covariance, theory.lyapunov_covariance(r, s, 1)[0, 1]),
    ]


def _steady(lab: Lab, source: Source, values: Array, filters: Sequence[tuple[Filter, float, float]]) -> Array:
    """Return Cov(w)/(1 − γ) for each (filter, c, 1 − γ). The source's w* must be 0."""
    grid = np.arange(_SETTLING, _LENGTH, 0.25)
    trials = [(f, grid * theory.time_constants(values, c * gap**2, 1 - gap).max()) for f, c, gap in filters]
    rows = (weights.reshape(-1, len(values)) for weights in lab.weights(source, trials, _RUNS))
    return np.array([w.T @ w / (len(w) * gap) for w, (_, _, gap) in zip(rows, filters, strict=True)])


def _correction(modes: theory.Modes, step: float, momentum: float) -> float:
    factors = theory.finite_step_factor(modes.eigenvalues, step, momentum, trace=modes.trace, size=modes.size)
    return float(np.average(factors, weights=modes.diffusion / modes.eigenvalues))
