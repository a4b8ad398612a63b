"""Refusing recordings of which filtering would remove what is wanted, because of how they were given."""

import numpy as np

from momentap.errors import InputError
from momentap.tuning.planning.plan import Plan
from momentap.tuning.planning.search import Search
from momentap.tuning.source import Block, Source
from momentap.tuning.thresholds import CLEAR_DB
from momentap.tuning.trial import score

_EQUAL = 1e-5  # The share of d's power by which two copies may differ: 16-bit dither under a quiet recording.


def refuse_equal(source: Source, excerpt: Block) -> None:
    """Mono sound is often saved as two equal channels."""
    for d in excerpt.d.T:
        if any(np.mean(np.abs(d - x) ** 2) < _EQUAL * np.var(d) for x in excerpt.x.T):
            raise InputError(
                "x and d are the same signal, so filtering would leave nothing. Give the reference as x and the "
                f"recording that holds its effect as d, or give {source.option('shift')} 0 to go on"
            )


def refuse_swapped(source: Source, excerpt: Block, first: Plan, forward: Search) -> None:
    """An echo's reference that is late may really be the microphone. Then the other way round works far better."""
    if (source.inputs, source.outputs) != (1, 1) or not (forward.may_gain and forward.delay and forward.delay.late):
        return
    if forward.is_steady:  # Then x holds no talker to lose.
        return
    backward = score(first.for_trial().new_filter(), Block(excerpt.d, excerpt.x), 0)
    if backward.typical_db > max(forward.score.typical_db, 0) + CLEAR_DB:
        raise InputError(
            "x and d seem to be swapped: x holds an echo of d, so filtering would remove the talker. Swap them, so "
            f"that {source.option('x')} is the loudspeaker's signal and {source.option('d')} the microphone's, or "
            f"give {source.option('shift')} to go on as they are"
        )
