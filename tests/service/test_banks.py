"""Banks through every interface, and the states that reports and listings give."""

import io
from typing import get_args

import numpy as np
import pytest
import soundfile

import momentap as mt
from momentap.monitor.report import State
from momentap_client import connect
from momentap_service.live.reports import WORST_FIRST
from tests.service.talk import LMS, SYSTEM, Talk, code, frames, signals

BANK = LMS | {"channels": 3}
X, D = np.transpose([signals(6000, seed) for seed in range(3)], (1, 2, 0))
D[:, 2] = signals(6000, seed=9)[1]  # The last channel's x says nothing of its d.


def listed_states(server):
    return {f["name"]: f["state"] for f in server.http.get("/v1/filters?states=true").json()["filters"]}


def test_each_channel_is_a_filter_of_its_own_on_every_route(serve):
    server, alone = serve(), [mt.Filter(**LMS) for _ in range(3)]
    y, e = np.transpose([f.process(x, d) for f, x, d in zip(alone, X.T, D.T, strict=True)], (1, 2, 0))
    with connect(server.url, "bank", **BANK) as f:
        np.testing.assert_allclose(f.process(X[:1000], D[:1000]), (y[:1000], e[:1000]), atol=1e-12)
    body = {"x": X[1000:1100].tolist(), "d": D[1000:1100].tolist()}
    answer = server.http.post("/v1/filters/bank/process", json=body).json()
    np.testing.assert_allclose(answer["e"], e[1000:1100], atol=1e-12)
    with Talk(server, "bank", each=True, report=0.05) as talk:
        output = np.frombuffer(talk.run(frames(X[1100:], D[1100:], 700))).reshape(-1, 6)
        pushed = talk.event("report", position=6000)["reports"]
    np.testing.assert_allclose(output, np.hstack([y, e])[1100:], atol=1e-12)
    with connect(server.url, "bank") as f:
        np.testing.assert_allclose(f.weights, np.transpose([each.weights for each in alone]), atol=1e-12)
        assert f.response(1) == f.copy().response(1)
        np.testing.assert_allclose(f.response(1).values[0], SYSTEM.sum(), atol=0.02)
        assert f.reports() == [f.report(channel) for channel in range(3)]
        assert [r.state for r in f.reports()] == [r["state"] for r in pushed] == [g.report().state for g in alone]
    assert (alone[0].report().state, listed_states(server)) == ("steady", {"bank": "unrelated"})


def test_a_bank_s_weights_all_count_against_the_limit(serve):
    assert code(serve(max_taps=16).http.put("/v1/filters/a", json=BANK)) == (422, "filter_too_large")


def test_the_list_says_when_the_monitor_is_off_and_knows_filters_at_rest(serve):
    server = serve()
    for name, monitor in [("off", False), ("on", True)]:
        with connect(server.url, name, monitor=monitor, **LMS) as f:
            f.process(X[:, 0], D[:, 0])
    server.stop()
    assert listed_states(serve()) == {"off": "unmonitored", "on": "steady"}


def test_a_stream_takes_and_gives_ulaw(serve):
    server, raw = serve(), {"format": "RAW", "subtype": "ULAW", "samplerate": 8000}
    server.http.put("/v1/filters/a", json=BANK)
    soundfile.write(coded := io.BytesIO(), 0.1 * np.hstack([X, D])[:500], **raw)
    heard, _ = soundfile.read(io.BytesIO(coded.getvalue()), channels=6, **raw)
    with Talk(server, "a", format="ulaw") as talk:
        answer, _ = soundfile.read(io.BytesIO(talk.ask(coded.getvalue())), channels=6, **raw)
    exact = np.hstack(mt.Filter(**BANK).process(heard[:, :3], heard[:, 3:]))
    np.testing.assert_allclose(answer, exact, rtol=1 / 32, atol=6 / 32768)  # half a step


@pytest.mark.parametrize("route", ["http", "plain", "client"])
def test_a_filter_whose_last_call_diverged_says_so_until_one_succeeds(serve, route):
    server, x, d = serve(), X[:, 0], D[:, 0]
    http = server.http
    with connect(server.url, "a", **LMS) as f:
        f.process(x, d)
        f.retune(step=50)
    assert http.get("/v1/filters/a/report").json()["state"] != "diverged" != listed_states(server)["a"]
    if route == "http":
        assert code(http.post("/v1/filters/a/process?format=f64", content=frames(x, d, 2000)[0]))[1] == "diverged"
    elif route == "plain":
        with Talk(server, "a") as talk:
            assert talk.ask(frames(x, d, 2000)[0])["code"] == "diverged"
            talk.event("report", state="diverged")
    else:
        with connect(server.url, "a") as f, pytest.raises(mt.DivergenceError):
            f.process(x, d)
    assert http.get("/v1/filters/a/report").json()["state"] == "diverged" == listed_states(server)["a"]
    with connect(server.url, "a") as f:
        f.retune(step=0.01)
        assert f.report().state == "diverged"
        f.process(x[:100], d[:100])
        assert f.report().state != "diverged"
    assert listed_states(server)["a"] != "diverged"


def test_every_state_has_a_rank():
    assert sorted(WORST_FIRST) == sorted(get_args(State))
