"""Finding where one signal shows up in another, by a short-time GCC-PHAT (Knapp and Carter, 1976).

Both signals are whitened frame by frame, so that no loud passage, tone or second talker dominates. The
correlation of unrelated signals is then close to Gaussian noise of known size, and a peak is judged against it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

#: The rate that limits given in seconds assume when a filter has none.
USUAL_RATE = 16_000.0

# A score is a squared correlation, in variances of that of unrelated signals.
_PROOF = 7.0**2  # noise reaches 7 standard deviations at one lag in 10¹¹
_VISIBLE = 5.0**2  # beside a proven peak, a lag with this score is part of the response
_SPREAD, _SPREAD_PROOF = 16, 7.0  # the mean score of so many lags; unrelated speech has reached 6.5
_ONSET, _RINGING = 256, 4096  # lags before and after a diffuse peak that may belong to it
_FAINTEST = 10**-2.5  # whitening leaves ripples of about this size round a peak
_STRETCHES = 12  # the most that are read of a recording; their median outvotes a few false finds
_KEPT = 0.97  # of the most score that fits in the taps; the earliest start that keeps this much is chosen
# Voiced speech resembles itself, so it scores at lags where there is no echo. A lag that is more than an eighth of
# the taps before the peak counts only with this share of the peak's score.
_FAR_AHEAD, _PRECURSOR = 8, 0.25


class Delay(NamedTuple):
    """Where a response lies, in samples by which d lags x."""

    start: int
    peak: int
    end: int

    @property
    def late(self) -> bool:
        """Whether x arrives after its effect on d, so that no causal filter can help."""
        return self.peak < 0


def longest_delay(rate: float | None) -> int:
    """Two seconds, in samples, within bounds that keep slow sensors searchable and radio streams affordable."""
    return min(max(round(2 * (rate or USUAL_RATE)), 2048), 1 << 19)


def frame_length(rate: float | None) -> int:
    """About an eighth of a second, as a power of two: the period at which timing is checked."""
    return 1 << max(longest_delay(rate) // 15, 1024).bit_length() - 1


def estimate_delay(x: ArrayLike, d: ArrayLike, rate: float | None = None) -> Delay | None:
    """The bulk delay between two recordings, up to two seconds either way, or None if they show no relation.

    Several columns are mixed. Only a few stretches are read, so long recordings cost no more than short ones.
    """
    x, d, longest = np.asarray(x), np.asarray(d), longest_delay(rate)
    length, found = 2 * longest, []
    starts = np.linspace(0, max(0, min(len(x), len(d)) - length), min(len(d) // length + 1, _STRETCHES), dtype=int)
    for at in map(int, starts):
        first = max(0, at - longest)
        pair = mix(1.0 * x[first : at + length + longest]), mix(1.0 * d[at : at + length])
        found.append(locate(*pair, at - first, range(-longest, longest + 1), frame_length(rate)))
    delays = sorted(filter(None, found), key=lambda delay: delay.peak)
    if not delays:
        return None
    middle = delays[len(delays) // 2]
    start = min(delay.start for delay in delays if abs(delay.peak - middle.peak) < longest // 16)
    return middle._replace(start=start - longest // 1000)


def locate(x: np.ndarray, d: np.ndarray, now: int, lags: range, taps: int) -> Delay | None:
    """Search `lags` for x in d, where d[0] is simultaneous with x[now].

    Of a response longer than `taps`, the start given is that of the part most worth keeping.
    """
    from scipy.ndimage import uniform_filter1d

    score = lag_scores(x, d, now, lags, min(256, max(16, 1 << (len(d) // 16).bit_length() >> 1)))
    peak = int(score.argmax())
    least = max(_VISIBLE, _FAINTEST * score[peak])
    if not score[peak] > _PROOF:
        # Reverberation and drift can spread a response so thin that only its neighbouring lags together show it.
        score = uniform_filter1d(score, _SPREAD)
        peak = int(score.argmax())
        rival = strongest_rival(score, peak)
        if not (rival and score[peak] > max(_SPREAD_PROOF, 2 * rival)):
            return None
        least = max(1.2 * rival, 0.4 * score[peak])
    start, end = extent(score, peak, least, taps)
    return Delay(lags[start], lags[peak], lags[end])


def lag_scores(x: np.ndarray, d: np.ndarray, now: int, lags: range, hop: int) -> np.ndarray:
    """The score of each lag, where d[0] is simultaneous with x[now]. Whitening works on frames of two hops."""
    if min(len(x), len(d)) < 8 * hop or not (x.any() and d.any()):
        return np.zeros(len(lags))
    return _scores(_whiten(x, hop, 1), _whiten(d, hop, 16), hop, range(now - lags[-1], now - lags[0] + 1))[::-1]


def strongest_rival(score: np.ndarray, peak: int, width: int = 1) -> float:
    """The best score that cannot belong to the same response as the peak. Each stands for `width` lags."""
    return float(np.r_[score[: max(peak - _ONSET // width, 0)], score[peak + _RINGING // width :]].max(initial=0))


def extent(score: np.ndarray, peak: int, least: float, taps: int) -> tuple[int, int]:
    """The first and last index of the response round a peak, counting the scores above `least`."""
    first = max(0, peak - taps + 1)
    near = score[first : peak + taps]
    near = np.where(near > least, near, 0)
    early = near[: max(peak - first - taps // _FAR_AHEAD, 0)]
    early[early < _PRECURSOR * score[peak]] = 0
    total = np.cumsum(np.r_[0, near, np.zeros(taps)])
    kept = (total[taps:] - total[:-taps])[: peak - first + 1]
    visible = np.flatnonzero(near) if near.any() else [peak - first]
    return first + max(int(visible[0]), int((kept >= _KEPT * kept.max()).argmax())), first + int(visible[-1])


def mix(signal: np.ndarray) -> np.ndarray:
    """One signal that holds every column. The gains differ, so that opposite columns do not cancel."""
    if signal.ndim == 1 or signal.shape[1] == 1:
        return signal.reshape(-1)
    return (signal * np.linspace(1, 0.5, signal.shape[1])).sum(axis=1)  # type: ignore[no-any-return]


def levelled(signal: np.ndarray) -> np.ndarray:
    """Each row without its offset, at unit peak and in single precision."""
    centred = signal - signal.sum(axis=-1, keepdims=True) / signal.shape[-1]
    scaled = centred / (np.abs(centred).max(axis=-1, keepdims=True) + np.finfo(centred.dtype).tiny)
    return scaled.astype(np.complex64 if signal.dtype.kind == "c" else np.float32, copy=False)  # type: ignore[no-any-return]


def spectrum(signal: np.ndarray, size: int) -> np.ndarray:
    """The DFT along the last axis. Of a real signal, only the bins from 0 to size/2."""
    from scipy import fft

    return fft.fft(signal, size) if signal.dtype.kind == "c" else fft.rfft(signal, size)


def waveform(bins: np.ndarray, size: int) -> np.ndarray:
    """The inverse of `spectrum`."""
    from scipy import fft

    return (fft.ifft if bins.shape[-1] == size else fft.irfft)(bins, size)


def _whiten(signal: np.ndarray, hop: int, smoothing: int) -> np.ndarray:
    """Flatten the short-time spectrum, over bands of `smoothing` bins. Returns rows of `hop` samples.

    d is flattened coarsely, because dividing out the response's own fine structure would smear its start.
    """
    from scipy.ndimage import uniform_filter1d

    rows = np.pad(levelled(signal), (hop, hop + -len(signal) % hop)).reshape(-1, hop)
    window = np.sin(np.pi / (2 * hop) * np.arange(0.5, 2 * hop, dtype=np.float32))
    bins = spectrum(np.hstack([rows[:-1], rows[1:]]) * window, 2 * hop)
    sizes = np.abs(bins)
    if smoothing > 1:
        sizes = np.abs(uniform_filter1d(uniform_filter1d(sizes, smoothing + 1), smoothing + 1))
    # Pauses and empty bands hold only noise, so a floor keeps them quiet.
    sizes += 0.1 * sizes.mean(axis=0) + 0.003 * sizes.mean(axis=1, keepdims=True) + 1e-12
    frames = waveform(bins * (1 / sizes), 2 * hop) * window
    return frames[:-1, hop:] + frames[1:, :hop]  # type: ignore[no-any-return]


def _scores(x: np.ndarray, d: np.ndarray, hop: int, shifts: range) -> np.ndarray:
    """|Σ x[i + shift] conj(d[i])|², over its variance for unrelated signals."""
    from scipy.fft import next_fast_len

    size = next_fast_len(max(x.size - shifts[0], d.size + shifts[-1], x.size, d.size, len(shifts)) + 1, real=True)
    kind = np.result_type(x, d)
    of_x, of_d = (spectrum(rows.ravel().astype(kind, copy=False), size) for rows in (x, d))
    power = np.abs(np.roll(waveform(of_x * of_d.conj(), size), -shifts[0])[: len(shifts)]) ** 2
    # The variance depends on how much of the two signals' active stretches overlap at each shift.
    x_power, d_power = ((np.abs(rows) ** 2).mean(axis=1) for rows in (x, d))
    overlap = np.correlate(x_power, d_power, "full")
    # One click or onset in each signal lines up somewhere, and proves nothing.
    x_active, d_active = (np.median(each[each >= each.mean()]) for each in (x_power, d_power))
    if overlap.max() <= 2 * x_active * d_active:
        return np.zeros(len(shifts))
    rows = np.arange(shifts[0], shifts[-1] + hop, hop) / hop + len(d) - 0.5
    spread = np.interp(rows, np.arange(len(overlap)), overlap, 0, 0) + 0.2 * overlap.max()
    power /= np.repeat(spread.astype(np.float32), hop)[: len(shifts)]
    return power * ((1 - 0.2 * overlap.max() / spread).mean() / (power.mean() + 1e-30))  # type: ignore[no-any-return]
