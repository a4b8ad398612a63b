"""The service's speed beside a bare echo and the library: `python -m benchmarks.service [PART...]`.

The parts are frames, large, cores and capacity. `frames` is in CPU time; the others need a quiet machine.
"""

import asyncio
import http.client
import os
import socket
import sys
import tempfile
import time

import numpy as np
import psutil
import uvloop

import momentap as mt
from benchmarks import echo_server
from benchmarks.load import Client, cpu_seconds, p99_ms, pace, packet, pump, room
from benchmarks.measure import heading, row, timed
from tests.servers import Process, Server

PIECES = np.split(room(160 * 500), 500)
BINARY = [packet(piece.tobytes()) for piece in PIECES]
JSON = [packet({"type": "process", "x": piece[:, 0].tolist(), "d": piece[:, 1].tolist()}) for piece in PIECES]


class Echo(Process):
    def command(self):
        return [sys.executable, echo_server.__file__, str(self.port)]

    def ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


async def streams(server, count, taps=256, query=""):
    names = [f"s{taps}-{index}" for index in range(count)]
    if isinstance(server, Server):
        for name in names:
            server.http.put(f"/v1/filters/{name}", json={"taps": taps}).raise_for_status()
    return [await Client.open(server, name, query) for name in names]


async def close(clients):
    await asyncio.gather(*(client.close() for client in clients))
    assert not any(client.errors for client in clients)


async def frame_cost(server, packets=BINARY, query="", count=40, seconds=3):
    """Microseconds of the server's CPU, in all its threads, for each frame of paced streams."""
    clients = await streams(server, count, query=query)
    await pace(clients, packets, 1.5)
    before = cpu_seconds(server)
    await pace(clients, packets, seconds)
    spent = cpu_seconds(server) - before
    await close(clients)
    return 1e6 * spent / (count * seconds * 100)


async def frames(server, echo):
    cases = [(echo,), (server,), (server, BINARY, "session=s&report=0"), (server, JSON)]
    bare, plain, resumable, text = np.min([[await frame_cost(*case) for case in cases] for _ in range(3)], axis=0)
    yield "CPU per 160-sample frame, 256 taps", f"{plain:.0f} µs", f"echo {bare:.0f} µs", f"{plain / bare:.2f}x"
    yield "The same, resumable", f"{resumable:.0f} µs", f"echo {bare:.0f} µs", f"{resumable / bare:.2f}x"
    yield "The same in JSON", f"{text:.0f} µs", f"binary {plain:.0f} µs", f"{text / plain:.2f}x"


async def large(server, _):
    for samples in (1 << 16, 1 << 19):
        table, count = room(samples), (1 << 22) // samples
        f, (client,) = mt.Filter(taps=1024), await streams(server, 1, taps=1024)
        server.http.put("/v1/filters/called", json={"taps": 1024}).raise_for_status()
        web, frame = http.client.HTTPConnection("127.0.0.1", server.port), table.tobytes()

        def post(web=web, frame=frame):
            web.request("POST", "/v1/filters/called/process?format=f32", frame)
            assert len(web.getresponse().read()) == len(frame)

        rounds = [
            [
                timed(lambda f=f, table=table: f.process(*table.T), count),
                await pump(client, [packet(frame)], count),
                timed(post, count),
            ]
            for _ in range(3)
        ]
        await close([client])
        library, *ours = samples * count / np.min(rounds, axis=0) / 1e6
        for way, rate in zip(("WebSocket", "binary HTTP"), ours, strict=True):
            case = f"{samples:,}-sample frames over {way}, one at a time, 1,024 taps"
            yield case, f"{rate:.1f} M samples/s", f"library {library:.1f}", f"{rate / library:.0%}"


async def cores(server, _):
    heavy, packets = await streams(server, 2, taps=8192), [packet(room(1 << 18).tobytes())]
    one = await pump(heavy[0], packets, 16, depth=2)
    two = max(await asyncio.gather(*(pump(client, packets, 16, depth=2) for client in heavy)))
    yield "Two heavy streams at once", f"{two:.2f} s", f"one alone {one:.2f} s", f"{2 * one / two:.1f} cores"
    light = await streams(server, 1)
    await asyncio.gather(pump(heavy[0], packets, 48, depth=2), pace(light, BINARY, 3 * one))
    yield "A paced stream beside a heavy one", f"p99 {p99_ms(light):.1f} ms", "", ""
    await close(heavy + light)


async def holds(server, count):
    """Whether p99 stays under 5 ms in one of two tries, since any stall of the machine spoils a try."""
    clients = await streams(server, count)
    await pace(clients, BINARY, 1.5)
    for _ in range(2):
        for client in clients:
            await client.drain()
            del client.latencies[:]
        started = time.perf_counter()
        await pace(clients, BINARY, 3)
        if held := time.perf_counter() - started < 3.1 and p99_ms(clients) < 5:
            break
    await close(clients)
    return held


async def most_streams(server):
    low, high = 0, 640
    while high - low > 10:
        middle = (low + high) // 2
        low, high = (middle, high) if await holds(server, middle) else (low, middle)
    return low


async def capacity(server, echo):
    *others, own = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others)
    for process in (server, echo):
        for thread in psutil.Process(process.pid).threads():
            os.sched_setaffinity(thread.id, [own])
    ours, bare = await most_streams(server), await most_streams(echo)
    yield "Streams of 100 frames/s on one core, p99 under 5 ms", ours, f"echo {bare}", f"{ours / max(bare, 1):.0%}"


PARTS = {part.__name__: part for part in (frames, large, cores, capacity)}


async def measure(parts):
    heading("Case", "momentap", "Against", "Ratio")
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, Echo(folder) as echo:
        for part in PARTS.values():
            if part.__name__ in parts:
                async for cells in part(server, echo):
                    row(*cells)


if __name__ == "__main__":
    uvloop.run(measure(sys.argv[1:] or PARTS))
