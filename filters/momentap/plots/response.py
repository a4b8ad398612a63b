"""A response in time and in frequency."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from momentap.monitor import Response
from momentap.plots.style import COLOURS, decibels, legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GREY = COLOURS[6]
#: Decibels: the least that the axis spans, so that a flat response looks flat, and the most.
_LEAST_SPAN, _MOST_SPAN = 6, 100


def draw_impulse(axes: Axes, weights: np.ndarray, rate: float | None) -> None:
    """`weights` is (taps, inputs)."""
    weights, is_complex = weights[:, : len(COLOURS)], np.iscomplexobj(weights)
    lags = np.arange(len(weights)) * (1000 / rate if rate else 1)
    marker = "o" if len(weights) <= 64 else None
    labels = [f"x{index + 1}" for index in range(weights.shape[1])]
    axes.plot(
        lags, np.abs(weights) if is_complex else weights, marker=marker, markersize=3, linewidth=0.9, label=labels
    )
    axes.set(title="Impulse response" + " (magnitude)" * is_complex, xlabel="Lag (ms)" if rate else "Tap")
    axes.locator_params(axis="x", integer=not rate)
    if len(labels) > 1:
        axes.legend(ncols=4)


def draw_frequency(axes: Axes, weights: np.ndarray, response: Response | None, rate: float | None) -> None:
    """The gain of (taps, inputs) weights. The monitor's `response` adds error bars, coherence and unknown bands."""
    size, is_complex = max(4 * len(weights), 1024), np.iscomplexobj(weights)
    frequencies = np.fft.fftfreq(size, 1 / (rate or 1))
    order = np.argsort(frequencies) if is_complex else np.arange(1, size // 2)
    frequencies, gains = frequencies[order], np.abs(np.fft.fft(weights[:, : len(COLOURS)], size, axis=0))[order]
    axes.set(title="Frequency response", xlabel="Frequency (Hz)" if rate else "Cycles a sample", ylabel="Gain (dB)")
    known = np.ones(gains.shape, bool)
    if response is not None:
        deviation, excited, coherence = (
            np.column_stack([np.interp(frequencies, response.frequencies, own) for own in _columns(each)])
            for each in (response.deviation, response.excited, response.coherence)
        )
        known = excited > 0.5
        _draw_doubt(axes, frequencies, gains, deviation, known, coherence)
    levels = decibels(gains**2)
    axes.plot(frequencies, np.where(known, levels, np.nan), linewidth=0.9)
    shown = levels[np.isfinite(levels) & (known if known.any() else True)]
    if len(shown):
        low, high = max(shown.min(), shown.max() - _MOST_SPAN), shown.max()
        margin = max((_LEAST_SPAN - (high - low)) / 2, 0.08 * (high - low))
        axes.set_ylim(low - margin, high + margin)
    if rate and 8000 <= rate <= 384_000 and not is_complex:
        axes.set(xscale="log", xlim=(20, rate / 2))
        axes.xaxis.set_major_formatter("{x:g}")


def _columns(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).T[: len(COLOURS)].astype(float)


def _draw_doubt(
    axes: Axes,
    frequencies: np.ndarray,
    gains: np.ndarray,
    deviation: np.ndarray,
    known: np.ndarray,
    coherence: np.ndarray,
) -> None:
    for column, colour in enumerate(COLOURS[: gains.shape[1]]):
        gain, reach = gains[:, column], 2 * deviation[:, column]
        low, high = (decibels(each**2) for each in (np.maximum(gain - reach, 1e-6 * reach), gain + reach))
        label = None if column else "95%"
        axes.fill_between(frequencies, low, high, known[:, column], color=colour, alpha=0.25, linewidth=0, label=label)
    across = axes.get_xaxis_transform()
    if (unknown := ~known.any(axis=1)).any():
        style = {"facecolor": "#F2F2F2", "edgecolor": "#CCCCCC", "hatch": "//", "linewidth": 0}
        axes.fill_between(frequencies, 0, 1, unknown, transform=across, label="unknown", **style)  # type: ignore[arg-type]
    axes.plot(
        frequencies, coherence.sum(axis=1), transform=across, color=_GREY, linewidth=0.7, label="coherence, 0 to 1"
    )
    legend_above(axes)
