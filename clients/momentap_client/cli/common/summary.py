"""A Report as people read it."""

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from momentap.monitor import Report
from momentap.monitor.report import MEANINGS
from momentap.monitor.report import duration as duration
from momentap.monitor.report import number as number

_COLOURS = {
    "idle": "dim",
    "converging": "cyan",
    "steady": "green",
    "tracking": "green",
    "changed": "yellow",
    "diverging": "red",
    "diverged": "red",
    "unrelated": "red",
}
_CONTROLS = dict.fromkeys((*range(10), *range(11, 32), *range(127, 160)), "�")


def console(stderr: bool = False) -> Console:
    """A console that takes text as text: names from files and users are never markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def grid(rows: Mapping[str, str]) -> Table:
    """Labels in bold, each beside its text."""
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in rows.items():
        table.add_row(label, _plain(text))
    return table


def report_table(report: Report, rate: float | None = None, facts: Mapping[str, str] | None = None) -> Table:
    """The caller's `facts`, then the verdict, the figures that there are, and the advice."""
    table = grid(facts or {})
    colour, meaning = _COLOURS[report.state], MEANINGS[report.state]
    table.add_row("State", Text.assemble((report.state, f"bold {colour}"), f": {meaning}"))
    for label, figure in report.rows(rate):
        table.add_row(label, figure)
    for index, sentence in enumerate(report.advice):
        table.add_row("" if index else "Advice", _plain(sentence))
    return table


def print_notes(out: Console, notes: Iterable[str]) -> None:
    """What was done to the input or found in it, each on a line of its own for the sake of logs."""
    for note in notes:
        out.print(Text.assemble(("Note: ", "yellow"), _plain(note)), soft_wrap=True)


def _plain(text: str) -> Text:
    return Text(text.translate(_CONTROLS))
