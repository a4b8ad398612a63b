"""The monitor of format 1."""

from momentap.config import Config
from momentap.state import State


def migrate(config: Config, position: int, old: State) -> State:
    return old
