"""Choosing the window: at each review the windows that hold a transient are dropped, and a new one is opened.

Reviews come a time constant apart at first and then ever more rarely, so their cost fades and the oldest
window soon covers nearly all of the steady part of the stream.
"""

import math
from typing import Any

from momentap.jit.compile import kernel
from momentap.monitor.books import FRAME, WINDOWS

#: The oldest window is retired when it is this long, in time constants and in samples, so that figures stay current.
_HORIZON, _HORIZON_SAMPLES = 1000, 1 << 19
YOUNGEST = WINDOWS - 1


def visits(window: Any) -> Any:
    """How many visits of equal weight the window is worth."""
    return window["weight"] ** 2 / window["weight_squares"]


def seen(window: Any) -> Any:
    """The share of an average mode's variance that shows as spread: the window's own mean absorbs the rest."""
    length = max(window["length"], 1e-4)
    absorbed = 2 * (length + math.expm1(-length)) / length**2
    return max(1 - max(absorbed, 1 / visits(window)), 1e-4)


def tracking_gain(window: Any) -> Any:
    """By how many standard errors the moving weights beat their own mean. In a steady state they lose to it."""
    return (window["miss"] - window["error"]) / math.sqrt(window["gain_squares"] + 1e-300)


def _make_room(ledger: Any, windows: Any, means: Any, spectra: Any, first: int) -> None:
    """Free the last place. The births of the windows that stay are kept spread out, so that each has a near heir."""
    spare, least = first - 1, math.inf
    for index in range(1, WINDOWS if first == 0 else 0):
        after = windows[index + 1].born if index < YOUNGEST else ledger.now
        gap = (after - ledger.began) / (windows[index - 1].born - ledger.began + 1)
        gap = 0.0 if windows[index].born == windows[index - 1].born else gap
        if gap < least:
            spare, least = index, gap
    for target in range(YOUNGEST):
        source = max(target + (target >= spare or first > 0), first)
        if source != target:
            windows[target] = windows[source]
            for j in range(means.shape[1]):
                means[target, j] = means[source, j]
            for j in range(FRAME):
                spectra[target, 0, j], spectra[target, 1, j] = spectra[source, 0, j], spectra[source, 1, j]


def _scatter(spectra: Any) -> float:
    """How many times more the spread scatters than with white noise, because slow modes hold more of it."""
    mean = square = 0.0
    for j in range(FRAME):
        mean += spectra[0, j] * spectra[1, j]
        square += spectra[0, j] * spectra[1, j] ** 2
    return math.sqrt(min(max(square / mean**2, 1.0), 30.0)) if mean > 0 else 1.0


def _head_differs(older: Any, younger: Any, scatter: float) -> int:
    """Compare the stretch that only the older window holds with the rest: 1 if its weights strayed more, else -1."""
    head, count = older.weight - younger.weight, visits(younger)
    chance = 2 * scatter * (1 / max(older.length - younger.length, 1) + 1 / max(younger.length, 1))
    variance = chance + (younger.spread_squares / (younger.spread**2 + 1e-300) - 0.5 / count) * older.weight / head
    # The more a window stands to lose, the surer the test must be.
    bound = math.exp(min((2 + 2.5 * head / older.weight) * math.sqrt(max(variance, chance)) + 0.05, 5))
    growth = max(older.weight * seen(older) / (younger.weight * seen(younger)) - 1, 0.0)
    found, expected = older.spread - younger.spread, younger.spread * growth
    if found > bound * expected:
        return 1
    # The last of a transient is in the weak modes, which add little to the error but much to the distance.
    if 2 * head < older.weight and older.distance - younger.distance > 1.3 * bound * younger.distance * growth:
        return 1
    before, after = (older.load - younger.load) / head, younger.load / younger.weight
    retimed = max(before, after) > (1.2 + 4 / math.sqrt(min(count, head))) * min(before, after)
    return -1 if retimed or (younger.length > 4 and found * max(bound, 1.4) < expected) else 0


def _has_settled(ledger: Any, windows: Any, falling: bool, annealed: bool) -> bool:
    oldest, youngest = windows[0], windows[YOUNGEST]
    if not oldest.weight > youngest.weight > 0:
        return False
    improving = tracking_gain(oldest) > 1
    if annealed:
        far = ledger.known and youngest.excess > 0.1 * youngest.true_error
        return bool(not (improving or far) and oldest.spread < 0.01 * oldest.error)
    # Jitter carries the weights no further than the square root of time; a steady pull carries them further.
    reach = oldest.distance / (oldest.weight * oldest.length)
    drifting = reach > youngest.distance / (youngest.weight * youngest.length)
    far = ledger.known and youngest.excess / youngest.weight > 1.5 * oldest.spread / (oldest.weight * seen(oldest))
    if not (falling or improving or drifting or far):
        return bool(oldest.length >= 3)
    # Weights that follow a moving system also beat their mean, for ever. But the error then no longer falls.
    level = youngest.error * oldest.desired >= oldest.error * youngest.desired
    return bool(level and ledger.clock > (12 if oldest.miss > 1.1 * oldest.error else 200))


@kernel
def review(
    ledgers: Any, windows: Any, means: Any, spectra: Any, traits: Any, stride: int, size: int, annealed: bool
) -> bool:
    """Drop stale windows, decide whether the filter has settled, and open a window.

    Return whether the oldest window has lost so much that the shares of its totals must be gathered anew.
    """
    ledger, trait = ledgers[0], traits[0]
    ledger.reviewed_colour = ledger.colour
    first, falling, age = 0, False, ledger.now - ledger.began
    for index in range(YOUNGEST):
        older, younger = windows[index], windows[index + 1]
        if annealed:
            first += ledger.now - older.born > age / 2
        elif older.weight > younger.weight > 0:
            difference = _head_differs(older, younger, _scatter(spectra[index]) / size)
            if difference:
                first, falling = index + 1, falling or difference > 0
    if windows[0].length > _HORIZON and (ledger.now - windows[0].born) * stride > _HORIZON_SAMPLES:
        first = max(first, 1)

    if not ledger.settled and not (ledger.changed and age * stride < trait.notice):
        exhausted = windows[YOUNGEST].error <= trait.floor * windows[YOUNGEST].desired
        ledger.settled = exhausted or _has_settled(ledger, windows, falling, annealed)
    renewed = windows[first].weight < windows[0].weight < 8 * (windows[0].weight - windows[first].weight)

    _make_room(ledger, windows, means, spectra, first)
    windows[WINDOWS] = windows[0]
    windows[YOUNGEST] = windows[WINDOWS + 1]
    windows[YOUNGEST].born = ledger.now
    spectra[YOUNGEST] = 0

    pause = age // (4 if ledger.settled else 8)
    ledger.next_review = ledger.now + max(256 // stride, 4, pause if annealed else min(pause, 32768 // stride))
    ledger.review_clock = 0 if annealed else ledger.clock + min(max(1, ledger.clock / 8), 16)
    return bool(renewed or not ledger.settled)
