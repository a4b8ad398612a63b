"""Telling a program that kernels are being compiled, so that it can explain the wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event


class _Once(event.Listener):  # type: ignore[misc]
    def __init__(self, tell: Callable[[], object]) -> None:
        self._waiting = [tell]

    def on_start(self, _: object) -> None:
        if self._waiting:
            self._waiting.pop()()

    def on_end(self, _: object) -> None:
        """Nothing to do, but numba's Listener demands it."""


@contextmanager
def on_first_compile(tell: Callable[[], object]) -> Iterator[None]:
    """Call `tell` once, when compiling starts. A kernel that is loaded from the cache does not count."""
    with event.install_listener("numba:compile", _Once(tell)):
        yield
