"""The race in a terminal: measured against predicted."""

from collections.abc import Mapping

from rich import box
from rich.table import Table

from momentap.monitor import Report
from momentap_client.cli.common.summary import number

Reports = Mapping[str, Report | None]


def table(reports: Reports, seconds: float) -> Table:
    title = f"Misadjustment (excess error over the least possible) after {seconds:.1f} s"
    drawn = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for label in ("filter", "state"):
        drawn.add_column(label, overflow="fold")
    for label in ("measured", "95% interval", "predicted", "ratio"):
        drawn.add_column(label, justify="right", overflow="fold")
    for name, report in reports.items():
        if report is None:
            drawn.add_row(name, "stopped")
            continue
        figures = report.misadjustment
        interval = "–" if figures.low is None else f"{number(figures.low)}–{number(figures.high)}"
        ratio = figures.measured / figures.predicted if figures.measured and figures.predicted else None
        drawn.add_row(name, report.state, number(figures.measured), interval, number(figures.predicted), number(ratio))
    return drawn


def line(reports: Reports, seconds: float) -> str:
    """For a log, where a table cannot be redrawn."""
    figures = {name: report.misadjustment for name, report in reports.items() if report}
    pairs = (f"{name} {number(one.measured)} / {number(one.predicted)}" for name, one in figures.items())
    return f"{seconds:.0f} s, measured / predicted: {', '.join(pairs)}"
