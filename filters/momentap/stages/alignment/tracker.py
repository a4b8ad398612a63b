"""Tracking a path's lag to a small fraction of a sample, and the clock drift that moves it.

Each frame gives a cross-spectrum of x and d with the phase transform (PHAT). Their running mean is a template of
the path. Correlating a new frame with the template measures how far the path has moved, whatever its shape. A
Kalman filter turns those measurements into a lag and a drift.
"""

import math
from typing import NamedTuple

import numpy as np

from momentap.stages.alignment.delay import levelled, spectrum, waveform
from momentap.stages.alignment.resample import HALF_WIDTH, interpolate, sinc_table
from momentap.state import Record, Stateful, largest

#: The range of drift that is tracked, in samples a sample.
LEAST_DRIFT, MOST_DRIFT = 2e-6, 1e-3
#: The range of a slip, in samples. The weights absorb a smaller move. A larger one is a jump, which spoils them.
LEAST_SLIP, MOST_SLIP = 0.5, 2.5
#: Samples by which a frame of d ends early, so that x can be interpolated at any lag.
LOOKAHEAD = 2 * HALF_WIDTH

_MATCH, _SURE = 5.0, 7.0  # standard deviations of correlation that show the same path, near by and anywhere
_OCTAVE_MATCH = 3.5  # the same for one octave, once the lag is known
_GATE = 4.0  # standard deviations within which a lag agrees with the prediction, or a drift with zero
_AGREEMENTS = 3  # frames in a row that must agree before the drift's variance is believed
_FINEST = 0.01  # samples; the template of a long response is not steadier than this
_LEAST_TRAVEL = 0.2  # samples; a young template moves this far by itself, so less proves no drift
_MEMORY = 32  # frames in the template: about four seconds
_FIRST_VARIANCE = 3e-4**2  # of the drift: cheap clocks differ by a few hundred ppm
_LAG_NOISE, _DRIFT_NOISE = 1e-6**2, 0.1e-6**2  # process noise in a frame, in (samples a sample)²
_HUGE = 1e30  # bounds the estimate; what a frame adds to a lag this large is lost in rounding


class Estimate(Record):
    lag: float  # of the path at the newest sample, in samples
    drift: float  # in samples a sample
    lag_variance: float
    covariance: float
    drift_variance: float
    frames: int  # in the template
    agreements: int  # frames whose lag was as predicted
    suspected_move: float  # seen once, and not yet believed
    travel: float  # samples that the lag has drifted since the template was started


class Match(NamedTuple):
    lateness: float  # samples by which the path was later than expected
    variance: float
    strength: float  # of the correlation, in standard deviations


