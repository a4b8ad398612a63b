"""A filter and its signals for each stage. Run by release 0.1.0, this file wrote `format-1.npz`."""

from pathlib import Path

import numpy as np
from scipy.signal import resample

import momentap as mt

STORED = Path(__file__).with_name("format-1.npz")
#: Where the snapshots were taken, which is inside a frame of every stage, and the stride of the later e that was kept.
BEFORE, STRIDE = 20_777, 17

_t = np.arange(28_000)
_x = np.random.default_rng(0).integers(-8, 9, len(_t)) / 8
_d = np.convolve(_x, [0, 1, -0.5, 0.25])[: len(_t)] + np.random.default_rng(1).integers(-1, 2, len(_t)) / 64
_hum = 3 + 0.1 * _x + np.sin(2 * np.pi * 50.2 * _t / 8000) + 0.3 * np.sin(2 * np.pi * 150.6 * _t / 8000)
_FIXED = {"taps": 32, "rule": {"name": "nlms", "step": 0.5}, "monitor": False}
_ALIGNED = _FIXED | {"align": True, "rate": 1000}

CASES = {
    "center": (_FIXED | {"center": True}, (_x + 2, _d - 5)),
    "center with latency": (_FIXED | {"center": True, "rule": {"name": "pbfdaf", "step": 0.5}}, (_x + 2, _d - 5)),
    "center with Kalman": (
        _FIXED | {"center": True, "rule": "kalman", "taps": 70, "dtype": "complex128"},
        (_x + 1j * _x[::-1], _d + 0.5j * _x[::-1]),
    ),
    "jump": (_ALIGNED, (_x, np.where(_t < 21_000, np.roll(_d, 300), np.roll(_d, 700)))),
    "drift": (_ALIGNED, (_x, resample(np.roll(_d, 300), len(_t) + 4)[: len(_t)])),
    "hum": ({"preset": "hum", "rate": 8000, "harmonics": 3, "monitor": False}, (_hum,)),
    "enhance": (_FIXED | {"preset": "enhance", "delay": 3}, (_hum,)),
}


def feed(f, name, part):
    return f.process(*(signal[part] for signal in CASES[name][1]))[1]


def started(name):
    f = mt.Filter(**CASES[name][0])
    feed(f, name, slice(BEFORE))
    return f


if __name__ == "__main__":
    arrays = {}
    for name in CASES:
        f = started(name)
        arrays[name] = np.frombuffer(f.snapshot(), np.uint8)
        arrays[f"{name} e"] = feed(f, name, slice(BEFORE, None))[::STRIDE]
    np.savez_compressed(STORED, **arrays)
