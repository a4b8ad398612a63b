"""The safeguards of a filter that chooses its own step.

Every HOP samples the guard reviews the powers of x, d, y and e and sets a few numbers that the rule reads.
It works on ratios alone, so the level of either signal does not matter.

- `floor` is added to ‖u‖². It is small while y stands as far above e as it usually does, and large when e is mostly
  something that x cannot explain: noise over a quiet reference, or a second talker. It never exceeds what leaves a
  small exploring step, sized for the loudest x that mattered, so the filter cannot lock up.
- `limit` clips the squared error, so that a click moves the weights little.
- `gate` scales the weights as the user sees them. It fades to zero until x has been shown to explain d.
- Weights that do clearly worse than none at all are cleared.
"""

import math
from typing import Any

import numpy as np

HOP = 32

#: What the configuration fixes: whether the guard is on, whether it holds a misadjustment, the number of weights,
#: and the energy below which x counts as silent.
SETTINGS = ("on", "steered", "size", "tiny")
VARIABLES = (
    "step",  # the normalised step at full trust
    "floor",
    "limit",
    "gate",
    "level",  # recent ‖u‖², blind to clicks
    "loud",  # the peak of `level`, held while x is too quiet to explain d
    "clock",  # samples of learning, weighted by how loud x was; wound back when the system moves
    "error",  # short-term power of e
    "dd",  # powers of d, e and y, and ‖u‖², over the window
    "ee",
    "yy",
    "uu",
    "usual",  # the power of e over that of y in the filter's better moments
    "burst",  # the same as `error`, but slow to fall, to bridge the gaps in speech
    "trust",  # near 1, unless e is far above that
    "evidence",  # Page's running log-likelihood ratio, for y against no filter at all
    "proven",
    "lean",  # long sums of e·y, of its square hop by hop, and of e²
    "lean_square",
    "lean_error",
    "energy",  # ‖u‖² at the newest sample, and its peak since it was last summed afresh
    "energy_peak",
    "overlap",  # the sum of the products of neighbours in u
)
GUARD = np.dtype([(name, np.float64) for name in VARIABLES + SETTINGS])

_NO_LIMIT = 1e300
_CAUTION = 3.0  # the step is about halved when y is this many times e, in power
_SURGE = 10.0  # and when e is this many times its usual share of y
_LEAST_EXPLORING = 0.02
_PROOF = 12.0


def forget(g: Any) -> None:
    """Start over, for weights that are zero."""
    g.floor, g.limit, g.loud, g.clock = g.tiny + 0.01 * g.level, _NO_LIMIT, g.level, 0.0
    g.dd = g.ee = g.yy = g.uu = g.evidence = g.proven = 0.0
    g.lean = g.lean_square = g.lean_error = 0.0
    g.usual = g.trust = 1.0


def review(g: Any, dd: float, ee: float, yy: float, ey: float, xx: float) -> bool:
    """Take in one hop's mean products, with xx scaled to be comparable with ‖u‖². Return whether to clear."""
    g.error = max(ee, 0.5 * (ee + g.error))
    g.limit = 36 * g.error if g.proven else _NO_LIMIT
    uu = max(xx, g.energy)
    if uu <= g.tiny:
        return False
    # No hop may more than double a running mean: a click then leaves no mark, and a real jump is soon followed.
    share = HOP / max(2 * g.size, 128)
    g.level = (1 - share) * g.level + min(share * xx, g.level) if g.level > g.tiny else xx
    power = g.dd + g.ee
    weight = power / (dd + ee) if 0 < power < share * (dd + ee) else share
    g.dd += weight * dd - share * g.dd
    g.ee += weight * ee - share * g.ee
    g.yy += weight * yy - share * g.yy
    g.uu += weight * uu - share * g.uu
    if g.ee > (4 if g.evidence > 9 * _PROOF else 2) * g.dd:
        forget(g)
        return True

    expected = uu * (g.yy / g.uu) if g.uu > 0 else 0.0  # the power of y, for x as loud as it is now
    g.loud = max(g.level, g.loud * (1 - share * (0.5 if not g.proven else 0.125 if expected > g.error else 0.0)))
    activity = uu / max(uu, g.loud)
    # In a long steady signal, `loud` is a rare peak. Once x has been steady that long, an ordinary hop counts in full.
    g.clock += HOP * min(activity * min(1 + g.clock / (256 * g.size), 2.5), 1.0)
    _weigh_evidence(g, activity * (dd - ee) / (dd + ee + g.tiny), share)
    _watch_for_change(g, weight / share * ey, weight / share * ee)

    exploring = max(_LEAST_EXPLORING, 1 / (1 + g.clock / (4 * g.size + 64)))
    ratio = g.error / expected if g.error < 1e30 * expected else 1e30
    g.burst = max(ee, g.burst + 0.05 * (ee - g.burst))
    surge = _surge(g, ratio, min(g.burst / (expected + g.tiny), 1e30), activity, share)
    g.trust, doubt = max(1 / (1 + surge * surge), 0.01), max(_CAUTION * ratio, surge)
    exploring *= min(max(_SURGE * g.usual, 0.03), 1.0)
    most = 0.003 if g.steered else 1 / exploring - 0.99
    g.floor = g.tiny + min(uu * doubt * (1 + doubt), g.loud * most)
    return False


def _surge(g: Any, ratio: float, lasting: float, activity: float, share: float) -> float:
    """How far e is above its usual share of y. That falls soon, but creeps up slowly enough to sit out a talker."""
    if ratio < g.usual:
        g.usual = max(g.usual + (ratio - g.usual) * share / 4, 1e-4)
    else:
        g.usual = min(g.usual * (1 + activity * HOP / (4 * g.size + 2048)), 1.0)
    return lasting / (_SURGE * g.usual) if _SURGE * g.usual < 1 else 0.0


def _weigh_evidence(g: Any, gain: float, share: float) -> None:
    g.evidence = min(max(g.evidence + HOP * gain, 0.0), 10 * _PROOF)
    if g.evidence > _PROOF:
        g.proven = 1.0
    elif g.evidence == 0 and g.ee > 1.05 * g.dd:
        g.proven = 0.0
    g.gate = 1.0 if g.proven else g.gate * (1 - 0.7 * share) if g.gate > 1e-12 else 0.0


def _watch_for_change(g: Any, ey: float, ee: float) -> None:
    """At the right weights e is uncorrelated with y. Six standard errors of correlation mean that they are not."""
    keep = 1 - 1 / 2048
    g.lean, g.lean_error = keep * g.lean + ey, keep * g.lean_error + ee
    g.lean_square = keep * keep * g.lean_square + ey * ey
    if abs(g.lean) > 6 * math.sqrt(g.lean_square):
        faint = g.yy < 0.1 * g.ee
        if faint:
            g.loud = g.level
        # Misadjustment alone makes e lean away from y, by about a quarter of its power.
        if abs(g.lean) > 0.35 * g.lean_error or (faint and g.lean > 0):
            g.clock, g.usual = g.clock / 16, 1.0
        g.lean = g.lean_square = g.lean_error = 0.0
