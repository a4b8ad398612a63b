"""Finding an equaliser's weights, decision delay and carrier from a window of symbols, all at once.

A gradient rule would need thousands of symbols for this, and could not choose the delay. The model is
u·w = carrier · symbol, where the carrier has magnitude 1 and turns at a nearly constant rate.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from momentap.constellations import Constellation

#: The most symbols by which the channel's strongest path may lag the known symbols.
MOST_LAG = 256
#: The largest carrier offset that is looked for, in cycles a symbol.
MOST_OFFSET = 0.02
#: The delay of a fit that no known symbols have been lined up with.
NO_DELAY = -1

#: A fit to known symbols uses no more weights than leave it this many symbols for each.
_SYMBOLS_A_WEIGHT = 3
#: A fit to decisions needs this many.
_BLIND_SYMBOLS_A_WEIGHT = 6
#: Added to the diagonal of R, as a share of its mean, since two samples a symbol can make it singular.
_RIDGE = 1e-7
#: Symbols over which the carrier's phase is averaged, about its steady turning.
_PHASE_SYMBOLS = 129
#: How much worse a delay counts at the end of the taps than in their middle, where the channel has room to move.
_EDGE_COST = 0.3
#: Turns of fitting the carrier and then the weights; and the most turns of the blind iteration.
_ROUNDS, _BLIND_ROUNDS = 5, 40
#: The blind iteration ends when a turn changes y by less than this share of its power.
_BLIND_TOLERANCE = 1e-5
#: Known symbols count as found in y if they explain this share of its power, over at least this many of them.
_LEAST_MATCH, _LEAST_MATCHED = 0.8, 12


class Fit(NamedTuple):
    #: (inputs, taps), newest tap first.
    weights: np.ndarray
    #: The carrier at the symbol after the window, and its turn in radians a symbol.
    carrier: complex
    turn: float
    #: The symbols by which y lags the known ones.
    delay: int
    #: The mean square error to expect on other symbols.
    error: float


class Window(NamedTuple):
    """The n newest symbols."""

    #: (n + taps - 1, inputs).
    x: np.ndarray
    #: (n,): whether a symbol may be learnt from.
    usable: np.ndarray
    #: (n,), with 0 for a symbol that is not known.
    known: np.ndarray

    @property
    def taps(self) -> int:
        return len(self.x) - len(self.usable) + 1

    def regressors(self, taps: int) -> np.ndarray:
        """(n, inputs · taps), for the newest `taps` taps."""
        lines = sliding_window_view(self.x[self.taps - taps :], taps, axis=0)
        return lines[:, :, ::-1].reshape(len(self.usable), -1)

    def delayed(self, most: int) -> np.ndarray:
        """The known symbols, with a row for each delay from 0 to `most`."""
        return np.asarray(sliding_window_view(np.pad(self.known, (most, 0)), len(self.known))[::-1] * self.usable)


class _LeastSquares:
    """Fits weights over some rows of the regressors."""

    def __init__(self, regressors: np.ndarray, rows: np.ndarray) -> None:
        self.regressors, self.rows, self.count = regressors * rows[:, None], rows, int(rows.sum())
        self._adjoint = self.regressors.conj().T
        products, self.size = self._adjoint @ self.regressors, regressors.shape[1]
        self._inverse = np.linalg.inv(products + np.eye(self.size) * _RIDGE * products.trace().real / self.size)

    def weights(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray(self._inverse @ (self._adjoint @ targets))

    def outputs(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray(self.regressors @ self.weights(targets))

    def best_delay(self, targets: np.ndarray) -> int:
        """Which of these rows of targets, each a symbol later than the last, can be fitted best."""
        errors = np.sum(np.abs(self.outputs(targets.T).T - targets * self.rows) ** 2, axis=1)
        return int(np.argmin(errors * (1 + _EDGE_COST * np.linspace(-1, 1, len(errors)) ** 2)))


def fit_known(window: Window) -> Fit | None:
    """Least squares against the known symbols, at the best delay. None if too few of them have arrived."""
    count, taps, inputs = len(window.known), window.taps, window.x.shape[1]
    delayed = window.delayed(min(MOST_LAG, count) + taps)
    lag, turn = _strongest_path(window.x[taps - 1 :], delayed[:-taps])
    span = min(taps, int(np.count_nonzero(delayed[lag])) // (_SYMBOLS_A_WEIGHT * inputs + 1))
    candidates, carrier = delayed[lag : lag + span], np.exp(1j * turn * np.arange(count))
    if not span or (common := np.asarray(candidates.all(axis=0))).sum() < 2 * span * inputs:
        return None
    regressors = window.regressors(span)
    delay = lag + _LeastSquares(regressors, common).best_delay(candidates * carrier)
    fit = _refine(_LeastSquares(regressors, delayed[delay] != 0), delayed[delay], carrier, None)
    # Weights that do not fill the taps go in their middle.
    before = (taps - span) // 2
    weights = np.pad(fit.weights.reshape(inputs, span), ((0, 0), (before, taps - span - before)))
    return fit._replace(weights=weights, carrier=fit.carrier * np.exp(-1j * fit.turn * before), delay=delay + before)


def fit_blind(window: Window, symbols: Constellation) -> Fit | None:
    """Open the eye with no known symbols. If there are some after all, they settle the delay and the rotation.

    None if the window is too short.
    """
    taps, inputs, regressors = window.taps, window.x.shape[1], window.regressors(window.taps)
    # Decisions mean nothing until the signal has filled the delay line.
    energies = np.sum(np.abs(regressors) ** 2, axis=1)
    arrived = np.arange(len(energies)) >= np.argmax(energies >= energies.mean() / 2) + taps // 2
    if np.sum(window.usable & arrived) < _BLIND_SYMBOLS_A_WEIGHT * taps * inputs:
        return None
    problem = _LeastSquares(regressors, window.usable & arrived)
    middle = problem.regressors[:, taps // 2 :: taps]
    y = _least_kurtosis(problem, middle[:, np.argmax(np.sum(np.abs(middle) ** 2, axis=0))], symbols)
    # That settles on any delay. Once there are decisions, they show which one is best.
    y = problem.regressors @ _decide(problem, y, symbols).weights
    carrier = _blind_carrier(y, symbols)
    sent = symbols.nearest(y * carrier.conj()) * carrier * problem.rows
    shifted = sliding_window_view(np.pad(sent, taps // 2), len(sent))[::-1]
    inner = np.asarray(shifted.all(axis=0))
    if inner.sum() > 2 * problem.size:
        y = problem.outputs(shifted[_LeastSquares(problem.regressors, inner).best_delay(shifted)])
    fit = _decide(problem, y, symbols)
    if window.known.any():
        fit = _lined_up(fit, regressors @ fit.weights, window, symbols)
    return fit._replace(weights=fit.weights.reshape(inputs, taps))


def fit_decided(window: Window, weights: np.ndarray, sent: np.ndarray) -> Fit | None:
    """Least squares against the decisions that these weights made. That keeps the delay and the rotation."""
    if window.usable.sum() < _BLIND_SYMBOLS_A_WEIGHT * weights.size:
        return None
    problem = _LeastSquares(window.regressors(window.taps), window.usable)
    fit = _refine(problem, sent, _follow(problem.regressors @ weights.ravel() * sent.conj())[0], None)
    return fit._replace(weights=fit.weights.reshape(weights.shape))


def _strongest_path(x: np.ndarray, delayed: np.ndarray) -> tuple[int, float]:
    """The delay and the carrier's turn at which the known symbols match x best."""
    turns = np.arange(-int(4 * MOST_OFFSET * len(x)), int(4 * MOST_OFFSET * len(x)) + 1) * (np.pi / 2 / len(x))
    tones = np.exp(-1j * np.outer(np.arange(len(x)), turns))
    match = sum(np.abs((delayed.conj() * column) @ tones) ** 2 for column in x.T)
    energies = np.sum(np.abs(delayed) ** 2, axis=1, keepdims=True)
    lag, turn = np.unravel_index(np.argmax(match / np.where(energies > 0, energies, 1)), (len(delayed), len(turns)))
    return int(lag), float(turns[turn])


