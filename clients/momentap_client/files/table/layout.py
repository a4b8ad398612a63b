"""Finding a table's delimiter, header and first row of data from its opening lines.

The later lines show what a row of data looks like. The data starts at the first line that looks the same, and
a line that is neither clearly data nor clearly text is an error, since dropping it would shift the samples.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from momentap.errors import InputError
from momentap_client.files.table.cells import Kind, kind

_DELIMITERS = (";", "\t", "|", ",", None)  # None stands for runs of spaces. The earlier wins a tie.
_SPACED_CELL = re.compile(r'"([^"]*)"|(\S+)')
_SPACED_NAME = re.compile(r'"[^"]*"|\S+(?: [(\[][^)\]]*[)\]])?')
_UNITS = re.compile(
    r"|(?!\([\d.,e-]+\))[(\[].*[)\]]|[-%°]\w?|[mµμuknM]?(?:V|A|Pa|Hz|N|Nm|W|m|s|g)(?:/\S+)?|dB|"
    r"(?i:deg\w*|rad|(?:[\d.e-]+ )?sec\w*|volts?|amperes?|sequence|[h:]*mm:ss\S*(?: \S+)?)"
)
_ERROR_CELL = re.compile(r"#(?:[A-Z/0]+[!?]|N/?[AV]\b|#{2,}[,;\t])")
_SPOILT_NUMBER = re.compile(r"\d[.,]\d|^\W*\d+\W*$")
_SPLIT_DECIMAL = re.compile(r"0\d+|\d+[eE][-+]?\d+")
_MOST_REMARKS = 200  # Lines.
_ESCAPE = "; if it is not part of the table, pass over it with --skip"


@dataclass
class Layout:
    delimiter: str | None
    kinds: list[Kind] = field(default_factory=list)
    """What each column mostly holds."""
    start: int = 0
    """The index of the first line of data."""
    headers: list[list[str]] = field(default_factory=list)
    """The rows that name the columns, the likeliest first."""
    remarks: list[str] = field(default_factory=list)
    """The text above and beside the data, with each label followed by its value, and tabs between cells."""
    notes: list[str] = field(default_factory=list)

    def split(self, line: str) -> list[str]:
        """A line's cells, without the empty ones at its end."""
        if self.delimiter is None:
            cells = [a or b for a, b in _SPACED_CELL.findall(line)] if '"' in line else line.split()
        elif '"' in line:
            cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        else:
            cells = line.split(self.delimiter)
        cells = [cell.strip() for cell in cells]
        if "'" in line:
            cells = [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def is_data(self, cells: Sequence[str]) -> bool:
        """Whether the cells are what their columns hold, or missing."""
        return (
            bool(cells)
            and all(
                kind(cell) in (usual, Kind.MISSING)
                for cell, usual in zip(cells, self.kinds, strict=False)
                if usual in (Kind.NUMBER, Kind.STAMP)
            )
            and any(kind(cell) is not Kind.TEXT for cell in cells)
        )


def is_comment(line: str) -> bool:
    """A spreadsheet's error, such as #DIV/0!, also starts with a hash but is a cell."""
    text = line.lstrip()
    return text.startswith(("#", "%", "//", "```")) and not _ERROR_CELL.match(text)


def find_layout(lines: Sequence[str], name: str, skip: int, decimal: str | None) -> Layout:
    """`lines` are the first of the file after `skip` others; `decimal` is the mark, if the user gave it."""
    numeric = [line for line in lines if re.search(r"\d", line) and not is_comment(line)]
    typical = numeric[len(numeric) // 3 :][-200:]
    layout = Layout(_delimiter(typical, decimal))
    rows = [layout.split(line) for line in typical]
    layout.kinds = _kinds(rows)
    if Kind.NUMBER not in layout.kinds:
        example = f", only lines like {typical[-1].strip()[:60]!r}" if typical else ""
        raise InputError(f"{name} has no column of numbers{example}")
    _find_start(layout, lines, name, skip)
    above = _find_headers(layout, lines)
    _find_remarks(layout, lines)
    if layout.delimiter == "," and not decimal and _may_have_decimal_commas(rows):
        return _settle_commas(layout, rows, above, lines=lines, name=name, skip=skip)
    if layout.delimiter and not layout.headers and len(above) > 1:
        raise InputError(
            f"{name}: the line above the data has {len(above)} names, but the rows have "
            f"{len(layout.kinds)} cells{_ESCAPE} {skip + layout.start}"
        )
    return layout


def _delimiter(typical: Sequence[str], decimal: str | None) -> str | None:
    """The delimiter that leaves the most digits in cells that are numbers."""

    def digits(delimiter: str | None) -> int:
        if delimiter and (
            (delimiter == decimal and not quoted) or 2 * sum(delimiter in t for t in typical) < len(typical)
        ):
            return 0
        cells = (cell for line in typical[-30:] for cell in Layout(delimiter).split(line)[:200])
        return sum(sum(map(str.isdigit, cell)) for cell in cells if kind(cell) is Kind.NUMBER)

    quoted = any('"' in line for line in typical)
    scores = {delimiter: digits(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if best is None:  # Spaces may just as well stand inside the cells of a table that has a delimiter.
        return next((delimiter for delimiter in (";", "\t", "|") if scores[delimiter]), None)
    return best if scores[best] else None


def _kinds(rows: Sequence[Sequence[str]]) -> list[Kind]:
    widths = Counter(map(len, rows))
    width = max((width for width, count in widths.items() if 4 * count >= len(rows)), default=max(widths, default=0))
    kinds = []
    for index in range(width):
        counts = Counter(kind(row[index]) for row in rows if index < len(row))
        del counts[Kind.MISSING]
        mostly = Kind.NUMBER if 4 * counts[Kind.NUMBER] >= counts.total() else counts.most_common(1)[0][0]
        kinds.append(mostly if counts else Kind.MISSING)
    return kinds


def _find_start(layout: Layout, lines: Sequence[str], name: str, skip: int) -> None:
    before: list[tuple[int, list[str]]] = []
    for index, line in enumerate(lines):
        if is_comment(line) or not (cells := layout.split(line)):
            continue
        is_units = before and all(_UNITS.fullmatch(cell) or cell == "--" for cell in cells)
        if layout.is_data(cells) and not is_units and not _numbers_the_columns(cells, layout, lines[index + 1 :]):
            layout.start = index
            break
        before.append((index, cells))
    else:
        raise InputError(f"{name} has no line that is all data, with a number in each column of numbers")
    while before and not _numbers_the_columns(before[-1][1], layout, []):
        index, cells = before.pop()  # A line just above may be data with a bad cell.
        under_header = bool(before) and before[-1][0] == index - 1 and len(before[-1][1]) >= len(layout.kinds)
        is_labelled = bool(re.match(r"[^\W\d]", cells[0]))
        numeric = [cell for cell, usual in zip(cells, layout.kinds, strict=False) if usual is Kind.NUMBER]
        if (
            under_header
            and all(numeric)
            and all(map(_UNITS.fullmatch, numeric))
            and Kind.MISSING not in map(kind, numeric)
        ):
            break
        spoilt = (under_header or not is_labelled) and any(map(_SPOILT_NUMBER.search, numeric + cells[-1:]))
        is_setting = is_labelled and (
            index + 1 < layout.start or (len(cells) != len(layout.kinds) and (layout.delimiter or not spoilt))
        )
        if is_setting or not (spoilt or any(kind(cell) is Kind.NUMBER for cell in numeric)):
            break
        if is_labelled and not under_header:
            raise InputError(
                f"{name}, row {skip + index + 1}: {lines[index].strip()[:60]!r} mixes text and numbers"
                f"{_ESCAPE} {skip + index + 1}"
            )
        layout.start = index


def _numbers_the_columns(cells: Sequence[str], layout: Layout, following: Sequence[str]) -> bool:
    """Whether a row is a header such as "time,1,2", or the ",0,1" and "0,1" that pandas writes."""
    labelled = bool(cells) and kind(cells[0]) is not Kind.NUMBER
    counted = list(cells[labelled:])
    if len(cells) != len(layout.kinds) or len(cells) < 2 or counted[0] not in ("0", "1"):
        return False
    if counted != [str(int(counted[0]) + offset) for offset in range(len(counted))]:
        return False
    if labelled:
        return kind(cells[0]) is Kind.TEXT or (not cells[0] and counted[0] == "0")
    if counted[0] == "0" and following and re.search(r"\d[.,]\d{3}", following[0]):
        layout.notes.append(f"its first row, {' '.join(cells)}, is read as data; if it is a header, give --skip.")
    return False


def _find_headers(layout: Layout, lines: Sequence[str]) -> list[str]:
    """Fill in the headers, and return the cells of the line just above the data unless it is a comment."""
    width, nearest = len(layout.kinds), None
    found: list[list[str]] = []
    for line in reversed(lines[: layout.start]):
        text = line.lstrip().lstrip("#%/") if is_comment(line) else line
        cells = layout.split(text)
        if not cells or not re.search(r"\w", text):  # Blank, or a rule of dashes.
            if found and not cells:
                break
            continue
        if nearest is None:
            nearest = [] if is_comment(line) or not layout.split(lines[layout.start - 1]) else cells
        names = _names(cells, text, layout, lines[layout.start])
        if names is None and (found or not is_comment(line)):
            break
        if names is not None:
            found.append(names)
        if len(found) == 3:
            break
    layout.headers = sorted(found, key=lambda names: all(map(_UNITS.fullmatch, names[:width])))
    if layout.headers:
        layout.kinds += [Kind.MISSING] * (len(layout.headers[0]) - width)
    return nearest or []


def _find_remarks(layout: Layout, lines: Sequence[str]) -> None:
    """A setting's value follows its label, or stands under it. Settings may also fill columns beside the data."""
    above = [layout.split(line) for line in lines[: layout.start][-_MOST_REMARKS:]]
    layout.remarks = [("\t" if layout.delimiter else " ").join(cells) for cells in above]
    for labels, values in itertools.pairwise(above):
        layout.remarks += [f"{label} {value}" for label, value in zip(labels, values, strict=False)]
    first, beside = layout.split(lines[layout.start]), []
    for index, usual in enumerate(layout.kinds):
        is_label = index < len(first) and kind(first[index]) is Kind.TEXT
        if usual is Kind.MISSING and (is_label or index - 1 in beside):
            beside.append(index)
    for index in beside:
        layout.kinds[index] = Kind.TEXT
    for cells in map(layout.split, lines[layout.start :][: _MOST_REMARKS * bool(beside)]):
        layout.remarks.append("\t".join(cells[index] for index in beside if index < len(cells)))


def _names(cells: list[str], text: str, layout: Layout, first_row: str) -> list[str] | None:
    """A line as the names of the columns, if it has as many."""
    width = len(layout.kinds)
    if len(cells) == width or (layout.delimiter and text.count(layout.delimiter) >= max(width - 1, 1)):
        return cells + [""] * (width - len(cells))
    if len(cells) == width - 1 and re.match(r'\s*"1"', first_row):  # R leaves out the row names' heading.
        return ["", *cells]
    if width == 1:
        return [text.strip().strip('"')]
    for names in (re.split(r"\s{2,}|\t", text.strip()), _SPACED_NAME.findall(text), text.split(",")):
        if len(names) == width:
            return [name.strip(' \n",') for name in names]
    return None


def _may_have_decimal_commas(rows: Sequence[Sequence[str]]) -> bool:
    """Whether rows split at commas are all whole numbers, which "0,25" would give too."""
    return all(re.fullmatch(r"[-+]?\d+(?:[eE][-+]?\d+)?", cell) for row in rows for cell in row)


def _settle_commas(
    layout: Layout, rows: Sequence[Sequence[str]], above: list[str], *, lines: Sequence[str], name: str, skip: int
) -> Layout:
    """Decide whether commas between digits part columns or are decimal marks."""
    telling = any(row[0] == "-0" or any(map(_SPLIT_DECIMAL.fullmatch, row[1:])) for row in rows)
    single = len(layout.kinds) == 2 and all(row[1][0].isdigit() for row in rows if len(row) > 1)
    if layout.headers or not (telling or single or len(above) > 1):
        return layout
    if single and telling:
        return find_layout(lines, name, skip, ",")
    example = ",".join(rows[-1])[:60]
    if single and above:
        raise InputError(
            f"{name}: a row like {example!r} could be one number or two; give --decimal , for one, "
            "or --decimal . for two"
        )
    if not single:
        raise InputError(
            f"{name}: in rows like {example!r}, commas seem to be both decimal marks and delimiters; save it "
            "with semicolons between the columns, or give --decimal . if all are whole numbers"
        )
    layout.notes.append(f"rows like {example!r} are read as two numbers; if they are one, give --decimal ,")
    return layout
