"""The protocol with no socket, alone and against the client's session."""

import json
from types import SimpleNamespace

import pytest

import momentap as mt
from momentap.wire import events
from momentap_client.remote.session import Request, Session, text
from momentap_service.live.replay import ReplayState
from momentap_service.messages.schemas import StreamQuery
from momentap_service.settings import Limits
from momentap_service.stream.protocol import Commit, Protocol
from tests.service.talk import LMS, expected, frames, signals


def test_the_two_ends_resume_to_the_output_of_an_unbroken_run():
    x, d = signals(2000)
    state, answers = ReplayState.begin(mt.Filter(**LMS)), []
    session = Session(state.meta().describe("room", streaming=False), buffer_bytes=8000)
    caller = SimpleNamespace(done=lambda: False, answered=answers.append)
    for index, frame in enumerate(frames(x, d)):
        if index == 7:
            session.submit(Request(text(events.Retune(rule={"step": 0.02})), caller, alone=True))
        session.submit(Request(frame, caller, samples=100))

    def connect(budget):
        """Lose the answer after `budget` of them, and the connection with it."""
        query = StreamQuery.parse(session.query())
        state.attach(query.session, state.resume_position(query.session, query.received))
        protocol = Protocol(state.filter.config, query, Limits())
        session.receive(events.write(protocol.hello("room", state)).decode())
        while messages := list(session.outgoing()):
            for message in messages:
                is_text = isinstance(message, str)
                reply = protocol.receive(state, message.encode() if is_text else message, is_text)
                if isinstance(reply, Commit):
                    if reply.edit:
                        reply.edit(state)
                    state.checkpoint(streaming=True)
                    reply = reply.result(state)
                if protocol.answered > budget:
                    return session.disconnected()
                if not isinstance(reply, events.Ack):
                    session.receive(reply.decode() if is_text else reply)
        return None

    for budget in (3, 4, 9, 8, 1000):
        assert not session.idle
        connect(budget)
    output = b"".join(answer for answer in answers if isinstance(answer, bytes))
    assert output == expected(x, d, retunes=[(700, {"step": 0.02})])


@pytest.mark.parametrize(
    "message", [bytes(1 << 20), {"type": "reset"}, {"type": "retune", "step": 0.1}], ids=["long", "reset", "retune"]
)
def test_a_message_that_must_wait_changes_nothing(message):
    state = ReplayState.begin(mt.Filter(**LMS))
    protocol, before = Protocol(state.filter.config, StreamQuery(), Limits()), state.meta()
    is_text = isinstance(message, dict)
    reply = protocol.receive(state, json.dumps(message).encode() if is_text else message, is_text, light_only=True)
    assert isinstance(reply, Commit) if is_text else reply is None
    assert (state.meta(), protocol.answered) == (before, 0)


def test_no_frame_of_a_large_bank_is_light():
    """Its frames are cheap but for the one in which every channel's monitor catches up."""
    state = ReplayState.begin(mt.Filter(**LMS, channels=200))
    protocol = Protocol(state.filter.config, StreamQuery(), Limits())
    frame = bytes(protocol.layout.sample_bytes)
    assert protocol.receive(state, frame, False, light_only=True) is None
    assert protocol.receive(state, frame, False) == frame
