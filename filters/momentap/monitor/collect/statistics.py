"""The running statistics: everything that the monitor remembers, and nothing that it concludes.

A *probe* tries the filter's earlier weights w on a few regressors u. Probes are summed into nested *windows*, which
all end now. w̄ is a window's mean of w, and the *normalised step* is μ_eff ‖u‖². Vectors are in *regressor order*, as
in the sample buffer: oldest sample first, inputs side by side.
"""

import math
from functools import cache
from typing import NamedTuple, TypeVar, cast

import numpy as np

from momentap.state import Record

WINDOWS = 4
#: Rows of `Statistics.windows` after the open ones: the oldest as it was at the last selection, and an empty one.
BASELINE, EMPTY = WINDOWS, WINDOWS + 1
#: The row of `Statistics.offsets` after those of the windows: for a running mean over a share of a time constant.
RECENT = WINDOWS
REGRESSORS = 8  # in a probe
PROBE_GAP = 256  # samples between probes, which bounds their cost
#: After this many samples the sums are sure enough for half as many probes, and on steady signals for a quarter.
MATURE = 1 << 18
FRAME = 256  # samples in a frame, and so bins in a spectrum
TAIL = 32  # samples past the last tap at which a frame of x is taken, to show a response that is too long
BUCKETS, POINTS = 8, 128  # stretches in the recent powers, and in the history
SMALL = 32  # weights, up to which whole matrices are cheap enough to keep
HUGE = 1e130  # A power above this is divergence, and is left out so that sums of its square stay finite.
STEADY = 0.02  # the non-stationarity below which formulas hold; music has more
_BURSTY = 0.12  # the non-stationarity that speech exceeds, and a steady signal only if its band is very narrow
_FIRST_SELECTION = 8  # strides after a start, by when the first window has a few probes
_Kind = TypeVar("_Kind", bound=Record)


class Progress(Record):
    """Counters and running means. Times are in strides."""

    now: float
    start: float  # when the present settings, or the present system, took over
    time_constants: float  # since `start`
    adapted: float  # samples for which the step was not zero
    adapted_at_change: float
    last_adapted: float
    last_probe: float
    pending_strides: float  # strides that no probe stands for yet, and the sum of their powers of x
    pending_input: float
    next_probe: float
    next_selection: float
    selection_due: float  # the value that `time_constants` must also reach first
    settled: float
    changed: float  # `start`, if that was because the system moved; else 0
    last_change: float
    last_drift: float  # when the system was last seen to have moved gradually
    exposure: float  # time constants since the system last changed, and the sum of x's power over those samples
    input_energy: float
    direction_cusum: float  # the two tests in `change`
    gain_cusum: float
    last_error: float  # power of e in the last stride, and its running mean
    mean_error: float
    usual_error: float  # a slower mean, which stands still while a change is suspected
    peak_desired: float
    fast_input: float  # running means of x's power, and the mean square of their contrast: 0 to 1
    slow_input: float
    nonstationarity: float
    step: float  # at the last probe
    next_frame: float
    frame_fill: float  # samples in the unfinished frame
    tail_frames: float  # how many frames `tail_phase` in effect averages
    next_bucket: float
    point_strides: float  # strides to a point of the history
    colour: float  # tr S/(σ² tr R) in recent frames, and the weight of those
    colour_weight: float
    narrowness: float  # the mean over recent frames of the sum of squares of x's spectrum, which sums to 1
    selected_colour: float  # `colour` at the last selection: in between, it depends on how frames were batched
    requested_step: float  # the normalised step that steering asks for, and its correction to theory
    trim: float
    fitting: float  # whether `truth` holds the fit, and when that next learns
    next_fit: float
    fit_energy: float  # the total that `fit_powers` is normalised by
    fit_error: float  # running means of the probes' errors, for the fit and for w
    rival_error: float
    span_excess: float  # a window's `excess` and `residual`, for the oldest mean and for `truth`, over a twin's episode
    span_residual: float
    span_true_excess: float
    span_true_residual: float
    known: float  # whether true weights were given
    excitation_weight: float  # the total that `excitation` is normalised by
    probes: float
    breakdown_probes: float  # probes in `variance`, `powers` and `products`
    breakdown_distance: float  # the total that `variance` is normalised by


