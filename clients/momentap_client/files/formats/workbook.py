"""Excel and OpenDocument workbooks, through calamine. A sheet is then read like any other table."""

import csv
import tempfile
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from momentap.errors import InputError
from momentap_client.files.recording import Hints
from momentap_client.files.table.reader import Table

# A sheet with fewer rows of numbers than this, among its opening rows, holds remarks or settings.
_LEAST_ROWS, _OPENING_ROWS = 20, 200


def open_file(path: Path, name: str, hints: Hints) -> Table:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        title = _choose_sheet(book, name, hints.sheet)
        rows = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
    mark = hints.decimal or "."
    with tempfile.TemporaryFile("w+", encoding="utf-8") as text:
        cells = ([_spelled(cell, mark) for cell in row] for row in rows)
        csv.writer(text, delimiter=";", lineterminator="\n").writerows(cells)
        text.seek(0)
        return Table(text, name, replace(hints, decimal=mark))


def _spelled(cell: object, mark: str) -> str:
    return repr(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else " ".join(str(cell).split())


def _choose_sheet(book: CalamineWorkbook, name: str, wanted: str | None) -> str:
    """The sheet that the user names, else the only one that has a column of numbers."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    titles = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if wanted:
        if found := [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()]:
            return found[0]
        raise InputError(f"{name} has no sheet {wanted!r}; it has {', '.join(map(repr, titles))}")
    filled = [title for title in titles if _rows_of_numbers(book, title) >= _LEAST_ROWS] if titles[1:] else []
    if len(filled) > 1:
        raise InputError(f"{name} has several sheets of numbers; choose with --sheet: {', '.join(map(repr, filled))}")
    return (filled or titles)[0]


def _rows_of_numbers(book: CalamineWorkbook, title: str) -> int:
    rows = book.get_sheet_by_name(title).to_python(nrows=_OPENING_ROWS)
    return sum(any(isinstance(cell, int | float) for cell in row) for row in rows)
