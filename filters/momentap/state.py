"""What makes a part of a filter storable."""

import numpy as np

State = dict[str, np.ndarray]


class Stateful:
    """A part whose whole memory is in `state`, so that snapshots, copies and rollback need no code of its own.

    The arrays are finite, changed in place, and have shapes that follow from the configuration alone.
    """

    state: State

    def loaded(self) -> None:
        """Rebuild what derives from `state` after it was overwritten. Raise InputError if it cannot be used."""
