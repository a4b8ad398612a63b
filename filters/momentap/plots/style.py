"""The look that all figures share."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart, with grey in place of yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#000000")

_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "grid.color": "#E4E4E4",
    "legend.edgecolor": "none",
    "lines.linewidth": 1.3,
    "savefig.dpi": 130,
}


@contextmanager
def applied() -> Iterator[None]:
    """Use the style, for drawing or for saving."""
    import matplotlib

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@contextmanager
def figure(*, rows: int = 1, columns: int = 1, size: tuple[float, float], title: str | None) -> Iterator[Figure]:
    """Give a figure with a grid of axes. `size` is in inches, and the title is never read as a formula."""
    from matplotlib.figure import Figure

    with applied():
        sheet = Figure(figsize=size, layout="constrained")
        for axes in sheet.subplots(rows, columns, squeeze=False).flat:
            axes.set_prop_cycle(color=COLOURS)
        if title:
            sheet.suptitle(title, fontweight="bold", parse_math=False)
        yield sheet


def legend_above(axes: Axes) -> None:
    """In the title's row, where it hides no data."""
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0, columnspacing=1, handlelength=1.4)


def decibels(power: np.ndarray) -> np.ndarray:
    """Exact silence leaves a gap in the line."""
    return np.asarray(10 * np.log10(np.where(power > 0, power, np.nan)))
