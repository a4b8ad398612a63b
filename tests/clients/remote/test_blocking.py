"""A remote filter against a local one."""

import asyncio
import gc
import http.server
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import momentap as mt
from momentap_client import RemoteFilter, ServiceError, connect
from momentap_service.server import running
from momentap_service.settings import Settings
from tests.filters.signals import noise, system
from tests.servers import free_port
from tests.support import program
from tests.writers import CONFIG

X, D, H = system(20_000, 32)


def code_of(call, *arguments, **options):
    with pytest.raises(ServiceError) as caught:
        call(*arguments, **options)
    return caught.value.code


def assert_same(ours, theirs):
    for signal, expected in zip(ours, theirs, strict=True):
        assert type(signal) is type(expected)
        assert_array_equal(signal, expected, strict=True)


def test_it_has_the_methods_of_a_filter():
    makers = {"from_config", "preset"}
    assert {name for name in vars(mt.Filter) if not name.startswith("_")} - makers <= set(dir(RemoteFilter))


def test_a_whole_life_equals_a_local_filters(url, name):
    local = mt.Filter(**CONFIG, true_weights=H)
    with connect(url, name, taps=32, rule=mt.LMS(step=0.005), true_weights=H) as f:
        assert_same(f.process(X, D), local.process(X, D))
        assert_same(f.process(X[:99], D[:99], adapt=False), local.process(X[:99], D[:99], adapt=False))
        for each in (f, local):
            each.retune(step=np.float32(0.001))
        assert_same(f.process(X, D), local.process(X, D))
        assert (f.position, f.latency, f.config) == (local.position, local.latency, local.config)
        assert_same([f.weights, f.true_weights], [local.weights, local.true_weights])
        assert f.report() == local.report()
        assert f.details().model_dump_json() == local.details().model_dump_json()
        assert_same(f.copy().process(X, D), local.copy().process(X, D))
        stored = f.snapshot()
        for each in (f, local):
            each.reset()
            each.weights = H / 2
        assert_same(f.process(X, D), local.process(X, D))
        f.restore(stored)
        assert_same(f.process(X, D), mt.Filter.restore(stored).process(X, D))


@pytest.mark.parametrize(
    "x, d",
    [
        (0.5, 1),
        ([1, 2, 3], (0.5, 0.25, 0)),
        ([], []),
        (np.arange(9, dtype="i2"), np.ones(9, "f4")),
        (X[:50, None], D[:50, None]),
        (X[::-7], D[::7].astype(">f8")),
    ],
)
def test_it_takes_what_a_filter_takes(url, name, x, d):
    with connect(url, name, **CONFIG) as f:
        assert_same(f.process(x, d), mt.Filter(**CONFIG).process(x, d))


@pytest.mark.parametrize("more", [{"inputs": 3, "outputs": 2}, {"dtype": "complex64"}], ids=str)
def test_channels_and_complex_numbers(url, name, more):
    local, rng = mt.Filter(**CONFIG, **more), np.random.default_rng(0)
    config = local.config
    x, d = (noise(rng, (5000, width), config.dtype).squeeze() for width in (config.inputs, config.outputs))
    with connect(url, name, **CONFIG, **more) as f:
        assert_same(f.process(x, d), local.process(x, d))
        assert_same([f.weights], [local.weights])
        f.weights = 2 * local.weights
        assert_same([f.weights], [2 * local.weights])


def test_a_preset_with_no_reference_takes_one_signal(url, name):
    local = mt.Filter.preset("hum", rate=1000, mains=50)
    with connect(url, name, preset="hum", rate=1000, mains=50) as f:
        assert f.config == local.config
        assert_same(f.process(D), local.process(D))


@pytest.mark.parametrize(
    "x, d, cause",
    [(np.append(X, np.nan), np.append(D, 0), r"x\[20000\] is NaN"), (X, D[1:], "differ in length"), ("a", 1, "text")],
)
def test_bad_input_is_refused_before_any_of_it_is_sent(url, name, x, d, cause):
    with connect(url, name, **CONFIG) as f:
        with pytest.raises(mt.InputError, match=cause):
            f.process(x, d)
        assert f.position == 0
        assert_same(f.process(X, D), mt.Filter(**CONFIG).process(X, D))


def test_bad_changes_change_nothing(url, name):
    with connect(url, name, **CONFIG) as f:
        f.process(X, D)
        before = f.snapshot()
        for change, cause in [
            (lambda: f.retune(stpe=1), "stpe"),
            (lambda: f.retune(step=np.nan), "step"),
            (lambda: f.restore(before[:-1]), "snapshot"),
            (lambda: setattr(f, "weights", H[1:]), "shape"),
            (lambda: setattr(f, "weights", H * np.nan), "NaN"),
            (lambda: f.report(output=1), "output"),
        ]:
            with pytest.raises(mt.InputError, match=cause):
                change()
        assert f.snapshot() == before
        f.process(X, D)


def test_divergence_midway_gives_the_position_reached(url, name):
    x, local = np.concatenate([X[:10_000], 100 * X]), mt.Filter(**CONFIG)
    with connect(url, name, **CONFIG) as f:
        with pytest.raises(mt.DivergenceError, match="after taking") as caught:
            f.process(x, x)
        reached = caught.value.position
        assert 0 < reached == f.position <= 10_000
        local.process(x[:reached], x[:reached])
        for each in (f, local):
            each.retune(step=caught.value.stable_step)
        assert_same(f.process(x[reached:], x[reached:]), local.process(x[reached:], x[reached:]))


