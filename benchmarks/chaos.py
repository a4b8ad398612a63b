"""Break the service under streaming clients: `python -m benchmarks.chaos [--kills N] [--cuts N] [--rounds N]`.

Every answer is compared with a local filter's, and the first that differs ends the run. `--full` is 100 kills,
300 cuts and 5 rounds of the faults of a cluster. The waits need a quiet machine; nothing else does.
"""

import argparse
import random
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measure import heading, row
from tests.cluster import TOKEN, Cluster
from tests.relay import Relay
from tests.servers import Server
from tests.writers import Blocking, JavaScript, Pipelined, Retuner, writing

KINDS = (Blocking, Pipelined, JavaScript) * 2 + (Retuner,)
CONFIG = {"taps": 256, "rule": {"name": "momentum", "step": 1e-4, "momentum": 0.9}}
FAULTS = {
    "kill -9 of an owner, which then rejoins": Cluster.kill,
    "An owner paused past its lease, which then wakes": Cluster.pause,
    "Rolling restart of all three replicas": Cluster.roll,
    "kill -9 and restart of the store": Cluster.restart_store,
    "The same, with the store away for 3.5 s, past every lease": partial(Cluster.restart_store, away=3.5),
    "kill -9 and restart of the proxy": Cluster.restart_proxy,
}
rng = random.Random(0)


def repeat(title, count, crowd, fault, spacing=1.5):
    """Print one row. A fault comes at a random moment of the checkpoint cycle, and at times during the recovery."""

    def totals():
        return [sum(getattr(writer, what) for writer in crowd) for what in ("samples", "changes")]

    before, waits = totals(), []
    for _ in range(count):
        time.sleep(rng.uniform(0, spacing))
        fault()
        crowd.carry_on()
        waits.append(crowd.longest_wait())
    samples, changes = (now - then for now, then in zip(totals(), before, strict=True))
    row(title, count, f"{samples:,}", f"{changes:,}", f"{statistics.median(waits):.1f} s", f"{max(waits):.1f} s")


def one_server(folder, kills, cuts):
    with Server(folder) as server, Relay(server.port) as relay, writing(relay.url, KINDS, CONFIG) as crowd:

        def cut():
            for _ in range(rng.choice([1, 1, 2, 3])):
                relay.cut(rng.uniform(0.01, 0.1), half_open=rng.random() < 0.5)
                time.sleep(rng.uniform(0, 0.05))

        def kill():
            if rng.random() < 0.3:  # The server's state is then ahead of what its clients have received.
                relay.cut(rng.uniform(0.05, 1), half_open=True)
                time.sleep(rng.uniform(0, 0.05))
            server.restart()

        if cuts:
            repeat("Connections cut with answers in flight", cuts, crowd, cut, spacing=0.5)
        if kills:
            repeat("kill -9 and restart of one server on SQLite", kills, crowd, kill)


def three_replicas(folder, rounds):
    with Cluster(folder) as cluster, writing(cluster.url, KINDS, CONFIG, TOKEN) as crowd:
        for title, fault in FAULTS.items():
            repeat(title, rounds, crowd, partial(fault, cluster, crowd.carry_on))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    for name, (quick, full) in (counts := {"kills": (10, 100), "cuts": (30, 300), "rounds": (1, 5)}).items():
        parser.add_argument(f"--{name}", type=int, help=f"default: {quick}, or {full} with --full")
    given = vars(parser.parse_args())
    kills, cuts, rounds = (
        usual[given["full"]] if given[name] is None else given[name] for name, usual in counts.items()
    )
    heading("Fault", "Times", "Samples, all equal", "Retunes and resets", "Median stall", "Longest stall")
    with tempfile.TemporaryDirectory() as folder:
        if kills or cuts:
            one_server(Path(folder), kills, cuts)
        if rounds:
            three_replicas(Path(folder), rounds)


if __name__ == "__main__":
    main()
