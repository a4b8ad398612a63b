"""The rules that this process knows, by their names in JSON and in snapshots."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Generic, TypeVar

from momentap.errors import InputError

Entry = TypeVar("Entry", bound=type)
#: A package names the modules that define its rules in this group of entry points.
ENTRY_POINTS = "momentap.rules"


class Registry(Mapping[str, Entry], Generic[Entry]):
    """A rule joins by being defined. Installed packages are searched only when a name or the whole list needs it.

    No name in a request or a snapshot is ever imported, so a service runs only what its operator has installed.
    """

    def __init__(self) -> None:
        self.built_in: dict[str, Entry] = {}
        self._outside: dict[str, Entry] = {}

    def add(self, name: str, rule: Entry) -> None:
        """A later outside rule replaces an earlier one of its name, as when a notebook's cell is run again."""
        if name in self.built_in:
            raise InputError(f"{rule.__name__} needs another name: {name!r} is a built-in rule")
        (self.built_in if is_built_in(rule) else self._outside)[name] = rule

    def __getitem__(self, name: str) -> Entry:
        if name not in self.built_in and name not in self._outside:
            _load_installed()
        return self.built_in.get(name) or self._outside[name]

    def __iter__(self) -> Iterator[str]:
        _load_installed()
        return iter([*sorted(self.built_in), *self._outside])

    def __len__(self) -> int:
        return len(list(iter(self)))


def is_built_in(rule: type) -> bool:
    return rule.__module__.startswith("momentap.rules.")


@cache
def _load_installed() -> None:
    from importlib.metadata import entry_points  # It takes 30 ms, which most programs need not pay.

    for entry in entry_points(group=ENTRY_POINTS):
        entry.load()
