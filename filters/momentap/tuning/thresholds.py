"""The one set of thresholds by which `run` and `design` judge signals and filters."""

import numpy as np

from momentap.tuning.source import Samples

SLIGHT_DB = 0.3  # The least gain that is more than chance: enough for a change that the signals call for.
NOTABLE_DB = 1.0  # A trial this close to its prediction, or to another trial, is level with it.
BETTER_DB = 1.5  # The gain for which another filter is worth naming.
CLEAR_DB = 3.0  # Half of the error's power: the gain asked of a change that might surprise the user.
RELATED_DB = 6.0  # A reduction that shows x and d to be related, even with no peak in their cross-correlation.
AMPLE_DB = 30.0  # A reduction so deep that no delay or drift worth mending can be left.
SURE = 2  # Standard errors beyond which a gain or a loss is more than chance.
SLIGHT_RATIO = 10 ** (SLIGHT_DB / 10)
_OFFSET = 0.1  # Of the standard deviation. It is what chance leaves in the mean of 100 independent samples.


def has_offset(*signals: Samples) -> bool:
    """Whether the mean of any column stands out from its variation.

    Give x, d and a filter's error: a mean that is small beside d may still be most of what the filter leaves.
    """
    return any(np.any(abs(signal.mean(axis=0)) > _OFFSET * signal.std(axis=0)) for signal in signals)
