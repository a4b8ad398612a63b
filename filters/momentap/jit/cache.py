"""numba's disk cache, without the half second that it spends before its first load.

numba sets up its whole compiler, and imports SciPy's BLAS for it, even to load machine code that is finished. That
code needs only the runtime. If the cache misses, compiling sets up the rest.
"""

from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _Loading:
    """A target context that a load cannot set up."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        rtsys.initialize(self._context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, _Loading(context))


def cached(compiled: Any) -> Any:
    """Give this cache to a dispatcher or a C callback that has not compiled yet."""
    compiled._cache = _Cache(compiled.__wrapped__)
    return compiled