class Powers(Record):
    """Mean squares of x, d and e, summed over some strides."""

    strides: float
    input: float
    desired: float
    error: float


class Probe(Powers):
    """Means over one probe's regressors. Its error is |d - u·w|², and its input is summed over all its strides."""

    live_error: float  # |e|², of the weights that really met u
    energy: float  # ‖u‖²
    normalised_step: float
    gradient_noise: float  # μ_eff² ‖u‖², which a window multiplies by the error


class Window(Probe):
    """Sums over probes, each weighted by the strides that it stands for."""

    start: float
    time_constants: float
    strides_squares: float
    spread: float  # |u·(w - w̄)|², in Welford's form, so that it is exact for the final w̄
    spread_squares: float
    distance: float  # ‖w - w̄‖², likewise
    excess: float  # |y - u·w̄|², likewise: the spread of the weights that really met u
    excess_squares: float
    lag: float  # what `probe.lag_score` sums, and the share of the lag that this shows
    lag_squares: float
    lag_share: float
    residual: float  # |d - u·w̄|²
    true_spread: float  # the same four about the true weights
    true_excess: float
    true_distance: float
    true_residual: float
    error_squares: float
    gain_squares: float  # (residual - error)²
    requested_step: float
    frames: float
    input_power: float  # totals that the window's two spectra are normalised by
    noise_power: float


class Point(Record):
    """Sums over one stretch of the history."""

    desired: float
    error: float
    spread: float
    residual: float
    strides: float  # that probes stand for
    coloured_step: float  # normalised step times colour, to which the prediction is proportional


class Traits(Record):
    """What compiled code knows of the configuration."""

    momentum_gain: float  # 1/(1 - γ)
    rate_per_normalised_step: float  # an average mode's rate of decay is linear in these two steps,
    rate_per_step: float
    rate_observed: float  # or else is inferred from how far the weights move
    fastest_rate: float
    rounding: float  # below this share of d's power, the error is rounding
    notice: float  # samples for which a change is reported, however fast the filter recovers
    is_real: float
    automatic: float  # whether the filter chooses its own step, which may then keep falling
    fits: float  # whether the weights may have a bias for the fit to find, as those of RLS do not
    frame_spacing: float  # in the long run, one possible frame in this many is taken


