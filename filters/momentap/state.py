"""How the parts of a filter hold their state: in named arrays and typed records."""

import ctypes
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, Self, cast

import numpy as np

from momentap.errors import InputError

State = dict[str, np.ndarray]


class RecordType(type):
    """The type of `Record` classes, by which the compiler knows them."""


class Record(metaclass=RecordType):
    """Named numbers that Python and compiled code share. A subclass declares them as `float` or `int` attributes.

    The class describes memory and is never instantiated. Python reaches a record through `view`, and compiled code
    through `jit.vectors.pointer(address, TheClass)` or by indexing an array of them.
    """

    dtype: ClassVar[np.dtype]
    _structure: ClassVar[type[ctypes.Structure]] = type("Record", (ctypes.Structure,), {"_fields_": []})

    def __init_subclass__(cls) -> None:
        kinds = inspect.get_annotations(cls).items()
        own = [(name, ctypes.c_int64 if kind is int else ctypes.c_double) for name, kind in kinds]
        fields: list[Any] = [*cls._structure._fields_, *own]
        cls._structure = type(cls.__name__, (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})
        cls.dtype = np.dtype(fields)

    @classmethod
    def zeros(cls, shape: int | tuple[int, ...] = 1) -> np.ndarray:
        """An array of these records, fit to be part of a `State`."""
        return np.zeros(shape, cls.dtype)

    @classmethod
    def view(cls, array: np.ndarray, index: int = 0) -> Self:
        """One record of an array, whose attributes read and write that array as Python numbers."""
        return cast(Self, cls._structure.from_buffer(cast(Any, array), index * cls.dtype.itemsize))


class Stateful:
    """A part whose whole memory is in `state`, so that copies and rollback need no code of its own.

    The arrays are changed in place, and have shapes that follow from the configuration and the position.
    They hold plain numbers or records. Snapshots store both by name.
    """

    state: State

    def loaded(self) -> None:
        """Rebuild what derives from `state` after it was overwritten with a copy of its own."""

    def stored(self) -> State:
        """What a snapshot holds. Override it and `restore` where `state` is laid out for speed."""
        return self.state

    def restore(self, stored: State) -> None:
        """Take on what `stored` gave. Raise InputError for values that the part could not safely run on."""
        require_finite(stored)
        copy_into(self.state, stored)
        self.loaded()


def copy_into(target: State, source: Mapping[str, np.ndarray]) -> None:
    """Overwrite arrays with stored ones, which must match them."""
    if odd := target.keys() ^ source.keys():
        raise InputError(f"the snapshot does not match its configuration: {min(odd)!r:.64} is missing or unknown")
    for name, array in source.items():
        if array.shape != target[name].shape or array.dtype != target[name].dtype:
            raise InputError(f"the snapshot's array {name} does not match its configuration")
        target[name][...] = array


def parted(state: State, owner: str) -> tuple[State, State]:
    """The arrays that are not named `owner.*`, and those that are, without that prefix."""
    own = {name.removeprefix(f"{owner}."): array for name, array in state.items() if name.startswith(f"{owner}.")}
    return {name: array for name, array in state.items() if not name.startswith(f"{owner}.")}, own


def require_finite(stored: State) -> None:
    for name, array in stored.items():
        if not np.isfinite(numbers(array)).all():
            raise InputError(f"the snapshot's array {name!r:.64} is not finite")


def completed(migrated: State, fresh: State) -> State:
    """Arrays from an earlier format, with the arrays and fields that they lack taken from a new filter's."""
    whole = fresh | migrated
    for name, array in migrated.items():
        if array.dtype.names and name in fresh and array.shape == fresh[name].shape:
            whole[name] = fresh[name].copy()
            whole[name][list(array.dtype.names)] = array
    return whole


def numbers(array: np.ndarray) -> np.ndarray:
    """An array of records as floats, with an axis for the fields; and a plain array as itself."""
    return np.array(array.tolist(), np.float64) if array.dtype.names else array


def largest(*arrays: Any) -> float:
    """The largest magnitude in some arrays of numbers or records."""
    return max((float(np.abs(numbers(array)).max()) for array in arrays if array.size), default=0.0)
