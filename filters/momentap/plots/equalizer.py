"""An equaliser: the constellation of its newest outputs, and its weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from momentap.monitor import Report
from momentap.plots.response import draw_impulse
from momentap.plots.style import COLOURS, figure, legend_above

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The axes reach this many times as far as the outermost point.
_REACH = 1.5


def draw_equalizer(report: Report, y: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Figure:
    """`weights` is (taps, inputs)."""
    title = report.state.capitalize() + ("" if report.evm is None else f": EVM {report.evm:.2%}")
    with figure(columns=2, size=(11.5, 5.5), title=title) as sheet:
        plane, impulse = sheet.axes
        plane.plot(y.real, y.imag, ".", color=COLOURS[0], markersize=3, alpha=0.5, label=f"the last {len(y):,} y")
        plane.plot(points.real, points.imag, "+", color=COLOURS[1], label="symbols")
        reach = _REACH * np.abs([points.real, points.imag]).max()
        plane.set(title="Constellation", xlabel="In phase", ylabel="Quadrature", aspect="equal")
        plane.set(xlim=(-reach, reach), ylim=(-reach, reach))
        legend_above(plane)
        draw_impulse(impulse, weights, None)
    return sheet
