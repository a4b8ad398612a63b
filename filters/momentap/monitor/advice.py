"""What to change, in plain sentences."""

from momentap.monitor.findings import Findings
from momentap.monitor.report import State


def advise(found: Findings, state: State) -> list[str]:
    return [found.model.doubt] if found.model and found.model.doubt else []
