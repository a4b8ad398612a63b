"""The sets of symbols that an equaliser decides between."""

from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator

Name = Literal["bpsk", "qpsk", "psk8", "qam16", "qam64"]
#: Real and imaginary parts, since JSON has no complex numbers.
Pairs = tuple[tuple[float, float], ...]

MOST_POINTS = 256
#: Bounds on the magnitude of a point, which keep its 16th power well inside double precision.
_SMALLEST, _LARGEST = 1e-6, 1e6
#: The highest power of the symbols in which a carrier is looked for. It is enough for 16-PSK.
_MOST_ORDER = 16
#: Phases, in equal steps round the circle, over which the error of a spinning constellation is averaged. A prime.
_PHASES = 61


def _as_pairs(given: Any) -> Any:
    if given is None or isinstance(given, str):
        if given is not None and given not in _NAMED:
            raise ValueError(
                f"unknown constellation {given!r:.40}: choose from {', '.join(_NAMED)}, or give the points"
            )
        return given
    points = np.asarray(given)
    if points.dtype.kind not in "iufc" or not (points.ndim == 1 or (points.shape[1:] == (2,) and np.isrealobj(points))):
        raise ValueError("should be a name, a list of points, or a list of their real and imaginary parts")
    return (np.column_stack([points.real, points.imag]) if points.ndim == 1 else points).tolist()


def _usable(given: Name | Pairs) -> Name | Pairs:
    if not isinstance(given, str):
        if not 2 <= len(given) <= MOST_POINTS or len(set(given)) < len(given):
            raise ValueError(f"should have from 2 to {MOST_POINTS} points, all different")
        if not all(_SMALLEST <= abs(complex(*point)) <= _LARGEST for point in given):
            raise ValueError(f"each point's magnitude should be from {_SMALLEST:g} to {_LARGEST:g}: 0 means unknown")
    return given


AnyConstellation = Annotated[Name | Pairs, BeforeValidator(_as_pairs), AfterValidator(_usable)]


class Axis(NamedTuple):
    """Equally spaced levels."""

    lowest: float
    spacing: float
    levels: int


class Constellation:
    """Points that are sent equally often, and what follows from them."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, sizes = points, np.abs(points)
        self.power, self.peak = float(np.mean(sizes**2)), float(sizes.max())
        #: The real and the imaginary axis, if the points fill a rectangular grid.
        self.grid = _grid(points)
        orders = np.arange(1, _MOST_ORDER + 1)
        powers = points[:, None] ** orders
        strengths = np.abs(powers.mean(axis=0)) / np.sqrt(np.mean(np.abs(powers) ** 2, axis=0))
        #: The power of the symbols whose mean shows the carrier best, given that it multiplies the noise as well.
        self.order = int(orders[np.argmax(strengths / orders)])
        spun = np.outer(points, np.exp(2j * np.pi * np.arange(_PHASES) / _PHASES)).ravel()
        #: The mean square distance to the nearest point that there is even when the carrier has been lost.
        self.spinning_error = float(np.mean(np.abs(spun - self.nearest(spun)) ** 2))

    def nearest(self, y: np.ndarray) -> np.ndarray:
        points = self.points
        closeness = np.column_stack([y.real, y.imag, np.ones(len(y))]) @ [
            points.real,
            points.imag,
            -(abs(points) ** 2) / 2,
        ]
        return np.asarray(points[closeness.argmax(axis=1)])


@lru_cache(64)
def constellation(given: Name | Pairs) -> Constellation:
    return Constellation(_NAMED[given] if isinstance(given, str) else np.array([complex(*point) for point in given]))


def _grid(points: np.ndarray) -> tuple[Axis, Axis] | None:
    axes = []
    for parts in (points.real, points.imag):
        levels = np.unique(parts)
        gaps = np.diff(levels) if len(levels) > 1 else np.ones(1)
        if np.ptp(gaps) > 1e-12 * gaps[0]:
            return None
        axes.append(Axis(float(levels[0]), float(gaps.mean()), len(levels)))
    return (axes[0], axes[1]) if axes[0].levels * axes[1].levels == len(points) else None


def _square(side: int) -> np.ndarray:
    levels = np.arange(1 - side, side, 2) / np.sqrt(2 * (side**2 - 1) / 3)
    return np.ravel(np.add.outer(levels, 1j * levels))


#: Each has a mean power of 1.
_NAMED = {
    "bpsk": np.array([-1, 1], complex),
    "qpsk": _square(2),
    "psk8": np.exp(2j * np.pi * np.arange(8) / 8),
    "qam16": _square(4),
    "qam64": _square(8),
}
