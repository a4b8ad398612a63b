"""The stages of format 1."""

import numpy as np

from momentap.config import Config
from momentap.snapshot.format1.records import named
from momentap.state import State

_MAINS_FRAMES, _ALIGNMENT_FRAMES = 12, 8  # that each stage kept of d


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
    x, d, (fill,) = old["x"].T.copy(), old["d"].copy(), old["fill"]
    # What had not yet come of the present frame held stale samples.
    to_come = len(d) // _ALIGNMENT_FRAMES - int(fill)
    x[len(x) - to_come :] = d[len(d) - to_come :] = 0
    status = "fill locked start end misses hits slipping skip x_peak d_peak drifting older_tap newer_tap"
    estimate = "lag drift lag_variance covariance drift_variance frames agreements suspected_move travel"
    return {
        "x": x,
        "d": d,
        "backups": old["saved"],
        "status": named(np.r_[fill, old["notes"]], status.split()),
        "line": named(old["delay"], ("delay", "drift")),
        "template": old["fingerprint"],
        "estimate": named(old["motion"], estimate.split()),
    }
