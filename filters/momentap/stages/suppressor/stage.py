"""The suppressor's short-time spectra: sine windows of two of the engine's blocks, overlapped and added.

It runs as each block ends, on the engine's whole block, and so adds one block of latency and not two.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from momentap.config import Config
from momentap.engine.frequency.overlap_save import OverlapSaveEngine, Plan
from momentap.engine.frequency.spectrum import forward, frequencies, inverse
from momentap.engine.memory import Directory
from momentap.errors import InputError
from momentap.jit.compile import entry
from momentap.jit.vectors import NO_DENORMALS, ahead, aligned, pointer, swap_float_mode
from momentap.rules.blocks import BlockRule
from momentap.sizes import sample_limit
from momentap.stages.alignment.delay import USUAL_RATE, longest_delay
from momentap.stages.base import Channel, Stage, overload, require
from momentap.stages.suppressor.gains import MOST_LEAK, Band, BandState, Scene, Status, band, set_gains, x_powers
from momentap.state import State, largest, numbers

#: Where the bands meet, in Hz: about a critical band apart, and wider where speech has little power.
_EDGES = (125, 250, 375, 500, 625, 810, 1000, 1250, 1500, 1810, 2190, 2620, 3120, 3750, 4500, 5500, 6750, 8000, 12_000)
#: The rows of an output's signals. The first four are the last block of what is analysed.
_D, _E, _RAW, _X, _OVERLAP, _OUT_Y, _OUT_E = range(7)
_MOST_GAIN = 100  # a sample this many times larger than any that a caller may give comes from useless weights
_POWERS = sorted(set(Status.dtype.names or ()) - {"correlation"})
_INDEX = np.dtype(np.int64)


class Frames(Scene):
    """What the transforms need beside the scene. All are addresses."""

    signals: int
    x: int  # the block that has just ended
    window: int
    rising: int  # the bins by rising frequency, and where each band stops among them
    stops: int
    spectra: int  # of the four signals, and two blocks of working memory


class Suppressor(Stage):
    """Scales each band of e by a gain, and gives what it takes away to y."""

    def __init__(self, config: Config, lag: Callable[[], float | None]) -> None:
        """`lag` gives the samples by which the echo is known to lag x, or None."""
        if not isinstance(config.rule, BlockRule) or config.is_complex:
            raise InputError("suppress needs real signals and a block rule: kalman or pbfdaf")
        self.latency = block = config.rule.block_length(config.sizes)
        rate, real, outputs = config.rate or USUAL_RATE, np.dtype(config.dtype), config.outputs
        hertz = frequencies(block, False)[0] * rate / (2 * np.pi)
        stops = np.setdiff1d(np.searchsorted(np.sort(hertz), [*_EDGES, np.inf]), 0).astype(_INDEX)
        count, blocks = len(stops), (longest_delay(rate) if config.align else config.taps) // block + 1
        self._lag, self._fill, self._x = lag, 0, np.zeros((block, config.inputs), real)
        self._signals, self._bands = aligned((outputs, _OUT_E + 1, block), real), Band.zeros((outputs, count))
        self._y, self._e = self._signals[:, _OUT_Y].T, self._signals[:, _OUT_E].T
        self._bands["leak"] = 1
        self._position = np.zeros(1, _INDEX)
        self.state = {
            "position": self._position,
            "x": self._x,
            "signals": self._signals,
            "x_powers": np.zeros((blocks, count), np.float32),
            "bands": np.ndarray((outputs, count), BandState.dtype, self._bands, 0, self._bands.strides),
            "status": Status.zeros(outputs),
        }
        shared = {"period": block / rate, "band_count": count, "blocks": blocks, "x": self._x, "stops": stops}
        shared |= {"rising": np.argsort(hertz).astype(_INDEX)}
        shared |= {"window": np.sin(np.pi * (np.arange(2 * block) + 0.5) / (2 * block)).astype(real)}
        shared |= {"x_powers": self.state["x_powers"], "spectra": aligned(10 * block, real)}
        self._frames = [
            Directory(Frames, signals=self._signals[k], bands=self._bands[k], status=self.state["status"][k:], **shared)
            for k in range(outputs)
        ]
        self._suppress = _suppressor(real)

    def room(self) -> int:
        return self.latency - self._fill

    def before(self, x: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._x[self._fill : self._fill + len(x)] = x
        return x, d

    def after(self, y: np.ndarray, e: np.ndarray) -> None:
        start = self._fill
        self._position[0] = self._fill = stop = start + len(e)
        y[:], e[:] = self._y[start:stop], self._e[start:stop]

    def end_frame(self, channels: Sequence[Channel], adapt: bool) -> None:
        lag = self._lag()
        blocks_late = -1 if lag is None else max(round(lag / self.latency), 0)
        for frames, channel in zip(self._frames, channels, strict=True):
            assert isinstance(channel.engine, OverlapSaveEngine)
            self._suppress(frames.address, channel.engine.plan.address, channel.position // self.latency, blocks_late)
        self._position[0] = self._fill = 0

    def loaded(self) -> None:
        self._fill = int(self._position[0])

    def restore(self, stored: State) -> None:
        super().restore(stored)
        bands, status = self.state["bands"], self.state["status"]
        powers = [numbers(bands), self.state["x_powers"], *(status[name] for name in _POWERS)]
        samples = overload(self._x.dtype.name, self._x, self._signals) <= _MOST_GAIN**2
        in_range = min(power.min() for power in powers) >= 0 and largest(bands, status) <= 1e250
        require("suppressor", 0 <= self._fill < self.latency, samples, in_range, bands["leak"].max() <= MOST_LEAK)


@cache
def _suppressor(real: np.dtype) -> Any:
    limit, most_power = _MOST_GAIN * sample_limit(real), float(np.finfo(np.float32).max)

    def suppress(address: int, plan_address: int, number: int, lag: int) -> int:
        frames, plan, mode = pointer(address, Frames), pointer(plan_address, Plan), swap_float_mode(NO_DENORMALS)
        block, signals, spectra = plan.block, pointer(frames.signals, real), pointer(frames.spectra, real)
        older, newer = ahead(spectra, 8 * block), ahead(spectra, 9 * block)
        d, y, raw, x = pointer(plan.d, real), pointer(plan.y, real), pointer(plan.e, real), pointer(frames.x, real)
        window, rising, stops = (
            pointer(frames.window, real),
            pointer(frames.rising, _INDEX),
            pointer(frames.stops, _INDEX),
        )
        frames.newest, frames.found, frames.lag = number % frames.blocks, lag >= 0, min(max(lag, 0), frames.blocks - 1)
        for n in range(block):
            signals[_OUT_Y * block + n] = signals[_D * block + n]
        mixed = ahead(spectra, 2 * _X * block)
        for n in range(block):
            mixed[n] = x[n * plan.inputs]
        for column in range(1, plan.inputs):  # The gains differ, so that opposite columns do not cancel.
            for n in range(block):
                mixed[n] += x[n * plan.inputs + column] / (column + 1)
        for row in range(_X + 1):
            last, source = ahead(signals, row * block), raw if row == _RAW else mixed if row == _X else d
            for n in range(block):
                sample = source[n] - y[n] if row == _E else source[n]
                older[n], last[n] = last[n] * window[n], sample if abs(sample) < limit else 0
                newer[n] = last[n] * window[block + n]
            forward(plan, older, newer, ahead(spectra, 2 * row * block))
        powers, first = x_powers(frames, 0), 0
        of_e, of_raw, of_x = (
            ahead(spectra, 2 * _E * block),
            ahead(spectra, 2 * _RAW * block),
            ahead(spectra, 2 * _X * block),
        )
        for k in range(frames.band_count):
            dd = ee = rr = yy = xx = 0.0
            for place in range(first, stops[k]):
                for n in (rising[place], rising[place] + block):
                    bin_d, bin_e, bin_raw = np.float64(spectra[n]), np.float64(of_e[n]), np.float64(of_raw[n])
                    dd, ee, rr = dd + bin_d * bin_d, ee + bin_e * bin_e, rr + bin_raw * bin_raw
                    yy, xx = yy + (bin_d - bin_raw) * (bin_d - bin_raw), xx + np.float64(of_x[n]) * of_x[n]
            b, first = band(frames, k), stops[k]
            b.d, b.e, b.raw, b.y, powers[k] = dd, ee, rr, yy, min(xx, most_power)
        first = 0
        for k in range(0 if set_gains(frames) else frames.band_count):  # Otherwise the spectrum of d stays.
            gain = real.type(band(frames, k).gain)
            for place in range(first, stops[k]):
                n = rising[place]
                spectra[n], spectra[block + n] = gain * of_e[n], gain * of_e[block + n]
            first = stops[k]
        inverse(plan, spectra, older, newer)
        for n in range(block):
            e = signals[_OVERLAP * block + n] + older[n] * window[n]
            signals[_OVERLAP * block + n], signals[_OUT_E * block + n] = newer[n] * window[block + n], e
            signals[_OUT_Y * block + n] -= e
        swap_float_mode(mode)
        return 0

    return entry(suppress)
