"""Everything that the monitor remembers, and nothing that it concludes.

The filter's weights are sampled at *visits*, and the visits are summed into a few nested *windows* that all
end now and start at different times. The oldest window that holds no transient gives the figures.

Vectors are in the order in which a regressor lies on the buffer: oldest sample first, inputs side by side.
"""

from typing import Any

import numpy as np

from momentap.errors import InputError
from momentap.state import State, Stateful

#: A record as NumPy scalars, which overflow and divide by zero without raising.
Sums = dict[str, Any]

WINDOWS = 4
#: Regressors that a visit tries the weights on.
PROBES = 8
#: Samples in a frame, and so bins in a spectrum.
FRAME = 256
#: A frame of x is taken this many samples further back than the last tap, to show a response that goes on.
BEYOND = 32
BUCKETS = 8
POINTS = 128
#: Above this `unrest`, x comes in bursts as speech does. Stationary signals stay below unless they are very narrow.
RESTLESS = 0.12
#: Filters of up to this many weights also keep whole matrices.
SMALL = 32


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.float64) for name in names])


#: Times are in strides, apart from the clocks, which count time constants.
LEDGER = _record(
    "now",
    "began",  # when the present settings, or the present system, took over
    "clock",
    "adapted",  # samples for which the step was not zero
    "adapted_before",  # the same, at the last change
    "moved",  # when the filter was last seen adapting
    "visited",
    "skipped",  # strides that no visit stands for yet, and the sum of their powers of x
    "skipped_input",
    "next_visit",
    "next_review",
    "review_clock",
    "settled",
    "changed",  # `began`, if that was because the system moved; else 0
    "last_change",
    "turning",  # two running tests that the weights are leaving their mean for better ones
    "gaining",
    "last_error",  # power of e in the last stride, and its running mean
    "usual_error",
    "peak_desired",
    "fast_input",  # running means of x's power, and how far apart they have been of late: 0 to 1
    "slow_input",
    "unrest",
    "step",  # the step in force at the last visit
    "next_frame",
    "filled",  # samples in the unfinished frame
    "frames",
    "echo_frames",  # how many frames `echoes` in effect averages
    "next_bucket",
    "span",  # strides to a point of the history
    "colour",  # tr S/(σ² tr R) in recent frames, and the weight of those
    "colour_weight",
    "reviewed_colour",  # `colour` at the last review: in between, it depends on when frames were handed over
    "command",  # the load that steering has asked for, and its correction to theory
    "trim",
    "known",  # whether `truth` was given
    "visits",
    "shaped",  # visits in `variance` and `products`
)

#: Sums over visits, each weighted by the strides that it stands for. u is a probe, w the weights of the
#: visit before, and w̄ the window's mean of those.
WINDOW = _record(
    "born",
    "length",  # in time constants
    "weight",
    "weight_squares",
    "spread",  # |u·(w - w̄)|², in Welford's form, so that it is exact for the final w̄
    "spread_squares",
    "distance",  # ‖w - w̄‖², likewise
    "excess",  # the same two about the true weights, and the error that those leave
    "true_distance",
    "true_error",
    "error",  # |d - u·w|²
    "error_squares",
    "miss",  # |d - u·w̄|²
    "gain_squares",  # (miss - error)²
    "desired",
    "input",  # the power of x, from every stride and not only those visited
    "energy",  # ‖u‖²
    "energy_squares",
    "load",  # μ_eff ‖u‖²
    "drive",  # μ_eff² ‖u‖² times the error
    "command",
    "frames",
    "input_power",  # totals that the window's two spectra are normalised by
    "noise_power",
)

#: Powers summed over a stretch of strides.
BUCKET = _record("strides", "input", "desired", "error")
POINT = _record("desired", "error", "excess", "noise", "weight", "level")

#: What compiled code knows of the configuration.
TRAITS = _record(
    "gain",  # 1/(1 - γ)
    "per_load",  # an average mode's rate of decay is a linear form in the load and the step, or else is observed
    "per_step",
    "observed",
    "fastest",
    "floor",  # below this share of d's power, the error is rounding
    "notice",  # samples for which a change stays on show, however fast the filter recovers
    "sparsest",  # in the long run, one possible frame in this many is taken
)


