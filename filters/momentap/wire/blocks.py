"""The samples of one call, whichever way they travel."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Call = Literal["process", "output", "update"]
#: y and e. `output` gives no e, and `update` neither.
Answer = tuple[Array | None, Array | None]


@dataclass(slots=True)
class Block:
    """The arguments of a call of `Filter`, each with a row for each sample."""

    call: Call
    #: None for `update`, and for a filter with no reference.
    x: Array | None
    #: The errors for `update`, and None for `output`.
    d: Array | None
    adapt: bool | Array = True

    def __len__(self) -> int:
        return len(self.x if self.d is None else self.d)  # type: ignore[arg-type]

    def __getitem__(self, rows: slice) -> "Block":
        x, d, adapt = self.x, self.d, self.adapt
        adapt = adapt[rows] if isinstance(adapt, np.ndarray) else adapt
        return Block(self.call, None if x is None else x[rows], None if d is None else d[rows], adapt)
