"""Choosing the window: at each review the windows that hold a transient are dropped, and a new one is opened.

Reviews come a time constant apart at first and then ever more rarely, so their cost fades and the oldest
window soon covers nearly all of the steady part of the stream.
"""

import math
from typing import Any

from momentap.monitor.books import WINDOW, WINDOWS, Books
from momentap.monitor.spectra import colour

Sums = dict[str, float]

#: The oldest window is retired when it is this long, in time constants and in samples, so that figures stay current.
_HORIZON, _HORIZON_SAMPLES = 1000, 1 << 19
#: A change stays on show for at least this many samples, however fast the filter recovers.
_NOTICE = 2048


def sums(books: Books) -> list[Sums]:
    """Each window as plain numbers, the oldest first, with its `length` in time constants."""
    names: Any = WINDOW.names
    clock = float(books.ledger["clock"])
    windows = [dict(zip(names, row, strict=True)) for row in books.state["windows"].tolist()]
    for window in windows:
        window["length"] = clock - window["born_clock"]
    return windows


def begin(books: Books, stride: int) -> None:
    """Start all windows anew, because what they hold is no longer true of the filter."""
    ledger = books.ledger
    ledger["began"] = ledger["next_bucket"] = ledger["next_visit"] = ledger["now"]
    ledger["next_frame"] = min(ledger["next_frame"], ledger["now"])
    ledger["clock"] = ledger["settled"] = ledger["turning"] = ledger["gaining"] = ledger["changed"] = 0
    for index in range(WINDOWS):
        books.open_window(index)
    books.forget_shapes()
    _schedule(books, stride, annealed=True)


def review(books: Books, size: int, stride: int, floor: float, annealed: bool) -> None:
    """Drop stale windows, decide whether the filter has settled, and open a window."""
    ledger, windows = books.ledger, sums(books)
    now, first, falling = float(ledger["now"]), 0, False
    for index in range(WINDOWS - 1):
        if difference := _head_differs(windows[index], windows[index + 1], size, annealed):
            first, falling = index + 1, falling or difference > 0
    oldest = windows[0]
    if annealed:
        first = sum(now - window["born"] > (now - ledger["began"]) / 2 for window in windows[:-1])
    elif _used(oldest, now, stride) > 1:
        first = max(first, 1)

    if not ledger["settled"] and not (ledger["changed"] and (now - ledger["changed"]) * stride < _NOTICE):
        exhausted = windows[-1]["error"] <= floor * windows[-1]["desired"]
        ledger["settled"] = exhausted or _has_settled(windows, falling, float(ledger["clock"]), annealed)
    if windows[-2]["frames"]:
        ledger["colour"] = colour(books.spectra[-2])

    # The second window is a fallback for the first, and the youngest two show what the filter does now.
    kept = [i for i in range(first, WINDOWS) if i == WINDOWS - 1 or windows[i]["born"] < windows[i + 1]["born"]]
    if len(kept) == WINDOWS:
        heir_needed = _used(oldest, now, stride) > 0.5 > 2 * (1 - (now - windows[1]["born"]) / (now - oldest["born"]))
        del kept[1 if heir_needed or annealed else 2]
    kept = kept[:1] * (WINDOWS - 1 - len(kept)) + kept
    for target, source in enumerate(kept):
        if source != target and windows[source]["born"] != windows[target]["born"]:
            books.copy_window(source, target)
    books.open_window(WINDOWS - 1)
    if windows[first]["weight"] < 0.8 * oldest["weight"] or not ledger["settled"]:
        books.forget_shapes()
    _schedule(books, stride, annealed)


def seen(window: Sums) -> float:
    """The share of an average mode's variance that shows as spread: the window's own mean absorbs the rest."""
    length = max(window["length"], 1e-4)
    absorbed = 2 * (length + math.expm1(-length)) / length**2
    return max(1 - max(absorbed, window["weight_squares"] / window["weight"] ** 2), 1e-4)


def tracking_gain(window: Sums) -> float:
    """By how many standard errors the moving weights beat their own mean. In a steady state they lose to it."""
    return (window["miss"] - window["error"]) / math.sqrt(window["gain_squares"] or math.inf)


def _schedule(books: Books, stride: int, annealed: bool) -> None:
    ledger = books.ledger
    now, clock = float(ledger["now"]), float(ledger["clock"])
    eighth = (now - ledger["began"]) // 8
    ledger["next_review"] = now + max(256 // stride, 4, eighth if annealed else min(eighth, 32768 // stride))
    ledger["review_clock"] = 0 if annealed else clock + min(max(1, clock / 8), 16)


def _used(window: Sums, now: float, stride: int) -> float:
    return min(window["length"] / _HORIZON, (now - window["born"]) * stride / _HORIZON_SAMPLES)


def _head_differs(older: Sums, younger: Sums, size: int, annealed: bool) -> int:
    """Compare the stretch that only the older window holds with the rest: 1 if its weights strayed more, else -1."""
    head = older["weight"] - younger["weight"]
    if head <= 0 or younger["weight"] <= 0 or annealed:
        return 0
    length = older["length"] - younger["length"]
    visits = younger["weight"] ** 2 / younger["weight_squares"]
    variance = 2 / size * (1 / max(length, 1) + 1 / max(younger["length"], 1)) + 0.5 / visits + 0.25 / head
    # The more a window stands to lose, the surer the test must be.
    bound = max(math.exp((2 + 2.5 * head / older["weight"]) * math.sqrt(variance)), 1.4)
    expected = younger["spread"] / younger["weight"] / seen(younger)
    expected *= max(older["weight"] * seen(older) - younger["weight"] * seen(younger), 0.0)
    found = older["spread"] - younger["spread"]
    if found > bound * expected:
        return 1
    loads = (older["load"] - younger["load"]) / head, younger["load"] / younger["weight"]
    retimed = max(loads) > (1.2 + 4 / math.sqrt(min(visits, head))) * min(loads)
    return -1 if retimed or (younger["length"] > 4 and found * bound < expected) else 0


def _has_settled(windows: list[Sums], falling: bool, clock: float, annealed: bool) -> bool:
    oldest, youngest = windows[0], windows[-1]
    if oldest["weight"] <= youngest["weight"]:
        return False
    improving = tracking_gain(oldest) > 1
    if annealed:
        return not improving and oldest["spread"] < 0.01 * oldest["error"]
    if not (falling or improving):
        return oldest["length"] >= 3
    # Weights that follow a moving system also beat their mean, for ever. But the error then no longer falls.
    level = youngest["error"] * oldest["desired"] >= oldest["error"] * youngest["desired"]
    return level and clock > (12 if oldest["miss"] > 1.1 * oldest["error"] else 200)
