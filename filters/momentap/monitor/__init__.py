"""Estimates taken from a running filter's own signals, set beside what theory predicts.

Only the report's models are imported here, so that clients can read reports without loading a compiler.
"""

from momentap.monitor.report import Details, Report, Suggestion
from momentap.monitor.response import Response

__all__ = ["Details", "Report", "Response", "Suggestion"]
