"""A caller's arrays as a source for the tuner."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from momentap.errors import InputError
from momentap.presets.base import Signals
from momentap.tuning.source import Block, Samples, Source, shifted


class ArraySource(Source):
    """They count as sound if their rate is one at which sound is recorded. x is None if there is no reference."""

    def __init__(self, x: Any, d: Any, rate: float | None) -> None:
        self.d = _columns("d", d)
        self.x = self.d[:, :0] if x is None else _columns("x", x)
        if len(self.x) != len(self.d):
            raise InputError(f"x and d differ in length: x has {len(self.x)} samples and d has {len(self.d)}")
        signals = Signals.parse({"rate": rate})
        self.inputs, self.outputs, self.frames = self.x.shape[1], self.d.shape[1], len(self.d)
        self.rate, self.is_sound = signals.rate, bool(signals.audio_rate)
        self.is_complex = np.iscomplexobj(self.x) or np.iscomplexobj(self.d)

    def blocks(self, shift: int = 0, at_mean: bool = False) -> Iterator[Block]:
        edges = range(self.block_size, len(self.d), self.block_size)
        x = np.concatenate(list(shifted(iter(np.split(self.x, edges)), shift, at_mean))) if shift else self.x
        return map(Block, np.split(x, edges), np.split(self.d, edges))

    def option(self, name: str) -> str:
        return f"`{name}`"


def _columns(name: str, given: Any) -> Samples:
    """A signal as finite floating-point samples, with a column for each channel."""
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked samples: fill them or leave them out")
    try:
        signal = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length") from None
    if signal.dtype.kind not in "fiubc":
        raise InputError(f"{name} should be an array of numbers")
    if not signal.size:
        raise InputError(f"{name} has no samples")
    if signal.ndim not in (1, 2) or signal.size > len(signal) ** 2:
        raise InputError(f"{name} has shape {signal.shape}, but should be (samples,) or (samples, channels)")
    if not np.isfinite(signal).all():
        place = np.argwhere(~np.isfinite(signal))[0]
        raise InputError(f"{name}{place.tolist()} is {signal[tuple(place)]}: samples must be finite")
    signal = signal.reshape(len(signal), -1)
    return signal if signal.dtype.char in "fdFD" else signal.astype(complex if signal.dtype.kind == "c" else float)
