"""What a filter is charged for is near what it holds."""

import gc
import tracemalloc

import pytest

import momentap as mt
from momentap.presets import PRESETS
from momentap.rules import RULES
from tests.filters.signals import system

X, D, _ = system(12_000, 64)
SETTINGS = [
    *({"taps": 64, "rule": name} for name in RULES.built_in),
    *({"taps": 4096, "rule": name} for name in ("auto", "nlms", "kalman")),
    *({"preset": name, "rate": 48_000} for name in PRESETS),
    {"taps": 256, "rule": "rls", "monitor": False},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_the_estimate_of_memory_is_within_a_factor_of_two(settings):
    def used():
        f = mt.Filter(**settings)
        for _ in range(2):
            f.process(*(X, D) if f.config.x_channels and not f.config.constellation else [D])
        return f

    used()  # Compiled code and tables are shared by all filters.
    tracemalloc.start()
    try:
        f = used()
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 0.5 < f.config.nbytes / held < 2
