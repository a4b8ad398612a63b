"""The sample buffer and the engines of format 1."""

import numpy as np

from momentap.config import Config
from momentap.snapshot.format1 import frequency
from momentap.snapshot.format1.records import named
from momentap.state import State

_STEP_CONTROL = (
    *("step", "regularisation", "error_limit", "output_gain", "input_level", "input_peak", "clock", "error_power"),
    *("d_power", "e_power", "y_power", "u_power", "usual_residual", "error_envelope", "trust", "evidence", "proven"),
    *("correlation", "correlation_square", "correlation_error"),
)
_SUMS = ("energy", "energy_peak", None)
_VARIABLES = {
    **dict.fromkeys(("lms", "momentum", "nesterov", "adaptive_momentum", "rls"), ("clock",)),
    **dict.fromkeys(("nlms", "ipnlms", "affine_projection"), ("mean_energy",)),
    **dict.fromkeys(("lmf", "sign_error", "sign_sign"), ("typical",)),
    "gngd": ("mean_energy", "added", "multiple", "last_real", "last_imag", "last_energy", "error_power"),
    "huber": ("mean_energy", "typical"),
}
#: The far taps' updates were applied once in this many samples.
_BLOCK = 64


def migrate(config: Config, position: int, samples: State, old: State) -> tuple[State, State]:
    """The arrays of the sample buffer, and those of the engine."""
    buffer, old, rule = {name: samples[name] for name in ("x", "d", "y", "e", "step")}, dict(old), config.rule.name
    if rule != "kalman":
        control, sums = np.split(old.pop("guard"), [len(_STEP_CONTROL)])
        old["step_control"] = named(control, _STEP_CONTROL)
    if rule in ("kalman", "pbfdaf"):
        return buffer, frequency.migrate(config, position, old)

    def in_tap_order(vector: np.ndarray) -> np.ndarray:
        return vector.reshape(-1, config.inputs)[::-1].T

    new = {"step_control": old["step_control"], "sums": named(sums, _SUMS), "raw_y": samples["inner"]}
    new["weights"] = in_tap_order(old["w"])
    if rule in _VARIABLES:
        new["variables"] = named(old["variables"], _VARIABLES[rule])
    if rule == "rls":
        new["running"] = named(np.r_[old["sums"], 1], ("age", "growth", "noise", "desired", "count", "scale"))
        new["inputs"] = named(old["inputs"], ("power", "granted", "ceiling"))
        columns = old["p"].reshape(config.size, config.size)
        lower = (columns + columns.conj().T) / 2 * (1 - np.eye(config.size) / 2)
        new["triangle"] = lower[np.triu_indices(config.size)]
    elif rule == "affine_projection":
        new["gram"], new["errors"] = old["recent"][:-1], old["recent"][-1]
    elif rule == "block_lms":
        new["block"] = named(old["block"], ("count", "errors", "energies", "step"))
        new["gradient"] = in_tap_order(old["gradient"])
    elif rule not in ("ipnlms", "sign_data", "sign_sign"):
        new |= {"momentum": in_tap_order(old["m"])} if "m" in old else {}
        new |= _recursion(config.taps, position % _BLOCK, old, new)
    return buffer, new


def _recursion(taps: int, done: int, old: State, near: State) -> State:
    """The near taps lacked one update. The far ones lay in SIMD lanes, and lacked all those of the block too."""
    if "far" not in old:
        return {"updates": old["pending"][None], "sections": np.array([[0, 1]], np.int64)}
    vectors = zip(("weights", "momentum"), old["far"], strict=False)
    return {
        **{name: np.append(near[name], far.transpose(2, 0, 1))[None, :taps] for name, far in vectors},
        "updates": np.vstack([old["gains"][:done], old["pending"]]),
        "sections": np.array([[0, 1], [len(old["w"]), done + 1]], np.int64),
    }
