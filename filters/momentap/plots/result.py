"""What a filter did: the signals, the learning curve and the response that it found."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from momentap.plots.overview import Overview
from momentap.plots.style import COLOURS, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_D, _E = 0, 1
_LINES = ((_D, "d", COLOURS[6]), (_E, "e = d − y", COLOURS[0]))


def draw_result(title: str | None, overview: Overview, response: np.ndarray, rate: float | None) -> Figure:
    """`overview` holds d and e; `response` is (taps, inputs)."""
    with figure(rows=2, columns=2, size=(11.5, 7), title=title) as sheet:
        signals, learning, impulse, frequency = sheet.axes
        _signals(signals, overview, rate)
        _learning(learning, overview, rate)
        _impulse(impulse, response[:, : len(COLOURS)], rate)
        _frequency(frequency, response[:, : len(COLOURS)], rate)
    return sheet


def _signals(axes: Axes, overview: Overview, rate: float | None) -> None:
    for signal, label, colour in _LINES:
        zigzag = np.column_stack(overview.envelope(signal)).ravel()
        axes.plot(np.repeat(overview.starts, 2) / (rate or 1), zigzag, color=colour, linewidth=0.6, label=label)
    axes.set(title="Signals", xlabel="Time (s)" if rate else "Sample")
    _legend(axes)


def _learning(axes: Axes, overview: Overview, rate: float | None) -> None:
    for signal, label, colour in _LINES:
        middles, power = overview.power(signal, min(max(overview.samples // 64, 25), 200))
        axes.plot(middles / (rate or 1), _decibels(power), color=colour, label=label)
    axes.set(title="Learning curve", xlabel="Time (s)" if rate else "Sample", ylabel="Power (dB)")
    _legend(axes)


def _impulse(axes: Axes, response: np.ndarray, rate: float | None) -> None:
    is_complex = np.iscomplexobj(response)
    lags = np.arange(len(response)) * (1000 / rate if rate else 1)
    marker = "o" if len(response) <= 64 else None
    labels = [f"x{index + 1}" for index in range(response.shape[1])]
    axes.plot(
        lags, np.abs(response) if is_complex else response, marker=marker, markersize=3, linewidth=0.9, label=labels
    )
    axes.set(title="Impulse response" + " (magnitude)" * is_complex, xlabel="Lag (ms)" if rate else "Tap")
    axes.locator_params(axis="x", integer=not rate)
    if len(labels) > 1:
        axes.legend(ncols=4)


def _frequency(axes: Axes, response: np.ndarray, rate: float | None) -> None:
    size = max(4 * len(response), 1024)
    gain, frequencies = np.abs(np.fft.fft(response, size, axis=0)) ** 2, np.fft.fftfreq(size, 1 / (rate or 1))
    order = np.argsort(frequencies) if np.iscomplexobj(response) else np.arange(1, size // 2)
    axes.plot(frequencies[order], _decibels(gain[order]), linewidth=0.9)
    axes.set(title="Frequency response", xlabel="Frequency (Hz)" if rate else "Cycles a sample", ylabel="Gain (dB)")
    if rate and 8000 <= rate <= 384_000 and not np.iscomplexobj(response):
        axes.set(xscale="log", xlim=(20, rate / 2))
        axes.xaxis.set_major_formatter("{x:g}")


def _legend(axes: Axes) -> None:
    """In the title's row, where it hides no data."""
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)


def _decibels(power: np.ndarray) -> np.ndarray:
    """Exact silence leaves a gap in the line."""
    return np.asarray(10 * np.log10(np.where(power > 0, power, np.nan)))
