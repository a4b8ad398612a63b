"""Compile the usual kernels now, so that no filter waits for them later: `python -m momentap.precompile`.

They go to the kernel cache, which is keyed by processor. Anything else, or another processor, compiles on first use.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from momentap.filter import Filter
from momentap.presets import PRESETS
from momentap.rules import RULES

#: One kernel serves every length, and filters from about this many taps on add that of the far taps.
_LONG = 4096
_COMMON_RULES = ("nlms", "lms", "momentum", "adaptive_momentum")


def usual_settings() -> Iterator[dict[str, Any]]:
    for dtype in ("float64", "float32"):
        for name in RULES.built_in:
            yield {"taps": 64, "rule": name, "dtype": dtype}
        yield {"taps": _LONG, "dtype": dtype}
        for name in _COMMON_RULES:
            yield {"taps": _LONG, "rule": {"name": name, "step": 1e-6}, "dtype": dtype}
        yield {"taps": _LONG, "align": True, "dtype": dtype}
    for preset in PRESETS:
        yield {"preset": preset, "rate": 16_000}


def main() -> None:
    signal = np.random.default_rng(0).standard_normal(40_000)
    for settings in usual_settings():
        f = Filter(**settings)
        f.process(*[signal] * (2 if f.config.x_channels and not f.config.constellation else 1))
        f.report()
    f = Filter(64, secondary_path=[0.0, 1.0])
    f.update(f.output(signal[:64]))


if __name__ == "__main__":
    main()