def _least_kurtosis(problem: _LeastSquares, y: np.ndarray, symbols: Constellation) -> np.ndarray:
    """The super-exponential iteration (Shalvi and Weinstein, 1993). It ends where the constant modulus algorithm does.

    Its term in the mean of y² keeps real symbols, such as BPSK, from coming out as two streams in quadrature.
    """
    y = _scaled(y, problem.count)
    for _ in range(_BLIND_ROUNDS):
        gradient = (2 - np.abs(y) ** 2) * y
        if symbols.order == 2:
            gradient += _tone(y * y, 2)[0] * y.conj()
        y, last = _scaled(problem.outputs(gradient), problem.count), y
        if abs(np.vdot(y, last)) > (1 - _BLIND_TOLERANCE / 2) * problem.count:
            break
    return y


def _decide(problem: _LeastSquares, y: np.ndarray, symbols: Constellation) -> Fit:
    """Go on from an output whose eye is about open, with its own decisions for known symbols."""
    y = _scaled(y, problem.count * symbols.power)
    carrier = _blind_carrier(y, symbols)
    return _refine(problem, symbols.nearest(y * carrier.conj()), carrier, symbols)


def _refine(problem: _LeastSquares, sent: np.ndarray, carrier: np.ndarray, symbols: Constellation | None) -> Fit:
    """Fit the weights and the carrier in turn. With `symbols`, what was `sent` is decided anew each time."""
    for _ in range(_ROUNDS):
        y = problem.outputs(sent * carrier)
        sent = sent if symbols is None else symbols.nearest(y * carrier.conj())
        carrier, turn = _follow(y * sent.conj())
    weights, count, size = problem.weights(sent * carrier), problem.count, problem.size
    error = np.sum(np.abs(problem.regressors @ weights - sent * carrier * problem.rows) ** 2) / count
    # Akaike's final prediction error.
    return Fit(weights, carrier[-1] * np.exp(1j * turn), turn, NO_DELAY, float(error * (count + size) / (count - size)))


