"""A filter with its replay state: everything that decides how a client that lost its answers resumes. No I/O.

`base` is an earlier snapshot to rewind to. It belongs to whichever client wrote last:

- a resumable stream (`session`): the base is the newest state that the client has acknowledged, and `retunes`
  lists those made since, so that a replay applies each at its own position;
- an HTTP call with a position (`last_call`): the base is the state before it, which answers a repeat.

A session's positions are those of `progress`, which counts errors too, since `update` leaves the filter's alone.

Answers themselves are never stored, because they would be a recording.
"""

import hashlib
import secrets
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from momentap.errors import InputError
from momentap.filter import Filter
from momentap.pipeline import validation
from momentap.wire import ServiceError
from momentap.wire.blocks import Answer, Array, Block
from momentap_service.stores.base import Row
from momentap_service.stores.meta import Meta, Retune

MAX_RETUNES = 1000
"""Unacknowledged retunes that a session may keep. Each is stored with every checkpoint."""


class PendingCheckpoint(NamedTuple):
    """A snapshot that becomes the base once the client acknowledges its position."""

    position: int
    snapshot: bytes
    version: int
    applied: int
    counts: dict[str, Any]
    """The fields of its `Meta` that samples change."""
    newest: bool = True
    """Nothing later has been stored, so this can be stored alone."""


class Checkpoint(NamedTuple):
    row: Row
    version: int
    position: int
    """Where the writer would resume."""


