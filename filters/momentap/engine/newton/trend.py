"""Choosing the memory, by whether the weights keep moving the same way.

With the best memory, the gradient is uncorrelated with earlier steps. It points along them while the weights lag
behind a moving system, and against them while they only jitter. So the gradient of each epoch is compared with the
steps of earlier ones, as a cosine in the metric of the information matrix, which no level or colour changes.

The epoch just before is left out. Over so short a time a wanted signal can keep its phase against x, and following
that would cancel it.

Short epochs show a sudden change, and the information is then cut at once. Epochs of a quarter of the memory show
slow movement, and set the forgetting.
"""

import math
from typing import Any

import numpy as np

from momentap.engine.newton.layout import Newton, Progress
from momentap.engine.newton.sums import clear, inner, mix
from momentap.jit.vectors import Pointer, ahead, pointer
from momentap.state import Record

FAST, SLOW = range(2)
#: A trend's vectors: this epoch's gradient and step, the last one's step, and a fading sum of those before it.
GRADIENT, STEP, LAST, EARLIER, VECTORS = range(5)

#: A slow epoch brings this share of the information, and its steps fade by a factor e over the second share.
_SLOW_EPOCH, _SLOW_HORIZON = 0.25, 1.5
#: The change in the logarithm of the forgetting for a cosine of 1, and the cosine that leaves it alone. That is below
#: zero, since a memory that is too long costs much more than one that is too short.
_GAIN, _NEUTRAL = 0.55, -0.1
#: The shortest memory, in samples for each weight. The least forgetting, as a share of the information coming in.
_SHORTEST_MEMORY, _LEAST_FORGETTING = 2.3, 0.04
#: What the steps of fast epochs fade by; the cosine that chance explains; and the CUSUM's threshold.
_FAST_KEEP, _CHANCE, _ALARM = 0.6, 0.37, 1.3


class Trend(Record):
    #: Sums over this epoch: of samples, of their shares of the information, and of |e|² over the noise.
    count: float
    share: float
    error: float
    #: The squared length of EARLIER, and the last cosine.
    length: float
    cosine: float


_BYTES = Trend.dtype.itemsize


def trend(own: Newton, which: int) -> Trend:
    return pointer(own.trends + which * _BYTES, Trend)


def vector(own: Newton, which: int, part: int, dtype: np.dtype) -> Any:
    return ahead(pointer(own.trend_vectors, dtype), (which * VECTORS + part) * own.room)


def end_epoch(own: Newton, progress: Progress, dtype: np.dtype) -> float:
    """End a fast epoch, and a slow one if it is due. Return the share of the information that is still good."""
    fast, slow, good = trend(own, FAST), trend(own, SLOW), 1.0
    mix(vector(own, SLOW, GRADIENT, dtype), 1, vector(own, FAST, GRADIENT, dtype), 1, 2 * own.room)
    slow.count, slow.share = slow.count + fast.count, slow.share + fast.share
    for which in range(2 if slow.share >= _SLOW_EPOCH else 1):
        epoch = trend(own, which)
        keep = math.exp(-slow.share / _SLOW_HORIZON) if which == SLOW else _FAST_KEEP
        cosine, gained = _compare(epoch, vector(own, which, GRADIENT, dtype), own.room, keep)
        rate = epoch.share / epoch.count
        if which == SLOW:
            forgetting = max(progress.forgetting * math.exp(_GAIN * (cosine - _NEUTRAL)), _LEAST_FORGETTING * rate)
            progress.forgetting = min(forgetting, 1 / (_SHORTEST_MEMORY * own.size))
        else:
            progress.alarm = max(progress.alarm + cosine - _CHANCE, 0.0)
            if progress.alarm > _ALARM and gained > 0:
                # The best normalised step is the share of the error that other weights would remove.
                removable = min(cosine * cosine * gained / (epoch.share * epoch.error), 1.0)
                good, progress.alarm = min(rate * own.size / removable, 1.0), _ALARM
        epoch.count = epoch.share = epoch.error = 0.0
    return good


def _compare(epoch: Trend, gradient: Pointer, room: int, keep: float) -> tuple[float, float]:
    """Return the cosine, and the gradient times its own step. Begin the next epoch."""
    step, last, earlier = ahead(gradient, STEP * room), ahead(gradient, LAST * room), ahead(gradient, EARLIER * room)
    gained, along = np.float64(inner(gradient, step, room).real), np.float64(inner(gradient, earlier, room).real)
    cosine = 0.0
    if 0 < gained < np.inf and abs(along) < np.inf:
        cosine = min(max(along / math.sqrt(gained * max(epoch.length, 1.0)), -1.0), 1.0)
        kept = keep * math.sqrt(epoch.length)
        epoch.length, epoch.cosine = kept * kept + 2 * kept * epoch.cosine + 1, cosine
        mix(earlier, keep, last, 1, room)
        mix(last, 0, step, 1 / math.sqrt(gained), room)
    clear(gradient, 0, 2 * room)
    return cosine, gained
