"""Spectra of x and of the noise, from frames. Their product is what colour does to the misadjustment."""

import math

import numpy as np

from momentap.jit import fft
from momentap.jit.fft import LANES, ROW, forward
from momentap.jit.vectors import pointer
from momentap.monitor.collect.probe import REFERENCE, Signals, convolve, unsigned
from momentap.monitor.collect.statistics import FRAME, HUGE, TAIL, WINDOWS, Progress, Statistics
from momentap.scalars import squared

_TAPER = np.sin(np.pi * (np.arange(FRAME) + 0.5) / FRAME)
_TWIDDLES = fft.twiddles(FRAME, np.float32)
PLACES = fft.places(FRAME)
_MIRRORED = PLACES[-np.arange(FRAME)]
# What the taper leaves of a correlation at each lag.
_OVERLAP = np.correlate(_TAPER, _TAPER, "full")[FRAME - 1 :] / (_TAPER @ _TAPER)
_NARROWNESS_MEMORY = 6  # frames
_COLOUR_MEMORY, _TAIL_MEMORY = 24, 128  # frames: the colour must be fresh, and the phase needs many


def fill_frame(progress: Progress, stats: Statistics, signals: Signals, end: int, rows: np.ndarray) -> bool:
    """Go on with a frame of the noise, d - u·w̄, and return whether it is full.

    e will not do: with coloured signals the weights track the noise, and so change its spectrum.
    """
    last, offsets, residual, d = stats.last, stats.offsets, stats.noise_frame, signals.d
    size, width = len(last), rows.shape[1]
    source = 0 if progress.settled else WINDOWS - 1
    for j in range(size):
        rows[REFERENCE, unsigned(width - size + j)] = stats.truth[j] if progress.known else last[j] - offsets[source, j]
    count, filled = min(signals.stride, FRAME), int(progress.frame_fill)
    convolve(signals.x, signals.inputs, end - count, count, rows, size, residual[filled:])
    for i in range(count):
        left = d[unsigned(end - count + i)] - residual[unsigned(filled + i)]
        residual[unsigned(filled + i)] = left if squared(left) < HUGE else 0
    progress.frame_fill = (filled + count) % FRAME
    return progress.frame_fill == 0


def copy_frame(x: np.ndarray, first: int, inputs: int, seed: int, noise: np.ndarray, frame: np.ndarray) -> None:
    """Copy out a frame of x and of the noise. Inputs are added with random signs, so that their spectra add."""
    for i in range(FRAME):
        frame[0, i] = x[unsigned((first + i) * inputs)]
        frame[1, i] = noise[i]
    for channel in range(1, inputs):
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF  # a linear congruential generator
        sign = 1.0 if seed & 0x10000 else -1.0
        for i in range(FRAME):
            frame[0, i] += sign * x[unsigned((first + i) * inputs + channel)]


