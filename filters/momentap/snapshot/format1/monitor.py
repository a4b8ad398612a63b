"""The monitor of format 1: records as bare vectors, weights oldest tap first, and spectra in an FFT's order."""

import numpy as np

from momentap.config import Config
from momentap.snapshot.format1.records import named
from momentap.state import State

# Each record's columns, by their names in format 2. A dash marks one that nothing read.
_PROGRESS = """now start time_constants adapted adapted_at_change last_adapted last_probe pending_strides pending_input
    next_probe next_selection selection_due settled changed last_change direction_cusum gain_cusum last_error mean_error
    peak_desired fast_input slow_input nonstationarity step next_frame frame_fill - tail_frames next_bucket
    point_strides colour colour_weight selected_colour requested_step trim known probes breakdown_probes"""
_WINDOW = """start time_constants strides strides_squares spread spread_squares distance true_spread true_distance
    true_residual error error_squares residual gain_squares desired input energy - normalised_step gradient_noise
    requested_step frames input_power noise_power"""
_BUCKET = "strides input desired error"
_POINT = "desired error spread residual strides coloured_step"
#: Where a transform of radices 8, 8 and 4 left each of the 256 bins.
_PLACES = np.arange(256).reshape(8, 8, 4).T.ravel()


def migrate(config: Config, position: int, old: State) -> State:
    def records(name: str, columns: str) -> np.ndarray:
        return named(old[name], [None if column == "-" else column for column in columns.split()])

    order = np.arange(config.size).reshape(config.taps, config.inputs)[::-1].T
    windows, products = records("windows", _WINDOW), old["products"]
    new = {name: old[name][..., order] for name in ("means", "last", "truth", "variance")} | {
        "progress": records("ledger", _PROGRESS),
        "windows": windows[:4],
        "baseline": windows[4:5],
        "buckets": records("buckets", _BUCKET),
        "history": records("history", _POINT),
        "powers": old["powers"],
        "products": products[:, order][..., order] if products.size else products,
        "spectra": old["spectra"][..., _PLACES],
        "tail_phase": old["echoes"][..., _PLACES],
        "noise_frame": old["residual"],
    }
    if config.taps > 1 and not config.align and config.reference is None:
        new |= {name: old[name] for name in ("timing.last", "timing.count")}
        new["timing.bits"] = np.roll(old["timing.bits"], -int(old["timing.count"].item()), axis=1)
    return new
