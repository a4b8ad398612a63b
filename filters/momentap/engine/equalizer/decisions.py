"""What an equaliser does with each output: take the carrier off, choose the symbol, and follow the carrier's phase."""

import math
from typing import Any, NamedTuple

import numpy as np

from momentap.constellations import Constellation
from momentap.engine.equalizer.acquisition import MOST_OFFSET, NO_DELAY
from momentap.jit.pairs import nearest_whole, pair, swapped
from momentap.jit.vectors import fill, fma, lane, load, pointer, total
from momentap.state import Record

#: The phase-locked loop chooses the carrier's advance once in this many symbols, from their mean phase error.
PERIOD = 8
#: The gains a symbol of a critically damped second-order loop. Its jitter adds about 1% to the error's power.
PHASE_GAIN = 1 / 32
TURN_GAIN = PHASE_GAIN**2 / 4
#: Bounds on the phase error, in radians, and on the turn, in radians a symbol.
_MOST_PHASE_ERROR, MOST_TURN = 1.0, 4 * math.pi * MOST_OFFSET

_REAL = np.dtype(np.float64)


class Carrier(Record):
    """What the decisions keep from one symbol to the next."""

    cos: float
    sin: float
    #: The factor by which the carrier advances at each symbol of this period.
    advance_cos: float
    advance_sin: float
    #: The loop's integrator, in radians a symbol.
    turn: float
    #: The two terms of Im(y·conj(symbol)), summed over this period so far.
    behind: float
    ahead: float
    #: The symbols by which y lags the known ones, which are not used while it is NO_DELAY.
    delay: int


class Decider(Carrier):
    """The same with the constellation: its points, 1 over their power, and its grid if it has one."""

    points: int
    point_count: int
    inverse_power: float
    real_lowest: float
    real_spacing: float
    real_levels: float
    imag_lowest: float
    imag_spacing: float
    imag_levels: float


class Phase(NamedTuple):
    """The quickly changing part of a `Carrier`, as pairs. Each sine has the signs that a product needs."""

    cos: Any
    sin: Any
    advance_cos: Any
    advance_sin: Any
    sums: Any


def new_decider(symbols: Constellation) -> np.ndarray:
    """One record, which points into `symbols`."""
    made = Decider.zeros()
    made["cos"], made["advance_cos"], made["delay"], made["inverse_power"] = 1, 1, NO_DELAY, 1 / symbols.power
    made["points"], made["point_count"] = symbols.points.ctypes.data, len(symbols.points)
    for part, axis in zip(("real", "imag"), symbols.grid or (), strict=False):
        made[[f"{part}_{name}" for name in axis._fields]] = axis
    return made


def phase_of(c: Carrier) -> Phase:
    advance = fill(c.advance_cos, 2), pair(c.advance_sin, -c.advance_sin)
    return Phase(fill(c.cos, 2), pair(c.sin, -c.sin), advance[0], advance[1], pair(c.behind, c.ahead))


def keep(c: Carrier, phase: Phase) -> None:
    c.cos, c.sin, c.behind, c.ahead = lane(phase.cos, 0), lane(phase.sin, 0), lane(phase.sums, 0), lane(phase.sums, 1)


def decide(p: Decider, phase: Phase, output: Any, known: complex, on_grid: bool) -> tuple[Any, Any, Any, Phase]:
    """Take one symbol's u·w. Return y, e, the error that the rule learns from, which is e on the carrier, and more."""
    cos, sin, advance_cos, advance_sin, sums = phase
    y = fma(swapped(output), sin, output * cos)
    if known != 0 and p.delay != NO_DELAY:
        symbol = pair(np.float64(known.real), np.float64(known.imag))
    elif on_grid:
        lowest, spacing = pair(p.real_lowest, p.imag_lowest), pair(p.real_spacing, p.imag_spacing)
        density, last = pair(1 / p.real_spacing, 1 / p.imag_spacing), pair(p.real_levels, p.imag_levels) - 1.0
        symbol = fma(nearest_whole(fma(y, density, lowest * density * -1.0), last), spacing, lowest)
    else:
        symbol = _nearest(p, y)
    crossed = swapped(symbol)
    error = fma(crossed, sin * -1.0, fma(symbol, cos, output * -1.0))
    cos, sin = fma(sin * -1.0, advance_sin, cos * advance_cos), fma(cos, advance_sin, sin * advance_cos)
    return y, symbol - y, error, Phase(cos, sin, advance_cos, advance_sin, fma(y, crossed, sums))


def end_period(p: Decider, phase: Phase) -> Phase:
    """Choose the advance for the next period."""
    keep(p, phase)
    lead = _within((p.ahead - p.behind) * (p.inverse_power * (1 / PERIOD)), _MOST_PHASE_ERROR)
    p.turn, p.ahead, p.behind = _within(p.turn + PERIOD * TURN_GAIN * lead, MOST_TURN), 0, 0
    # exp(j·advance) to third order, with a Newton step that brings the carrier's magnitude back to 1.
    advance = p.turn + PHASE_GAIN * lead
    square, excess = advance * advance, p.cos * p.cos + p.sin * p.sin - 1
    p.advance_cos, p.advance_sin = 1 - (square + excess * (1 / PERIOD)) * 0.5, advance * (1 - square * (1 / 6))
    return phase_of(p)


def _within(value: float, most: float) -> float:
    value = value if value < most else most
    return value if value > -most else -most


def _nearest(p: Decider, y: Any) -> Any:
    points, best, least = pointer(p.points, _REAL), 0, np.inf
    for i in range(p.point_count):
        gap = load(points, 2 * i, 2) - y
        distance = total(gap * gap)
        best, least = i if distance < least else best, distance if distance < least else least
    return load(points, 2 * best, 2)
