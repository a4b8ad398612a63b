"""How an engine hands its buffers to compiled code.

numba spends about 100 ns unpacking each array of a call. A plan is one record of sizes and addresses,
filled in once, so that a call passes four integers. Whoever fills in a plan keeps its arrays alive.
"""

from typing import Any

import numpy as np

from momentap.jit.vectors import aligned

PLAN = np.dtype(
    [
        (name, np.int64)
        for group in (
            "taps inputs lead stride",
            "marking measuring sliding momentum",  # whether marks, ‖u‖², overlaps and m are in use
            "origin frames d y e inner step weight_snapshots",  # the buffer
            "energy overlap",  # ‖u‖² and u·(previous u) at each of its samples
            "loop guard numbers",  # the rule's routine, and the records it reads
            "near padded mask w m pending",  # the weights that the loop holds; see `SampleEngine`
            "learnt learnt_bytes",  # the memory that is cleared to start over
            "own",  # the rule's own arrays
            "block groups turn",  # from here on, the block-exact part: see `block.py`
            "far gains outputs lags spectra rows_in_use tables single work",
        )
        for name in group.split()
    ]
)

#: The `pending` update, which the next sweep applies: s, β, κ, and whether the weights move at all.
GAIN, BETA, KEEP, MOVING = range(4)


def carve(shapes: dict[str, tuple[Any, Any]]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Lay out aligned arrays, given as name: (shape, dtype), in one block of bytes that can be copied at a stroke."""
    sizes = [int(np.prod(shape)) * np.dtype(dtype).itemsize for shape, dtype in shapes.values()]
    starts = np.cumsum([0] + [-(-size // 64) * 64 for size in sizes])
    memory = aligned(int(starts[-1]), np.uint8)
    return memory, {
        name: memory[start : start + size].view(dtype).reshape(shape)
        for (name, (shape, dtype)), start, size in zip(shapes.items(), starts, sizes, strict=False)
    }