def add_frames(stats: Statistics, frames: np.ndarray, rows: np.ndarray, is_real: bool) -> None:
    """Average (x, noise) frames into every window's spectra, and into their mean phase. `rows` is scratch."""
    progress, windows, spectra, tail_phase = stats.progress[0], stats.windows, stats.spectra, stats.tail_phase
    count, powers, bins, excitation = len(frames), np.empty(LANES), np.empty((4, FRAME), np.float32), stats.excitation
    for first in range(0, count, LANES // 2):
        batch = min(count - first, LANES // 2)
        for lane in range(2 * batch):
            frame, power = frames[first + lane // 2, lane % 2], 0.0
            for i in range(FRAME):
                power += squared(frame[i]) * _TAPER[i] ** 2
            # At unit power any level fits single precision.
            powers[lane], scale = power, 1 / math.sqrt(FRAME * power) if power > 1e-280 else 0.0
            for i in range(FRAME):
                rows[i * ROW + lane] = frame[i].real * _TAPER[i] * scale
                rows[i * ROW + LANES + lane] = frame[i].imag * _TAPER[i] * scale
        forward(pointer(rows.ctypes.data, rows.dtype), FRAME, pointer(_TWIDDLES.ctypes.data, _TWIDDLES.dtype))
        for lane in range(0, 2 * batch, 2):
            if not (1e-280 < powers[lane] < FRAME * HUGE and 1e-280 < powers[lane + 1] < FRAME * HUGE):
                continue
            for i in range(FRAME):
                at = i * ROW + lane
                a, b, c, d = rows[at], rows[at + LANES], rows[at + 1], rows[at + LANES + 1]
                bins[0, i], bins[1, i] = a * a + b * b, c * c + d * d
                bins[2, i], bins[3, i] = a * c + b * d, a * d - b * c
            for i in range(1, FRAME // 2 if is_real else 0):  # Exact symmetry lets a snapshot hold half.
                at, mirrored = PLACES[i], _MIRRORED[i]
                bins[0, mirrored], bins[1, mirrored] = bins[0, at], bins[1, at]
                bins[2, mirrored], bins[3, mirrored] = bins[2, at], -bins[3, at]
            progress.excitation_weight += powers[lane]
            share = np.float32(powers[lane] / progress.excitation_weight)
            for i in range(FRAME):
                excitation[i] += share * (bins[0, i] - excitation[i])
            for row in range(WINDOWS):
                window = windows[row]
                window.frames += 1
                window.input_power += powers[lane]
                window.noise_power += powers[lane + 1]
                for which in range(2):
                    share = np.float32(powers[lane + which] / (window.noise_power if which else window.input_power))
                    for i in range(FRAME):
                        spectra[row, which, i] += share * (bins[which, i] - spectra[row, which, i])
            product = square = np.float32(0)
            for i in range(FRAME):
                product += bins[0, i] * bins[1, i]
                square += bins[0, i] * bins[0, i]
            weight = math.sqrt(powers[lane]) * math.sqrt(powers[lane + 1])
            progress.colour_weight += weight - progress.colour_weight / _COLOUR_MEMORY
            progress.colour += weight / progress.colour_weight * (max(product * FRAME, 1e-6) - progress.colour)
            progress.narrowness += (square - progress.narrowness) / _NARROWNESS_MEMORY
            progress.tail_frames = min(progress.tail_frames + 1, _TAIL_MEMORY)
            share = np.float32(1 / progress.tail_frames)
            for i in range(FRAME):
                unit = np.float32(1) / np.sqrt(bins[0, i] * bins[1, i] + np.float32(1e-30))
                tail_phase[0, i] += share * (bins[2, i] * unit - tail_phase[0, i])
                tail_phase[1, i] += share * (bins[3, i] * unit - tail_phase[1, i])


def by_frequency(spectra: np.ndarray) -> np.ndarray:
    """Spectra from the FFT's order to rising frequency, with a mean of 1."""
    return np.asarray(spectra[..., PLACES] * np.float64(FRAME))


def packed(spectra: np.ndarray, is_real: bool) -> np.ndarray:
    """Spectra as a snapshot holds them: by rising frequency, and for real signals up to half the rate."""
    return spectra.take(PLACES[: FRAME // 2 + 1] if is_real else PLACES, axis=-1)


def unpack(stored: np.ndarray, spectra: np.ndarray, odd: bool = False) -> None:
    """Undo `packed`. The last row is `odd` if it holds imaginary parts."""
    count = stored.shape[-1]
    spectra[..., _MIRRORED[:count]] = stored
    if odd:
        spectra[-1] *= -1
    spectra[..., PLACES[:count]] = stored


def colour(spectra: np.ndarray) -> float:
    """tr S/(σ² tr R): how much more gradient noise there is than with white noise."""
    return float(np.sum(spectra[0] * spectra[1], dtype=np.float64)) * FRAME or 1.0


def lags(spectrum: np.ndarray, count: int) -> np.ndarray:
    """The first few lags of the correlation that has this spectrum."""
    return np.asarray(np.fft.ifft(spectrum)[..., :count] / _OVERLAP[:count])


def tail_share(tail_phase: np.ndarray, frames: float) -> float:
    """About what share of the noise is x at the lags just past the last tap; 0 unless that is beyond doubt."""
    count = 3 * TAIL
    real, imaginary = tail_phase[:, PLACES]
    found = np.abs(np.fft.ifft(real + 1j * imaginary)[np.arange(count) - TAIL]) ** 2
    # By chance each lag holds 1/(frames·FRAME), doubled near the middle because the taper narrows the frame.
    chance = 2 / (max(frames, 1) * FRAME)
    return float(found.sum() - count * chance) if found.sum() > 2.5 * count * chance else 0.0


def filtered_power(response: np.ndarray, spectrum: np.ndarray) -> float:
    """The power of a signal with this spectrum after a filter."""
    count = min(len(response), FRAME // 2)
    own = np.fft.ifft(np.abs(np.fft.fft(response, len(response) + count)) ** 2)[:count]
    terms = (own.conj() * np.fft.ifft(spectrum)[:count] / np.maximum(_OVERLAP[:count], 0.9)).real
    return max(float(2 * terms.sum() - terms[0]), float(own[0].real * spectrum.min()))