def sums(record: np.dtype, values: np.ndarray) -> Sums:
    return dict(zip(record.names or (), values, strict=True))


def as_vector(weights: np.ndarray) -> np.ndarray:
    """(inputs, taps) weights in the books' order."""
    return weights.T[::-1].ravel()


class Books(Stateful):
    """The monitor's arrays. The records are views of plain arrays, which is what `state` holds."""

    def __init__(self, size: int, inputs: int, dtype: np.dtype) -> None:
        self.state: State = {}
        self.ledgers = self._records("ledger", LEDGER, 1)
        self.ledger = self.ledgers[0]
        #: The oldest first. Then come the oldest as it was at the last review, and an empty one.
        self.windows = self._records("windows", WINDOW, WINDOWS + 2)
        #: The newest first.
        self.buckets = self._records("buckets", BUCKET, BUCKETS)
        self.history = self._records("history", POINT, POINTS)
        self.means = self._array("means", (WINDOWS, size), np.promote_types(dtype, np.float64))
        self.last = self._array("last", size, dtype)
        self.truth = self._array("truth", size, dtype)
        #: Sums that only say how the oldest window's totals are shared out: over weights, and over inputs.
        self.variance = self._array("variance", size, np.float64)
        self.powers = self._array("powers", inputs, np.float64)
        side = size if size <= SMALL else 0
        self.products = self._array("products", (1 + (inputs > 1), side, side), np.float64)
        #: Each window's spectra of x and of the noise, summing to 1, in the FFT's own order.
        self.spectra = self._array("spectra", (WINDOWS, 2, FRAME), np.float32)
        #: The mean phase between the noise and x from beyond the last tap, as real and imaginary parts.
        self.echoes = self._array("echoes", (2, FRAME), np.float32)
        self.residual = self._array("residual", FRAME, dtype)
        self.ledger["span"] = self.ledger["colour"] = self.ledger["reviewed_colour"] = self.ledger["trim"] = 1

    def _array(self, name: str, shape: int | tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
        self.state[name] = np.zeros(shape, dtype)
        return self.state[name]

    def _records(self, name: str, record: np.dtype, count: int) -> np.ndarray:
        return self._array(name, (count, record.itemsize // 8), np.float64).view(record)[:, 0]

    def check(self, stride: int) -> None:
        """Refuse stored values that compiled code would index with."""
        ledger = self.ledger
        if not (
            0 <= ledger["now"] < ledger["span"] * POINTS < 2**62
            and ledger["now"] % 1 == ledger["span"] % 1 == 0
            and min(ledger["colour"], ledger["trim"]) > 0
            and ledger["filled"] in range(0, FRAME, min(stride, FRAME))
        ):
            raise InputError("the snapshot's monitor is inconsistent")

    def begin(self, changed: bool = False) -> None:
        """Start all windows anew, because what they hold is no longer true of the filter."""
        ledger, now = self.ledger, self.ledger["now"]
        ledger["began"] = ledger["next_bucket"] = ledger["next_visit"] = now
        ledger["next_frame"], ledger["next_review"] = min(ledger["next_frame"], now), now + 8
        for name in ("clock", "review_clock", "settled", "turning", "gaining", "changed", "echo_frames"):
            ledger[name] = 0
        ledger["skipped"] = ledger["skipped_input"] = 0
        if changed:
            ledger["changed"] = ledger["last_change"] = now
            ledger["adapted_before"] = ledger["adapted"]
        self.state["windows"][:] = self.spectra[:] = 0
        self.windows["born"], self.means[:] = now, self.last
        self.forget_shapes()

    def forget_shapes(self) -> None:
        self.ledger["shaped"] = self.variance[:] = self.powers[:] = self.products[:] = 0

    def halve_history(self) -> None:
        """Make room by joining the points in pairs."""
        points = self.state["history"]
        points[: POINTS // 2] = points[::2] + points[1::2]
        points[POINTS // 2 :] = 0
        self.ledger["span"] *= 2
