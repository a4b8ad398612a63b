"""The stages of format 1."""

from momentap.config import Config
from momentap.state import State


def migrate(config: Config, position: int, old: dict[str, State]) -> dict[str, State]:
    """Each stage's arrays, by the stage's name. A stage that the filter lacks has none."""
    return dict(old)
