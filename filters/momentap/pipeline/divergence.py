"""Telling a caller why a filter diverged, and what would not."""

import numpy as np

from momentap.config import Config
from momentap.errors import DivergenceError


def divergence_error(config: Config, position: int, x: np.ndarray) -> DivergenceError:
    """The error for a call that diverged. `x` is (n, inputs): the input up to where it did."""
    # A delay line that has not filled yet will be louder when it has.
    x = x[x.any(axis=1).argmax() :].astype(np.complex128 if config.is_complex else np.float64)
    sums = np.concatenate([[0.0], np.cumsum((np.abs(x) ** 2).sum(axis=1))])
    # The loudest stretch decides, and one no shorter than 64 samples, since single peaks do no lasting harm.
    span = min(max(config.taps, 64), len(x))
    energies = sums[span:] - sums[:-span]
    loudest = int(energies.argmax())
    trace = energies[loudest] * config.taps / span
    stable = None
    if trace > 0:
        # No eigenvalue of R exceeds its trace, or the peak of the spectrum.
        peak = (np.abs(np.fft.fft(x[loudest : loudest + span], 4 * span, axis=0)) ** 2).sum(axis=1).max() / span
        stable = config.rule.stable_step(float(trace), float(min(trace, peak)), config.size)
    step = config.rule.dynamics().step
    if stable is not None and step is not None:
        stable = float(f"{min(stable, step / 2):.1e}")
    advice = "leave the step out" if stable is None else f"a stable step would be {stable:g}; or leave the step out"
    message = f"{config.rule!r} diverged on these samples, and is unchanged: {advice}, and the filter chooses"
    return DivergenceError(message, position, stable)
