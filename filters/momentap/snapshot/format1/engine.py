"""The sample buffer and the engines of format 1."""

from momentap.config import Config
from momentap.state import State


def migrate(config: Config, position: int, samples: State, old: State) -> tuple[State, State]:
    return samples, old
