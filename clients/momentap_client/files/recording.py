"""What every kind of input file looks like once it is open: named columns that are read in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from momentap.errors import InputError
from momentap.tuning.source import Samples

GAP_ADVICE = "; `momentap run --missing skip` filters across such gaps"


@dataclass(frozen=True)
class Hints:
    """What a file cannot say for itself."""

    format: str | None = None
    """The sample format of raw PCM."""
    channels: int | None = None
    """The channels of raw PCM, if the user gave them."""
    signals: int = 1
    """How many of x and d the file is to hold."""
    rate: float | None = None
    """The rate that the user gave, which counts for more than a remark above a table."""
    decimal: str | None = None
    """A table's decimal mark."""
    skip: int = 0
    """Lines to pass over at the top of a table."""
    sheet: str | None = None
    """The name of a workbook's sheet."""
    gaps: bool = False
    """Whether NaN, and a table's empty cell, is a gap and no error."""


@dataclass
class Column:
    """One channel of a sound file, column of a table or vector of an array file."""

    frames: int | None
    """Its length; unknown for a pipe."""
    name: str = ""
    aliases: tuple[str, ...] = ()
    """Other names that choose it, which it may share: its matrix, or other rows of the header."""
    role: Literal["signal", "time", "other"] = "signal"
    """Only signals are used without being asked for."""
    is_complex: bool = False
    problem: str | None = None
    """Why it cannot be used. That is an error only if it is chosen."""
    rate: float | None = None
    """In formats where each channel has its own."""


@dataclass
class Recording(ABC):
    """An open input file."""

    name: str
    columns: list[Column]
    rate: float | None = None
    clock_rate: float | None = None
    """The rate that a time column suggests. Only what cannot do without a rate relies on it."""
    is_sound: bool = False
    is_pipe: bool = False
    doubt: str | None = None
    """An empty line in a single column: a missing sample, unless the other signal's length says otherwise."""
    notes: list[str] = field(default_factory=list)
    """Whatever the reader decided or left out."""
    gaps: bool = False
    """Whether NaN may be read from it."""

    @abstractmethod
    def blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        """The chosen columns from the start, as floating-point arrays of at most `size` rows."""

    def title(self, column: int) -> str:
        """How messages refer to a column."""
        name = self.columns[column].name
        return f"{'channel' if self.is_sound else 'column'} {column + 1}" + (f" ({name})" if name else "")

    def checked_blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        """`blocks`, with infinity, and NaN unless it is a gap, refused by its place in the file."""
        position = 0
        for block in self.blocks(columns, size):
            if (bad := np.isinf(block) if self.gaps else ~np.isfinite(block)).any():
                row, column = np.argwhere(bad)[0]
                raise InputError(
                    f"{self.name}: {self.title(columns[column])} is {block[row, column]} at sample "
                    f"{position + row + 1} (counting from 1); samples must be finite"
                    + GAP_ADVICE
                    * bool(np.isnan(block[row, column]))
                )
            position += len(block)
            yield block


def take(block: Samples, columns: Sequence[int]) -> Samples:
    """These columns of a block; a view if they are neighbours, as they mostly are."""
    first = columns[0] if columns else 0
    if list(columns) == list(range(first, first + len(columns))):
        return block[:, first : first + len(columns)]
    return block[:, list(columns)]


def lies_in_rows(rows: int, columns: int) -> bool:
    """Whether a matrix is so wide that its signals must be its rows."""
    return columns > max(rows, 8) or (rows == 1 and columns > 2)
