"""Saving a figure in the format that its file's name asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from momentap.errors import InputError
from momentap.plots import style
from momentap_client.files.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "eps", "tif", "tiff")


def check_format(path: Path) -> str:
    """The image format that `path` asks for."""
    kind = path.suffix[1:].lower()
    if kind not in FORMATS:
        raise InputError(f"cannot draw to {path}: the name must end in one of .{', .'.join(FORMATS)}")
    return kind


def save(path: Path, sheet: "Figure") -> None:
    with style.applied(), replacing(path) as temporary:
        sheet.savefig(temporary, format=check_format(path))


@contextmanager
def figure(path: Path, **layout: Any) -> "Iterator[list[Axes]]":
    """Give the axes of a new figure, row by row, and save it when the block ends."""
    with style.figure(**layout) as sheet:
        yield sheet.axes
    save(path, sheet)
