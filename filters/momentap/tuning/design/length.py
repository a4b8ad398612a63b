"""How many taps a recording calls for."""

import math

import numpy as np

from momentap import theory
from momentap.tuning.source import Samples

MAX_WEIGHTS = 16_384
FLOOR = 1e-10
"""Noise is taken to be at least this share of d, so that a perfect fit does not chase rounding errors."""

_SAMPLES_A_WEIGHT = 8  # With fewer, a fit says more about the noise than about the system.
_PRICE = 0.05  # More taps cost speed, so each doubling must take this share off the error.
_BISECTIONS = 3


def most_taps(samples: int, inputs: int) -> int:
    return min(MAX_WEIGHTS, samples // _SAMPLES_A_WEIGHT) // inputs


def errors_by_taps(x: Samples, d: Samples) -> dict[int, float]:
    """Return the share of d that the best filter would leave of new data, for a range of lengths.

    Lengths double up to the most that the recording supports; the gap below the chosen one is then narrowed.
    """
    # The first samples only fill the delay line, and must not use up the event in a step or an impulse test.
    energy = np.cumsum(np.sum(np.abs(x) ** 2, axis=1))
    longest = max(min(most_taps(*x.shape), int(np.searchsorted(energy, energy[-1] / 2))), 1)
    power = float((abs(d[longest - 1 :]) ** 2).mean())

    def error(taps: int) -> float:
        # Every length is judged on the same samples of d, and pays for its weights by Akaike's final
        # prediction error.
        left = theory.wiener(x[longest - taps :], d[longest - taps :], taps).noise_power
        used = taps * x.shape[1] / (len(d) - longest + 1)
        return max(left / power * (1 + used) / (1 - used), FLOOR) if power else 1.0

    errors = {taps: error(taps) for taps in {longest, *(1 << bit for bit in range(longest.bit_length()))}}
    for _ in range(_BISECTIONS):
        enough = enough_taps(errors)
        between = (max((taps for taps in errors if taps < enough), default=enough) + enough) // 2
        if between not in errors:
            errors[between] = error(between)
    return dict(sorted(errors.items()))


def enough_taps(errors: dict[int, float]) -> int:
    """Return the length beyond which taps do not pay. Under loud noise, gains count against what can be removed."""
    least = min(errors.values())
    price = _PRICE * min(least, abs(1 - least))
    return min(errors, key=lambda taps: errors[taps] + price * math.log2(taps))
