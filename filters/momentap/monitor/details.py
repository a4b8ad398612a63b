"""What plots need beyond the report."""

from momentap.monitor.findings import Findings
from momentap.monitor.report import Details


def details(found: Findings, position: int, matrices: bool) -> Details:
    return Details(position=position)
