"""Text tables: CSV, TSV and columns set apart by spaces.

A table is read once, a part at a time, into a temporary file of numbers. So memory does not grow with its
length, and every cell has been checked before anything is filtered.
"""

import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.clock import mark_time
from momentap_client.files.recording import GAP_ADVICE, Column, Hints, Recording, lies_in_rows
from momentap_client.files.spool import Spool
from momentap_client.files.table.cells import Kind, Numbers, kind
from momentap_client.files.table.counter import Counter, bridged, find_counter
from momentap_client.files.table.layout import find_layout, is_comment
from momentap_client.files.table.remarks import rate_of_stamps, stated_rate, why_not_samples

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".tab", ".asc", ".prn")
_PART = 1 << 18  # Characters read at a time.
_SUMMARY = re.compile(
    r"^\W*(?:(?:grand |sub)?totals?|sum|mean|average|avg|median|min|max|std|stdev|count)\b", re.I | re.M
)
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t|])\s*"(?:[^"]|"")*$')
_LONGEST_CELL = 100  # Lines.


class _EmptyRows(NamedTuple):
    first: int
    rows: int


def open_file(path: Path, name: str, hints: Hints) -> "Table":
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return Table(file, name, hints)


class Table(Recording):
    def __init__(self, file: TextIO, name: str, hints: Hints) -> None:
        super().__init__(name, [], gaps=hints.gaps)
        self._numbers = Numbers(hints.decimal)
        self._counter = Counter({})
        self._blank: _EmptyRows | None = None  # Inside the data.
        self._gap: _EmptyRows | None = None  # Since the last row of data.
        self._lost = 0  # How many of those rows stand for a sample, if there may be gaps.
        self._footer: tuple[int, str] | None = None
        try:
            self._read(file, hints.skip, hints.decimal)
        except csv.Error as error:
            raise InputError(f"{name} cannot be read as a table: {error}") from None
        self._finish()
        self._heed_remarks(hints.rate)

    def _read(self, file: TextIO, skip: int, decimal: str | None) -> None:
        for _ in range(skip):
            if not file.readline():
                break
        lines = _next_part(file)
        if any("\0" in line for line in lines):
            raise InputError(
                f"{self.name} is not text, nor in a format that momentap knows by its name or its first bytes. "
                "For raw PCM, give --format; save a UTF-16 table as CSV (UTF-8)"
            )
        layout = self._layout = find_layout(lines, self.name, skip, decimal)
        self.notes += [f"{self.name}: {note}" for note in layout.notes]
        if sum(not is_comment(line) and bool(line.strip()) for line in lines[: layout.start]) > 1:
            self.notes.append(f"{self.name}: the data starts at line {skip + layout.start + 1}.")
        self._numeric = [index for index, usual in enumerate(layout.kinds) if usual is Kind.NUMBER]
        if len(layout.kinds) == 1 and layout.headers and not lines[layout.start - 1].strip():
            self._gap, self._lost = _EmptyRows(skip + layout.start, 1), int(self.gaps)
        number, lines = skip + layout.start + 1, lines[layout.start :]
        self._make_columns(layout.split(lines[0]), number)
        self._store = Spool(len(self.columns))
        if Kind.STAMP in layout.kinds:
            at, rows = layout.kinds.index(Kind.STAMP), map(layout.split, lines)
            self.clock_rate = rate_of_stamps([row[at] for row in rows if at < len(row)])
        while lines:
            if self._numbers.mark is None:
                self._learn_mark(lines)
            values = self._parse_plain(lines)
            values = self._parse_any(lines, number) if values is None else values
            self._store.append(values)
            number, lines = number + len(lines), _next_part(file)

    def _make_columns(self, first_row: Sequence[str], number: int) -> None:
        headers = self._layout.headers
        for index, usual in enumerate(self._layout.kinds):
            name, *aliases = [names[index] if index < len(names) else "" for names in headers] or [""]
            column = Column(0, name, tuple(aliases), "signal" if usual is Kind.NUMBER else "other")
            self.columns.append(column)
            cell = first_row[index] if index < len(first_row) else ""
            if usual is Kind.MISSING and kind(cell) is Kind.MISSING:
                empty = f"{self.name}, row {number}, {self.title(index)} is empty{GAP_ADVICE}"
                column.problem = None if self.gaps else empty
            elif usual in (Kind.STAMP, Kind.TEXT):
                column.problem = f"{self.name}: {self.title(index)} holds text; row {number} has {cell[:40]!r}"

    def _learn_mark(self, lines: Sequence[str]) -> None:
        layout = self._layout
        marked = re.compile(r'[."]' if layout.delimiter == "," else "[.,]")
        start = next((index for index, line in enumerate(lines) if marked.search(line)), None)
        if start is None:
            return
        usual = "," if layout.delimiter == ";" else "."
        for part in (lines[max(start - 100, 0) : start + 100], lines):
            rows = [layout.split(line) for line in part if not is_comment(line)]
            columns = [[row[index] for row in rows if index < len(row)] for index in self._numeric]
            if self._numbers.learn(columns, usual, self.name, last_chance=part is lines):
                return

    def _parse_plain(self, lines: Sequence[str]) -> Samples | None:
        """Parse at NumPy's speed if every line is a whole row of plain numbers, as nearly all are."""
        delimiter, width = self._layout.delimiter, len(self.columns)
        text = "".join(lines)
        if self._gap or self._footer or "#" in text or "%" in text:
            return None
        if self._numeric[0] and (_SUMMARY.search(text) or "//" in text):
            return None
        if self._numbers.mark == ",":
            if delimiter == "," or "." in text:
                return None
            text = text.replace(",", ".")
        lines = [line.rstrip(f" \t{delimiter or ''}") for line in text.split("\n")[: len(lines)]]
        cells = {line.count(delimiter) + 1 for line in lines} if delimiter else {len(line.split()) for line in lines}
        if "" in lines or len(cells) > 1 or not self._numeric[-1] < min(cells) <= width:
            return None
        if Kind.MISSING in self._layout.kinds[: min(cells)]:
            return None
        try:
            found = np.loadtxt(lines, delimiter=delimiter, usecols=self._numeric, quotechar='"', comments=None, ndmin=2)
        except ValueError:
            return None
        if len(found) != len(lines) or not np.isfinite(found).all():
            return None
        values = np.full((len(found), width), np.nan)
        values[:, self._numeric] = found
        return values

    def _parse_any(self, lines: Sequence[str], first: int) -> Samples:
        """Parse cell by cell, passing over what is not data and remembering each column's first bad cell."""
        rows = []
        for number, line in enumerate(lines, first):
            if is_comment(line):
                continue
            cells = self._layout.split(line)
            if not cells and not (len(self.columns) == 1 and '"' in line):  # pandas writes a lone NaN as "".
                self._gap = self._gap._replace(rows=self._gap.rows + 1) if self._gap else _EmptyRows(number, 1)
                self._lost += self.gaps and (len(self.columns) == 1 or bool(line.strip(" \r\n")))
            elif self._is_remark(cells, line):
                self._footer = self._footer or (number, line.strip()[:60])
            else:
                rows += [[math.nan] * len(self.columns)] * self._lost
                rows.append(self._parse_row(cells, line, number))
        return np.array(rows, float).reshape(-1, len(self.columns))

    def _is_remark(self, cells: Sequence[str], line: str) -> bool:
        """Whether a line is a closing remark or a row of totals, as opposed to data with a bad cell."""
        if not cells or kind(cells[0]) is not Kind.TEXT:
            return False
        if _SUMMARY.match(line) and self._layout.kinds[0] is not Kind.TEXT:
            return True
        if len(cells) < len(self.columns) and kind(cells[-1]) is Kind.TEXT and len(cells) <= self._numeric[-1]:
            return True
        return not any(re.search(r"\d", cell) or kind(cell) is Kind.MISSING for cell in cells)

    def _parse_row(self, cells: Sequence[str], line: str, number: int) -> list[float]:
        where, width = f"{self.name}, row {number}", len(self.columns)
        if self._footer:
            raise InputError(f"{self.name}, row {self._footer[0]}: {self._footer[1]!r} stands amid the numbers")
        if self._gap and (passed := self._gap.rows - self._lost):
            first, earlier = self._blank or (self._gap.first, 0)
            self._blank = _EmptyRows(first, earlier + passed)
        self._gap, self._lost = None, 0
        delimiter = self._layout.delimiter
        present = max(line.count(delimiter) + 1 if delimiter else 1, len(cells))
        if present <= self._numeric[-1]:
            raise InputError(f"{where} has {present} of {width} cells: {self.title(present)} or one before it is empty")
        if any(kind(cell) is Kind.NUMBER for cell in cells[width:]):
            raise InputError(f"{where} has {len(cells)} cells, where the others have {width}: {line.strip()[:60]!r}")
        values = [math.nan] * width
        for index, (column, usual) in enumerate(zip(self.columns, self._layout.kinds, strict=True)):
            if usual in (Kind.STAMP, Kind.TEXT):
                continue
            cell = cells[index] if index < len(cells) else ""
            try:
                values[index] = self._numbers.value(cell)
                column.role = "signal"
            except ValueError as reason:
                is_gap = kind(cell) is Kind.MISSING
                if not (column.problem or (is_gap and self.gaps)):
                    column.problem = f"{where}, {self.title(index)} {reason}{GAP_ADVICE * is_gap}"
        return values

    def _finish(self) -> None:
        if self._blank:
            first, count = self._blank
            rows = f"the empty row {first} is" if count == 1 else f"{count} empty rows, from row {first} on, are"
            self.notes.append(f"{self.name}: {rows} passed over.")
            if len(self.columns) == 1:
                self.doubt = f"{self.name}, row {first}, {self.title(0)} is empty"
        if self._footer:
            self.notes.append(f"{self.name}: the data ends above row {self._footer[0]}, {self._footer[1]!r}.")
        if not self._layout.headers and lies_in_rows(self._store.rows, len(self.columns)):
            self._transpose()
        counter = self._find_counter()
        for column in self.columns:
            column.frames = self._store.rows + counter.lost
        mark_time(self)
        self._counter = counter

    def _find_counter(self) -> Counter:
        for index, column in enumerate(self.columns if len(self.columns) > 1 else ()):
            counter = find_counter(column.name, index == 0, partial(self._store.blocks, [index], 4096))
            if counter and not column.problem:
                column.role = "time"
                if counter.gaps:
                    self.notes.append(
                        f"{self.name}: {self.title(index)} shows {counter.lost:,} dropped samples in "
                        f"{len(counter.gaps):,} gaps, the first after sample {min(counter.gaps):,}. They are "
                        "filled in by prediction, so the output is evenly spaced and that much longer."
                    )
                return counter
        return Counter({})

    def _heed_remarks(self, given_rate: float | None) -> None:
        remarks = self._layout.remarks
        if reason := why_not_samples(remarks, len(self._numeric)):
            raise InputError(f"{self.name}: {reason}")
        rate = stated_rate(remarks)
        # Rows that were thinned out later keep the old remark, but their time column tells.
        if rate and not given_rate and math.isclose(rate, self.clock_rate or rate, rel_tol=0.01):
            self.rate = rate

    def _transpose(self) -> None:
        """Make the rows the columns, for a table that was saved from row vectors."""
        if problem := next((column.problem for column in self.columns if column.problem), None):
            raise InputError(problem)
        values = np.concatenate(list(self.blocks(range(len(self.columns)), self._store.rows)))
        self._store, self.columns = Spool(len(values)), [Column(0) for _ in values]
        self._store.append(values.T)
        self.notes.append(f"{self.name} is wide, so its rows are the signals.")

    def blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        blocks = self._store.blocks(columns, size)
        return bridged(blocks, self._counter, size) if self._counter.gaps else blocks


def _next_part(file: TextIO) -> list[str]:
    """Some more rows. A row is a line, or the lines that a quoted cell runs across."""
    lines = file.readlines(_PART)
    if not any(line.count('"') % 2 for line in lines):
        return lines
    rows, rest = [], iter(lines)
    for line in rest:
        more = itertools.islice(itertools.chain(rest, file), _LONGEST_CELL)
        while line.count('"') % 2 and _OPEN_QUOTE.search(line) and not is_comment(line):
            if (following := next(more, None)) is None:
                raise csv.Error(f"the quote in {line[:60]!r} is never closed")
            line = f"{line.rstrip()} {following}"
        rows.append(line)
    return rows
