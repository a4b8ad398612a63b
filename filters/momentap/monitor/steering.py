"""The step that holds a requested misadjustment."""

from typing import TYPE_CHECKING

from momentap.monitor.books import Books

if TYPE_CHECKING:
    from momentap.config import Config


def steered_load(config: "Config", books: Books) -> float:
    return 0.0
