"""When a filter's periodic work falls due.

Done alone, a checkpoint or a report finds the processor's caches cold and costs several times as much. Done for
hundreds of filters at once, it would stall their frames. So filters share a beat in groups, and the groups take turns.
"""

import itertools
import time

GROUP = 16
_TURNS = (0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15)
_MARGIN_SECONDS = 0.005
"""Keeps a timer that fires a little early from meeting the same beat again."""
_joined = itertools.count()


class Beat:
    def __init__(self) -> None:
        self._phase = _TURNS[next(_joined) // GROUP % len(_TURNS)] / len(_TURNS)

    def wait(self, period: float) -> float:
        """The seconds to the next beat, when they are `period` apart."""
        return period - (time.monotonic() + self._phase * period) % period + _MARGIN_SECONDS
