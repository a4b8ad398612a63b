"""The frequency-domain engines of format 1, which held blocks and bins as their transform lays them out."""

import numpy as np

from momentap.config import Config
from momentap.snapshot.format1.records import named
from momentap.state import State

_LANES = 8  # of the transform, which interleaved that many runs of bins
_BAND = ("slow_gain", "slow_variance", "slow_square", "fast_gain", "fast_variance", "d_power", "x_power", "granted")


def migrate(config: Config, position: int, old: State) -> State:
    """`old` has its step control migrated already."""
    halves = 1 + config.is_complex
    block, bins = len(old["d"]) // halves, len(old["d"])
    if not block:
        raise ValueError("its block is empty")

    def samples(blocks: np.ndarray) -> np.ndarray:
        """A complex block held its real parts, and then its imaginary parts."""
        return blocks.reshape(-1, halves, block).transpose(0, 2, 1).copy().view(config.dtype).ravel()

    omega = np.angle(np.exp(1j * np.pi * (2 * np.arange(block).reshape(_LANES, -1).T.ravel() - 0.5) / block))
    rising = np.argsort(np.r_[omega, -omega] if config.is_complex else np.abs(omega))
    new = {
        "weights": samples(old["w"]).reshape(config.inputs, -1)[:, : config.taps],
        "d": np.roll(samples(old["d"]), -(position % block)),
        "y": samples(old["y"])[position % block :],
        "step": old["step"],
        "held": old["held"],
    }
    if config.rule.name == "pbfdaf":
        return new | {"power": old["power"][rising], "step_control": old["step_control"]}
    average = old["average"].reshape(config.inputs, -1, 2, bins).copy()
    average[:, :, 1, np.arange(bins) >= block if config.is_complex else omega < 0] *= -1  # These were conjugated.
    return new | {
        "variance": old["variance"].reshape(config.inputs, -1, bins)[..., rising],
        "average": average[..., rising],
        "noise": old["noise"][rising],
        "statistics": named(old["notes"], ("x_peak", "dd", "ee", "explained", "correlation")),
        "bands": named(old["bands"], _BAND),
    }
