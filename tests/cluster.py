"""The deployment of docker-compose.yml as processes on loopback, with its own commands and HAProxy configuration."""

import socket
import socketserver
import struct
import sys
import threading
import time
from contextlib import ExitStack, suppress

import httpx
import redis
import yaml

from tests.servers import Process, Redis, free_port, wait_for
from tests.support import ROOT, missing, program

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
TOKEN = "the-token-of-the-tests"


def client(url):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)


def is_healthy(http):
    with suppress(httpx.TransportError):
        return http.get("/healthz").is_success
    return False


class Names(socketserver.UDPServer):
    """A name server that gives `addresses` for every name, as Docker's does for the containers of a service."""

    def __init__(self, addresses):
        super().__init__(("127.0.0.1", 0), None)
        self.addresses = list(addresses)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, request, asker):
        query = request[0]
        question = query[12 : query.index(0, 12) + 5]
        found = self.addresses if question.endswith(b"\0\1\0\1") else []  # Only type A, class IN.
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(found), 0, 0)
        records = [struct.pack("!3HIH", 0xC00C, 1, 1, 600, 4) + socket.inet_aton(address) for address in found]
        self.socket.sendto(header + question + b"".join(records), asker)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Store(Redis):
    def __init__(self, folder):
        super().__init__(folder)
        self.env = dict.fromkeys(SERVICES["store"]["environment"], TOKEN)
        self.client = redis.Redis.from_url(self.url, password=TOKEN, retry=None)

    def command(self):
        *shell, script = SERVICES["store"]["command"]
        script = script.replace("docker-entrypoint.sh valkey-server", program("valkey-server", "redis-server"))
        return [*shell, f"{script.replace('$$', '$')} --bind 127.0.0.1 --port {self.port}"]


class Replica(Process):
    """Like containers, the replicas have one port and an address each."""

    def __init__(self, folder, host, port, store):
        secrets = dict.fromkeys(SERVICES["replica"]["environment"], TOKEN)
        super().__init__(folder / host, port, {"MOMENTAP_HOST": host, "MOMENTAP_PORT": port} | secrets)
        self.host, self.store, self.http = host, store, client(f"http://{host}:{port}")

    def command(self):
        words = [word.replace("redis://store:6379", self.store.url) for word in SERVICES["replica"]["command"]]
        assert self.store.url in words
        return [sys.executable, "-m", "momentap_client.cli", *words]

    def ready(self):
        return is_healthy(self.http)

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith((f"{name} ", f"{name}{{")))


class Proxy(Process):
    def __init__(self, folder, names, replica_port):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = client(self.url)
        self.env = {
            "PROXY_BIND": f"127.0.0.1:{self.port}",
            "PROXY_REPLICAS": f"replica:{replica_port}",
            "PROXY_NAMESERVER": f"127.0.0.1:{names.server_address[1]}",
        }

    def command(self):
        return [program("haproxy", "/usr/sbin/haproxy"), "-db", "-f", str(ROOT / "deploy" / "haproxy.cfg")]

    def ready(self):
        return is_healthy(self.http)


class Cluster(ExitStack):
    def __init__(self, folder, replicas=3):
        super().__init__()
        self.folder, self._hosts = folder, [f"127.0.0.{2 + index}" for index in range(replicas)]
        try:
            socket.create_server((self._hosts[0], 0)).close()
        except OSError:
            missing("a second loopback address")

    def __enter__(self):
        with ExitStack() as stack:
            self.store, port = stack.enter_context(Store(self.folder / "store")), free_port()
            self.names = stack.enter_context(Names(self._hosts))
            self.replicas = [Replica(self.folder, host, port, self.store) for host in self._hosts]
            for replica in self.replicas:
                stack.callback(replica.http.close)
                stack.callback(replica.launch().kill)
            for replica in self.replicas:
                replica.wait_until_ready()
            self.proxy = stack.enter_context(Proxy(self.folder, self.names, port))
            self.url, self.http = self.proxy.url, self.proxy.http
            stack.callback(self.http.close)
            for replica in self.replicas:
                self.wait_until_routed(replica)
            self.push(stack.pop_all())
        return self

    def wait_until_routed(self, replica):
        """Wait until the proxy sends calls to this replica."""
        counter = 'momentap_http_requests_total{method="GET",route="/v1/limits",status="200"}'
        before = replica.metric(counter)
        wait_for(lambda: self.http.get("/v1/limits") and replica.metric(counter) > before, what="the proxy")

    def busiest(self):
        """The replica with the most streams."""
        return max(self.replicas, key=lambda replica: replica.metric("momentap_streams"))

    # Faults

    def kill(self, until):
        """kill -9 an owner, and let it rejoin once `until()` has returned."""
        owner = self.busiest()
        owner.kill()
        until()
        self.wait_until_routed(owner.start())

    def pause(self, until):
        """Stop an owner, and wake it once `until()` has returned."""
        owner = self.busiest()
        owner.pause()
        try:
            until()
        finally:
            owner.resume()
        self.wait_until_routed(owner)

    def roll(self, until):
        """Stop and start each replica. Like a container, it is not in the name server meanwhile."""
        for replica in self.replicas:
            assert replica.stop() == 0, replica.log
            self.names.addresses.remove(replica.host)
            until()
            self.names.addresses.append(replica.start().host)
            self.wait_until_routed(replica)

    def restart_store(self, until, away=0):
        self.store.kill()
        time.sleep(away)
        self.store.start()
        until()

    def restart_proxy(self, until):
        self.proxy.restart()
        until()
