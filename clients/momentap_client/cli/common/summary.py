"""A Report as people read it."""

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from momentap.monitor import Report

_VERDICTS = {
    "idle": ("dim", "there was nothing to learn from"),
    "converging": ("cyan", "the weights are still on their way"),
    "steady": ("green", "the weights have settled"),
    "changed": ("yellow", "the system changed, and the filter is following"),
    "diverging": ("red", "the error is growing"),
    "unrelated": ("red", "x explains next to nothing of d"),
}
_NO_BOUND = 1000  # An interval that reaches so high a misadjustment says nothing.
_CONTROLS = dict.fromkeys((*range(10), *range(11, 32), *range(127, 160)), "�")


def console(stderr: bool = False) -> Console:
    """A console that takes text as text: names from files and users are never markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def number(value: float | None) -> str:
    """Three significant digits, or a dash for a figure that cannot be given."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def duration(samples: float, rate: float | None) -> str:
    """A count of samples, with the time that they take if the rate is known."""
    count = f"{samples:,.0f} sample{'' if samples == 1 else 's'}"
    if not rate:
        return count
    seconds = samples / rate
    return f"{count} ({number(seconds * 1000)} ms)" if abs(seconds) < 1 else f"{count} ({number(seconds)} s)"


def grid(rows: Mapping[str, str]) -> Table:
    """Labels in bold, each beside its text."""
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in rows.items():
        table.add_row(label, _plain(text))
    return table


def report_table(report: Report, rate: float | None = None, facts: Mapping[str, str] | None = None) -> Table:
    """The caller's `facts`, then the verdict, the figures that there are, and the advice."""
    table = grid(facts or {})
    colour, meaning = _VERDICTS[report.state]
    table.add_row("State", Text.assemble((report.state, f"bold {colour}"), f": {meaning}"))
    for label, figure in _figures(report, rate):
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


def _figures(report: Report, rate: float | None) -> Iterable[tuple[str, str]]:
    if report.reduction_db is not None:
        yield "Reduction", f"{report.reduction_db:.1f} dB at present"
    jitter, covariance = report.misadjustment, report.covariance
    if jitter.measured is not None or jitter.predicted is not None:
        interval = "" if jitter.low is None else f" (95%: {number(jitter.low)} to {number(jitter.high)})"
        interval = " (still rough)" if (jitter.high or 0) > _NO_BOUND else interval
        yield "Misadjustment", _compared(jitter.measured, jitter.predicted, interval)
    if covariance.measured is not None or covariance.predicted is not None:
        yield "Covariance", _compared(covariance.measured, covariance.predicted)
    if report.effective_step is not None:
        momentum = "" if report.c in (None, report.effective_step) else f", c = {number(report.c)}"
        yield "Effective step", number(report.effective_step) + momentum
    if report.time_constant is not None:
        yield "Time constant", duration(report.time_constant, rate)
    if report.delay is not None:
        yield "Delay", duration(report.delay, rate)
    if report.drift_ppm:
        yield "Clock drift", f"{report.drift_ppm:.1f} ppm"


def _compared(measured: float | None, predicted: float | None, interval: str = "") -> str:
    sides = (f"measured {number(measured)}{interval}", measured), (f"predicted {number(predicted)}", predicted)
    return ", ".join(text for text, value in sides if value is not None)
