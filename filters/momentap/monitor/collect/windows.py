"""Window selection: windows that hold a transient are dropped, and a new one is opened.

Selections come a time constant apart at first and then ever more rarely, so their cost fades and the oldest
window soon covers nearly all of the steady part of the stream.
"""

import math

import numpy as np

from momentap.jit.compile import kernel
from momentap.monitor.collect import statistics
from momentap.monitor.collect.statistics import FRAME, WINDOWS, Progress, Statistics, Window, visible_share

#: The oldest window is retired when it is this long, in time constants and in samples, so that figures stay current.
_HORIZON, _HORIZON_SAMPLES = 1000, 1 << 19
_SHORTEST_GAP, _LONGEST_GAP = 256, 32768  # samples between selections: cheap, yet soon after a transient
YOUNGEST = WINDOWS - 1


def _make_room(progress: Progress, windows: np.ndarray, offsets: np.ndarray, spectra: np.ndarray, first: int) -> None:
    """Free the last row: drop the windows before `first`, or else the one whose neighbours start closest."""
    spare, least = first - 1, math.inf
    for index in range(1, WINDOWS if first == 0 else 0):
        after = windows[index + 1].start if index < YOUNGEST else progress.now
        gap = (after - progress.start) / (windows[index - 1].start - progress.start + 1)
        gap = 0.0 if windows[index].start == windows[index - 1].start else gap
        if gap < least:
            spare, least = index, gap
    for target in range(YOUNGEST):
        source = max(target + (target >= spare or first > 0), first)
        if source != target:
            windows[target] = windows[source]
            for j in range(offsets.shape[1]):
                offsets[target, j] = offsets[source, j]
            for j in range(FRAME):
                spectra[target, 0, j], spectra[target, 1, j] = spectra[source, 0, j], spectra[source, 1, j]


def _scatter(spectra: np.ndarray) -> float:
    """How many times more the spread scatters than with white noise, because slow modes hold more of it."""
    mean = square = 0.0
    for j in range(FRAME):
        mean += spectra[0, j] * spectra[1, j]
        square += spectra[0, j] * spectra[1, j] ** 2
    return math.sqrt(min(max(square / mean**2, 1.0), 30.0)) if mean > 0 else 1.0


def _head_differs(older: Window, younger: Window, scatter: float) -> int:
    """Compare the stretch that only the older window holds with the rest: 1 if its weights strayed more, else -1."""
    head, count = older.strides - younger.strides, statistics.probe_count(younger)
    length = younger.time_constants
    chance = 2 * scatter * (1 / max(older.time_constants - length, 1) + 1 / max(length, 1))
    variance = chance + (younger.spread_squares / (younger.spread**2 + 1e-300) - 0.5 / count) * older.strides / head
    # The larger the share of the window that would be dropped, the more standard errors are needed.
    bound = math.exp(min((2 + 2.5 * head / older.strides) * math.sqrt(max(variance, chance)) + 0.05, 5))
    growth = max(older.strides * visible_share(older) / (younger.strides * visible_share(younger)) - 1, 0.0)
    found, expected = older.spread - younger.spread, younger.spread * growth
    if found > bound * expected:
        return 1
    # The last of a transient is in the weak modes, which add little to the error but much to the distance.
    if 2 * head < older.strides and older.distance - younger.distance > 1.3 * bound * younger.distance * growth:
        return 1
    before, after = (older.normalised_step - younger.normalised_step) / head, younger.normalised_step / younger.strides
    step_changed = max(before, after) > (1.2 + 4 / math.sqrt(min(count, head))) * min(before, after)
    return -1 if step_changed or (length > 4 and found * max(bound, 1.4) < expected) else 0


def _has_settled(progress: Progress, windows: np.ndarray, falling: bool, annealed: bool, automatic: bool) -> bool:
    oldest, youngest = windows[0], windows[YOUNGEST]
    if not oldest.strides > youngest.strides > 0:
        return False
    improving = statistics.tracking_score(oldest) > 1
    if annealed or (automatic and progress.time_constants > 6):
        # While the step falls so does the error, but in the end by too little to matter.
        far = progress.known and youngest.true_spread > 0.1 * youngest.true_residual
        gaining = improving and oldest.residual > 1.003 * oldest.error
        if (done := not (gaining or far) and oldest.spread < 0.01 * oldest.error) or annealed:
            return bool(done)
    # Under jitter alone the squared distance grows no faster than time; under a bias it does.
    reach = oldest.distance / (oldest.strides * oldest.time_constants)
    biased = reach > youngest.distance / (youngest.strides * youngest.time_constants)
    jitter = oldest.spread / (oldest.strides * visible_share(oldest))
    far = progress.known and youngest.true_spread / youngest.strides > 1.5 * jitter
    if not (falling or improving or biased or far):
        return bool(oldest.time_constants >= 3)
    # On a moving system w always has less error than w̄, so there the test is that the error no longer falls.
    level = youngest.error * oldest.desired >= oldest.error * youngest.desired
    return bool(level and progress.time_constants > (12 if oldest.residual > 1.1 * oldest.error else 200))


@kernel
def select_windows(stats: Statistics, trait_array: np.ndarray, stride: int, annealed: bool) -> bool:
    """Drop stale windows, decide whether the filter has settled, and open one. True if the breakdown is stale."""
    progress, traits, windows, spectra = stats.progress[0], trait_array[0], stats.windows, stats.spectra
    progress.selected_colour = progress.colour
    first, falling, age = 0, False, progress.now - progress.start
    for index in range(YOUNGEST):
        older, younger = windows[index], windows[index + 1]
        if annealed:
            first += progress.now - older.start > age / 2
        elif older.strides > younger.strides > 0:
            difference = _head_differs(older, younger, _scatter(spectra[index]) / len(stats.last))
            if difference:
                first, falling = index + 1, falling or difference > 0
    if windows[0].time_constants > _HORIZON and (progress.now - windows[0].start) * stride > _HORIZON_SAMPLES:
        first = max(first, 1)

    if not progress.settled and not (progress.changed and age * stride < traits.notice):
        exact = windows[YOUNGEST].error <= traits.rounding * windows[YOUNGEST].desired
        progress.settled = exact or _has_settled(progress, windows, falling, annealed, traits.automatic > 0)
    renewed = windows[first].strides < windows[0].strides < 8 * (windows[0].strides - windows[first].strides)

    _make_room(progress, windows, stats.offsets, spectra, first)
    windows[statistics.BASELINE] = windows[0]
    windows[YOUNGEST] = windows[statistics.EMPTY]
    windows[YOUNGEST].start = progress.now
    spectra[YOUNGEST] = 0

    pause = age // (4 if progress.settled else 8)
    pause = pause if annealed else min(pause, _LONGEST_GAP // stride)
    progress.next_selection = progress.now + max(_SHORTEST_GAP // stride, 4, pause)
    progress.selection_due = 0 if annealed else progress.time_constants + min(max(1, progress.time_constants / 8), 16)
    return bool(renewed or not progress.settled)
