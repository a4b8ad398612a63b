"""Following a delay to a small fraction of a sample, and the clock drift that moves it.

The phase of the cross-spectrum of x and d is a fingerprint of the path between them. Each new frame is slid
against the running mean of that fingerprint, which measures how far the path has moved, whatever its shape.
A Kalman filter turns these offsets into a lag and its rate of change.
"""

import math
from typing import NamedTuple

import numpy as np

from momentap.errors import InputError
from momentap.stages.alignment.delay import levelled, spectrum, waveform
from momentap.stages.alignment.resample import HALF, read, sinc_table
from momentap.state import Stateful

#: The range of drift that is followed, in samples a sample.
LEAST_DRIFT, MOST_DRIFT = 2e-6, 1e-3
#: How much older than the newest sample of x a frame of d must be, so that x can be interpolated at any lag.
GUARD = 2 * HALF
#: The range of a slip, in samples. A smaller step is left to the weights, and a larger one is a jump, which spoils
#: them before it is noticed.
LEAST_SLIP, SLIP = 0.5, 2.5

_FIELDS = ("lag", "rate", "lag_variance", "covariance", "rate_variance", "frames", "agreed", "suspected", "travel")
_MATCH, _SURE = 5.0, 7.0  # standard deviations of correlation that show the same path, near by and anywhere
_OCTAVE_MATCH = 3.5
_FINEST = 0.01  # samples; the fingerprint of a long response is not steadier than this
_LEAST_TRAVEL = 0.2  # samples
_MEMORY = 32  # frames in the fingerprint
_FIRST_RATE_VARIANCE = 3e-4**2
# What the path and the clocks may wander by themselves in a frame, as a share of its length.
_LAG_NOISE, _RATE_NOISE = 1e-6**2, 0.1e-6**2


class Offset(NamedTuple):
    """How much later than expected the path was found, in samples."""

    samples: float
    variance: float
    strength: float  # of the match, in standard deviations


