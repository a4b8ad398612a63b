"""The frequency response that a filter has learnt, and how far to trust it: arrays in Python, and lists in JSON."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema


def _array(dtype: type) -> PlainValidator:
    return PlainValidator(lambda given: np.asarray(given, dtype))


def _from_pairs(given: Any) -> np.ndarray:
    values = np.asarray(given)
    return values if values.dtype.kind == "c" else np.ascontiguousarray(values, float).view(complex)[..., 0]


def _as_json(convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> PlainSerializer:
    return PlainSerializer(lambda values: convert(values).tolist(), when_used="json")


def _schema(item: dict[str, Any]) -> WithJsonSchema:
    """A list of items, or of lists of them."""
    return WithJsonSchema({"type": "array", "items": {"anyOf": [item, {"type": "array", "items": item}]}})


_PAIR = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
_Reals = Annotated[np.ndarray, _array(float), _as_json(), _schema({"type": "number"})]
_Flags = Annotated[np.ndarray, _array(bool), _as_json(), _schema({"type": "boolean"})]
_Complex = Annotated[
    np.ndarray, PlainValidator(_from_pairs), _as_json(lambda z: np.stack([z.real, z.imag], axis=-1)), _schema(_PAIR)
]


class Response(BaseModel):
    """Each array has a row for each frequency, and with several inputs a column for each. All numbers are finite."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    position: int
    """Samples taken so far."""
    frequencies: _Reals
    """Rising, in Hz, or in cycles a sample with no `rate`. Those of a complex filter start at minus half the rate."""
    values: _Complex
    """The response of the weights, without the delay that alignment removed. In JSON each is [real, imaginary]."""
    deviation: _Reals
    """The RMS error to expect in each value, counting what has not been learnt yet."""
    coherence: _Reals
    """The share of d's power at this frequency that the input explains."""
    excited: _Flags
    """Whether x had the power to teach this frequency. Where it had not, the value is unknown."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Response) and all(np.array_equal(own, getattr(other, name)) for name, own in self)
