"""The rules of the stream, with no server."""

import json
from types import SimpleNamespace

from momentap import wire
from momentap.config import Config
from momentap_client.remote.session import Request, Session

FILTER = {"epoch": "e", "position": 0, "latency": 0, "config": Config(taps=4).model_dump(mode="json")}


def test_the_replay_buffer_is_bounded_when_the_server_never_checkpoints_by_itself():
    session, answers = Session(FILTER, buffer_bytes=20_000), []
    caller = SimpleNamespace(done=lambda: False, answered=answers.append)
    for _ in range(500):
        session.submit(Request(bytes(1600), caller, samples=100))
    session.receive(
        wire.encode({"type": "hello", "limits": {"samples": 1000, "max_message_bytes": 1 << 16}, **FILTER}).decode()
    )
    position = saved = acknowledged = 0
    while messages := list(session.outgoing()):
        for message in messages:
            if isinstance(message, bytes):
                position += 100
                assert 16 * (position - saved) <= 20_000 + 1600
                session.receive(message)
            elif (fields := json.loads(message))["type"] == "ack":
                acknowledged = fields["position"]
            else:
                saved = acknowledged
                session.receive(json.dumps({"type": "result", "request": fields["type"], "position": position}))
    assert len(answers) == 500
