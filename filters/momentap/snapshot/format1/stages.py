"""The stages of format 1."""

import numpy as np

from momentap.config import Config
from momentap.snapshot.format1.records import named
from momentap.state import State

_MAINS_FRAMES, _ALIGNMENT_FRAMES = 12, 8  # that each stage kept of d
_LOOKAHEAD = 64  # samples of d before its present frame that alignment still needs


def migrate(config: Config, position: int, old: dict[str, State]) -> dict[str, State]:
    """Each stage's arrays, by the stage's name. A stage that the filter lacks has none."""
    new = {}
    if config.reference is not None:
        new["reference"] = _mains(old["reference"]) if config.reference.name == "mains" else _past(old["reference"])
    if config.center:
        means = {name: named(old["offset"][name], ("count", "mean", "peak")) for name in "xd"}
        new["dc"] = means | {"pending": old["offset"]["owed"]}
    if config.align:
        new["alignment"] = _alignment(old["alignment"])
    return new


def _past(old: State) -> State:
    return {"d": old["d"], "started": old["started"]}


def _mains(old: State) -> State:
    fill, frames = old["counts"]
    status = np.r_[fill, min(frames, _MAINS_FRAMES + frames % 2), old["powers"], old["excess"]]
    return {
        "status": named(status, ("fill", "frames", "power", "pause_power", "excess_gain")),
        "phasor": old["oscillator"][:1],
        "rotation": old["oscillator"][1:],
        "hold": old["seen"],
        "baseline": old["baseline"],
        "decimated": old["recent"],
    }


def _alignment(old: State) -> State:
    """Its search read past frames of d, and starts anew."""
    (fill,), frame = old["fill"].astype(int), len(old["d"]) // _ALIGNMENT_FRAMES
    x, (*notes, older_tap, newer_tap) = old["x"].T[: old["x"].shape[1] - frame + fill], old["notes"]
    saved = np.ascontiguousarray(old["saved"]).view(old["saved"].real.dtype)
    scales = np.abs(saved).max(axis=(1, 2, 3), keepdims=True)
    status = "fill locked start end misses hits slipping skip x_peak d_peak drifting"
    estimate = "lag drift lag_variance covariance drift_variance frames agreements suspected_move travel"
    return {
        "x": x,
        "d": old["d"][-frame - _LOOKAHEAD :][: _LOOKAHEAD + fill],
        "backup_weights": (saved / np.where(scales, scales, 1)).astype(
            np.float16 if saved.itemsize == 4 else saved.dtype
        ),
        "backups": named(np.c_[scales.ravel(), [older_tap, newer_tap]], ("scale", "tap")),
        "status": named(np.r_[fill, notes], status.split()),
        "line": named(np.r_[old["delay"], len(x) - fill], ("delay", "drift", "reach")),
        "template": old["fingerprint"],
        "estimate": named(old["motion"], estimate.split()),
    }
