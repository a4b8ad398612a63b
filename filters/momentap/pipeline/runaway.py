"""Keeping a loop safe, and noticing one that the model of its secondary path makes unstable.

In such a loop the error grows along with y, whereas a filter that converges lowers it. Where the model is more than
90° out, y adds to the noise that it should cancel, so the error goes the way that the model says y goes. Where the
model is too faint, each correction overshoots, and the error goes the other way. Noise that swells can look like
either, so a filter with no step makes a trial: it mutes y, and sees whether the error falls.

Its weights can also be wrong for a while, as when x starts after a silence. The engine's output gate cannot help,
because y is played before d is known. So y is limited to a few times the peak that has lately lowered the error.
"""

import math

from momentap.jit.vectors import Pointer
from momentap.scalars import squared
from momentap.state import Record

#: Samples in each comparison of powers.
_WINDOW = 256
#: Each time that the power of y has doubled, that of e counts against the loop if it has risen by this factor.
_Y_RISE, _E_RISE = 2.0, 1.3
#: y and e outlast x, so a window tells nothing if x has less than this share of its peak, which fades by the second.
_X_STOPPED, _X_FADE = 0.2, 0.6
#: y is too faint to be the cause below this share of the power of e.
_FAINT = 1 / 16
#: Whatever its level, y may be the cause if it explains this share of an error that has risen by this factor.
_COHERENT, _STEEP = 0.5, 2.0
#: The doublings in a row that show a runaway, and those that call for a trial. A coherent one counts twice.
PROOF, _SUSPICION = 4, 3
#: A trial ends once this share of the power of y is left, and blames y if the second share of that of e is.
_MUTED, _RELIEVED = 0.01, 0.5
#: Past 60°, a whole step makes the error grow. With a right model, a y that doubles e has a cosine of 0.7 or more.
_LEAST_COSINE = 0.5
#: The noise may fall by chance, so a second trial must agree within this many windows.
_PATIENCE = 64
#: A path's gain over its model is taken anew if it proves this many times larger. Below 2 the loop is stable.
_LOUDER = 1.5
#: The most that a path may be louder than its model. One of 16-bit samples taken for floats is 32,768 times.
MOST_GAIN = 1e6
#: y may reach this many times its proven peak. A window leaves the second share of that peak, or the third if e had
#: over `_HARM` times the power of d.
_HEADROOM, _PEAK_FADE, _PEAK_CUT, _HARM = 2.5, 0.998, 0.25, 2.0
#: A peak is proven where e has under this share of the power of d.
_HELP = 0.8
#: What a trial has found.
SOUND, WRONG_PHASE, TOO_FAINT = range(3)


class Runaway(Record):
    #: Sums over the unfinished window. y is as the model says that it is heard.
    count: float
    xx: float
    yy: float
    ee: float
    ey: float
    #: The peak of y as played: in this window, in the last, and where it lowered the error.
    peak: float
    last_peak: float
    proven: float
    #: The most that |y| may be, or 0 before the first error.
    limit: float
    #: The largest of the recent sums xx.
    x_peak: float
    #: The powers of y and e over that of x, when y last doubled or halved.
    y_gain: float
    e_gain: float
    #: The doublings in a row that counted against the loop.
    strikes: float
    #: The sums of the window before the present trial. `trial_yy` is 0 if there is none.
    trial_yy: float
    trial_ee: float
    trial_ey: float
    #: What the last trial found, and the windows left for another to agree. Then that, until it has been acted on.
    suspected: float
    patience: float
    finding: float
    #: How many times louder than its model the path is taken to be.
    gain: float
    #: How often an automatic filter has run away and been stopped, and the position until which it then rests.
    stops: float
    resting: float


