"""NumPy and MATLAB files. Numbers are taken at their value, and each variable gives one or more columns."""

import pickle
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.clock import mark_time
from momentap_client.files.formats.base import not_installed
from momentap_client.files.recording import Column, Recording, lies_in_rows

SUFFIXES = (".npy", ".npz", ".mat")
_RATE_NAMES = {"fs", "sr", "rate", "samplerate", "sample_rate", "samplingrate", "sampling_rate"}
_DAMAGE = (ValueError, EOFError, OSError, IndexError, TypeError, pickle.PickleError, zipfile.BadZipFile, zlib.error)
_HDF5 = b"\x89HDF"  # At the start of the file, or after MATLAB's 512 bytes of text.
_NUMERIC_CLASS = re.compile(r"|double|single|logical|u?int\d+|struct")


@dataclass
class _Variable:
    """A vector or matrix, seen with time running down its rows."""

    name: str
    array: Callable[[], Any]
    """Gives the array. A mapped file is mapped anew for each block, or all of it would stay in memory."""
    shape: tuple[int, ...]
    transposed: bool

    def rows(self, start: int, stop: int) -> Samples:
        array = self.array()
        part = np.asarray(array[:, start:stop].T if self.transposed else array[start:stop])
        if part.dtype.names:  # How HDF5 holds complex numbers.
            part = part["real"] + 1j * part["imag"]
        return part.reshape(len(part), -1)


class Arrays(Recording):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name, [])
        self._places: list[tuple[_Variable, int]] = []
        objects: list[str] = []
        try:
            for label, array in _variables(path, name, objects):
                self._add(label, array)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{name} cannot be read as an array file: {error}") from None
        unread = f"{', '.join(objects[:8])} cannot be read outside MATLAB; save the numbers as plain matrices"
        if not self.columns:
            raise InputError(f"{name}: {unread}" if objects else f"{name} holds no vector or matrix of numbers")
        if objects:
            self.notes.append(f"{name}: {unread}.")
        mark_time(self)

    def _add(self, label: str, get: Callable[[], Any]) -> None:
        array = get()
        is_complex = array.dtype.kind == "c" or array.dtype.names == ("real", "imag")
        if not (is_complex or array.dtype.kind in "biuf") or array.size == 0:
            return
        if array.size == 1:
            if label.rpartition(".")[2].lower() in _RATE_NAMES and not is_complex:
                rate = float(np.asarray(array).item())
                self.rate = rate if 0 < rate < np.inf else None
            return
        if array.ndim > 2:
            if not label:
                raise InputError(f"{self.name} has the shape {array.shape}; give a vector or a matrix")
            self.notes.append(f"{self.name}: {label} has {array.ndim} dimensions and is left out.")
            return
        transposed = array.ndim == 2 and lies_in_rows(*array.shape)
        frames, width = array.shape[::-1] if transposed else (len(array), array.size // len(array))
        if transposed and width > 1 and isinstance(array, np.ndarray):
            self.notes.append(f"{self.name}: {label or 'the array'} is wide, so its rows are the signals.")
        variable = _Variable(label, get, (frames, width), transposed)
        for index in range(width):
            name = f"{label}:{index + 1}" if label and width > 1 else label
            self.columns.append(Column(frames, name, (label,), is_complex=is_complex))
            self._places.append((variable, index))

    def blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        places = [self._places[column] for column in columns]
        variables = {variable.name: variable for variable, _ in places}
        frames = min(variable.shape[0] for variable in variables.values())
        dtype = complex if any(self.columns[column].is_complex for column in columns) else float
        for start in range(0, frames, size):
            stop = min(start + size, frames)
            parts = {name: variable.rows(start, stop) for name, variable in variables.items()}
            yield np.stack([parts[variable.name][:, index] for variable, index in places], 1, dtype=dtype)


def _variables(path: Path, name: str, objects: list[str]) -> Iterator[tuple[str, Callable[[], Any]]]:
    """MATLAB's objects are not given, but described in `objects`."""
    if path.suffix.lower() == ".mat":
        yield from _flatten(_load_matlab(path, name), objects)
        return
    loaded = np.load(path, mmap_mode="r")  # Never unpickles.
    if isinstance(loaded, np.lib.npyio.NpzFile):
        with loaded:
            yield from _flatten(loaded, objects)
    elif loaded.dtype.names:
        for field in loaded.dtype.names:
            yield field, lambda field=field: np.load(path, mmap_mode="r")[field]  # type: ignore[misc]
    else:
        yield "", lambda: np.load(path, mmap_mode="r")


def _load_matlab(path: Path, name: str) -> Mapping[str, Any]:
    from scipy.io import matlab

    with path.open("rb") as file:
        start = file.read(512 + len(_HDF5))
    if start.startswith(_HDF5) or start[512:] == _HDF5:
        try:
            import h5py
        except ModuleNotFoundError:
            raise not_installed(name, "a MAT 7.3 file") from None
        # Its datasets keep the file open, and are read in parts.
        return dict(h5py.File(path, "r"))
    try:
        with warnings.catch_warnings():  # SciPy calls every object "None".
            warnings.filterwarnings("ignore", 'Duplicate variable name "None"')
            return dict(matlab.loadmat(path, simplify_cells=True))
    except matlab.MatReadError as error:
        raise ValueError(error) from None


def _matlab_class(value: Any) -> str:
    """Empty if the file does not say. An object is stored as a handle of a few numbers, which are no samples."""
    attributes = getattr(value, "attrs", {})
    if "MATLAB_sparse" in attributes:
        return "sparse matrix"
    if type(value).__name__ == "MatlabOpaque":  # SciPy's record of the handle; its last text is the class.
        kind = [field for field in value.reshape(-1)[0].tolist() if isinstance(field, bytes | str)][-1]
    else:
        kind = attributes.get("MATLAB_class", "")
    return kind.decode("ascii", "replace") if isinstance(kind, bytes) else str(kind)


def _flatten(group: Mapping[str, Any], objects: list[str], prefix: str = "") -> Iterator[tuple[str, Callable[[], Any]]]:
    """The arrays of a file, with the fields of a struct named `struct.field`."""
    for key, value in group.items():
        kind = _matlab_class(value)
        # Version 7.3 stores the dimensions of an empty matrix in the place of its values.
        if key.startswith(("__", "#")) or kind in ("char", "cell") or "MATLAB_empty" in getattr(value, "attrs", {}):
            continue
        if not _NUMERIC_CLASS.fullmatch(kind):
            objects.append(f"a {kind}" if key == "None" else f"the {kind} {prefix}{key}")
        elif isinstance(value, Mapping):
            yield from _flatten(value, objects, f"{prefix}{key}.")
        elif isinstance(value, int | float) or hasattr(value, "__array__"):
            array = np.asarray(value) if isinstance(value, int | float) else value
            yield prefix + key, lambda array=array: array  # type: ignore[misc]
