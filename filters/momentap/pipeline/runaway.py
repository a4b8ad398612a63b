"""Noticing a loop that the phase of its secondary path makes unstable.

Where the model is more than 90° out, y adds to the noise that it should cancel, and the filter answers with more y.
So the error grows along with y, and goes the way that the model says y goes. A filter that converges lowers the
error as y grows, and one whose step is too large drives it the other way.
"""

from momentap.jit.vectors import Pointer
from momentap.scalars import squared
from momentap.state import Record

#: Samples in each comparison of powers.
_WINDOW = 256
#: Each time that the power of y has doubled, that of e counts against the loop if it has risen by this factor.
_Y_RISE, _E_RISE = 2.0, 1.3
#: y is too faint to be the cause below this share of the power of e.
_FAINT = 1 / 16
#: The doublings in a row that show a runaway.
PROOF = 4


class Runaway(Record):
    #: Sums over the unfinished window. y is as the model says that it is heard.
    count: float
    xx: float
    yy: float
    ee: float
    ey: float
    #: The powers of y and e over that of x, when y last doubled or halved.
    y_gain: float
    e_gain: float
    #: The doublings in a row that counted against the loop.
    strikes: float
    #: How often an automatic filter has run away and been stopped, and the position until which it then rests.
    stops: float
    resting: float


def watch(r: Runaway, x: Pointer, y: Pointer, e: Pointer, count: int) -> None:
    for n in range(count):
        if not squared(e[n]) < 1e200:  # a gap
            continue
        r.count, r.xx, r.yy, r.ee = r.count + 1, r.xx + squared(x[n]), r.yy + squared(y[n]), r.ee + squared(e[n])
        r.ey += (e[n] * y[n].conjugate()).real
        if r.count >= _WINDOW:
            if r.xx > 1e-100:
                _compare(r, r.yy / r.xx, r.ee / r.xx)
            r.count = r.xx = r.yy = r.ee = r.ey = 0


def _compare(r: Runaway, y_gain: float, e_gain: float) -> None:
    if y_gain > _Y_RISE * r.y_gain:
        against = e_gain > _E_RISE * r.e_gain and r.ey > 0 and y_gain > _FAINT * e_gain
        r.strikes = r.strikes + 1 if against else 0
    elif y_gain < r.y_gain / _Y_RISE**2:
        r.strikes = 0
    else:
        return
    r.y_gain, r.e_gain = y_gain, e_gain