class Tracker(Stateful):
    """The lag and drift of one path, in `estimate`."""

    def __init__(self, frame: int, is_complex: bool) -> None:
        self.frame, cycles = frame, np.fft.fftfreq(frame) if is_complex else np.fft.rfftfreq(frame)
        self._omega = (2 * np.pi * cycles).astype(np.float32)
        octave = np.digitize(np.abs(cycles), 2.0 ** np.arange(-6, -1))
        self._octaves = (octave == np.arange(6)[:, None]).astype(np.float32)
        self._window = np.minimum(1, 1.5 * np.hanning(frame + 2)[1:-1]).astype(np.float32)
        self._template = np.zeros(len(cycles), np.complex64)
        self.state = {"template": self._template, "estimate": Estimate.zeros()}
        self.estimate = Estimate.view(self.state["estimate"])
        self.estimate.drift_variance = _FIRST_VARIANCE

    def drift_error(self) -> float:
        """The standard error of the drift."""
        return math.sqrt(self.estimate.drift_variance) if self.estimate.agreements >= _AGREEMENTS else math.inf

    def shows_drift(self) -> bool:
        est = self.estimate
        return abs(est.drift) > max(_GATE * self.drift_error(), LEAST_DRIFT) and abs(est.travel) > _LEAST_TRAVEL

    def is_valid(self) -> bool:
        est, bounded = self.estimate, largest(self.state["estimate"]) <= _HUGE and largest(self._template) <= 2
        return bounded and abs(est.drift) <= MOST_DRIFT and min(est.lag_variance, est.drift_variance, est.frames) >= 0

    def start(self, lag: float) -> None:
        """Forget the path, double the drift's standard error, and expect a new path near this lag."""
        est = self.estimate
        self._template[:] = est.lag_variance = est.covariance = est.suspected_move = est.travel = est.frames = 0
        est.lag, est.drift_variance = lag, min(4 * est.drift_variance, _FIRST_VARIANCE)

    def predict(self) -> None:
        """The Kalman prediction, for one frame."""
        est, n = self.estimate, self.frame
        est.lag, est.travel = est.lag + n * est.drift, est.travel + n * est.drift
        growth = n * (2 * est.covariance + n * (est.drift_variance + _LAG_NOISE))
        est.lag_variance = min(max(est.lag_variance + growth, 0), _HUGE)
        est.covariance = min(est.covariance + n * est.drift_variance, _HUGE)
        est.drift_variance += _DRIFT_NOISE

    def measure(self, x: np.ndarray, d: np.ndarray, lag: float | None = None) -> float | None:
        """Look for the path in the last frame of d, where it is predicted or else near `lag`. x and d end now.

        Returns how far it moved beyond its drift, usually 0, or None if it was not found.
        """
        est, expected = self.estimate, self.estimate.lag
        lag = expected if lag is None else lag
        if (phases := self._phat(x, d, lag)) is None:
            return None
        if (match := self._match(phases)) is None:
            # A young template may be made of a pause, which nothing will ever match.
            if est.frames < 2 and lag == expected:
                self._template += 0.5 * (phases - self._template)
                est.lag_variance = est.covariance = 0.0
            return None
        move, variance = lag + match.lateness - expected, est.lag_variance + match.variance
        if move * move < _GATE**2 * variance:
            self._correct(move, variance)
            est.agreements, move = est.agreements + 1, 0.0
        elif not self._confirmed(move, match, abs(lag - expected) > self.frame / 8):
            return None
        else:
            # A move is no drift, though a run of them means that the drift is wrong.
            est.lag, est.lag_variance, est.covariance = expected + move, match.variance, 0.0
            est.drift_variance = min(4 * est.drift_variance, _FIRST_VARIANCE)
            est.agreements *= est.agreements >= _AGREEMENTS
        est.frames, est.suspected_move = min(est.frames + 1, _MEMORY), 0.0
        share = np.float32(1 / min(est.frames + 1, _MEMORY))
        self._template += share * (phases * self._phase_ramp(est.lag - lag) - self._template)
        return move

    def _phat(self, x: np.ndarray, d: np.ndarray, lag: float) -> np.ndarray | None:
        """The unit-size cross-spectrum of d's last frame and x as it was `lag` earlier, if x reaches that far."""
        n, pace = self.frame, 1 - self.estimate.drift
        origin = len(x) - lag - (LOOKAHEAD + n) * pace
        if not HALF_WIDTH <= origin < len(x) - HALF_WIDTH - 1 - n * pace:
            return None
        pair = np.empty((2, n), x.dtype)
        interpolate(x[None], origin, pace, 0, sinc_table(x.dtype), pair[0, :, None])
        pair[1] = d[-LOOKAHEAD - n : -LOOKAHEAD]
        of_x, of_d = spectrum(levelled(pair) * self._window, n)
        size = np.abs(cross := of_d * of_x.conj())
        # The floor keeps down the bands that hold nothing but the window's leakage.
        return np.asarray(cross * (1 / (size + (1e-5 * size.mean() + 1e-20))))

    def _match(self, phases: np.ndarray) -> Match | None:
        """Correlate a frame with the template. Returns None if the two match at no lag."""
        n, omega, product = self.frame, self._omega, phases * self._template.conj()
        correlation = waveform(product, n).real
        best, lateness = int(correlation.argmax()), 0.0
        strength = float(correlation[best]) / math.sqrt(float(correlation @ correlation) / n + 1e-30)
        if strength >= _MATCH:
            before, peak, after = correlation[best - 1], correlation[best], correlation[(best + 1) % n]
            vertex = float((after - before) / (4 * peak - 2 * (before + after) + 1e-20))
            lateness = (best + n // 2) % n - n // 2 + vertex
            product *= self._phase_ramp(lateness)
        # One Newton step from there, whose terms' scatter gives the variance. The high bins count most, and are
        # often only noise, so an octave takes part only if it matches by itself.
        real, imag = product.real, product.imag
        sums, spreads = self._octaves @ real, np.sqrt(self._octaves @ (real * real + imag * imag) / 2)
        if strength < _MATCH and not (sums > _MATCH * spreads).any():
            return None
        used = ((sums > _OCTAVE_MATCH * spreads) @ self._octaves) * omega
        curvature, slopes = float((real * used) @ omega), imag * used
        if not curvature > 0:
            return Match(lateness, n / 64, strength)
        newton, quarter_cycle = -float(slopes.sum()) / curvature, 1.5 / float(np.abs(used).max())
        variance = 4 * float(slopes @ slopes) / curvature**2 + _FINEST**2
        return Match(lateness + min(max(newton, -quarter_cycle), quarter_cycle), variance, strength)

    def _confirmed(self, move: float, match: Match, searched: bool) -> bool:
        """Whether to believe a move. Voiced speech can match weakly anywhere, so two frames must then show the same."""
        suspected, self.estimate.suspected_move = self.estimate.suspected_move, move
        if searched:
            return match.strength > _SURE
        at_once = match.strength > 2 * _SURE and self.estimate.agreements >= _AGREEMENTS
        return at_once or abs(move) < LEAST_SLIP or abs(move - suspected) < min(0.6 * abs(move), 2)

    def _correct(self, innovation: float, variance: float) -> None:
        """The Kalman update, for a measured lag."""
        est = self.estimate
        lag_gain, drift_gain = est.lag_variance / variance, est.covariance / variance
        est.lag, est.travel = est.lag + lag_gain * innovation, est.travel + lag_gain * innovation
        est.drift = min(max(est.drift + drift_gain * innovation, -MOST_DRIFT), MOST_DRIFT)
        est.drift_variance = max(est.drift_variance - drift_gain * est.covariance, 0.0)
        est.covariance, est.lag_variance = est.covariance * (1 - lag_gain), est.lag_variance * (1 - lag_gain)

    def _phase_ramp(self, samples: float) -> np.ndarray:
        """The factors that advance a spectrum by this many samples."""
        angle, ramp = self._omega * np.float32(samples), np.empty(len(self._omega), np.complex64)
        ramp.real, ramp.imag = np.cos(angle), np.sin(angle)
        return ramp
