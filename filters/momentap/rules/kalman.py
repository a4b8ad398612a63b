"""The frequency-domain Kalman filter."""

from typing import Literal

from momentap.rules.blocks import BlockRule


class Kalman(BlockRule):
    """Partitioned frequency-domain Kalman filter (Enzner and Vary, 2006), for long responses under changing noise.

    Each bin of each part keeps P, the variance of its weight's error. After each block,

        Φ = Σ P|X|²/2 + Ψ        W ← W + P conj(X) E / Φ        P ← P (1 - P|X|² / 2Φ) + Q

    where the sum is over the parts and Ψ is the recent power of E. A second talker raises Ψ in the bins that it
    uses, and learning slows down there. The first P and the process noise Q come from the signals, so there is
    nothing to tune. y is scaled band by band to fit d, and no block of e is louder than its d.
    y and e lag by one block.

    >>> Kalman(block=256)
    Kalman(block=256)
    """

    name: Literal["kalman"] = "kalman"

    @property
    def automatic(self) -> bool:
        return True
