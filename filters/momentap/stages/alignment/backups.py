"""Earlier weights, to go back to when the path returns after a jump or a silence has spoiled the present ones."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import next_fast_len

from momentap.config import Config
from momentap.stages.alignment.delay import mix, spectrum, waveform
from momentap.state import Record, Stateful


class Backup(Record):
    scale: float  # of the stored numbers, which are at most 1; or 0 if there are none yet
    tap: float  # where in the weights the tracker's lag lay


class Backups(Stateful):
    """Two sets of (outputs, inputs, taps) weights. Single precision is kept as half, whose rounding is 70 dB down."""

    def __init__(self, config: Config) -> None:
        self._dtype, self._real = np.dtype(config.dtype), np.finfo(config.dtype).dtype
        shape = 2, config.outputs, config.inputs, config.taps * (1 + config.is_complex)
        self._weights = np.zeros(shape, np.float16 if self._real == np.float32 else self._real)
        self.state = {"backup_weights": self._weights, "backups": Backup.zeros(2)}

    def add(self, weights: np.ndarray, tap: float) -> None:
        """Replace the older set."""
        numbers, backups = weights.view(self._real), self.state["backups"]
        scale = float(np.abs(numbers).max())
        self._weights[0], self._weights[1] = self._weights[1], numbers / (scale or 1)
        backups[0], backups[1] = backups[1], (scale, tap)

    def __iter__(self) -> Iterator[tuple[np.ndarray, float]]:
        """Each set of weights, with its tap."""
        for numbers, (scale, tap) in zip(self._weights, self.state["backups"].tolist(), strict=True):
            if scale:
                yield (numbers.astype(self._real) * scale).view(self._dtype), tap


def shifted(weights: np.ndarray, samples: float) -> np.ndarray:
    """The response moved towards tap 0, by any fraction of a sample."""
    taps = weights.shape[-1]
    if not abs(samples) < taps:
        return np.zeros_like(weights)
    if samples == (whole := int(samples)):
        return np.concatenate([0 * weights, weights, 0 * weights], axis=-1)[..., taps + whole : 2 * taps + whole]
    size = next_fast_len(taps + int(abs(samples)) + taps // 8, real=True)
    bins = spectrum(weights, size)
    cycles = np.fft.fftfreq(size) if weights.dtype.kind == "c" else np.fft.rfftfreq(size)
    return waveform(bins * np.exp(2j * np.pi * samples * cycles).astype(bins.dtype), size)[..., :taps]


def error(weights: np.ndarray, x: np.ndarray, d: np.ndarray) -> np.ndarray:
    """What the weights leave of d, which mixes the outputs. x is (len(d) + taps, inputs), and ends with d."""
    outputs, inputs, taps = weights.shape
    size, mixed = next_fast_len(len(x), real=True), mix(weights.reshape(outputs, -1).T).reshape(inputs, taps)
    y = waveform((spectrum(mixed, size) * spectrum(x.T, size)).sum(axis=0), size)
    return np.asarray(d - y[taps : len(x)])
