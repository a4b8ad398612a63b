"""Replicas on one Redis. The deployment's tests put them behind the proxy."""

import httpx
import pytest

from tests.servers import Redis, Server, wait_for
from tests.service.talk import LMS, Talk, code, expected, frames, refusal, signals

X, D = signals(600)
FRAMES = frames(X, D)


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as redis:
        yield redis


def test_any_replica_reads_and_a_change_takes_the_filter_over(redis, serve):
    first, second = serve(store=redis.url), serve(store=redis.url, lease_seconds=0.5)
    first.http.put("/v1/filters/a", json=LMS)
    with Talk(first, "a", session="s") as talk:
        output = talk.run(FRAMES[:2])
        talk.ask({"type": "save"})
        assert second.http.put("/v1/filters/a", json=LMS).status_code == 200
        assert [f["position"] for f in second.http.get("/v1/filters").json()["filters"]] == [200]
        for view in ("weights", "report", "details"):
            assert second.http.get(f"/v1/filters/a/{view}").json() == first.http.get(f"/v1/filters/a/{view}").json()
        assert code(second.http.post("/v1/filters/a/reset")) == (409, "writer_attached")

        output += talk.run(FRAMES[2:3])
        wait_for(lambda: second.http.patch("/v1/filters/a", json={"step": 0.05}).status_code == 200)
        assert talk.event("error", code="moved")["retryable"]
    with Talk(first, "a", session="s", received=300) as talk:
        again = talk.run(FRAMES)
    assert again.startswith(output)
    assert again == expected(X, D, retunes=[(300, {"step": 0.05})])
    wait_for(lambda: second.http.delete("/v1/filters/a").status_code == 204)
    assert refusal(first, "a") == (404, "not_found")


def test_a_replica_paused_past_its_lease_acknowledges_nothing(redis, serve, tmp_path):
    other = serve(store=redis.url)
    with Server(tmp_path, {"MOMENTAP_LEASE_SECONDS": 0.5}, store=redis.url) as paused:
        paused.http.put("/v1/filters/a", json=LMS)
        with Talk(paused, "a", session="s") as stale:
            stale.run(FRAMES[:2])
            paused.pause()
            stale.send({"type": "retune", "step": 0.05})
            stale.send(FRAMES[2])
            with pytest.raises(httpx.ReadTimeout):
                paused.http.patch("/v1/filters/a", json={"step": 0.03}, timeout=0.05)
            with Talk(other, "a", session="s", received=200) as talk:
                assert talk.run(FRAMES) == expected(X, D)
            paused.resume()
            assert stale.answer()["code"] == "moved"
        seen = paused.http.get("/v1/filters/a").json()
        assert (seen["position"], seen["config"]["rule"]["step"]) == (600, 0.01)


def test_a_restart_of_the_store_loses_nothing(redis, serve):
    server = serve(store=redis.url, lease_seconds=60)
    server.http.put("/v1/filters/a", json=LMS)
    with Talk(server, "a") as talk:
        output = talk.run(FRAMES[:3])
        redis.kill()
        wait_for(lambda: server.http.get("/healthz").status_code == 503)
        assert talk.ask({"type": "save"})["code"] == "store_failed"
        output += talk.run(FRAMES[3:])
        redis.start()
        talk.event("saved", position=600)
    assert output == expected(X, D)
    wait_for(lambda: server.http.get("/healthz").status_code == 200)
