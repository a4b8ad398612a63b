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
    windows, products, progress = records("windows", _WINDOW), old["products"], records("ledger", _PROGRESS)
    # Format 1 tried only the earlier weights, so their sums stand in for those of the weights that met each sample.
    copies = {
        "excess": "spread",
        "excess_squares": "spread_squares",
        "true_excess": "true_spread",
        "live_error": "error",
    }
    windows = _extended(windows, {name: windows[source] for name, source in copies.items()})
    distance, oldest = old["variance"].sum(), windows[0]
    stride, known = min(max(32, 1 << (config.size - 1).bit_length()), 2048), bool(progress["known"][0])
    since_change = {"exposure": progress["time_constants"], "input_energy": oldest["input"] * stride}
    more = {"excitation_weight": oldest["input_power"], "usual_error": progress["mean_error"]}
    offsets = np.concatenate([old["last"] - old["means"], np.zeros_like(old["means"][:1])])
    offsets = np.where(abs(offsets) < 1e37, offsets, 0).astype(np.complex64 if config.is_complex else np.float32)
    places = _PLACES if config.is_complex else _PLACES[:129]
    return {
        "progress": _extended(progress, since_change | more | {"breakdown_distance": distance}),
        "windows": windows[:4],
        "baseline": windows[4:5],
        "buckets": records("buckets", _BUCKET),
        "history": records("history", _POINT)[: int(-(-progress["now"][0] // max(progress["point_strides"][0], 1)))],
        "last": old["last"][order],
        "offsets": offsets[..., order],
        "truth": old["truth"][order][: config.inputs * known],
        "variance": (old["variance"] / (distance or 1)).astype(np.float32)[order],
        "powers": old["powers"],
        "products": products[:, order][..., order] if products.size else products,
        "spectra": old["spectra"][..., places],
        "excitation": old["spectra"][0, 0, places],
        "tail_phase": old["echoes"][..., places],
        "noise_frame": old["residual"][: int(progress["frame_fill"][0])],
    }


def _extended(records: np.ndarray, columns: dict[str, np.ndarray]) -> np.ndarray:
    names = list(records.dtype.names or ())
    whole = np.zeros(len(records), [(name, np.float64) for name in (*names, *columns)])
    whole[names] = records
    for name, column in columns.items():
        whole[name] = column
    return whole
