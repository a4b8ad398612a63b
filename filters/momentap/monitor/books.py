"""Everything that the monitor remembers, and nothing that it concludes.

The filter's weights are sampled at *visits*, and the visits are summed into a few nested *windows* that all
end now and start at different times. The oldest window that holds no transient gives the figures.

Vectors are in the order in which a regressor lies on the tape: oldest sample first, inputs side by side.
"""

import numpy as np

from momentap.errors import InputError
from momentap.state import State, Stateful

WINDOWS = 4
#: Regressors that a visit tries the weights on.
PROBES = 8
#: Samples in a frame, and so bins in a spectrum.
FRAME = 256
#: A frame of x is taken this many samples further back than the last tap, to show a response that goes on.
BEYOND = 32
BUCKETS = 8
POINTS = 128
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
    "moved",  # when the filter was last seen adapting
    "visited",
    "next_visit",
    "next_review",
    "review_clock",
    "settled",
    "changed",  # when the system was last seen to move; 0 for never
    "turning",  # two running tests that the weights are leaving their mean for better ones
    "gaining",
    "last_error",  # power of e in the last stride, and its running mean
    "usual_error",
    "peak_desired",
    "step",  # the step in force at the last visit
    "next_frame",
    "filled",  # samples in the unfinished frame
    "frames",
    "echo_frames",  # how many frames `echoes` in effect averages
    "next_bucket",
    "span",  # strides to a point of the history
    "colour",  # tr S/(σ² tr R) at the last review
    "steering",
    "known",  # whether `truth` was given
    "visits",
    "shaped",  # visits in `variance` and `products`
)

#: Sums over visits, each weighted by the strides since the visit before. u is a probe, w the weights of the
#: visit before, and w̄ the window's mean of those.
WINDOW = _record(
    "born",
    "born_clock",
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
    "energy",  # ‖u‖²
    "energy_squares",
    "load",  # μ_eff ‖u‖²
    "drive",  # μ_eff² ‖u‖² times the error
    "frames",
    "input_power",  # totals that the window's two spectra are normalised by
    "noise_power",
)

#: Powers summed over a stretch of strides.
BUCKET = _record("strides", "input", "desired", "error")
POINT = _record("desired", "error", "excess", "noise", "weight", "level")


class Books(Stateful):
    """The monitor's arrays. The records are views of plain arrays, which is what `state` holds."""

    def __init__(self, size: int, inputs: int, dtype: np.dtype) -> None:
        self.state: State = {}
        self.ledgers = self._records("ledger", LEDGER, 1)
        self.ledger = self.ledgers[0]
        self.windows = self._records("windows", WINDOW, WINDOWS)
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
        self.ledger["span"] = self.ledger["colour"] = 1

    def _array(self, name: str, shape: int | tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
        self.state[name] = np.zeros(shape, dtype)
        return self.state[name]

    def _records(self, name: str, record: np.dtype, count: int) -> np.ndarray:
        return self._array(name, (count, len(record)), np.float64).view(record)[:, 0]

    def check(self, stride: int) -> None:
        """Refuse stored values that compiled code would index with."""
        ledger = self.ledger
        if not (
            0 <= ledger["now"] < ledger["span"] * POINTS < 2**62
            and ledger["now"] % 1 == ledger["span"] % 1 == 0
            and ledger["filled"] in range(0, FRAME, min(stride, FRAME))
        ):
            raise InputError("the snapshot's monitor is inconsistent")

    def copy_window(self, source: int, target: int) -> None:
        for array in (self.state["windows"], self.means, self.spectra):
            array[target] = array[source]

    def open_window(self, index: int) -> None:
        self.state["windows"][index] = self.spectra[index] = 0
        self.means[index] = self.last
        window = self.windows[index]
        window["born"], window["born_clock"] = self.ledger["now"], self.ledger["clock"]

    def forget_shapes(self) -> None:
        self.ledger["shaped"] = self.variance[:] = self.powers[:] = self.products[:] = 0

    def halve_history(self) -> None:
        """Make room by joining the points in pairs."""
        points = self.state["history"]
        points[: POINTS // 2] = points[::2] + points[1::2]
        points[POINTS // 2 :] = 0
        self.ledger["span"] *= 2
