"""A filter in a service, for ordinary code.

It is the asyncio client on a thread of its own. That thread answers the server between calls, so an idle program
keeps its filter and its checkpoints, and the client works where an event loop already runs, as in a notebook.
"""

import asyncio
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

import momentap
from momentap.config import Config
from momentap.monitor import Details, Report, Response
from momentap.wire import ServiceError
from momentap_client.remote.asynchronous import AsyncRemoteFilter

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from momentap.filter import Filter

T = TypeVar("T")


def connect(url: str, name: str, **options: Any) -> "RemoteFilter":
    """Create the filter `name` in the service at `url`, or attach to it.

    With the arguments of `Filter` (`taps=64`, `preset="echo"`, ...), a missing filter is created, and an existing
    one must have been created with the same. Without them it must exist. The other options are:

    - `token`: by default the variable MOMENTAP_TOKEN.
    - `timeout` (30): seconds for which a failing service is tried again before a call raises.
    - `buffer_bytes` (32 MiB): the most unsaved input kept for a replay. When it is full, calls wait for a save.
    - `force`: take the filter from a client that is writing to it.
    - `keep` (True): with False the filter is never stored, and is gone 30 seconds after its last use.
    - `snapshot`: create or replace the filter from these bytes.
    """
    return RemoteFilter(AsyncRemoteFilter(url, name, **options))


class RemoteFilter:
    """The methods of `Filter`, with the same results. Threads may share one; their calls run in turn."""

    def __init__(self, remote: AsyncRemoteFilter) -> None:
        self.name, self._remote, self._loop = remote.name, remote, new_event_loop()
        self._thread = threading.Thread(target=_serve, args=[self._loop], name="momentap-client", daemon=True)
        self._thread.start()
        # A client that is dropped, or left open at exit, must not keep the filter from the next one.
        self._stop = weakref.finalize(self, _stop, remote, self._loop, self._thread)
        try:
            self._run(remote.__aenter__)
        except BaseException:
            self._stop()
            raise

    @property
    def is_new(self) -> bool:
        """Whether this client created the filter."""
        return self._remote.is_new

    @property
    def config(self) -> Config:
        return self._current().config

    @property
    def position(self) -> int:
        return self._current().position

    @property
    def pending(self) -> int:
        return self._current().pending

    @property
    def latency(self) -> int:
        return self._remote.latency

    @property
    def weights(self) -> np.ndarray:
        return self._run(self._remote.weights)

    @weights.setter
    def weights(self, weights: Any) -> None:
        self._run(self._remote.set_weights, weights)

    @property
    def true_weights(self) -> np.ndarray | None:
        return self._run(self._remote.true_weights)

    @true_weights.setter
    def true_weights(self, weights: Any) -> None:
        self._run(self._remote.set_true_weights, weights)

    def process(self, x: Any, d: Any = None, *, adapt: Any = True) -> tuple[Any, Any]:
        """As `Filter.process`, for any length. The whole input is checked before any of it is sent.

        A long call goes as several frames. If it fails midway, `position` says how far the filter got.
        """
        return self._run(self._remote.process, x, d, adapt=adapt)

    def output(self, x: Any) -> Any:
        return self._run(self._remote.output, x)

    def update(self, e: Any, *, adapt: Any = True) -> None:
        self._run(self._remote.update, e, adapt=adapt)

    def report(self, output: int = 0) -> Report:
        return self._run(self._remote.report, output)

    def reports(self) -> list[Report]:
        """The report of every output, or of every channel of a bank."""
        return self._run(self._remote.reports)

    def details(self, output: int = 0, matrices: bool = False) -> Details:
        return self._run(self._remote.details, output, matrices)

    def response(self, output: int = 0) -> Response:
        return self._run(self._remote.response, output)

    def plot(self, output: int = 0) -> "Figure":
        return self.copy().plot(output)

    def warm_up(self) -> None:
        """Nothing is left to do, since the service compiles the monitor when it loads a filter."""

    def retune(self, **changes: Any) -> None:
        self._run(self._remote.retune, **changes)

    def reset(self) -> None:
        self._run(self._remote.reset)

    def snapshot(self) -> bytes:
        return self._run(self._remote.snapshot)

    def restore(self, data: bytes) -> None:
        """Replace the filter in the service, settings included, with the one that a snapshot holds."""
        self._run(self._remote.restore, data)

    def copy(self) -> "Filter":
        """A local filter in the same state."""
        local: Filter = momentap.Filter.restore(self.snapshot())
        return local

    def save(self) -> None:
        """Return once every sample given so far is durable. Without this, that takes up to a second."""
        self._run(self._remote.save)

    def delete(self) -> None:
        """Remove the filter from the service, and close."""
        self._run(self._remote.delete)
        self._stop()

    def close(self) -> None:
        """Wait until everything is durable, and let the filter go. It stays in the service."""
        try:
            if self._stop.alive:
                self._run(self._remote.close)
        finally:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stop() if kind else self.close()

    def __repr__(self) -> str:
        return repr(self._remote).replace("Async", "", 1)

    def _current(self) -> AsyncRemoteFilter:
        if not self._remote.is_current:
            self._run(self._remote.refresh)
        return self._remote

    def _run(self, method: Callable[..., Coroutine[Any, Any, T]], /, *arguments: Any, **options: Any) -> T:
        if not self._thread.is_alive():  # It has been stopped, or this is a forked copy.
            raise ServiceError("closed", f"the connection to {self.name!r} is closed")
        future = asyncio.run_coroutine_threadsafe(method(*arguments, **options), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, the rest of a long call is not sent.


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    # Leaving the runner cancels any call that another thread is still waiting for.
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()


def _stop(remote: AsyncRemoteFilter, loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    closing = asyncio.run_coroutine_threadsafe(remote.close(hasty=True), loop)
    closing.add_done_callback(lambda _: loop.call_soon_threadsafe(loop.stop))
    if thread.is_alive() and thread is not threading.current_thread():
        thread.join()
