"""What the readers of the extra formats share."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from momentap.errors import InputError
from momentap.tuning.source import Samples
from momentap_client.files.recording import Column, Recording

PART = 1 << 19  # Values that a library is asked for at a time, over all the channels that it must decode.


def not_installed(name: str, title: str) -> InputError:
    return InputError(f'{name} is {title}, whose reader is not installed: pip install "momentap[formats]"')


@contextmanager
def reading(name: str, title: str, notes: list[str]) -> Iterator[None]:
    """Turn a library's failure into one line, and its warnings into notes.

    The libraries raise almost any kind of exception on a damaged file.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            reason = " ".join(str(error).split())[:200] or type(error).__name__
            raise InputError(f"{name} cannot be read as {title}: {reason}") from None
    notes += [f"{name}: {warning.message}" for warning in caught if warning.category is UserWarning]


def channel(label: str, unit: str | None, frames: int, rate: float | None) -> Column:
    """A column that is called "label (unit)", and that the label alone chooses too."""
    return Column(frames, f"{label} ({unit})" if unit else label, (label,), rate=rate)


class InParts(Recording):
    """A recording that a library reads a part at a time."""

    @abstractmethod
    def parts(self, columns: Sequence[int]) -> Iterator[Samples]:
        """The chosen columns, in blocks of whatever size suits the library."""

    def blocks(self, columns: Sequence[int], size: int) -> Iterator[Samples]:
        parts = self.parts(columns)
        while True:
            with reading(self.name, "its header describes it", self.notes):
                part = next(parts, None)
            if part is None:
                return
            yield from (part[start : start + size] for start in range(0, len(part), size))
