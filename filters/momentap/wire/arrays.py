"""Arrays in JSON: nested lists of numbers, or `{"re": ..., "im": ...}` for complex ones. NaN is null."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import WithJsonSchema

from momentap.errors import InputError

_NUMBERS: Any = {"type": ["number", "null"]}
for _ in range(3):
    _NUMBERS = {"anyOf": [{"type": "number"}, {"type": "array", "items": _NUMBERS}]}
_COMPLEX = {"type": "object", "properties": {"re": _NUMBERS, "im": _NUMBERS}, "required": ["re", "im"]}
JsonArray = Annotated[Any, WithJsonSchema({"anyOf": [*_NUMBERS["anyOf"], _COMPLEX]})]
"""An array as a model's field. `from_json` checks it, far faster than the model could."""
JsonMask = Annotated[Any, WithJsonSchema({"type": ["boolean", "array"]})]
"""`adapt` as a model's field: one bool, or one for each sample."""


def to_json(array: NDArray[Any]) -> Any:
    """A value that `encode` writes with every digit, so that float32 too reads back exactly."""
    if array.dtype.kind == "c":
        return {"re": to_json(array.real), "im": to_json(array.imag)}
    return np.ascontiguousarray(array, np.float64)


def from_json(value: Any, name: str) -> NDArray[Any]:
    """The array in a decoded JSON value, which errors call `name`. A lone number is one sample."""
    if not isinstance(value, dict):
        return _real(value, name)
    if value.keys() != {"re", "im"}:
        raise InputError(f'{name} must be an array, or {{"re": [...], "im": [...]}} for complex values')
    real, imaginary = _real(value["re"], f"{name}.re"), _real(value["im"], f"{name}.im")
    if real.shape != imaginary.shape:
        raise InputError(f"{name}.re has shape {real.shape} but {name}.im has shape {imaginary.shape}")
    array = real.astype(np.complex128)
    array.imag = imaginary
    return array


def _real(value: Any, name: str) -> NDArray[np.float64]:
    if isinstance(value, np.ndarray):
        return value
    rows = value if isinstance(value, list) else [value]
    # NumPy would take true for 1 and "2" for 2, so the types are checked first.
    kinds = set(map(type, rows))
    if kinds <= {float, int}:
        return np.fromiter(rows, np.float64, len(rows))
    if kinds <= {float, int, type(None)}:
        return np.array(rows, np.float64)
    if kinds == {list}:
        if len(set(map(len, rows))) > 1:
            raise InputError(f"the rows of {name} differ in length")
        inner = [item for row in rows for item in row]
        if inner and type(inner[0]) is list and inner[0] and type(inner[0][0]) is list:
            raise InputError(f"{name} has more than three dimensions")
        values = _real(inner, f"{name} (flattened)")
        return values.reshape(len(rows), len(rows[0]), *values.shape[1:])
    index = next(i for i, item in enumerate(rows) if type(item) not in (float, int, type(None)))
    found = {str: "text", bool: "true or false", list: "a list", dict: "an object"}[type(rows[index])]
    raise InputError(f"{name} must hold numbers, but index {index} is {found}")
