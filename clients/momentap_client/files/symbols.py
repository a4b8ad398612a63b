"""What an equaliser is given: a received signal, and perhaps the symbols that it starts with."""

import itertools
from collections.abc import Iterator

import numpy as np

from momentap.errors import InputError
from momentap.tuning.source import Block, Samples
from momentap_client.files.pair import Pair, Signal, in_step


class Symbols(Pair):
    """x has a row for each symbol, and d is 0 after the known symbols. Its length and rate count symbols."""

    def __init__(self, received: Signal, known: Signal | None, samples: int, rate: float | None) -> None:
        for signal in filter(None, (received, known)):
            kinds = [signal.recording.columns[index].is_complex for index in signal.columns]
            if len(kinds) > 1 and kinds != [False, False]:
                raise InputError(f"{signal.label}: an equaliser takes one column, or two real ones as I and Q")
        super().__init__(None, received, rate)
        self._known, self.inputs, self.outputs, self.is_complex = known, samples, 1, True
        self._signals += filter(None, [known])
        self.is_pipe = any(signal.recording.is_pipe for signal in self._signals)
        self.x_label, self.d_label, self.is_sound = received.label, known.label if known else "", False
        self.frames = self.frames and self.frames // samples
        self.rate, self.clock_rate = (each and each / samples for each in (self.rate, self.clock_rate))

    def blocks(self, shift: int = 0, at_mean: bool = False) -> Iterator[Block]:
        known = map(_complex, self._known.blocks(self.block_size)) if self._known else iter(())
        unknown = itertools.repeat(np.zeros((self.block_size, 1), complex))
        return (Block(x, d) for d, x in in_step(itertools.chain(known, unknown), self._rows()))

    def _rows(self) -> Iterator[Samples]:
        rest: Samples = np.empty((0, 1), np.complex64)
        for block in map(_complex, self.d.blocks(self.block_size)):
            block = np.concatenate([rest, block]) if len(rest) else block
            whole, rest = np.split(block, [len(block) - len(block) % self.inputs])
            yield whole.reshape(-1, self.inputs)
        if len(rest):
            self._notes.append(f"{self.x_label} ends inside a symbol, which is left out.")


def _complex(block: Samples) -> Samples:
    return block[:, :1] + 1j * block[:, 1:] if block.shape[1] == 2 else block
