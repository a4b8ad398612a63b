"""What a filter did: the signals, the learning curve and the response that it found."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from momentap.monitor import Response
from momentap.plots.overview import Overview
from momentap.plots.response import draw_frequency, draw_impulse
from momentap.plots.style import COLOURS, decibels, figure, legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_D, _E = 0, 1
_LINES = ((_D, "d", COLOURS[6]), (_E, "e = d − y", COLOURS[0]))


def draw_result(
    title: str | None, overview: Overview, weights: np.ndarray, rate: float | None, response: Response | None = None
) -> Figure:
    """`overview` holds d and e, and `weights` is (taps, inputs). The monitor's `response` adds error bars."""
    with figure(rows=2, columns=2, size=(11.5, 7), title=title) as sheet:
        signals, learning, impulse, frequency = sheet.axes
        _signals(signals, overview, rate)
        _learning(learning, overview, rate)
        draw_impulse(impulse, weights, rate)
        draw_frequency(frequency, weights, response, rate)
    return sheet


def _signals(axes: Axes, overview: Overview, rate: float | None) -> None:
    for signal, label, colour in _LINES:
        zigzag = np.column_stack(overview.envelope(signal)).ravel()
        axes.plot(np.repeat(overview.starts, 2) / (rate or 1), zigzag, color=colour, linewidth=0.6, label=label)
    axes.set(title="Signals", xlabel="Time (s)" if rate else "Sample")
    legend_above(axes)


def _learning(axes: Axes, overview: Overview, rate: float | None) -> None:
    for signal, label, colour in _LINES:
        middles, power = overview.power(signal, min(max(overview.samples // 64, 25), 200))
        axes.plot(middles / (rate or 1), decibels(power), color=colour, label=label)
    axes.set(title="Learning curve", xlabel="Time (s)" if rate else "Sample", ylabel="Power (dB)")
    legend_above(axes)
