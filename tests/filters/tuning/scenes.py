"""Generated recordings whose wanted signal or true response is known."""

import numpy as np
from scipy.signal import butter, chirp, lfilter, oaconvolve, sosfilt

from tests.filters.signals import response, speech_like

RATE = 8000
ROOM = np.r_[np.zeros(60), 0.5 * response(np.random.default_rng(0), 400)]


def through(h, x):
    return oaconvolve(x, h)[: len(x)]


def late(signal):
    return signal[len(signal) // 2 :]


def speech(seed, seconds):
    return 0.1 * speech_like(np.random.default_rng(seed), seconds * RATE)


def hiss(samples, seed=9):
    return 1e-4 * np.random.default_rng(seed).standard_normal(samples)


def pulse_under_movement(seed, rate=50, seconds=150):
    """Two axes of an accelerometer, a pulse sensor that they disturb in the pulse's own band, and the pulse."""
    rng, t = np.random.default_rng(seed), np.arange(rate * seconds) / rate
    phase = 2 * np.pi * np.cumsum(1.2 + 0.15 * np.sin(0.1 * t)) / rate
    pulse = np.sin(phase) + 0.3 * np.sin(2 * phase)
    axes = 5 * sosfilt(butter(2, [0.8, 4], "band", fs=rate, output="sos"), rng.standard_normal((2, len(t))))
    return axes.T, pulse + lfilter([0, 1, 0.5], 1, axes[0]) + lfilter([0, 0, -0.7, 0.2], 1, axes[1]), pulse


def hum(samples, phases, mains=60.0):
    """Odd harmonics of the mains, one for each phase."""
    angle = 2 * np.pi * mains * np.arange(samples) / RATE
    return sum(0.1 / (2 * n + 1) * np.sin((2 * n + 1) * angle + phase) for n, phase in enumerate(phases))


def sweep(seconds, law):
    """From 20 Hz to near half the rate, and then silence in which the room decays."""
    return np.r_[0.5 * chirp(np.arange(seconds * RATE) / RATE, 20, seconds, 3950, law, phi=-90), np.zeros(RATE // 4)]
