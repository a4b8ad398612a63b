"""What the clients cost beside a bare WebSocket and the library: `python -m benchmarks.clients`."""

import asyncio
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from websockets.sync.client import connect as open_socket

import momentap as mt
from benchmarks.measure import heading, row, timed
from momentap_client import connect, connect_async
from tests.servers import Server
from tests.writers import node

TAPS = 256
SIZES = {160: 2000, 1 << 21: 2}
"""Samples in a call, and the calls that are timed."""


def library(server, x, d, count):
    f = mt.Filter(taps=TAPS)
    return timed(lambda: f.process(x, d), count)


def bare(server, x, d, count):
    url = f"{server.ws_url}/v1/filters/timed/stream?format=f64&report=0"
    with open_socket(url, compression=None, proxy=None) as socket:

        def call():
            for start in range(0, len(x), 1 << 14):
                socket.send(np.column_stack([signal[start : start + (1 << 14)] for signal in (x, d)]).tobytes())
                while isinstance(answer := socket.recv(), str):
                    assert '"error"' not in answer, answer

        return timed(call, count)


def blocking(server, x, d, count):
    with connect(server.url, "timed") as f:
        f.process(x[:1], d[:1])
        return timed(lambda: f.process(x, d), count)


def on_asyncio(method):
    async def run(server, x, d, count):
        async with connect_async(server.url, "timed") as f:
            await f.process(x[:1], d[:1])
            started = time.perf_counter()
            for _ in range(count):
                last = await getattr(f, method)(x, d)
            if method == "submit":
                await last
            return time.perf_counter() - started

    return lambda *arguments: asyncio.run(run(*arguments))


def javascript(server, x, d, count):
    script = Path(__file__).with_suffix(".mjs")
    return float(subprocess.check_output([*node(), script, server.url, str(len(x)), str(count)]))


WAYS = {
    "Bare `websockets` client, one frame at a time": bare,
    "`connect`": blocking,
    "`connect_async`, awaiting each call": on_asyncio("process"),
    "`connect_async`, pipelined": on_asyncio("submit"),
    "JavaScript in Node, pipelined": javascript,
    "The library, with no service": library,
}


def main():
    heading("Client", *(f"{size:,} samples a call" for size in SIZES))
    signals = {size: np.random.default_rng(0).standard_normal((2, size)) for size in SIZES}
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        server.http.put("/v1/filters/timed", json={"taps": TAPS}).raise_for_status()
        rounds = [
            [[way(server, *signals[size], count) / count for size, count in SIZES.items()] for way in WAYS.values()]
            for _ in range(3)
        ]
    best = np.min(rounds, axis=0)
    for title, (short, long), ratios in zip(WAYS, best, best / best[0], strict=True):
        row(title, f"{1e6 * short:.0f} µs ({ratios[0]:.2f}x)", f"{1e3 * long:.0f} ms ({ratios[1]:.2f}x)")


if __name__ == "__main__":
    main()
