import json

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import momentap as mt
from tests.service.talk import LMS, SYSTEM, Talk, code, expected, frames, signals

BINARY = {"content-type": "application/octet-stream"}


@pytest.fixture
def http(shared_server):
    return shared_server.http


@pytest.fixture
def path(name):
    return f"/v1/filters/{name}"


def process(http, path, x, d, **more):
    return http.post(f"{path}/process", json={"x": list(x), "d": list(d)} | more)


def test_creating_is_repeatable_even_after_a_retune(http, path):
    assert http.patch(path, json={"step": 0.02}).json()["config"]["rule"]["step"] == 0.02
    again = http.put(path, json=LMS | {"inputs": 1})
    assert (again.status_code, again.json()["config"]["rule"]["step"]) == (200, 0.02)
    other = http.put(path, json=LMS | {"taps": 9})
    assert code(other) == (409, "config_conflict")
    assert "taps" in other.json()["detail"]


def test_delete_then_create_is_a_new_epoch(http, path):
    epoch = http.get(path).json()["epoch"]
    assert http.delete(path).status_code == 204
    assert code(http.get(path)) == code(http.delete(path)) == (404, "not_found")
    made = http.put(path, json=LMS)
    assert (made.status_code, made.json()["position"]) == (201, 0)
    assert code(process(http, path, [1], [1], epoch=epoch)) == (409, "epoch_changed")


def test_json_and_binary_calls_equal_the_library(http, path):
    x, d = signals(20_300)
    first = process(http, path, x[:300], d[:300]).json()
    (frame,) = frames(x[300:], d[300:], 20_000)
    second = http.post(f"{path}/process?format=f64", content=frame, headers=BINARY)
    assert np.column_stack([first["y"], first["e"]]).tobytes() + second.content == expected(x, d)
    assert (first["position"], second.headers["momentap-position"]) == (300, "20300")

    f = mt.Filter(**LMS)
    f.process(x, d)
    assert http.get(f"{path}/weights").json()["weights"] == f.weights.tolist()
    assert http.get(f"{path}/report").json() == f.report().model_dump(mode="json")
    assert http.get(f"{path}/details?matrices=true").json() == f.details(matrices=True).model_dump(mode="json")
    process(http, path, x[:50], d[:50], adapt=False)
    assert http.get(f"{path}/weights").json() == {"weights": f.weights.tolist(), "position": 20_350}


def test_complex_signals_with_several_inputs_and_outputs(http, path):
    config = {"taps": 3, "inputs": 2, "outputs": 2, "dtype": "complex128"}
    http.put(path := f"{path}-iq", json=config)
    x, d = np.random.default_rng(0).standard_normal((2, 40, 2, 2)) @ [1, 1j]
    f = mt.Filter(**config)
    _, e = f.process(x, d)

    def parts(array):
        return {"re": array.real.tolist(), "im": array.imag.tolist()}

    assert http.post(f"{path}/process", json={"x": parts(x[:20]), "d": parts(d[:20])}).json()["e"] == parts(e[:20])
    frame = np.hstack([x, d])[20:].tobytes()
    assert http.post(f"{path}/process?format=f64&output=e", content=frame).content == e[20:].tobytes()
    assert http.get(f"{path}/weights").json()["weights"] == parts(f.weights)


def test_a_repeat_of_the_last_call_gets_the_same_answer(http, path):
    x, d = signals(300)
    process(http, path, x[:100], d[:100], position=0)
    answer = process(http, path, x[100:200], d[100:200], position=100).json()
    http.patch(path, json={"rule": {"step": 0.001}})
    assert process(http, path, x[100:200], d[100:200], position=100).json() == answer
    for samples, position in [(slice(100), 0), (slice(200, 300), 100), (slice(200, 300), 201)]:
        refused = process(http, path, x[samples], d[samples], position=position)
        assert (code(refused), refused.json()["position"]) == ((409, "position_conflict"), 200)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"x": [1, NaN], "d": [1, 2]}', "NaN"),
        ('{"x": [1, 1e999], "d": [1, 2]}', "infinity"),
        ('{"x": [1, 2], "d": [1]}', "length"),
        ('{"x": [[1, 2]], "d": [1]}', "shape"),
        ('{"x": [1]}', "d is missing"),
        ('{"x": [1], "d": [1], "adpat": false}', "adpat"),
        ('{"x": {"re": [1], "im": [1]}, "d": [1]}', "complex"),
        (b"\xff\xfe", "JSON"),
    ],
)
def test_bad_samples_are_named_and_change_nothing(http, path, body, cause):
    before = http.get(f"{path}/snapshot").content
    refused = http.post(f"{path}/process", content=body)
    assert code(refused) == (422, "invalid_input")
    assert cause in refused.json()["detail"]
    assert http.get(f"{path}/snapshot").content == before


@pytest.mark.parametrize("changes", [{"step": -1}, {"taps": 4}, {"self": 1}, {"rule": {"name": "nlms"}}])
def test_a_bad_retune_changes_nothing(http, path, changes):
    before = http.get(path).json()
    assert code(http.patch(path, json=changes)) == (422, "invalid_input")
    assert http.get(path).json() == before


