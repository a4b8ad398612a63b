"""`output`, `update`, masks and gaps, spoken as an outside program would."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import momentap as mt
from tests.servers import Server
from tests.service.talk import LMS, Talk, code, signals

X, D = signals(40)
MASK = np.arange(40) % 3 > 0
HOLES = np.where(MASK, D, np.nan)


def test_http_calls_are_made_once_even_across_kill_9(tmp_path):
    local = mt.Filter(**LMS)
    with Server(tmp_path) as server:
        server.http.put("/v1/filters/a", json=LMS)

        def twice(call, crash=False, **request):
            first = server.http.post(f"/v1/filters/a/{call}", **request).raise_for_status()
            if crash:
                server.restart()
            assert server.http.post(f"/v1/filters/a/{call}", **request).content == first.content
            return first

        assert twice("output", json={"x": X.tolist(), "position": 0}).json()["y"] == local.output(X).tolist()
        first = {"e": D[:10].tolist(), "adapt": MASK[:10].tolist(), "position": 0}
        assert twice("update", crash=True, json=first).json().items() >= {"position": 40, "pending": 30}.items()
        answer = twice("update?format=f64&mask=true&position=10", content=D[10:].tobytes() + MASK[10:].tobytes())
        assert (answer.content, answer.headers["momentap-pending"]) == (b"", "0")
        local.update(D, adapt=MASK)
        assert twice("output?format=f64&position=40", content=X.tobytes()).content == local.output(X).tobytes()

        assert code(server.http.post("/v1/filters/a/update", json=first)) == (409, "position_conflict")
        assert code(server.http.post("/v1/filters/a/update", json={"e": [0] * 41})) == (422, "invalid_input")
        assert server.http.get("/v1/filters/a").json()["pending"] == 40
        assert server.http.get("/v1/filters/a/weights").json()["weights"] == local.weights.tolist()


def test_a_gap_is_null_in_json(shared_server, name):
    settings, body = LMS | {"missing": "skip"}, {"x": X.tolist(), "d": np.where(MASK, D, None).tolist()}
    shared_server.http.put(f"/v1/filters/{name}-gaps", json=settings)
    answer = shared_server.http.post(f"/v1/filters/{name}-gaps/process", json=body).json()
    assert answer["e"][0] is None
    assert_array_equal(np.array([answer["y"], answer["e"]], float), mt.Filter(**settings).process(X, HOLES))
    assert 'missing="skip"' in shared_server.http.post(f"/v1/filters/{name}/process", json=body).json()["detail"]


def test_a_stream_takes_json_and_tagged_frames(shared_server, name):
    local = mt.Filter(**LMS)
    with Talk(shared_server, name) as talk:
        assert talk.ask({"type": "output", "x": X.tolist()})["y"] == local.output(X).tolist()
        assert talk.ask({"type": "update", "e": D[:10].tolist()})["pending"] == 30
        talk.ask({"type": "tag", "on": True})
        assert talk.ask(D[10:].tobytes() + MASK[10:].tobytes() + b"\x0a") == bytes(8)
        local.update(D[:10]), local.update(D[10:], adapt=MASK[10:])
        assert talk.ask(X.tobytes() + b"\x01") == local.output(X).tobytes() + (40).to_bytes(8, "little")
        answer = talk.ask(np.c_[X, D].tobytes() + b"\x04")
        assert answer == np.column_stack(local.process(X, D, adapt=False)).tobytes() + bytes(8)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"", "does not end with one"),
        (b"\x03", "does not end with one"),
        (b"\x05", "does not end with one"),
        (bytes(7) + b"\x01", "torn"),
        (bytes(8) + b"\x0a", "torn"),
        (bytes(24) + b"\x02", "3 errors, but 2 samples"),
        ({"type": "update", "e": [0, 0], "adapt": [True]}, "there are 2 samples"),
        ({"type": "update", "e": [0, 0], "adapt": [[True], []]}, "differ in length"),
        ({"type": "update", "e": [0, 0], "adapt": "no"}, "true or false"),
        ({"type": "output", "x": [0, None]}, "x[1] is NaN"),
    ],
)
def test_a_bad_message_is_named_and_changes_nothing(shared_server, name, message, cause):
    with Talk(shared_server, name) as talk:
        talk.ask({"type": "output", "x": [1, 2]})
        talk.ask({"type": "tag", "on": True})
        assert cause in talk.ask(message)["detail"]
        assert talk.ask({"type": "save"}).items() >= {"position": 2, "pending": 2}.items()
