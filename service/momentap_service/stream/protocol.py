"""The server's end of one stream (docs/protocol.md), with no I/O: a message goes in, and a reply comes out."""

from collections.abc import Callable
from typing import Any, NamedTuple

from momentap import wire
from momentap.config import Config
from momentap.errors import InputError, MomentapError
from momentap.wire import ServiceError, events
from momentap.wire.blocks import Answer, Block, Call
from momentap_service import limits
from momentap_service.live.replay import ReplayState
from momentap_service.messages import requests
from momentap_service.messages.schemas import StreamQuery
from momentap_service.settings import Limits

LIGHT_JSON_BYTES = 1 << 15
"""JSON up to this size is parsed on the event loop, in about 0.2 ms."""


class Commit(NamedTuple):
    """Make `edit` on a draft, store the draft, and only then answer. With no edit, store the state as it is."""

    edit: Callable[[ReplayState], object] | None
    result: Callable[[ReplayState], bytes]


Reply = bytes | memoryview | Commit | events.Ack | MomentapError
"""An answer, as binary or text like its message; a change to store; an accepted ack; or a reason to close."""


class Protocol:
    def __init__(self, config: Config, query: StreamQuery, settings: Limits) -> None:
        self._config, self._query, self._settings = config, query, settings
        self.layout = wire.Layout(config, query.format, query.output)
        self.answered = self.frames = self.samples = 0
        self._max_samples = settings.max_work // config.work
        self._light_samples = requests.light_samples(config)
        self._light_bytes = self._light_samples * self.layout.sample_bytes
        self._adapt, self._halted, self._tagged = True, False, False
        self._compiled: dict[Call, Config] = {}
        """The settings with which each call of a loop last ran. With others it may have to compile."""

    def hello(self, name: str, state: ReplayState) -> events.Hello:
        samples = min(self._max_samples, self._settings.max_message_bytes // self.layout.sample_bytes)
        fields = state.meta().describe(name, streaming=True) | self._query.model_dump(include={"format", "output"})
        return events.Hello(**fields, limits=self._settings.in_force() | {"samples": samples}, updated=state.updated)

    def receive(self, state: ReplayState, data: bytes, is_text: bool, light_only: bool = False) -> Reply | None:
        """Take one message. An error that this raises goes to `refuse`, and the state is then unchanged.

        With `light_only`, a message too heavy for the event loop gives None. None and Commit have changed nothing.
        """
        if light_only and len(data) > (LIGHT_JSON_BYTES if is_text else self._light_bytes):
            return None
        if not is_text:
            layout, adapt = self.layout, self._adapt
            block = (
                layout.unpack_tagged(data, adapt)
                if self._tagged
                else Block("process", *layout.unpack_request(data), adapt)
            )
            if (answer := self._filter(state, block, light_only)) is None:
                return None
            self.answered += 1
            return (
                layout.pack_tagged_answer(answer, state.filter.pending) if self._tagged else layout.pack_answer(*answer)
            )
        fields = requests.parse_json(data, self._settings)
        try:
            return self._dispatch(state, events.read_command(fields), light_only)
        except InputError as error:
            if fields.get("type") == events.TYPES[events.Ack]:
                return error  # An ack has no answer, so an error event would be taken for the next message's.
            raise

    def refuse(self, state: ReplayState, error: MomentapError) -> events.Error:
        """The answer to a message that failed."""
        fields = wire.to_problem(error) | {"position": state.filter.position, "message": self.answered}
        self.answered, self._halted = self.answered + 1, self._query.halt
        return events.Error.model_validate(fields)

    def _dispatch(self, state: ReplayState, command: events.Command, light_only: bool) -> Reply | None:
        session = self._query.session
        match command:
            case events.Samples() | events.Output() | events.Update():
                state.expect(command.epoch)
                block, shape = requests.block(command, self._config, self._adapt)
                state.expect_position(command.position, block)
                if (answer := self._filter(state, block, light_only)) is None:
                    return None
                return self._result(state, command, **requests.answer(answer, shape, self._query.output))
            case events.Tag():
                self._tagged = command.on
                return self._result(state, command, on=command.on)
            case events.Adapt():
                self._adapt = command.on
                return self._result(state, command, on=command.on)
            case events.Continue():
                self._halted = False
                return self._result(state, command)
            case events.Save():
                return Commit(None, lambda stored: self._result(stored, command))
            case events.Retune():
                changes = requests.changes(command, state.filter.config, self._settings)
                return Commit(
                    lambda draft: draft.retune(changes, attached=session is not None),
                    lambda stored: self._result(stored, command, config=stored.config),
                )
            case events.Reset():
                return Commit(
                    lambda draft: draft.reset(command.new_epoch, session),
                    lambda stored: self._result(stored, command, epoch=stored.epoch),
                )
            case events.Ack():
                if session:
                    state.acknowledge(command.position)
                return command
        raise NotImplementedError(type(command))

    def _filter(self, state: ReplayState, block: Block, light_only: bool) -> Answer | None:
        if self._halted:
            raise ServiceError("skipped", 'not applied, because of an earlier error: send {"type": "continue"}')
        if (count := len(block)) > self._max_samples:
            limits.check_work(self._config, count, self._settings)
        call, filter = block.call, state.filter
        # A call may give up the pending samples, which is as much work as filtering them.
        if light_only and (
            count + filter.pending > self._light_samples
            or (call != "process" and self._compiled.get(call) is not filter.config)
        ):
            return None
        answer = state.process(block, self._query.session)
        if call != "process" and count:
            self._compiled[call] = state.filter.config
        self.frames += 1
        self.samples += count * (call != "update")
        return answer

    def _result(self, state: ReplayState, command: events.Command, **fields: Any) -> bytes:
        self.answered += 1
        request = events.TYPES[type(command)]
        counts = {"pending": state.filter.pending, "updated": state.updated}
        fields |= {name: count for name, count in counts.items() if count}
        return events.write(events.Result(request=request, position=state.filter.position, **fields))
