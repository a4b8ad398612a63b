"""What a caller waits for: the result of a command, or the answers to samples that went as several frames."""

import asyncio
from typing import Any, Generic, TypeVar

import numpy as np

from momentap.errors import DivergenceError, MomentapError
from momentap.wire.blocks import Block
from momentap_client.remote.session import Session

T = TypeVar("T")


class Call(Generic[T]):
    def __init__(self) -> None:
        self.future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    def done(self) -> bool:
        return self.future.done()

    def answered(self, answer: Any) -> None:
        if not self.future.done():
            self.future.set_result(answer)

    def failed(self, error: MomentapError) -> None:
        if not self.future.done():
            self.future.set_exception(error)


class Samples(Call[Any]):
    """Gathers what the block's call returns, in this `shape`: y and e, y alone, or nothing."""

    def __init__(self, session: Session, block: Block, shape: tuple[int, ...]) -> None:
        super().__init__()
        config, self._call, self._count = session.config, block.call, len(block)
        self._layout, self._shape, self._filled = session.layout, shape, 0
        columns = (self._count,) if config.d_channels == 1 else (self._count, config.d_channels)
        self._y, self._e = np.empty(columns, config.dtype), np.empty(columns, config.dtype)
        self._finish_if_full()

    def answered(self, answer: bytes) -> None:
        y, e = self._layout.unpack_answer(answer, self._call)
        if y is None:  # An update goes as one frame.
            self._filled = self._count
        else:
            piece = slice(self._filled, self._filled + len(y))
            self._y[piece], self._e[piece], self._filled = y, 0 if e is None else e, piece.stop
        self._finish_if_full()

    def failed(self, error: MomentapError) -> None:
        if self._filled and isinstance(error, DivergenceError):
            progress = f"after taking {self._filled:,} of these samples, at position {error.position:,}"
            error = DivergenceError(f"{progress}: {error}", error.position, error.stable_step)
        super().failed(error)

    def _finish_if_full(self) -> None:
        if self._filled < self._count:
            return
        if self._call == "update":
            super().answered(None)
        else:
            y = self._y.reshape(self._shape)[()]
            super().answered(y if self._call == "output" else (y, self._e.reshape(self._shape)[()]))
