"""The running statistics as a snapshot holds them: vectors as (inputs, taps), and nothing that is not in use."""

import numpy as np

from momentap.config import Config
from momentap.errors import InputError
from momentap.jit import fft
from momentap.monitor.collect import spectra
from momentap.monitor.collect.statistics import BASELINE, EMPTY, FRAME, POINTS, Progress, Statistics, tap_order
from momentap.state import State, copy_into, require_finite

_SPECTRA = ("spectra", "excitation", "tail_phase")


def logical(stats: Statistics, config: Config) -> State:
    """Views of the statistics, but for the spectra, which are copies."""
    progress, inputs = Progress.view(stats.progress), config.inputs
    views = stats._asdict() | {"windows": stats.windows[:BASELINE], "baseline": stats.windows[BASELINE:EMPTY]}
    views |= {name: tap_order(views[name], inputs) for name in ("last", "offsets", "truth", "variance")}
    views |= {name: spectra.packed(views[name], not config.is_complex) for name in _SPECTRA}
    if stats.products.size:
        rows = tap_order(stats.products.swapaxes(1, 2), inputs)
        views["products"] = tap_order(np.moveaxis(rows, 1, -1), inputs)
    views["truth"] = views["truth"][: inputs * bool(progress.known or progress.fitting)]
    views["fit_powers"] = stats.fit_powers[_fit_places(stats)]
    views["history"] = stats.history[: int(-(-progress.now // progress.point_strides))]
    views["noise_frame"] = stats.noise_frame[: int(progress.frame_fill)]
    return views


def _fit_places(stats: Statistics) -> np.ndarray:
    return fft.places(len(stats.fit_powers)) if stats.progress["fitting"].item() else np.zeros(0, int)


def restore(stats: Statistics, config: Config, stored: State) -> None:
    require_finite(stored)
    copy_into({"progress": stats.progress}, {name: stored[name] for name in stored.keys() & {"progress"}})
    progress = Progress.view(stats.progress)
    if not (  # Compiled code indexes with these.
        0 <= progress.now < progress.point_strides * POINTS < 2**62
        and progress.now % 1 == progress.point_strides % 1 == 0
        and min(progress.colour, progress.trim) > 0
        and 0 <= progress.start <= progress.now
        and min(progress.excitation_weight, progress.breakdown_distance, progress.exposure, progress.input_energy) >= 0
        and progress.fitting in (0, len(stats.fit_powers) > 0)
        and progress.fit_energy >= 0
        and progress.frame_fill in range(0, FRAME, min(config.sizes.stride, FRAME))
    ):
        raise InputError("the snapshot's monitor is inconsistent")
    copy_into(logical(stats, config), stored)
    stats.fit_powers[_fit_places(stats)] = stored["fit_powers"]
    for name in _SPECTRA:
        spectra.unpack(stored[name], getattr(stats, name), odd=name == "tail_phase")