def test_a_second_client_carries_on(url, name):
    local = mt.Filter(**CONFIG)
    for settings in (CONFIG, CONFIG, {}):
        with connect(url, name, **settings) as f:
            assert f.position == local.position
            assert_same(f.process(X, D), local.process(X, D))
    assert code_of(f.process, X, D) == "closed"
    assert code_of(connect, url, name, taps=5) == "config_conflict"
    connect(url, name).delete()
    assert code_of(connect, url, name) == "not_found"
    with connect(url, name, snapshot=local.snapshot()) as f:
        assert_same(f.process(X, D), local.process(X, D))


def test_an_onlooker_sees_and_retunes_without_disturbing(url, name):
    local = mt.Filter(**CONFIG)
    with connect(url, name, **CONFIG) as writer, connect(url, name) as onlooker:
        assert_same(writer.process(X, D), local.process(X, D))
        assert onlooker.position == onlooker.report().position == len(X)
        assert code_of(onlooker.process, X, D) == code_of(onlooker.reset) == "writer_attached"
        for each in (onlooker, local):
            each.retune(step=0.001)
        assert_same(writer.process(X, D), local.process(X, D))
        assert writer.config == local.config


@pytest.mark.parametrize(
    "change, code",
    [
        (lambda f: f.process(X, D), "superseded"),
        (RemoteFilter.reset, "epoch_changed"),
        (RemoteFilter.delete, "not_found"),
    ],
)
def test_a_change_by_someone_else_is_an_error(url, name, change, code):
    with connect(url, name, **CONFIG) as f, connect(url, name, force=True) as other:
        f.process(X, D)
        f.save()
        change(other)
        assert code_of(f.reset) == code_of(f.process, X, D) == code


def test_a_dropped_client_saves_and_lets_go(url, name):
    connect(url, name, **CONFIG).process(X, D)
    gc.collect()
    with connect(url, name) as f:
        f.process(X, D)
        assert f.position == 2 * len(X)


def test_a_program_that_never_closes_ends_quietly(url, name):
    script = (
        f"from momentap_client import connect; f = connect({url!r}, {name!r}, **{CONFIG}); f.process([1, 2], [3, 4])"
    )
    ended = subprocess.run([sys.executable, "-W", "error::ResourceWarning", "-c", script], capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")
    with connect(url, name) as f:
        assert f.position == 2


def test_threads_and_event_loops_may_call_it(url, name):
    async def in_a_notebook():
        return f.process(X, D)[1].tobytes()

    local = mt.Filter(**CONFIG)
    with connect(url, name, **CONFIG) as f, ThreadPoolExecutor(3) as pool:
        answers = set(pool.map(lambda _: asyncio.run(in_a_notebook()), range(6)))
    assert answers == {local.process(X, D)[1].tobytes() for _ in range(6)}


def test_the_token(tmp_path, monkeypatch):
    monkeypatch.delenv("MOMENTAP_TOKEN", raising=False)
    with running(Settings(port=0, store=str(tmp_path / "filters.db"), token="sésame ouvre")) as url:
        assert code_of(connect, url, "a", **CONFIG) == code_of(connect, url, "a", token="wrong") == "unauthorized"
        with pytest.raises(mt.InputError, match="control character"):
            connect(url, "a", token="one\r\ntwo")
        monkeypatch.setenv("MOMENTAP_TOKEN", "sésame ouvre\n")
        for variable in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{free_port()}")
        with connect(url, "a", **CONFIG) as f:
            assert f.process(1, 2) == (0, 2)


def test_tls_needs_a_trusted_certificate(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True)
    settings = Settings(
        port=0, store=str(tmp_path / "filters.db"), token=None, tls_certificate=certificate, tls_key=key
    )
    with running(settings) as url:
        with pytest.raises(ServiceError, match="CERTIFICATE_VERIFY_FAILED"):
            connect(url, "a", **CONFIG)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with connect(url, "a", **CONFIG) as f:
            assert_same(f.process(X, D), mt.Filter(**CONFIG).process(X, D))


def test_addresses_as_people_type_them(url, name):
    place = url.removeprefix("http://")
    for typed in (place, f"{url}/", f"ws://{place}", f" HTTP://{place}\n", url.replace("127.0.0.1", "localhost")):
        with connect(typed, name, **CONFIG) as f:
            assert f.process(0, 0) == (0, 0)
    for typed in ("", f"ftp://{place}", f"{url}x", f"{url}?a=1", f"http://me:secret@{place}"):
        with pytest.raises(mt.InputError, match="should look like") as caught:
            connect(typed, name)
        assert "secret" not in str(caught.value)
    for bad in ("", "..", "a/b", "a?force=1"):
        with pytest.raises(mt.MomentapError, match="name"):
            connect(url, bad, **CONFIG)


def test_the_wrong_place_is_named_at_once(url):
    with pytest.raises(ServiceError, match="momentap serve"):
        connect(f"127.0.0.1:{free_port()}", "a", timeout=1000)
    with pytest.raises(ServiceError, match="TLS"):
        connect(url.replace("http", "https"), "a", timeout=1000)


@pytest.mark.parametrize(
    "status, kind, body",
    [
        (404, "text/html", b"<p>"),
        (200, "text/html", b"<p>"),
        (200, "application/json", b"{}"),
        (400, "x/y", b'{"code":1}'),
    ],
)
def test_another_kind_of_server_is_named(status, kind, body):
    class Other(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Other) as other:
        threading.Thread(target=other.handle_request).start()
        assert code_of(connect, f"127.0.0.1:{other.server_port}", "a") == "bad_response"
