"""The test signal."""

from pathlib import Path

import numpy as np
import soxr

from momentap.errors import InputError
from momentap.tuning.excerpts import stretches
from momentap.tuning.source import Samples
from momentap_client.files.columns import choose_all
from momentap_client.files.opening import open_recording
from momentap_client.files.pair import Pair, Signal

NOISES = ("white", "pink")
_NOISE_SECONDS, _FILE_SECONDS = 16, 120
_SHORTEST_LOOP = 2.5  # Seconds: more than any delay, so that the loop cannot be taken for one.
_PINK_FROM = 20.0  # Hz. Below this the spectrum is flat, or rumble would take most of the power.
_PEAK = 0.98


def stimulus(source: str, rate: float, level_db: float, notes: list[str]) -> Samples:
    """Noise or the start of a file, at an RMS level relative to full scale, or less if its peaks would clip."""
    signal = _noise(source, rate) if source in NOISES else _recording(Path(source), rate, notes)
    signal = signal - signal.mean()
    rms, peak = np.sqrt(np.mean(signal**2)), np.abs(signal).max()
    if not rms > 0:
        raise InputError(f"{source} is silent")
    gain = 10 ** (level_db / 20) / rms
    if gain * peak > _PEAK:
        gain = _PEAK / peak
        notes.append(f"The level is lowered to {20 * np.log10(gain * rms):.1f} dB, so that the peaks do not clip.")
    return np.pad(gain * signal, (0, max(int(_SHORTEST_LOOP * rate) - len(signal), 0))).astype(np.float32)


def _noise(colour: str, rate: float) -> Samples:
    size = 1 << int(_NOISE_SECONDS * rate).bit_length()
    white = np.random.default_rng().standard_normal(size)
    if colour == "white":
        return white
    return np.fft.irfft(np.fft.rfft(white) / np.sqrt(np.maximum(np.fft.rfftfreq(size, 1 / rate), _PINK_FROM)))


def _recording(path: Path, rate: float, notes: list[str]) -> Samples:
    if not path.exists():
        raise InputError(f"--signal is {' or '.join(NOISES)} or a file, and there is no file {path}")
    recording = open_recording(path)
    pair = Pair(None, Signal(recording, choose_all(recording, "a file of one column", many=True)))
    if pair.is_complex:
        raise InputError(f"{path} is complex, and cannot be played")
    limit = int(_FILE_SECONDS * (pair.rate or rate))
    if (start := next(stretches(pair, limit), None)) is None:
        raise InputError(f"{path} has no samples")
    signal = start.d.mean(axis=1, dtype=float)
    notes += pair.notes
    if (pair.frames or 0) > limit:
        notes.append(f"The first {_FILE_SECONDS} s of {path} are played in a loop.")
    if pair.rate and pair.rate != rate:
        notes.append(f"{path} is resampled from {pair.rate:g} Hz to {rate:g} Hz.")
        signal = soxr.resample(signal, pair.rate, rate)
    if len(signal) < 0.1 * rate:
        raise InputError(f"{path} is too short to measure with: it lasts under 0.1 s")
    return np.asarray(signal)
