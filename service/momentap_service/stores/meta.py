"""What is stored beside a filter's snapshot: checksummed JSON, small enough to list by the thousand."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

from momentap import wire


@dataclass(frozen=True)
class Retune:
    """A retune that a resuming client's replay must apply at the same position as before."""

    position: int
    changes: dict[str, Any]
    floating: bool
    """Made while that client was away, so it moves past any answers that the client turns out to hold."""


@dataclass(frozen=True)
class Meta:
    epoch: str
    version: int
    """Grows with every change, so that equal epochs and versions mean equal states."""
    created: dict[str, Any]
    config: dict[str, Any]
    position: int
    latency: int
    x_channels: int
    session: str | None
    base_position: int
    retunes: tuple[Retune, ...]
    last_call: str | None
    streamed_at: float
    """When a writer was last seen attached, in Unix time; 0 if there is none."""
    arguments: dict[str, Any] | None = None
    """What the creating call said, before any default was filled in. The first release did not store it."""
    keep: bool = True
    pending: int = 0
    updated: int = 0

    def encode(self) -> bytes:
        text = wire.encode(self)
        return b"%08x%b" % (zlib.crc32(text), text)

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        text = stored[8:]
        if not text or stored[:8] != b"%08x" % zlib.crc32(text):
            raise damaged("its description fails its checksum")
        fields = wire.decode(text)
        fields["retunes"] = tuple(Retune(**retune) for retune in fields["retunes"])
        return cls(**fields)

    def describe(self, name: str, streaming: bool) -> dict[str, Any]:
        """The filter as the protocol shows it."""
        shown = ("config", "position", "pending", "epoch", "latency", "x_channels", "keep")
        return {"name": name, **{field: getattr(self, field) for field in shown}, "streaming": streaming}


def damaged(cause: object) -> wire.ServiceError:
    return wire.ServiceError(
        "corrupt_filter", f"the stored filter is damaged ({cause}): delete it, or upload a snapshot"
    )
