"""When a filter's periodic work falls due.

Streams that open together would otherwise be checkpointed and reported on together, and stall each other's frames.
"""

import itertools
import time

_GOLDEN = (5**0.5 - 1) / 2
"""Any run of its multiples is spread evenly over the fractions of a period."""
_MARGIN_SECONDS = 0.005
"""Keeps a timer that fires a little early from firing twice for one tick."""
_joined = itertools.count()


class StaggeredTimer:
    def __init__(self) -> None:
        self._phase = next(_joined) * _GOLDEN % 1

    def wait(self, period: float) -> float:
        """The seconds to the next tick, when ticks are `period` apart."""
        return period - (time.monotonic() + self._phase * period) % period + _MARGIN_SECONDS
