"""The way to the optimum at a constant step: Theorems 1 and 2 of Gerencsér, Csáji and Sabanis, and speed."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from momentap import theory
from momentap.plots.style import COLOURS
from momentap_client.papers.lab import DelayLine, Finding, Lab, constant
from momentap_client.plots.saving import figure

_VANISHING = 1e-6  # The gain at which the theory stands in for its limit.


def theorems_1_and_2(lab: Lab, path: Path) -> list[Finding]:
    """The mean follows the ODE, and the normalised spread the SDE, ever more closely as the gain shrinks."""
    line, gains, c = DelayLine((1.0, -0.5), pole=0.5, noise_pole=0.5), (0.1, 0.02, 0.002), 1.0
    theorems: tuple[tuple[str, str, float, Callable[[float], tuple[float, float]]], ...] = (
        ("Theorem 1: LMS", "μ", 6.0, lambda gain: (gain, 0.0)),
        (f"Theorem 2: momentum, c = {c:g}", "1 − γ", 12.0, lambda gain: (c * gain**2, 1 - gain)),
    )
    findings = []
    title = f"Two taps, AR(0.5) input and noise: {lab.runs(1000):,} runs (dots) and the limit (lines)"
    with figure(path, rows=2, columns=2, size=(9.5, 6.2), title=title) as axes:
        for (name, symbol, span, setting), mean, spread in zip(theorems, axes[:2], axes[2:], strict=True):
            scaled, fine = np.linspace(0, span, 13)[1:], np.linspace(0, span, 121)
            limit = (fine / _VANISHING, line.r())
            mean.plot(fine, theory.mean_error(*limit, line.error, *setting(_VANISHING)) - line.error, color="black")
            covariances = theory.covariance_path(*limit, line.s, *setting(_VANISHING), line.error)
            predicted = np.trace(covariances, axis1=1, axis2=2) / _VANISHING
            spread.plot(fine, predicted, color="black")
            trials = [(constant(*setting(gain), taps=2), np.rint(scaled / gain)) for gain in gains]
            for gain, weights, colour in zip(gains, lab.weights(line, trials, 1000), COLOURS, strict=False):
                found = weights.var(axis=0, ddof=1).sum(axis=1) / gain
                mean.plot(scaled, weights.mean(axis=0), "o", color=colour, markersize=4)
                spread.plot(scaled, found, "o", color=colour, markersize=4, label=f"{symbol} = {gain}")
                expected = float(np.interp(scaled, fine, predicted).mean())
                findings.append(Finding(f"{name}, {symbol} = {gain}: mean spread", found.mean(), expected))
            factor = f"({symbol})" if " " in symbol else symbol
            mean.set(title=name, ylabel="mean weights")
            spread.set(xlabel=f"{factor} · samples", ylabel=f"tr Cov(w) / {factor}", ylim=(0, None))
            spread.legend(loc="lower right")
    return findings


def speed(lab: Lab, path: Path) -> list[Finding]:
    """At equal misadjustment momentum gains less than a factor of 2, and too much of it loses."""
    goal, taps, findings = 0.02, 8, []
    response = tuple(np.eye(taps)[2])
    title = f"Eight taps, all at a misadjustment of {goal:.0%}: {lab.runs(200):,} runs (dots) and theory (lines)"
    with figure(path, columns=2, size=(9.5, 4), title=title) as panels:
        for axes, name, pole in zip(panels, ("White input", "AR(0.6) input"), (0.0, 0.6), strict=True):
            line = DelayLine(response, pole, noise_power=1e-3)
            modes = line.modes()
            settings = {c: theory.setting_for(modes, goal, c) for c in (0.0, 0.25, 1.0)}
            times = np.rint(np.linspace(0, 2.2 * settings[0].convergence_time, 41))
            fine = np.linspace(0, times[-1], 600)
            trials = [(constant(setting.step, setting.momentum, taps), times) for setting in settings.values()]
            ensembles = lab.weights(line, trials, 200)
            for (c, setting), weights, colour in zip(settings.items(), ensembles, COLOURS, strict=False):
                label = f"c = {c:g}, γ = {setting.momentum:.3f}" if c else "LMS"
                errors = weights + line.error
                excess = np.sum(errors @ line.r() * errors, axis=2).mean(axis=0)
                curve = modes.learning_curve(fine, setting.step, setting.momentum)
                axes.semilogy(fine, curve / line.noise_power, color=colour)
                axes.semilogy(times, excess / line.noise_power, "o", color=colour, markersize=3.5, label=label)
                allowed = line.noise_power * ((1 + goal) * 10**0.1 - 1)
                levels = np.interp(fine, times, np.log(excess))
                found = fine[np.flatnonzero(levels > np.log(allowed))[-1]]
                findings.append(Finding(f"{name}, {label}: samples to converge", found, setting.convergence_time))
            axes.set(title=name, xlabel="samples", ylabel="excess error / noise power")
            axes.legend(loc="upper right")
    return findings
