"""The service's speed beside a bare echo and the library: `python -m benchmarks.service [PART...]`.

The parts are frames, traffic, large, cores, capacity and banks. The first two are in CPU time and bytes; the others
need a quiet machine.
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
CHANNELS = 8
BANK = [packet(piece.repeat(CHANNELS, axis=1).tobytes()) for piece in PIECES]


class Echo(Process):
    def command(self):
        return [sys.executable, echo_server.__file__, str(self.port)]

    def ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


async def streams(server, count, query="", **settings):
    settings = settings or {"taps": 256}
    names = ["-".join(map(str, [*settings.values(), index])) for index in range(count)]
    if isinstance(server, Server):
        for name in names:
            server.http.put(f"/v1/filters/{name}", json=settings).raise_for_status()
    return [await Client.open(server, name, query) for name in names]


async def close(clients):
    await asyncio.gather(*(client.close() for client in clients))
    assert not any(client.errors for client in clients)


async def frame_cost(server, packets=BINARY, query="", count=40, seconds=2.4, **settings):
    """Microseconds of the server's CPU, in all its threads, for each frame of paced streams."""
    clients = await streams(server, count, query, **settings)
    await pace(clients, packets, 1)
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


def written(server):
    """The bytes that the server has given its store, and those that it has written to files."""
    (line,) = (
        line
        for line in server.http.get("/metrics").text.splitlines()
        if line.startswith("momentap_store_written_bytes_total")
    )
    return np.array([float(line.split()[1]), psutil.Process(server.pid).io_counters().write_bytes])


async def traffic(server, _, seconds=9.6):
    short = [packet(piece[:4].tobytes()) for piece in PIECES]  # RLS at this length takes no more in real time.
    for title, settings, count, packets in [
        ("256 taps", {"taps": 256}, 20, BINARY),
        ("`echo` preset", {"preset": "echo", "rate": 16000}, 10, BINARY),
        ("RLS at 1,024 taps", {"taps": 1024, "rule": "rls"}, 1, short),
    ]:
        clients = await streams(server, count, "session=s&report=0", **settings)
        await pace(clients, packets, 2)
        before, started = written(server), time.perf_counter()
        await pace(clients, packets, seconds)
        rows, disk = (written(server) - before) / (time.perf_counter() - started) / count / 1e3
        await close(clients)
        yield (
            f"Store traffic of a stream, {title}",
            f"{rows:,.0f} kB/s",
            f"SQLite writes {disk:,.0f}",
            f"{disk / rows:.1f}x",
        )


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


async def holds(server, count, packets, settings):
    """Whether p99 stays under 5 ms in one of two tries, since any stall of the machine spoils a try."""
    clients = await streams(server, count, **settings)
    for seconds in (0.5, 2, 2):  # The first is a warm-up.
        started = time.perf_counter()
        await pace(clients, packets, seconds)
        on_time = time.perf_counter() - started < seconds + 0.1
        for client in clients:
            await client.drain()
        held = seconds > 1 and on_time and p99_ms(clients) < 5
        if held or time.perf_counter() - started > seconds + 0.5:  # A server this far behind gets no other try.
            break
        for client in clients:
            del client.latencies[:]
    await close(clients)
    return held


async def most_streams(server, high=480, packets=BINARY, **settings):
    """By bisection up to `high`, with the server on one core and the clients on the others."""
    cores, low = os.sched_getaffinity(0), 0
    os.sched_setaffinity(0, cores - {max(cores)})
    for thread in psutil.Process(server.pid).threads():
        os.sched_setaffinity(thread.id, [max(cores)])
    for _ in range(5):
        middle = (low + high) // 2
        low, high = (middle, high) if await holds(server, middle, packets, settings) else (low, middle)
    os.sched_setaffinity(0, cores)
    return low


async def capacity(server, echo):
    ours, bare = await most_streams(server, 320), await most_streams(echo)
    yield "Streams of 100 frames/s on one core, p99 under 5 ms", ours, f"echo {bare}", f"{ours / max(bare, 1):.0%}"


async def banks(server, echo):
    bank = {"taps": 256, "channels": CHANNELS}
    each, bare = await frame_cost(server, BANK, count=20, **bank) / CHANNELS, await frame_cost(echo)
    yield (
        f"CPU per frame of one signal, in banks of {CHANNELS}",
        f"{each:.0f} µs",
        f"echo {bare:.0f} µs",
        f"{each / bare:.2f}x",
    )
    ours, bare = CHANNELS * await most_streams(server, 128, BANK, **bank), await most_streams(echo)
    yield "Signals on one core as banks, p99 under 5 ms", ours, f"echo {bare}", f"{ours / max(bare, 1):.1f}x"


PARTS = {part.__name__: part for part in (frames, traffic, large, cores, capacity, banks)}


async def measure(parts):
    heading("Case", "momentap", "Against", "Ratio")
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, Echo(folder) as echo:
        for part in PARTS.values():
            if part.__name__ in parts:
                async for cells in part(server, echo):
                    row(*cells)


if __name__ == "__main__":
    uvloop.run(measure(sys.argv[1:] or PARTS))
