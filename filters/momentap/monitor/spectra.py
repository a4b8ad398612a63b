"""Spectra of x and of the noise, from frames. Their product is what colour does to the misadjustment."""

import math
from typing import Any

import numpy as np

from momentap.jit import fft
from momentap.jit.compile import kernel
from momentap.jit.fft import LANES, ROW, forward
from momentap.jit.vectors import pointer
from momentap.monitor.books import BEYOND, FRAME, WINDOWS

TAPER = np.sin(np.pi * (np.arange(FRAME) + 0.5) / FRAME)
TWIDDLES = fft.twiddles(FRAME, np.float32)
_PLACES = fft.places(FRAME)
# What the taper leaves of a correlation at each lag.
_OVERLAP = np.correlate(TAPER, TAPER, "full")[FRAME - 1 :] / (TAPER @ TAPER)
_COLOUR_MEMORY, _ECHO_MEMORY = 24, 128  # in frames


@kernel
def add_frames(
    frames: Any, count: int, ledgers: Any, windows: Any, spectra: Any, echoes: Any, rows: Any, taper: Any, table: Any
) -> None:
    """Average (x, noise) frames into every window's spectra, and into their mean phase. `rows` is scratch."""
    ledger, powers, bins = ledgers[0], np.empty(LANES), np.empty((4, FRAME), np.float32)
    for first in range(0, count, LANES // 2):
        batch = min(count - first, LANES // 2)
        for lane in range(2 * batch):
            frame, power = frames[first + lane // 2, lane % 2], 0.0
            for i in range(FRAME):
                power += (frame[i].real ** 2 + frame[i].imag ** 2) * taper[i] ** 2
            # At unit power any level fits single precision.
            powers[lane], scale = power, 1 / math.sqrt(FRAME * power) if power > 1e-280 else 0.0
            for i in range(FRAME):
                rows[i * ROW + lane] = frame[i].real * taper[i] * scale
                rows[i * ROW + LANES + lane] = frame[i].imag * taper[i] * scale
        forward(pointer(rows.ctypes.data, rows.dtype), FRAME, pointer(table.ctypes.data, table.dtype))
        for lane in range(0, 2 * batch, 2):
            if min(powers[lane], powers[lane + 1]) <= 1e-280:
                continue
            for i in range(FRAME):
                at = i * ROW + lane
                a, b, c, d = rows[at], rows[at + LANES], rows[at + 1], rows[at + LANES + 1]
                bins[0, i], bins[1, i], bins[2, i], bins[3, i] = (
                    a * a + b * b,
                    c * c + d * d,
                    a * c + b * d,
                    a * d - b * c,
                )
            for row in range(WINDOWS):
                window = windows[row]
                window.frames += 1
                window.input_power += powers[lane]
                window.noise_power += powers[lane + 1]
                for which in range(2):
                    share = np.float32(powers[lane + which] / (window.noise_power if which else window.input_power))
                    for i in range(FRAME):
                        spectra[row, which, i] += share * (bins[which, i] - spectra[row, which, i])
            product = np.float32(0)
            for i in range(FRAME):
                product += bins[0, i] * bins[1, i]
            weight = math.sqrt(powers[lane]) * math.sqrt(powers[lane + 1])
            ledger.colour_weight += weight - ledger.colour_weight / _COLOUR_MEMORY
            ledger.colour += weight / ledger.colour_weight * (max(product * FRAME, 1e-6) - ledger.colour)
            ledger.echo_frames = min(ledger.echo_frames + 1, _ECHO_MEMORY)
            share = np.float32(1 / ledger.echo_frames)
            for i in range(FRAME):
                unit = np.float32(1) / np.sqrt(bins[0, i] * bins[1, i] + np.float32(1e-30))
                echoes[0, i] += share * (bins[2, i] * unit - echoes[0, i])
                echoes[1, i] += share * (bins[3, i] * unit - echoes[1, i])


def unscrambled(spectra: np.ndarray) -> np.ndarray:
    """Stored spectra by rising frequency, with a mean of 1."""
    return np.asarray(spectra[..., _PLACES] * np.float64(FRAME))


def colour(spectra: np.ndarray) -> float:
    """tr S/(σ² tr R): how much more gradient noise there is than with white noise."""
    return float(np.sum(spectra[0] * spectra[1], dtype=np.float64)) * FRAME or 1.0


def lags(spectrum: np.ndarray, count: int) -> np.ndarray:
    """The first few lags of the correlation that has this spectrum."""
    return np.asarray(np.fft.ifft(spectrum)[..., :count] / _OVERLAP[:count])


def share_beyond(echoes: np.ndarray, frames: float) -> float:
    """About what share of the noise is x at the lags just past the last tap; 0 unless that is beyond doubt."""
    count = 3 * BEYOND
    real, imaginary = echoes[:, _PLACES]
    found = np.abs(np.fft.ifft(real + 1j * imaginary)[np.arange(count) - BEYOND]) ** 2
    # By chance each lag holds 1/(frames·FRAME), doubled near the middle because the taper narrows the frame.
    chance = 2 / (max(frames, 1) * FRAME)
    return float(found.sum() - count * chance) if found.sum() > 2.5 * count * chance else 0.0


def filtered_power(response: np.ndarray, spectrum: np.ndarray) -> float:
    """The power of a signal with this spectrum after a filter."""
    count = min(len(response), FRAME // 2)
    own = np.fft.ifft(np.abs(np.fft.fft(response, len(response) + count)) ** 2)[:count]
    terms = (own.conj() * np.fft.ifft(spectrum)[:count] / np.maximum(_OVERLAP[:count], 0.9)).real
    return max(float(2 * terms.sum() - terms[0]), float(own[0].real * spectrum.min()))
