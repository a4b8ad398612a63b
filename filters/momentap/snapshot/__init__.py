"""A filter's state as bytes, in the present format or migrated from an earlier one."""

from momentap.snapshot.format import VERSION, Snapshot, pack, peek, unpack

__all__ = ["VERSION", "Snapshot", "pack", "peek", "unpack"]
