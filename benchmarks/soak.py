"""Paced streams, viewers and churn for a while: `python -m benchmarks.soak [SECONDS [STREAMS]]`.

Every stream's output is compared with the library's, so that a lost or reordered frame shows.
"""

import asyncio
import hashlib
import itertools
import sys
import tempfile

import httpx
import numpy as np
import uvloop

import momentap as mt
from benchmarks.load import Client, megabytes, p99_ms, pace, packet, room
from benchmarks.measure import heading, row
from tests.servers import Server

CONFIG = {"taps": 256}
PIECES = np.split(room(160 * 997), 997)
PACKETS = [packet(piece.tobytes()) for piece in PIECES]


class Soak:
    def __init__(self, server, http):
        self.server, self.http = server, http
        self.clients, self.finished, self.memory = [], [], []
        self.reports = self.churned = 0

    async def open(self, name, query=""):
        (await self.http.put(f"/v1/filters/{name}", json=CONFIG)).raise_for_status()
        client = await Client.open(self.server, name, query)
        client.name, client.digest = name, hashlib.sha256()
        client.on_answer = client.digest.update
        return client

    async def view(self, name):
        while True:  # Each viewer leaves after some reports, and comes back.
            async with self.http.stream("GET", f"/v1/filters/{name}/events") as events:
                async for line in events.raise_for_status().aiter_lines():
                    self.reports += line.startswith("data:")
                    if line.startswith("data:") and self.reports % 50 == 0:
                        break

    async def churn(self):
        """Keep replacing the first stream with one on a new filter, and delete the old filter."""
        for turn in itertools.count():
            await asyncio.sleep(0.2)
            new = await self.open(f"churn-{turn}", "session=s" * (turn % 2))
            old, self.clients[0] = self.clients[0], new
            self.finished.append(old)
            await old.close()
            (await self.http.delete(f"/v1/filters/{old.name}")).raise_for_status()
            self.churned += 1

    async def weigh(self, interval):
        while True:
            await asyncio.sleep(interval)
            self.memory.append(megabytes(self.server))

    async def run(self, seconds, count):
        self.clients = [await self.open(f"soak-{i}", "session=s" * (i % 2)) for i in range(count)]
        viewers = [self.view(client.name) for client in self.clients[1::5]]
        async with asyncio.TaskGroup() as group:
            others = [group.create_task(work) for work in (*viewers, self.churn(), self.weigh(seconds / 50))]
            await pace(self.clients, PACKETS, seconds)
            for task in others:
                task.cancel()
        self.finished += self.clients
        await asyncio.gather(*(client.close() for client in self.finished))
        return self

    def wrong_streams(self):
        f, digest, digests = mt.Filter(**CONFIG), hashlib.sha256(), [hashlib.sha256().digest()]
        for piece in itertools.islice(itertools.cycle(PIECES), max(client.count for client in self.finished)):
            digest.update(np.column_stack(f.process(*piece.T)).astype("<f4").tobytes())
            digests.append(digest.digest())
        return [c.name for c in self.finished if c.errors or c.digest.digest() != digests[c.count]]


async def soak(server, seconds, count):
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(base_url=server.url, timeout=60, limits=limits, trust_env=False) as http:
        return await Soak(server, http).run(seconds, count)


def main(seconds=600, count=100):
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        result = uvloop.run(soak(server, seconds, count))
        assert "Traceback" not in server.log, server.log
    wrong = result.wrong_streams()
    rows = {
        "Seconds, streams": f"{seconds}, {count}",
        "Frames": f"{sum(client.count for client in result.finished):,}",
        "Streams with a lost, reordered or wrong frame": len(wrong),
        "Filters created and deleted; reports viewed": f"{result.churned:,}; {result.reports:,}",
        "p99 of the time to an answer": f"{p99_ms(result.finished):.1f} ms",
        "Server memory in each fifth of the run, MB": ", ".join(
            f"{part.max():.0f}" for part in np.array_split(np.array(result.memory), 5)
        ),
    }
    heading("Soak", "Result")
    for cells in rows.items():
        row(*cells)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
