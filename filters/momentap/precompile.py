"""Compile the usual kernels now, so that no filter waits for them later: `python -m momentap.precompile`.

They go to numba's cache, which is keyed by processor. Anything else, or another processor, compiles on first use.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from momentap.filter import Filter
from momentap.presets import PRESETS
from momentap.rules import RULES

# The direct loop is compiled for its length. 1,024 taps stand for nearly every longer filter.
_LENGTHS = (16, 32, 64, 128, 256, 1024)
_COMMON_RULES = ("nlms", "lms", "momentum", "adaptive_momentum")


def usual_settings() -> Iterator[dict[str, Any]]:
    for dtype in ("float64", "float32"):
        for rule, taps in [*product(_COMMON_RULES, _LENGTHS), *product(RULES, [64])]:
            yield {"taps": taps, "rule": rule, "dtype": dtype}
        yield {"taps": 1024, "align": True, "dtype": dtype}
    for preset in PRESETS:
        yield {"preset": preset, "rate": 16_000}


def main() -> None:
    signal = np.random.default_rng(0).standard_normal(40_000)
    for settings in usual_settings():
        f = Filter(**settings)
        f.process(*[signal] * (2 if f.config.x_channels else 1))
        f.report()


if __name__ == "__main__":
    main()
