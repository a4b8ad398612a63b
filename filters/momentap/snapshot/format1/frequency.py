"""The frequency-domain engines of format 1."""

from momentap.config import Config
from momentap.state import State


def migrate(config: Config, position: int, old: State) -> State:
    """`old` has its step control migrated already."""
    return old