def test_divergence_gives_a_stable_step(http, path):
    x, d = signals(2000)
    refused = process(http, path, 100 * x, d)
    assert code(refused) == (422, "diverged")
    assert http.patch(path, json={"step": refused.json()["stable_step"]}).json()["position"] == 0
    assert process(http, path, 100 * x, d).status_code == 200


def test_a_snapshot_moves_a_filter_and_starts_an_epoch(http, path):
    x, d = signals(200)
    f = mt.Filter(**LMS)
    f.process(x[:100], d[:100])
    f.retune(step=0.02)
    epoch = http.get(path).json()["epoch"]
    assert code(http.put(f"{path}/snapshot", content=f.snapshot()[:-1])) == (422, "invalid_input")
    assert http.put(f"{path}-copy/snapshot", content=f.snapshot()).status_code == 201
    assert http.put(f"{path}/snapshot", content=f.snapshot()).json()["epoch"] != epoch
    assert process(http, path, x[100:], d[100:]).json()["e"] == f.process(x[100:], d[100:])[1].tolist()
    assert mt.Filter.restore(http.get(f"{path}/snapshot").content).weights.tolist() == f.weights.tolist()
    assert http.put(path, json=LMS).status_code == 200


def test_a_reset_that_names_its_epoch_can_be_repeated(http, path):
    reset = f"{path}/reset?epoch={http.get(path).json()['epoch']}&new_epoch=mine"
    process(http, path, [1], [1])
    assert http.post(reset).json()["position"] == 0
    process(http, path, [1], [1])
    assert http.post(reset).json()["position"] == 1


def test_weights_can_be_given(http, path):
    epoch = process(http, path, [0], [0]).json()["epoch"]
    given = http.put(f"{path}/weights", json={"weights": SYSTEM.tolist()}).json()
    assert (given["position"], given["epoch"] != epoch) == (1, True)
    assert process(http, path, [1] + [0] * 7, [0] * 8, adapt=False).json()["y"] == SYSTEM.tolist()


def test_true_weights_reach_the_monitor(http, path):
    assert code(http.put(f"{path}/true-weights", json={"weights": [1]})) == (422, "invalid_input")
    http.put(f"{path}/true-weights", json={"weights": SYSTEM.tolist()})
    assert mt.Filter.restore(http.get(f"{path}/snapshot").content).true_weights.tolist() == SYSTEM.tolist()
    http.put(f"{path}/true-weights", json={"weights": None})
    assert http.get(f"{path}/true-weights").json()["weights"] is None


def test_the_list_is_paged_in_order(serve):
    http, names = serve().http, [f"f{i}" for i in range(5)]
    for name in reversed(names):
        http.put(f"/v1/filters/{name}", json=LMS)
    seen, after = [], ""
    while after is not None:
        page = http.get("/v1/filters", params={"limit": 2, "after": after}).json()
        seen, after = seen + [f["name"] for f in page["filters"]], page["next"]
    assert (seen, page["total"]) == (names, 5)


def test_every_failure_is_a_problem_document(http, path):
    assert code(http.get("/v1/nothing")) == (404, "not_found")
    assert code(http.post(path)) == (405, "method_not_allowed")
    assert code(http.get(f"{path}/report?output=x")) == code(http.get(f"{path}/report?output=1"))
    assert code(http.put("/v1/filters/a%20b", json=LMS)) == (422, "invalid_name")
    assert code(http.put(f"{path}-2", json=LMS | {"tap": 1})) == (422, "invalid_input")
    assert code(http.post(f"{path}/process?fromat=s16", content=bytes(8), headers=BINARY))[0] == 422
    assert code(http.get(f"{path}-2/events")) == (404, "not_found")


def test_viewers_follow_a_stream_until_the_filter_is_deleted(shared_server, http, name, path):
    with Talk(shared_server, name) as talk, http.stream("GET", f"{path}/events?interval=0.05") as events:
        assert events.headers["content-type"].startswith("text/event-stream")
        reports = (json.loads(line[5:]) for line in events.iter_lines() if line.startswith("data:"))
        assert next(reports)["position"] == 0
        talk.run(frames(*signals(100)))
        assert mt.Report.model_validate(next(reports)).position == 100
        http.delete(path)
        assert list(reports) == []
        assert talk.event("error")["code"] == "not_found"


def test_metrics_count_without_naming_filters(serve):
    server = serve()
    server.http.put("/v1/filters/private", json=LMS)
    server.http.request("PURGE", "/private")
    with Talk(server, "private") as talk:
        talk.run(frames(*signals(300)))
        text = server.http.get("/metrics").text
    values = {s.name: s.value for family in text_string_to_metric_families(text) for s in family.samples}
    assert [values[f"momentap_{name}"] for name in ("frames_total", "samples_total", "streams")] == [
        3,
        300,
        1,
    ]
    assert 'route="/v1/filters/{name}"' in text
    assert "private" not in text and "PURGE" not in text
