"""The default rule."""

from typing import Literal

from momentap.rules.base import Dynamics
from momentap.rules.nlms import NLMS
from momentap.sizes import Sizes


class Auto(NLMS):
    """Tunes itself: block LMS-Newton, with a memory that follows how fast the system moves.

    It acts like RLS, with the correlation matrix replaced by that of an autoregressive model of x (Farhang-Boroujeny,
    1997), so its work is linear in the taps. The weights change once in 32 to 512 samples, and y has no latency.

    Give it any number, and it is `NLMS` with that number.

    >>> Auto().is_nlms, Auto(step=0.1).is_nlms
    (False, True)
    """

    name: Literal["auto"] = "auto"  # type: ignore[assignment]

    @property
    def is_nlms(self) -> bool:
        return (self.step, self.misadjustment, self.eps, self.leak) != (None, None, None, 0)

    def dynamics(self) -> Dynamics:
        return super().dynamics() if self.is_nlms else Dynamics("rls")

    def work(self, sizes: Sizes) -> int:
        return super().work(sizes) * (1 if self.is_nlms else 2)

    def numbers_kept(self, sizes: Sizes) -> int:
        # Retuning may bring either engine. This one has 17 vectors, and 12 more in the copy for undoing a call.
        return 29 * sizes.size + min(8 * sizes.size, 256) * sizes.inputs
