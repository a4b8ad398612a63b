"""The service under strain: `python -m benchmarks.service_limits [PART...]`.

The parts are fairness (which needs a quiet machine), memory (Linux) and many.
"""

import multiprocessing
import sys
import tempfile
import time
from contextlib import closing

import psutil
import uvloop

import momentap as mt
from benchmarks.load import Client, flooding, megabytes, p99_ms, pace, packet, room
from benchmarks.measure import heading, row
from momentap_service.live.replay import ReplayState
from momentap_service.stores import open_store
from momentap_service.stores.base import Write
from tests.servers import Server
from tests.service.talk import Talk

MIB = 1 << 20


def as_json(table):
    return {"type": "process", "x": table[:, 0].tolist(), "d": table[:, 1].tolist()}


FLOODS = {
    "1-sample frames": lambda: room(1).tobytes(),
    "160-sample frames": lambda: room(160).tobytes(),
    "16 MiB frames": lambda: room(2 * MIB).tobytes(),
    "160-sample JSON": lambda: as_json(room(160)),
    "15 MiB JSON": lambda: as_json(room(350_000)),
}


def misbehave(server, flood, started):
    """Runs in a process of its own, so that it cannot hold up the client that measures."""
    with (
        flooding(server, "flood", FLOODS[flood]()) as cut_off,
        flooding(server, "deaf", room(160).tobytes(), reads=False),
    ):
        started.set()
        cut_off.wait()


async def paced_p99(server, seconds):
    client = await Client.open(server, "paced")
    await pace([client], [packet(room(160).tobytes())], seconds)
    await client.close()
    return p99_ms([client])


def fairness(folder):
    for flood in FLOODS:
        with Server(folder) as server:
            for name in ("flood", "deaf", "paced"):
                server.http.put(f"/v1/filters/{name}", json={"taps": 256}).raise_for_status()
            uvloop.run(paced_p99(server, 1.5))
            forking = multiprocessing.get_context("fork")
            others = forking.Process(target=misbehave, args=(server, flood, started := forking.Event()))
            others.start()
            assert started.wait(60)
            p99, stopping = uvloop.run(paced_p99(server, 6)), time.perf_counter()
            assert server.stop() == 0
            seconds = time.perf_counter() - stopping
            others.join()
        case = f"A paced stream beside a non-reader and a flood of {flood}"
        yield case, f"p99 {p99:.1f} ms; shutdown {seconds:.1f} s"


def refusals(server):
    """The code and seconds of an input far past each limit, while the server can take only 128 MiB more."""
    http, path = server.http, "/v1/filters/capped"
    http.put(path, json={"taps": 16384}).raise_for_status()
    http.post(f"{path}/process?format=f32", content=bytes(80_000)).raise_for_status()
    before = http.get(f"{path}/snapshot").content
    process = psutil.Process(server.pid)
    cap, unlimited = process.memory_info().data + 128 * MIB, process.rlimit(psutil.RLIMIT_DATA)
    process.rlimit(psutil.RLIMIT_DATA, (cap, unlimited[1]))

    def stream(message):
        with Talk(server, "capped") as talk:
            return talk.ask(message)

    huge = mt.snapshot.pack(mt.Config(taps=1 << 22, rule="nlms"), 0, {})
    cases = {
        "A 256 MiB body": lambda: http.post(f"{path}/process", content=(bytes(MIB) for _ in range(256))).json(),
        "A 160 MiB snapshot": lambda: http.put(f"{path}/snapshot", content=bytes(160 * MIB)).json(),
        "A short snapshot of a huge filter": lambda: http.put(f"{path}/snapshot", content=huge).json(),
        "A 32 MiB message": lambda: stream(bytes(32 * MIB)),
        "5 million empty lists in JSON": lambda: stream('{"x":[' + "[]," * 5_000_000 + "[]]}"),
        "A million samples at 16,384 taps": lambda: stream(bytes(16 * MIB)),
        "4 million taps": lambda: http.put(f"{path}-2", json={"taps": 1 << 22}).json(),
        "RLS with 16,000 taps": lambda: http.put(f"{path}-2", json={"taps": 16_000, "rule": "rls"}).json(),
        "A name of 10,000 letters": lambda: http.get(path + "a" * 10_000).json(),
    }
    try:
        for case, send in cases.items():
            started = time.perf_counter()
            yield case, send()["code"], time.perf_counter() - started
    finally:
        process.rlimit(psutil.RLIMIT_DATA, unlimited)
    assert http.get(f"{path}/snapshot").content == before


def memory(folder):
    with Server(folder) as server:
        for case, code, seconds in refusals(server):
            yield f"{case}, under a memory cap", f"`{code}` in {seconds:.2f} s"


def fill(store, count):
    stored = ReplayState.begin(mt.Filter(taps=64)).checkpoint(streaming=False).row
    with closing(open_store(store, 1)) as opened:
        opened.write([Write(f"stored-{index:05}", 0, stored) for index in range(count)])


def list_all(server):
    names, after = [], ""
    while after is not None:
        page = server.http.get("/v1/filters", params={"limit": 1000, "after": after}).json()
        names, after = names + [entry["name"] for entry in page["filters"]], page["next"]
    return names


def many(folder, count=10_000):
    for stored in (0, count):
        fill((server := Server(folder)).store, stored)
        started = time.perf_counter()
        with server:
            ready = time.perf_counter()
            assert len(list_all(server)) == stored
            listed = time.perf_counter()
            result = f"start {ready - started:.1f} s; list all {listed - ready:.2f} s; {megabytes(server):.0f} MB"
        yield f"{stored:,} stored filters", result


PARTS = {part.__name__: part for part in (fairness, memory, many)}

if __name__ == "__main__":
    heading("Case", "Result")
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            for cells in PARTS[part](scratch):
                row(*cells)