class Statistics(NamedTuple):
    """The monitor's arrays, in a form that compiled code can take."""

    progress: np.ndarray
    windows: np.ndarray  # the oldest first
    buckets: np.ndarray  # recent `Powers`, the newest first
    history: np.ndarray
    last: np.ndarray  # w
    offsets: np.ndarray  # w - w̄ for each window, and for RECENT; being differences, they need only single precision
    truth: np.ndarray  # the true weights if they were given, and else the fit
    fit_powers: np.ndarray  # the spectrum of x over the fit's memory, in the FFT's order; empty if there can be no fit
    variance: np.ndarray  # the breakdown: shares of the oldest window's totals for each weight, and for each input
    powers: np.ndarray
    products: np.ndarray  # of a small filter: outer products of w - w̄ and, with several inputs, of u
    spectra: np.ndarray  # each window's spectra of x and of the noise, summing to 1, in the FFT's order
    excitation: np.ndarray  # the spectrum of x since the system last changed, likewise
    tail_phase: np.ndarray  # mean phase between the noise and x from past the last tap: real and imaginary parts
    noise_frame: np.ndarray

    def mean(self, window: int) -> np.ndarray:
        """A window's w̄."""
        return np.asarray(self.last - self.offsets[window])

    def restart(self, changed: bool = False) -> None:
        """Start all windows anew, because what they hold is no longer true of the filter."""
        progress = Progress.view(self.progress)
        progress.start = progress.next_bucket = progress.next_probe = now = progress.now
        progress.next_frame, progress.next_selection = min(progress.next_frame, now), now + _FIRST_SELECTION
        progress.time_constants = progress.selection_due = progress.settled = progress.changed = 0
        progress.direction_cusum = progress.gain_cusum = progress.tail_frames = progress.last_drift = 0
        progress.pending_strides = progress.pending_input = 0
        if changed:
            progress.changed = progress.last_change = now
            progress.adapted_at_change = progress.adapted
            progress.fitting = progress.exposure = progress.input_energy = progress.excitation_weight = 0
        self.windows.view(np.float64)[:] = self.spectra[:] = self.offsets[:] = 0
        self.windows["start"][:EMPTY] = now
        self.clear_breakdown()

    def clear_breakdown(self) -> None:
        progress = Progress.view(self.progress)
        progress.breakdown_probes = progress.breakdown_distance = 0
        self.variance[:] = self.powers[:] = self.products[:] = 0

    def halve_history(self) -> None:
        """Make room by joining the points in pairs."""
        points = self.history.view(np.float64).reshape(POINTS, -1)
        points[: POINTS // 2], points[POINTS // 2 :] = points[::2] + points[1::2], 0
        self.progress["point_strides"] *= 2


def new_statistics(size: int, inputs: int, dtype: np.dtype, fit_points: int = 0) -> Statistics:
    progress, side = Progress.zeros(), size if size <= SMALL else 0
    fields = Progress.view(progress)
    fields.point_strides = fields.colour = fields.selected_colour = fields.trim = 1
    fields.next_selection = _FIRST_SELECTION
    return Statistics(
        progress=progress,
        windows=Window.zeros(EMPTY + 1),
        buckets=Powers.zeros(BUCKETS),
        history=Point.zeros(POINTS),
        last=np.zeros(size, dtype),
        offsets=np.zeros((RECENT + 1, size), np.complex64 if dtype.kind == "c" else np.float32),
        truth=np.zeros(size, dtype),
        fit_powers=np.zeros(fit_points, np.float32),
        variance=np.zeros(size, np.float32),
        powers=np.zeros(inputs),
        products=np.zeros((1 + (inputs > 1), side, side)),
        spectra=np.zeros((WINDOWS, 2, FRAME), np.float32),
        excitation=np.zeros(FRAME, np.float32),
        tail_phase=np.zeros((2, FRAME), np.float32),
        noise_frame=np.zeros(FRAME, dtype),
    )


class _Reading:
    """Takes each field from a vector when it is first asked for, since most never are."""

    def __init__(self, places: dict[str, int], values: np.ndarray) -> None:
        self._places, self._values = places, values

    def __getattr__(self, name: str) -> np.float64:
        vars(self)[name] = value = self._values[self._places[name]]
        return cast(np.float64, value)


@cache
def _places(kind: type[Record]) -> dict[str, int]:
    return {name: place for place, name in enumerate(kind.dtype.names or ())}


def read(kind: type[_Kind], values: np.ndarray) -> _Kind:
    """A copy of one record as NumPy scalars, which overflow and divide by zero without raising."""
    return cast(_Kind, _Reading(_places(kind), np.frombuffer(values.tobytes())))


def regressor_order(weights: np.ndarray) -> np.ndarray:
    """(inputs, taps) weights as a vector."""
    return weights.T[::-1].ravel()


def tap_order(vectors: np.ndarray, inputs: int) -> np.ndarray:
    """A view of vectors as (inputs, taps) each."""
    return vectors.reshape(*vectors.shape[:-1], -1, inputs)[..., ::-1, :].swapaxes(-1, -2)


def is_bursty(progress: Progress) -> bool:
    return progress.nonstationarity > _BURSTY


def probe_count(window: Window) -> float:
    """The effective sample size: how many probes of equal weight the window is worth."""
    return window.strides**2 / window.strides_squares


def visible_share(window: Window) -> float:
    """The share of an average mode's variance that shows as spread: the window's own mean absorbs the rest."""
    length = max(window.time_constants, 1e-4)
    absorbed = 2 * (length + math.expm1(-length)) / length**2
    return max(1 - max(absorbed, 1 / probe_count(window)), 1e-4)


def tracking_score(window: Window) -> float:
    """By how many standard errors w has less error than w̄. In a steady state it has more."""
    return (window.residual - window.error) / math.sqrt(window.gain_squares + 1e-300)


def lag_score(window: Window) -> float:
    """By how many standard errors the weights are seen to be on their way somewhere."""
    return window.lag / math.sqrt(window.lag_squares + 1e-300)


def decay_rate(window: Window, stride: int) -> float:
    """Of an average mode: the inverse of its time constant in samples."""
    return window.time_constants / (window.strides * stride)
