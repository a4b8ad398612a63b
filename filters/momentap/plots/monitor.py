"""A filter as its monitor sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from momentap.monitor import Details, Report, Response
from momentap.monitor.report import MEANINGS, History
from momentap.plots.response import draw_frequency, draw_impulse
from momentap.plots.style import COLOURS, decibels, figure, legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw_filter(
    report: Report, details: Details, weights: np.ndarray, response: Response, rate: float | None
) -> Figure:
    """`weights` is (taps, inputs)."""
    history, title = details.history, f"{report.state.capitalize()}: {MEANINGS[report.state]}"
    with figure(rows=2, columns=2, size=(11.5, 7), title=title) as sheet:
        learning, excess, impulse, frequency = sheet.axes
        time = np.array(history.position) / (rate or 1)
        _learning(learning, time, history)
        _misadjustment(excess, time, history)
        for axes in (learning, excess):
            axes.set(xlabel="Time (s)" if rate else "Sample", xlim=(0, max(report.position, 1) / (rate or 1)))
            legend_above(axes)
        draw_impulse(impulse, weights, rate)
        draw_frequency(frequency, weights, response, rate)
    return sheet


def _learning(axes: Axes, time: np.ndarray, history: History) -> None:
    axes.plot(time, decibels(np.array(history.desired_power, float)), color=COLOURS[6], label="d")
    axes.plot(time, decibels(np.array(history.error_power, float)), color=COLOURS[0], label="e = d − y")
    axes.set(title="Learning curve", ylabel="Power (dB)")


def _misadjustment(axes: Axes, time: np.ndarray, history: History) -> None:
    measured, low, high, predicted = (
        decibels(np.array(each, float)) for each in (history.measured, history.low, history.high, history.predicted)
    )
    axes.fill_between(time, low, high, color=COLOURS[0], alpha=0.2, linewidth=0)
    axes.plot(time, measured, color=COLOURS[0], label="measured")
    axes.plot(time, predicted, color=COLOURS[1], linestyle="--", label="predicted")
    axes.set(title="Misadjustment", ylabel="Excess error over the noise (dB)")