def watch(
    r: Runaway, x: Pointer, played: Pointer, y: Pointer, e: Pointer, count: int, path_gain: float, automatic: int
) -> None:
    """`path_gain` is the largest of the model's frequency response."""
    for n in range(count):
        if not squared(e[n]) < 1e200:  # a gap
            continue
        r.count, r.xx, r.yy, r.ee = r.count + 1, r.xx + squared(x[n]), r.yy + squared(y[n]), r.ee + squared(e[n])
        r.ey, r.peak = r.ey + (e[n] * y[n].conjugate()).real, max(r.peak, abs(played[n]))
        if r.count >= _WINDOW:
            r.x_peak = max(r.xx, _X_FADE * r.x_peak)
            driven = r.xx > max(_X_STOPPED * r.x_peak, 1e-100 * max(1.0, r.yy, r.ee))
            if r.trial_yy:
                _end_trial(r, driven and automatic != 0)
            elif driven:
                _compare(r, r.yy / r.xx, r.ee / r.xx, automatic)
            _set_limit(r, path_gain)
            r.patience = max(r.patience - 1, 0)
            r.count = r.xx = r.yy = r.ee = r.ey = r.peak = 0
        elif not (r.last_peak or r.proven):  # A first limit cannot wait for the end of the window.
            r.limit = math.sqrt(_desired(r) / r.count) / path_gain


def _desired(r: Runaway) -> float:
    """The window's sum of |d|², as the model has it."""
    return max(r.ee / r.gain**2 + 2 * r.ey / r.gain + r.yy, 0.0)


def _set_limit(r: Runaway, path_gain: float) -> None:
    ee, dd = r.ee / r.gain**2, _desired(r)
    r.proven *= _PEAK_CUT if ee > _HARM * dd else _PEAK_FADE
    if ee < _HELP * dd:  # What was played in this window may not have been heard yet.
        r.proven = max(r.proven, r.last_peak)
    # A y that could not be louder than d is always allowed.
    r.limit, r.last_peak = max(_HEADROOM * r.proven, math.sqrt(dd / _WINDOW) / path_gain), r.peak


def _compare(r: Runaway, y_gain: float, e_gain: float, automatic: int) -> None:
    if y_gain > _Y_RISE * r.y_gain:
        coherent = e_gain > _STEEP * r.e_gain > 0 and (r.ey / r.ee) * (r.ey / r.yy) > _COHERENT
        against = coherent or (e_gain > _E_RISE * r.e_gain and y_gain * r.gain**2 > _FAINT * e_gain)
        if automatic:
            r.strikes = r.strikes + 1 + coherent if against else 0
            too_faint = r.ey < 0 and r.ee > (_LOUDER * r.gain) ** 2 * r.yy
            if r.strikes >= _SUSPICION - too_faint:
                r.trial_yy, r.trial_ee, r.trial_ey, r.strikes = r.yy, r.ee, r.ey, 0
        else:  # With a step that is too large, the error goes the other way.
            r.strikes = r.strikes + 1 if against and r.ey > 0 else 0
    elif y_gain < r.y_gain / _Y_RISE**2 or e_gain < r.e_gain / _Y_RISE**2:
        r.strikes = 0
    else:
        return
    r.y_gain, r.e_gain = y_gain, e_gain


def _end_trial(r: Runaway, valid: bool) -> None:
    if valid and r.yy > _MUTED * r.trial_yy:
        return
    found = SOUND
    if valid and r.ee < _RELIEVED * r.trial_ee and r.ee < _RELIEVED * r.e_gain * r.xx:
        least_gain = (math.sqrt(r.trial_ee) - math.sqrt(r.ee)) / math.sqrt(r.trial_yy)
        turned = r.trial_ey > -_LEAST_COSINE * math.sqrt(r.trial_ee * r.trial_yy)
        found = WRONG_PHASE if turned else TOO_FAINT if least_gain > _LOUDER * r.gain else SOUND
        r.finding = found if found == r.suspected and r.patience > 0 else SOUND
        if r.finding == TOO_FAINT:
            # Were e all -g y, dividing it by |g|² / Re g would give the best step.
            best = min(r.trial_ee / -r.trial_ey, 2 * math.sqrt(r.trial_ee / r.trial_yy))
            r.gain = min(best, MOST_GAIN)
        r.proven = 0
    r.suspected, r.patience = SOUND if r.finding else found, _PATIENCE
    r.trial_yy = r.y_gain = r.e_gain = 0