class Tracker(Stateful):
    """The lag of one path at the newest sample, and its `rate` in samples a sample."""

    def __init__(self, frame: int, is_complex: bool) -> None:
        self.frame = frame
        turns = np.fft.fftfreq(frame) if is_complex else np.fft.rfftfreq(frame)
        self._omega = (2 * np.pi * turns).astype(np.float32)
        octave = np.digitize(np.abs(turns), 2.0 ** np.arange(-6, -1))
        self._octaves = (octave == np.arange(6)[:, None]).astype(np.float32)
        self._window = np.minimum(1, 1.5 * np.hanning(frame + 2)[1:-1]).astype(np.float32)
        self._fingerprint = np.zeros(len(turns), np.complex64)
        self.state = {"fingerprint": self._fingerprint, "motion": np.zeros(len(_FIELDS))}
        self._motion = self.state["motion"].view([(name, np.float64) for name in _FIELDS])[0]
        self._motion["rate_variance"] = _FIRST_RATE_VARIANCE

    @property
    def lag(self) -> float:
        return float(self._motion["lag"])

    @property
    def rate(self) -> float:
        return float(self._motion["rate"])

    @property
    def rate_error(self) -> float:
        """The standard error of `rate`. It is taken as unknown until several frames in a row have agreed."""
        return math.sqrt(self._motion["rate_variance"]) if self._motion["agreed"] >= 3 else math.inf

    @property
    def drifts(self) -> bool:
        """Whether drift has been shown. A young fingerprint settles a little, so the lag must also have gone far."""
        return abs(self.rate) > max(4 * self.rate_error, LEAST_DRIFT) and abs(self._motion["travel"]) > _LEAST_TRAVEL

    @property
    def frames(self) -> int:
        """How many frames the fingerprint has taken in."""
        return int(self._motion["frames"])

    def start(self, lag: float) -> None:
        """Forget the path, doubt the clocks a little, and expect a new one near this lag."""
        m = self._motion
        self._fingerprint[:] = m["frames"] = m["lag_variance"] = m["covariance"] = m["suspected"] = m["travel"] = 0
        m["lag"], m["rate_variance"] = lag, min(4 * m["rate_variance"], _FIRST_RATE_VARIANCE)

    def advance(self) -> None:
        """Let one frame pass."""
        m, n = self._motion, self.frame
        m["lag"] += n * m["rate"]
        m["travel"] += n * m["rate"]
        m["lag_variance"] += n * (2 * m["covariance"] + n * (m["rate_variance"] + _LAG_NOISE))
        m["covariance"] += n * m["rate_variance"]
        m["rate_variance"] += _RATE_NOISE

    def _phases(self, x: np.ndarray, d: np.ndarray, lag: float) -> np.ndarray | None:
        """The cross-spectrum, at unit size, of the last frame of d and what x held `lag` before. Both end now.

        Returns None if x does not reach that far.
        """
        n, pace = self.frame, 1 - self.rate
        origin = len(x) - lag - (GUARD + n) * pace
        if not HALF <= origin < len(x) - HALF - 1 - n * pace:
            return None
        pair = np.empty((2, n), x.dtype)
        read(x[None], origin, pace, 0, sinc_table(x.dtype), pair[0, :, None])
        pair[1] = d[-GUARD - n : -GUARD]
        of_x, of_d = spectrum(levelled(pair) * self._window, n)
        cross = of_d * of_x.conj()
        size = np.abs(cross)
        # Bands that hold nothing but the window's leakage must not vote.
        return cross * (1 / (size + (1e-5 * size.mean() + 1e-20)))  # type: ignore[no-any-return]

    def _compare(self, phases: np.ndarray) -> Offset | None:
        """Slide a frame against the fingerprint. Returns None if the two match at no offset."""
        n, omega = self.frame, self._omega
        product = phases * self._fingerprint.conj()
        match = waveform(product, n).real
        best = int(match.argmax())
        strength = float(match[best]) / math.sqrt(float(match @ match) / n + 1e-30)
        offset = 0.0
        if strength >= _MATCH:
            before, peak, after = match[best - 1], match[best], match[(best + 1) % n]
            offset = (best + n // 2) % n - n // 2 + float((after - before) / (4 * peak - 2 * (before + after) + 1e-20))
            product *= self._turn(offset)
        # One Newton step from there, whose terms' scatter gives the error. The high bins count most, and are
        # often only noise, so an octave takes part only if it matches by itself.
        real, imag = product.real, product.imag
        sums, spreads = self._octaves @ real, np.sqrt(self._octaves @ (real * real + imag * imag) / 2)
        if strength < _MATCH and not (sums > _MATCH * spreads).any():
            return None
        weights = ((sums > _OCTAVE_MATCH * spreads) @ self._octaves) * omega
        curvature, slopes = float((real * weights) @ omega), imag * weights
        if not curvature > 0:
            return Offset(offset, n / 64, strength)
        step, reach = -float(slopes.sum()) / curvature, 1.5 / float(np.abs(weights).max())
        variance = 4 * float(slopes @ slopes) / curvature**2 + _FINEST**2
        return Offset(offset + min(max(step, -reach), reach), variance, strength)

    def follow(self, x: np.ndarray, d: np.ndarray, lag: float | None = None, slips: bool = False) -> float | None:
        """Take in the last frame of d, looking for the path where it is expected, or else near `lag`.

        Returns the step that the path made beyond its drift, which is usually 0, or None if it was not found.
        With `slips`, a small step is believed at once.
        """
        m, expected = self._motion, self.lag
        lag = expected if lag is None else lag
        if (phases := self._phases(x, d, lag)) is None:
            return None
        if (offset := self._compare(phases)) is None:
            # A young fingerprint may be made of a pause, which nothing will ever match.
            if m["frames"] < 2 and lag == expected:
                self._fingerprint += 0.5 * (phases - self._fingerprint)
                m["lag_variance"] = m["covariance"] = 0.0
            return None
        step, spread = lag + offset.samples - expected, m["lag_variance"] + offset.variance
        if step * step < 16 * spread:
            m["agreed"] += 1
            self._correct(step, spread)
            step = 0.0
        elif not self._confirmed(step, offset, abs(lag - expected) > self.frame / 8, slips):
            return None
        else:
            # A step is no drift, though a run of them means that the rate is wrong.
            m["lag"], m["lag_variance"], m["covariance"] = expected + step, offset.variance, 0.0
            m["rate_variance"] = min(4 * m["rate_variance"], _FIRST_RATE_VARIANCE)
            m["agreed"] *= m["agreed"] >= 3
        m["frames"], m["suspected"] = m["frames"] + 1, 0.0
        share = np.float32(1 / min(m["frames"] + 1, _MEMORY))
        self._fingerprint += share * (phases * self._turn(self.lag - lag) - self._fingerprint)
        return float(step)

    def loaded(self) -> None:
        m = self._motion
        variances = m["lag_variance"], m["rate_variance"], m["frames"]
        sane = np.abs(self.state["motion"]).max() < 1e30 and np.abs(self._fingerprint).max() < 2
        if not (sane and abs(m["rate"]) <= MOST_DRIFT and min(variances) >= 0):
            raise InputError("the snapshot's drift estimate is invalid")

    def _confirmed(self, step: float, offset: Offset, searched: bool, slips: bool) -> bool:
        """Whether to believe a step. Voiced speech can match anywhere once, so that takes a second witness."""
        suspected, self._motion["suspected"] = self._motion["suspected"], step
        if searched:
            return offset.strength > _SURE
        harmless = SLIP if slips and offset.strength > 2 * _SURE else LEAST_SLIP
        return bool(abs(step) < harmless or abs(step - suspected) < min(0.6 * abs(step), 2))

    def _correct(self, surprise: float, spread: float) -> None:
        """The Kalman update, for a measured lag that is off by `surprise` where `spread` was the variance."""
        m = self._motion
        lag_gain, rate_gain = m["lag_variance"] / spread, m["covariance"] / spread
        m["lag"] += lag_gain * surprise
        m["travel"] += lag_gain * surprise
        m["rate"] = min(max(m["rate"] + rate_gain * surprise, -MOST_DRIFT), MOST_DRIFT)
        m["rate_variance"] = max(m["rate_variance"] - rate_gain * m["covariance"], 0.0)
        m["covariance"] *= 1 - lag_gain
        m["lag_variance"] *= 1 - lag_gain

    def _turn(self, samples: float) -> np.ndarray:
        """What advances a spectrum by this many samples."""
        angle = self._omega * np.float32(samples)
        turn = np.empty(len(angle), np.complex64)
        turn.real, turn.imag = np.cos(angle), np.sin(angle)
        return turn
