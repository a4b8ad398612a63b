"""What a filter that removes mains hum has found."""

import math

import numpy as np

from momentap.monitor.estimate.estimates import Estimates


def on_hum(found: Estimates) -> str:
    """x is a cosine and a sine for each harmonic that was seen, and zero for the rest."""
    before, now = found.newest_input[:, 0::2] + 1j * found.newest_input[:, 1::2]
    active = np.flatnonzero(now * before)
    if not len(active):
        return "No mains hum has been found, so the signal passes untouched."
    turn = np.angle(now[active[0]] / before[active[0]]) / (active[0] + 1)
    frequency = turn / (2 * math.pi) * (found.config.rate or 1)
    lines = "" if len(active) == 1 else f", in {len(active)} harmonics"
    # The mean weights leave out the jitter, which comes of the wanted signal and is no hum.
    mean = found.stats.mean(len(found.windows) - 2).reshape(-1, 2)[active]
    power = float(np.sum(mean**2)) / 2
    if not (power > 0 and found.error > 0):
        return f"Mains hum at {frequency:.1f} Hz has been found{lines}."
    level = 10 * (math.log10(power) - math.log10(found.error))
    return (
        f"Mains hum at {frequency:.1f} Hz is being removed{lines}. What is taken out has an RMS of about "
        f"{float(f'{math.sqrt(power):.1g}'):g}, {abs(level):.0f} dB {'above' if level > 0 else 'below'} what is left."
    )
