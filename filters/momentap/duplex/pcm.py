"""One channel of sound as callers hold it: 16-bit bytes, 16-bit integers, or floats with a full scale of 1."""

from typing import Any

import numpy as np

from momentap.errors import InputError

FULL_SCALE = 32768
LARGEST_FLOAT = 1e9
"""Within what a float32 filter accepts, even after the resampler's overshoot."""


def decode(name: str, given: Any) -> np.ndarray:
    """The samples as floats, or an InputError that begins with `name`."""
    if _is_bytes(given):
        if len(data := bytes(given)) % 2:
            raise InputError(f"{name} has an odd number of bytes, {len(data)}: each 16-bit sample takes two")
        given = np.frombuffer(data, "<i2")
    try:
        samples = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length") from None
    if samples.dtype.kind != "f" and not _is_int16(samples):
        found = samples.dtype if samples.dtype.kind in "iubc" else type(given).__name__
        raise InputError(f"{name} should be 16-bit bytes, or an array of int16 or of floats, not {found}")
    if samples.ndim == 0 or samples.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} has shape {samples.shape}, but should be one channel: (n,) or (n, 1)")
    if _is_int16(samples):
        return np.asarray(samples.ravel() * np.float32(1 / FULL_SCALE))
    if not (usable := np.abs(samples) <= np.float32(LARGEST_FLOAT)).all():
        place = usable.argmin()
        raise InputError(f"{name} has {samples.flat[place]:g} at sample {place}: samples must be finite, near ±1")
    return samples.ravel().astype(np.promote_types(samples.dtype, np.float32))


def encode(samples: np.ndarray, like: Any) -> Any:
    """The samples in the form of `like`, which `decode` has accepted. Integers saturate."""
    form = None if _is_bytes(like) else np.asarray(like)
    if form is None or _is_int16(form):
        samples = np.minimum(np.maximum(np.rint(samples * FULL_SCALE), -FULL_SCALE), FULL_SCALE - 1)
    return samples.astype("<i2").tobytes() if form is None else samples.astype(form.dtype).reshape(form.shape)


def _is_bytes(given: Any) -> bool:
    return isinstance(given, bytes | bytearray) or (isinstance(given, memoryview) and given.itemsize == 1)


def _is_int16(samples: np.ndarray) -> bool:
    return samples.dtype.kind == "i" and samples.itemsize == 2
