"""What one stream costs the proxy, a replica and the store: `python -m benchmarks.capacity`.

Resumable streams send 160 samples of f32 every 10 ms through the deployment of docker-compose.yml. The first table
is measured, in CPU time and bytes. The second is arithmetic on the first.
"""

import asyncio
import math
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import uvloop

from benchmarks.load import Client, pace, packet, room
from benchmarks.measure import heading, row
from momentap import wire
from tests.cluster import TOKEN, Cluster

CASES = {
    "256 taps": ({"taps": 256}, 60),
    "256 taps, `monitor=False`": ({"taps": 256, "monitor": False}, 60),
    "4,096 taps": ({"taps": 4096}, 20),
    "`echo` preset": ({"preset": "echo", "rate": 16000}, 10),
}
"""The configuration, and a number of streams that leaves one core partly idle."""
SECONDS = 10
LOAD = 0.5
"""The share of each core that a plan uses. The rest is for bursts and for a failed replica's streams."""
DISK_BYTES = 100e6
"""What a plan expects one store's disk to write in a second, synced."""
PACKETS = [packet(piece.tobytes()) for piece in np.split(room(160 * 1500), 1500)]


class Cost(NamedTuple):
    """Of one stream in one second: CPU seconds, then what went to the store."""

    replica: float
    proxy: float
    store: float
    written: float
    checkpoints: float


class Authorised(Client):
    def __init__(self, url):
        super().__init__(url)
        self.protocol.available_subprotocols = [wire.SUBPROTOCOL, wire.TOKEN_SUBPROTOCOL + TOKEN.encode().hex()]


def totals(cluster):
    (replica,) = cluster.replicas
    # The sum has the time of children, in which the store compacts its log.
    seconds = [sum(psutil.Process(part.pid).cpu_times()[:4]) for part in (replica, cluster.proxy, cluster.store)]
    counts = [replica.metric(f"momentap_{what}_total") for what in ("store_written_bytes", "checkpoints")]
    return np.array(seconds + counts)


async def cost(cluster, config, count):
    names = [f"s{index}" for index in range(count)]
    for name in names:
        cluster.http.put(f"/v1/filters/{name}", json=config).raise_for_status()
    clients = [await Authorised.open(cluster.proxy, name, "session=s&report=0") for name in names]
    await pace(clients, PACKETS, 4)
    before, started = totals(cluster), time.perf_counter()
    await pace(clients, PACKETS, SECONDS)
    await asyncio.gather(*(client.drain() for client in clients))
    spent, elapsed = totals(cluster) - before, time.perf_counter() - started
    assert not any(client.errors for client in clients)
    assert elapsed < 1.1 * SECONDS, "the streams fell behind: is the machine busy?"
    for client, name in zip(clients, names, strict=True):
        await client.close()
        cluster.http.delete(f"/v1/filters/{name}").raise_for_status()
    return Cost(*spent / count / SECONDS)


async def main():
    costs = {}
    heading("Filter", "Streams per core: replica", "proxy", "store", "Store traffic per stream", "One checkpoint")
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), replicas=1) as cluster:
        for title, case in CASES.items():
            each = costs[title] = await cost(cluster, *case)
            per_core = [f"{float(f'{1 / seconds:.2g}'):,.0f}" for seconds in each[:3]]
            row(title, *per_core, f"{each.written / 1e3:,.0f} kB/s", f"{each.written / each.checkpoints / 1e3:,.0f} kB")
    heading("Filter", "Streams", "Replicas", "Proxy cores", "Store traffic", "Stores")
    for title, each in costs.items():
        for streams in (1000, 100_000):
            replicas, proxies, stores = (math.ceil(streams * seconds / LOAD) for seconds in each[:3])
            stores, traffic = max(stores, math.ceil(streams * each.written / DISK_BYTES)), streams * each.written / 1e6
            row(title, f"{streams:,}", f"{replicas:,}", f"{proxies:,}", f"{traffic:,.0f} MB/s", f"{stores:,}")


if __name__ == "__main__":
    uvloop.run(main())
