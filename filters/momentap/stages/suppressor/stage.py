"""The stage that takes the echo that the filter leaves out of e."""

from collections.abc import Callable, Sequence

import numpy as np

from momentap.config import Config
from momentap.engine.frequency.spectrum import frequencies
from momentap.engine.memory import Directory
from momentap.errors import InputError
from momentap.jit.vectors import aligned
from momentap.rules.blocks import BlockRule
from momentap.stages.alignment.delay import USUAL_RATE, longest_delay
from momentap.stages.base import Channel, Stage, overload, require
from momentap.stages.suppressor.frames import MOST_GAIN, ROWS, WORK, Frames, Place, suppressor
from momentap.stages.suppressor.gains import MOST_LEAK, Band, BandState, Status
from momentap.state import State, largest, numbers

#: Where the bands meet, in Hz: about a critical band apart, and wider where speech has little power.
_EDGES = (125, 250, 375, 500, 625, 810, 1000, 1250, 1500, 1810, 2190, 2620, 3120, 3750, 4500, 5500, 6750, 8000, 12_000)
_NEVER_NEGATIVE = sorted(set(Status.dtype.names or ()) - {"correlation"})


class Suppressor(Stage):
    """Scales each band of e by a gain, and gives what it takes away to y."""

    def __init__(self, config: Config, lag: Callable[[], float | None]) -> None:
        """`lag` gives the samples by which the echo is known to lag x, or None."""
        if not isinstance(config.rule, BlockRule) or config.is_complex:
            raise InputError("suppress needs real signals and a block rule: kalman or pbfdaf")
        self.latency = block = config.rule.block_length(config.sizes)
        rate, real, outputs = config.rate or USUAL_RATE, np.dtype(config.dtype), config.outputs
        hertz = frequencies(block, False)[0] * rate / (2 * np.pi)
        stops = np.setdiff1d(np.searchsorted(np.sort(hertz), [*_EDGES, np.inf]), 0).astype(np.int64)
        blocks = (longest_delay(rate) if config.align else config.taps) // block + 1
        bands = Band.zeros((outputs, len(stops)))
        bands["leak"] = 1
        self.state = {
            "place": Place.zeros(outputs),
            "signals": aligned((outputs, ROWS, block), real),
            "x_powers": np.zeros((outputs, blocks, len(stops)), np.float32),
            "bands": np.ndarray(bands.shape, BandState.dtype, bands, 0, bands.strides),
            "status": Status.zeros(outputs),
        }
        self._frames = []
        for column in range(outputs):
            frames = Directory(Frames, **{name: array[column:] for name, array in self.state.items()})
            frames.enter(period=block / rate, band_count=len(stops), blocks=blocks, block=block)
            frames.enter(inputs=config.inputs, outputs=outputs, column=column, work=aligned(WORK * block, real))
            frames.enter(rising=np.argsort(hertz).astype(np.int64), stops=stops)
            frames.enter(window=np.sin(np.pi * np.arange(0.5, 2 * block) / (2 * block)).astype(real))
            self._frames.append(frames)
        self._lag, self._suppress, self._place = lag, suppressor(real), Place.view(self.state["place"])
        self._x = self._d = np.zeros((0, 1), real)
        self._knows_engines = False

    def room(self) -> int:
        """An engine keeps a block until it ends the next. The first frame is one sample, to meet the engines."""
        return 2 * self.latency - 1 - self._place.fill if self._knows_engines else 1

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._x, self._d = x, d
        return x, d

    def after(self, y: np.ndarray, e: np.ndarray) -> None:
        lag = self._lag() if self._place.fill + len(e) >= self.latency else None
        blocks_late = -1 if lag is None else int(min(max(lag / self.latency + 0.5, 0), 2**31))
        for frames in self._frames:
            self._suppress(frames.address, id(self._x), id(self._d), id(y), id(e), len(e), blocks_late)

    def end_frame(self, channels: Sequence[Channel], adapt: bool) -> None:
        if not self._knows_engines:
            for frames, channel in zip(self._frames, channels, strict=True):
                frames.enter(plan=channel.engine.plan)
            self._knows_engines = True
            self.after(self._d[:0], self._d[:0])  # That sample may have ended a block.

    def restore(self, stored: State) -> None:
        super().restore(stored)
        place, signals, powers, bands, status = self.state.values()
        in_step = (place == place[0]).all() and 0 <= self._place.fill < self.latency
        least = min(array.min() for array in (powers, numbers(bands), *(status[name] for name in _NEVER_NEGATIVE)))
        in_range = least >= 0 and largest(bands, status) <= 1e250 and bands["leak"].max() <= MOST_LEAK
        samples = overload(signals.dtype.name, signals) <= MOST_GAIN**2
        require("suppressor", in_step, 0 <= self._place.newest < powers.shape[1], in_range, samples)
