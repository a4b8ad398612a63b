"""The interface of a store. Stores keep opaque bytes, block, and are called from one thread at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from momentap.errors import MomentapError

FORMAT = 1
"""The layout of a store and of its rows. A release opens every format up to its own."""


class StoreError(MomentapError):
    """The store cannot be used, for now or for good. A write that raises this may still have been made."""


class Row(NamedTuple):
    """One stored filter."""

    meta: bytes
    """Text, with no NUL."""
    snapshot: bytes
    base: bytes = b""
    """An earlier snapshot that a client may have to go back to."""

    @property
    def size(self) -> int:
        return sum(map(len, self))


class Write(NamedTuple):
    name: str
    fence: int
    row: Row | None
    """None deletes the filter."""


class Grant(NamedTuple):
    fence: int
    """The fencing token: writes count only while it is the filter's newest."""
    row: Row | None


class Wanted(NamedTuple):
    """Another replica's request for a filter."""

    name: str
    heir: str
    claim: str


class Renewal(NamedTuple):
    unbroken: bool
    """False if the lease had run out, so that any filter may have been taken meanwhile."""
    wanted: list[Wanted]


class Store(ABC):
    """Rows by name. As it stands this is a store with one server, which therefore owns every filter."""

    description: str
    """Where the store is, without any password."""
    warnings: Sequence[str] = ()

    @abstractmethod
    def read(self, name: str) -> Row | None:
        """The row, whoever owns it."""

    @abstractmethod
    def write(self, writes: Sequence[Write]) -> list[bool]:
        """Make these durable in one transaction. False marks a write whose fence was out of date.

        A call that holds only deletions works even when the store is full.
        """

    @abstractmethod
    def erase(self) -> None:
        """Take a step towards removing deleted filters from the store's files. It is called twice a second."""

    @abstractmethod
    def page(self, after: str, limit: int) -> list[tuple[str, bytes]]:
        """Names and their `meta`, in order."""

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def probe(self, size: int) -> None:
        """Raise unless `size` bytes can be written."""

    @abstractmethod
    def close(self) -> None: ...

    def acquire(self, name: str, claim: str) -> Grant | None:
        """Own a name, stored or not. None means that another replica has it and has been sent the claim."""
        return Grant(0, self.read(name))


class SharedStore(Store):
    """A store with several servers. Each holds one lease, and owns its filters while it renews it."""

    lease_seconds: float

    @abstractmethod
    def renew(self) -> Renewal: ...

    @abstractmethod
    def fences(self, names: Sequence[str]) -> list[int | None]:
        """The fence of each filter that this replica still owns."""

    @abstractmethod
    def release(self, name: str, heir: str = "") -> None:
        """Give up a filter if this replica owns it: to `heir`, or to whoever asks first."""
