"""Signals with known statistics, and the recursions written out with no help from the package."""

import numpy as np
from scipy.signal import lfilter


def coloured(rng, pole, samples, complex_valued=False):
    """AR(1) of unit power, stationary from its first sample."""
    white = rng.standard_normal(samples + 200)
    if complex_valued:
        white = (white + 1j * rng.standard_normal(samples + 200)) / np.sqrt(2)
    return lfilter([np.sqrt(1 - abs(pole) ** 2)], [1, -pole], white)[200:]


def regressors(x, taps):
    """One row a sample, in the order of `weights.ravel()`, with silence before the start."""
    x = x.reshape(len(x), -1)
    padded = np.pad(x, ((taps - 1, 0), (0, 0)))
    return np.hstack([padded[taps - 1 - lag : len(padded) - lag] for lag in range(taps)])


def random_covariance(rng, size, complex_valued=False):
    root = rng.standard_normal((size, size + 2))
    if complex_valued:
        root = root + 1j * rng.standard_normal(root.shape)
    return root @ root.conj().T / size


def independent_ensemble(rng, eigenvalues, error, steps, momentum, runs):
    """Weight errors (samples + 1, runs, weights) under independent Gaussian regressors and unit noise."""
    errors, update = [np.tile(np.asarray(error, float), (runs, 1))], 0.0
    for step in steps:
        u = rng.standard_normal(errors[0].shape) * np.sqrt(eigenvalues)
        e = rng.standard_normal(runs) - np.sum(u * errors[-1], axis=1)
        update = momentum * update + step * e[:, None] * u
        errors.append(errors[-1] + update)
    return np.array(errors)
