"""How a snapshot holds the state of the common recursion, whichever engine wrote it.

`weights` and `momentum` are (inputs, taps), in tap order. A fast engine applies updates late, so `updates` lists the
latest ones, oldest first, as rows of s, β, κ and whether the weights move. Each row of `sections` is a first tap and
how many of those updates its taps still lack. Arrays named `partial.*` are sums that follow from the rest. An engine
that has the same sections takes all this as it is, and carries on to the bit. Any other applies the updates, and
carries on to rounding.
"""

import numpy as np

from momentap.errors import InputError
from momentap.sizes import Sizes
from momentap.state import State


def catch_up(stored: State, x: np.ndarray, sizes: Sizes) -> State:
    """The stored arrays with every update applied, less those that described the rest. `x` ends at the position."""
    state = {name: array for name, array in stored.items() if not name.startswith("partial.")}
    missing = np.zeros(0)
    updates, sections, w = state.pop("updates", missing), state.pop("sections", missing), state.get("weights", missing)
    m = state.get("momentum", np.zeros_like(w))
    if not (
        w.shape == m.shape == (sizes.inputs, sizes.taps)
        and w.dtype == m.dtype == updates.dtype == sizes.dtype
        and updates.shape[1:] == (4,)
        and sections.shape[1:] == (2,)
        and sections.dtype.kind == "i"
        and len(sections) <= sizes.taps
        and ((sections >= 0) & (sections <= [sizes.taps, min(len(updates), len(x) - sizes.taps)])).all()
    ):
        raise InputError("the snapshot does not match its configuration: its weights or their updates are wrong")
    w, m = w.copy(), m.copy()
    for (first, lacking), end in zip(sections, [*sections[1:, 0], sizes.taps], strict=False):
        for age in range(lacking - 1, -1, -1):
            gain, momentum, decay, moving = updates[-1 - age]
            if moving:
                u = x[::-1][age + first : age + end].T
                m[:, first:end] = ("momentum" in state) * momentum * m[:, first:end] + gain * u.conj()
                w[:, first:end] = decay * w[:, first:end] + m[:, first:end]
    return state | {"weights": w} | ({"momentum": m} if "momentum" in state else {})
