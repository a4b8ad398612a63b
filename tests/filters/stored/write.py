"""Writes the stored snapshots of a new format: `python -m tests.filters.stored.write`. Older files stay as they are."""

from pathlib import Path

import numpy as np

import momentap as mt
from momentap import snapshot
from momentap.rules import RULES

FOLDER = Path(__file__).parent
PRESENT = FOLDER / f"format-{snapshot.VERSION}.npz"
BEFORE = 3001
SETTINGS = {name: {"taps": 13, "rule": name, "monitor": False} for name in sorted(RULES.built_in)} | {
    "monitored": {"taps": 13, "misadjustment": 0.01},
    "long": {"taps": 1024, "rule": {"name": "momentum", "step": 1e-5}, "monitor": False},
    "complex": {"taps": 13, "dtype": "complex64"},
    **{name: {"preset": name, "rate": 8000} for name in ("echo", "denoise", "hum", "enhance")},
    **{name: {"preset": name, "rate": 8000} for name in ("voice", "identify", "equalize")},
    "filtered-x": {"taps": 13, "secondary_path": [0, 0.8, 0.2], "missing": "skip"},
}


def names(path):
    """The filters in a stored file. Rules that were added since are not among them."""
    with np.load(path) as stored:
        return [name for name in stored if not name.endswith(" e")]


# Multiplying modulo a prime gives the same noise under every release of NumPy.
_X, _NOISE = (np.array([pow(base, n, 2_147_483_647) for n in range(3300)]) / 2**30 - 1 for base in (16_807, 48_271))
_D = np.convolve(_X, [0, 0.5, -0.3, 0.1])[: len(_X)] + 0.01 * _NOISE


def feed(f, part):
    alone = f.config.constellation or not f.config.x_channels
    return (f.process(_D[part]) if alone else f.process(_X[part], _D[part]))[1]


if __name__ == "__main__":
    stored = {}
    for name, settings in SETTINGS.items():
        f = mt.Filter(**settings)
        feed(f, slice(BEFORE))
        stored[name] = np.frombuffer(f.snapshot(), np.uint8)
        stored[f"{name} e"] = feed(f, slice(BEFORE, None))
    np.savez_compressed(PRESENT, **stored)
