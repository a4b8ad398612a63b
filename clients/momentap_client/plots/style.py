"""The look that all figures share, and how they are saved. Matplotlib is slow to import, so it is on use."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from momentap.errors import InputError
from momentap_client.files.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart, with grey in place of yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#000000")
FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "eps", "tif", "tiff")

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


def check_format(path: Path) -> str:
    """The image format that `path` asks for."""
    kind = path.suffix[1:].lower()
    if kind not in FORMATS:
        raise InputError(f"cannot draw to {path}: the name must end in one of .{', .'.join(FORMATS)}")
    return kind


def literal(text: str) -> str:
    """Keep a user's text, such as a file's name, from being read as a formula."""
    return text.replace("$", r"\$")


@contextmanager
def figure(
    path: Path, rows: int = 1, columns: int = 1, size: tuple[float, float] = (9, 6), title: str | None = None
) -> Iterator[list[Axes]]:
    """Give a grid of axes, row by row, and save the figure to `path` when the block ends."""
    import matplotlib
    from matplotlib.figure import Figure

    kind = check_format(path)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        sheet = Figure(figsize=size, layout="constrained")
        grid = list(sheet.subplots(rows, columns, squeeze=False).flat)
        for axes in grid:
            axes.set_prop_cycle(color=COLOURS)
        if title:
            sheet.suptitle(literal(title), fontweight="bold")
        yield grid
        with replacing(path) as temporary:
            sheet.savefig(temporary, format=kind)