def _blind_carrier(y: np.ndarray, symbols: Constellation) -> np.ndarray:
    """A power of y has a tone at that multiple of the carrier (Viterbi and Viterbi, 1983). Take its best root."""
    order = symbols.order
    tone, turn = _tone(y**order * np.mean(symbols.points**order).conjugate(), order)
    phases = (np.angle(tone[0]) + turn * np.arange(len(y))) / order
    roots = [np.exp(1j * (phases + 2 * np.pi * root / order)) for root in range(order)]
    errors = [np.linalg.norm(symbols.nearest(y * root.conj()) * root - y) for root in roots]
    return np.asarray(roots[int(np.argmin(errors))])


def _lined_up(fit: Fit, y: np.ndarray, window: Window, symbols: Constellation) -> Fit:
    """Give a blind fit the delay and the rotation at which the known symbols show in its output, if they do."""
    carrier = _blind_carrier(y, symbols)
    y, delayed = y * carrier.conj(), window.delayed(MOST_LAG + window.taps)
    matches, present = delayed.conj() @ y, delayed != 0
    energies = np.sum(np.abs(delayed) ** 2, axis=1) * (present @ np.abs(y) ** 2)
    shares = np.abs(matches) ** 2 / np.where((present.sum(axis=1) >= _LEAST_MATCHED) & (energies > 0), energies, np.inf)
    delay, step = int(shares.argmax()), 2 * np.pi / symbols.order
    if shares[delay] < _LEAST_MATCH:
        return fit
    rotation = step * np.rint(np.angle(matches[delay] * carrier[-1] / fit.carrier * np.exp(1j * fit.turn)) / step)
    return fit._replace(carrier=fit.carrier * np.exp(1j * rotation), delay=delay)


def _follow(products: np.ndarray) -> tuple[np.ndarray, float]:
    """The carrier in y·conj(symbol), and its turn. Where the products are 0, it goes on turning."""
    tone, turn = _tone(products, 1)
    half, rest = _PHASE_SYMBOLS // 2, products * tone.conj()
    wander = np.convolve(rest, np.ones(_PHASE_SYMBOLS))[half:-half]
    return np.exp(1j * (np.angle(tone) + np.angle(wander))), turn


def _tone(signal: np.ndarray, multiple: int) -> tuple[np.ndarray, float]:
    """The strongest sinusoid within a multiple of the largest offset, and its turn in radians a symbol."""
    size, time = 4 << (len(signal) - 1).bit_length(), np.arange(len(signal))
    spectrum = np.abs(np.fft.fft(signal, size))
    peak = int(np.argmax(spectrum * (np.abs(np.fft.fftfreq(size)) <= multiple * MOST_OFFSET + 1 / size)))
    below, top, above = spectrum[[peak - 1, peak, (peak + 1) % size]]
    between = (above - below) / (2 * (2 * top - above - below)) if top > max(above, below) else 0.0
    turn = float(2 * np.pi * (np.fft.fftfreq(size)[peak] + between / size))
    tone = np.exp(1j * turn * time)
    return tone * np.vdot(tone, signal) / len(signal), turn


def _scaled(y: np.ndarray, energy: float) -> np.ndarray:
    return np.asarray(y * (np.sqrt(energy) / np.linalg.norm(y)))
