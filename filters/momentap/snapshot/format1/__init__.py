"""From format 1, which held each part's memory as it lay, to format 2.

These modules describe format 1 for good, so they take no layout from the code that runs filters today. An array or
a field of format 2 that they leave out starts as in a new filter.
"""

from momentap.config import Config
from momentap.snapshot.format1 import engine, monitor, stages
from momentap.state import State


def migrate(config: Config, position: int, old: State) -> State:
    def part(name: str) -> State:
        return {key.removeprefix(f"{name}."): array for key, array in old.items() if key.startswith(f"{name}.")}

    parts = stages.migrate(config, position, {name: part(name) for name in ("reference", "offset", "alignment")})
    for output in range(config.outputs):
        samples, parts[f"{output}.engine"] = engine.migrate(
            config, position, part(f"{output}.tape"), part(f"{output}.engine")
        )
        parts[f"{output}.buffer"] = samples
        if config.monitor:
            parts[f"{output}.monitor"] = monitor.migrate(config, position, part(f"{output}.monitor"))
    return {f"{owner}.{name}": array for owner, state in parts.items() for name, array in state.items()}
