"""The library, HTTP, the stream and the clients, against one real server process."""

import httpx
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal
from websockets.sync.client import connect as open_socket

import momentap as mt
from momentap_client import connect
from tests.filters.signals import db, response, speech_like, system
from tests.servers import Server
from tests.support import DATA, needs_data
from tests.writers import Node


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("interfaces")) as server:
        yield server


def test_every_interface_gives_the_librarys_output(server):
    x, d, _ = system(40_000, 64)
    expected, table = mt.Filter(taps=64).process(x, d), np.column_stack([x, d])

    def created(name):
        server.http.put(f"/v1/filters/{name}", json={"taps": 64}).raise_for_status()
        return f"/v1/filters/{name}"

    def unpacked(frames):
        return np.frombuffer(b"".join(frames), "<f8").reshape(-1, 2).T

    answer = server.http.post(f"{created('json')}/process", json={"x": x.tolist(), "d": d.tolist()}).json()
    assert_array_equal([answer["y"], answer["e"]], expected)

    path = f"{created('binary')}/process?format=f64"
    answers = [server.http.post(path, content=piece.tobytes()) for piece in np.array_split(table, 7)]
    assert_array_equal(unpacked(map(httpx.Response.read, answers)), expected)

    with open_socket(f"{server.ws_url}{created('stream')}/stream?format=f64", proxy=None) as socket:
        frames, answers = (message for message in socket if isinstance(message, bytes)), []
        for piece in np.array_split(table, 251):
            socket.send(piece.tobytes())
            answers.append(next(frames))
    assert_array_equal(unpacked(answers), expected)

    with connect(server.url, "python", taps=64) as f:
        assert_array_equal(f.process(x, d), expected)

    with Node(server.url, "javascript", config={"taps": 64}) as f:
        answer = f.call("process", x, d)
    assert_array_equal([answer["y"], answer["e"]], expected)


def recorded():
    x, d = (soundfile.read(DATA / "echo" / f"st_ms_IA1B_{end}.wav")[0] for end in ("far", "mic"))
    return x[: len(d)], d[: len(x)]


def generated():
    rng = np.random.default_rng(0)
    x = 0.1 * speech_like(rng, 160_000)
    return x, np.convolve(x, response(rng, 1500))[: len(x)] + 1e-4 * rng.standard_normal(len(x))


@pytest.mark.parametrize("signals", [generated, pytest.param(recorded, marks=needs_data)])
def test_an_echo_in_10_ms_frames_falls_15_db_with_only_the_taps_set(server, signals):
    x, d = signals()
    with connect(server.url, signals.__name__, taps=4096) as f:
        e = np.concatenate([f.process(x[at : at + 160], d[at : at + 160])[1] for at in range(0, len(d), 160)])
    assert db(d[len(d) // 2 :], e[len(d) // 2 :]) >= 15