@dataclass
class ReplayState:
    filter: Filter
    epoch: str
    created: dict[str, Any]
    config: dict[str, Any]
    """As JSON, and with every retune, even those that a replay has yet to reach."""
    version: int = 0
    base: bytes = b""
    base_position: int = 0
    last_call: str | None = None
    session: str | None = None
    retunes: tuple[Retune, ...] = ()
    applied: int = 0
    """How many of `retunes` have been applied to the filter."""
    acknowledged: int = -1
    pending: PendingCheckpoint | None = None
    arguments: dict[str, Any] | None = None
    keep: bool = True
    """False for a filter that lives in memory alone."""
    updated: int = 0
    """The errors that `update` has taken in this session."""

    @classmethod
    def begin(
        cls, filter: Filter, epoch: str | None = None, arguments: dict[str, Any] | None = None, keep: bool = True
    ) -> Self:
        filter.warm_up()
        config = filter.config.model_dump(mode="json")
        return cls(filter, _name_epoch(epoch), config, config, arguments=arguments or {}, keep=keep)

    @classmethod
    def load(cls, meta: Meta, row: Row) -> Self:
        filter = Filter.restore(row.snapshot)
        filter.warm_up()  # Here, in a thread, and not on the event loop in the middle of a stream.
        return cls(
            filter,
            meta.epoch,
            meta.created,
            meta.config,
            meta.version,
            base=row.base or (row.snapshot if meta.session else b""),
            base_position=meta.base_position,
            last_call=meta.last_call,
            session=meta.session,
            retunes=meta.retunes,
            applied=len(meta.retunes),
            arguments=meta.arguments,
            updated=meta.updated,
        )

    @property
    def progress(self) -> int:
        """Every frame of a session moves this on by its length."""
        return self.filter.position + self.updated

    def draft(self, share: bool = False) -> Self:
        """A copy to change, which takes this one's place once it is durable."""
        return replace(self, filter=self.filter if share else self.filter.copy(), version=self.version + 1)

    def settled(self) -> Filter:
        """A copy of the filter as everyone but a replaying client should see it: with every retune."""
        filter = self.filter.copy()
        for retune in self.retunes[self.applied :]:
            filter.retune(**retune.changes)
        return filter

    def view(self) -> Filter:
        """As `settled`, but the filter itself, except during a replay."""
        return self.settled() if self.applied < len(self.retunes) else self.filter

    def expect(self, epoch: str | None) -> None:
        if epoch and epoch != self.epoch:
            raise self.eviction(epoch)

    def expect_position(self, position: int | None, block: Block) -> None:
        """`position` is that of the block's first sample. For errors, that is the oldest that awaits one."""
        here, pending = self.filter.position, self.filter.pending
        first = here - pending if block.call == "update" else here
        if position not in (None, first):
            what = "the next error belongs to" if block.call == "update" else "the filter is at"
            detail = f"{what} position {first}, not {position}"
            raise ServiceError("position_conflict", detail, position=here, pending=pending)

    def eviction(self, epoch: str) -> ServiceError:
        """The error that closes a writer which attached in `epoch`."""
        if epoch != self.epoch:
            return epoch_changed(self.epoch)
        return ServiceError("superseded", "another writer has taken the filter")

    # Samples

    def process(self, block: Block, session: str | None) -> Answer:
        """Take one frame of a stream. If this raises, nothing has changed."""
        if session is not None and self.applied < len(self.retunes):
            answer = self._replay(block)
        elif session is None and self.base:
            filter = self.view()
            answer = _run(filter, block)
            self._drop_base(filter)
        else:
            answer = _run(self.filter, block)
        self.version += 1
        if block.call == "update" and session:
            self.updated += len(block)
        return answer

    def call(self, block: Block, position: int | None) -> Answer:
        """Take the samples of an HTTP call, on a draft. With a position, a repeat gets the same answer."""
        digest = None if position is None else _digest(block, position)
        if digest and digest == self.last_call:
            return _run(Filter.restore(self.base), block)
        self.expect_position(position, block)
        self._drop_base()
        if position is not None:
            self.base, self.base_position, self.last_call = self.filter.snapshot(), position, digest
        return _run(self.filter, block)

    def _replay(self, block: Block) -> Answer:
        """Take a frame in pieces, with the retunes that fall inside it or at its end."""
        filter, start, done, answers = self.filter.copy(), self.progress, 0, []
        if block.call == "process":
            validation.check(filter.config, block.x, block.d)
        due = [retune for retune in self.retunes[self.applied :] if retune.position <= start + len(block)]
        for retune in (*due, None):
            stop = len(block) if retune is None else retune.position - start
            answers.append(_run(filter, block[done:stop]))
            done = stop
            if retune:
                filter.retune(**retune.changes)
        self.filter, self.applied = filter, self.applied + len(due)
        y, e = (None if parts[0] is None else np.concatenate(parts) for parts in zip(*answers, strict=True))
        return y, e

    def _drop_base(self, settled: Filter | None = None) -> None:
        self.filter = settled or self.view()
        self.base, self.last_call, self.session, self.pending = b"", None, None, None
        self.retunes, self.applied, self.acknowledged, self.updated = (), 0, -1, 0

    # Changes, each made on a draft

    def retune(self, changes: dict[str, Any], attached: bool) -> int:
        """Retune at the first position for which no answer has been given, and return that position.

        `attached` says that the session's client is attached.
        """
        if len(self.retunes) >= MAX_RETUNES:
            if attached:
                raise ServiceError("unacknowledged", f"the writer has not acknowledged {MAX_RETUNES} retunes")
            self._drop_base()
        position = max(self.progress, self.acknowledged, *(r.position for r in self.retunes[-1:]))
        is_due = self.applied == len(self.retunes) and self.acknowledged <= self.progress
        filter = self.filter if is_due else self.settled()
        filter.retune(**changes)
        self.config = filter.config.model_dump(mode="json")
        if self.session:
            self.retunes += (Retune(position, changes, floating=not attached),)
            self.applied += is_due
        return position - self.updated

    def reset(self, epoch: str | None, session: str | None = None) -> None:
        """Start over. A `session` that asks for this carries on in the new epoch."""
        if epoch == self.epoch:
            return  # This is a repeat of the reset that began the epoch.
        if session and self.acknowledged < self.progress:
            raise ServiceError("unacknowledged", "acknowledge every answer before a reset")
        self._drop_base()
        self.filter.reset()
        self.epoch = _name_epoch(epoch)
        if session:
            self._open_session(session)

    def assign(self, weights: Array, epoch: str | None) -> None:
        self._drop_base()
        self.filter.weights = weights
        self.epoch = _name_epoch(epoch)

    def _open_session(self, session: str) -> None:
        self._drop_base()
        self.session, self.acknowledged = session, self.filter.position
        self.base, self.base_position = self.filter.snapshot(), self.filter.position

    def resume_position(self, session: str, received: int | None) -> int | None:
        """Up to where a connecting client holds the answers, or None for a new session. Raises if it cannot resume."""
        if received is None:  # For a known session, this is a repeat of its first connection.
            return self.base_position if session == self.session else None
        if session != self.session:
            raise ServiceError("superseded", "another writer has used the filter since this session")
        if received < self.base_position:
            raise ServiceError(
                "position_conflict",
                f"the session has acknowledged position {self.base_position}, and cannot resume at {received}",
                position=self.base_position,
            )
        return received

    def attach(self, session: str, received: int | None) -> None:
        """Open a new session, or rewind to the base for a client that holds the answers up to `received`."""
        if received is None:
            self._open_session(session)
            return
        true_weights = self.filter.true_weights
        self.filter = Filter.restore(self.base)
        self.updated = self.base_position - self.filter.position
        if not np.array_equal(true_weights, self.filter.true_weights):  # type: ignore[arg-type]
            self.filter.true_weights = true_weights
        self.retunes = tuple(
            Retune(max(retune.position, received), retune.changes, False) if retune.floating else retune
            for retune in self.retunes
        )
        self.applied, self.acknowledged, self.pending = 0, received, None
        for retune in self.retunes:
            if retune.position <= self.progress:
                self.filter.retune(**retune.changes)
                self.applied += 1

    # Checkpoints

    def acknowledge(self, position: int) -> None:
        if position > max(self.progress, self.acknowledged):
            raise InputError(f"position {position} cannot be acknowledged: it has not been answered")
        self.acknowledged = max(self.acknowledged, position)

    @property
    def needs_replay(self) -> bool:
        """Whether the session's client still has to keep frames."""
        return self.base_position < self.progress

    @property
    def needs_acknowledgement(self) -> bool:
        """Whether an ack would let the next checkpoint hold one snapshot, and not two."""
        return self.needs_replay and self.acknowledged < (self.pending.position if self.pending else self.progress)

    def begin_checkpoint(self) -> PendingCheckpoint:
        last = self.pending  # A prompt acknowledgement comes before the next frame.
        snapshot = last.snapshot if last and last.version == self.version else self.filter.snapshot()
        self.pending = PendingCheckpoint(self.progress, snapshot, self.version, self.applied, self._counts())
        return self.pending

    def checkpoint(self, streaming: bool, compact: bool = False) -> Checkpoint:
        """What to store. A `compact` checkpoint may stop at an acknowledged pending one, and so hold one snapshot."""
        if self.session and self.acknowledged >= self.progress:
            self.begin_checkpoint()
            compact = True
        if (pending := self.pending) and pending.position <= self.acknowledged:
            self.base, self.base_position, self.pending = pending.snapshot, pending.position, None
            self.retunes, self.applied = self.retunes[pending.applied :], self.applied - pending.applied
            if compact and pending.newest and not self.retunes:
                meta = replace(self.meta(streaming), **pending.counts, version=pending.version)
                return Checkpoint(Row(meta.encode(), pending.snapshot), pending.version, pending.position)
        elif pending:
            self.pending = pending._replace(newest=False)
        filter = self.view()
        row = Row(self.meta(streaming).encode(), filter.snapshot() if self.keep else b"", self.base)
        return Checkpoint(row, self.version, self.base_position if self.session else filter.position)

    def meta(self, streaming: bool = False) -> Meta:
        return Meta(
            epoch=self.epoch,
            version=self.version,
            created=self.created,
            config=self.config,
            latency=self.filter.latency,
            x_channels=self.filter.config.x_channels,
            session=self.session,
            base_position=self.base_position,
            retunes=self.retunes,
            last_call=self.last_call,
            streamed_at=time.time() if streaming else 0,
            arguments=self.arguments,
            keep=self.keep,
            **self._counts(),
        )

    def _counts(self) -> dict[str, Any]:
        return {"position": self.filter.position, "pending": self.filter.pending, "updated": self.updated}


def epoch_changed(epoch: str) -> ServiceError:
    return ServiceError("epoch_changed", "the filter has been reset or replaced", epoch=epoch)


def _name_epoch(name: str | None) -> str:
    return name or secrets.token_hex(8)


def _run(filter: Filter, block: Block) -> Answer:
    if block.call == "process":
        return filter.process(block.x, block.d, adapt=block.adapt)
    if block.call == "output":
        return filter.output(block.x), None
    filter.update(block.d, adapt=block.adapt)
    return None, None


def _digest(block: Block, position: int) -> str:
    arrays = [each for each in (block.adapt, block.x, block.d) if isinstance(each, np.ndarray)]
    described = position, None if arrays[0] is block.adapt else block.adapt, arrays[-1].shape, arrays[-1].dtype.str
    digest = hashlib.sha256(repr(described).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest() if block.call == "process" else f"{block.call} {digest.hexdigest()}"
