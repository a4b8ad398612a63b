"""Sign-sign LMS."""

from typing import Any, Literal

from momentap.rules.scalars import sign, typical_error
from momentap.rules.sign_data import SignData, signed_step


class SignSign(SignData):
    """Sign-sign LMS (Lucky, 1966): w ← w + μ sign(e) conj(sign(u)), with sign(z) = z/|z|.

    Without a step, μ follows the levels of both x and e, so it falls as the filter converges.

    >>> SignSign(step=1e-3)
    SignSign(step=0.001)
    """

    name: Literal["sign_sign"] = "sign_sign"  # type: ignore[assignment]

    variables = ("typical",)

    @staticmethod
    def update(p: Any, guard: Any, e: Any, energy: float, overlap: Any, drift: Any) -> tuple[float, Any, float, float]:
        step = signed_step(p, guard, energy)
        if guard.on:
            step *= typical_error(p, e, energy)
        return step, step * sign(e), 0.0, 1.0
