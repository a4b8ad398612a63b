"""Real server processes on loopback, which tests and benchmarks can stop, kill, pause and start again."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import redis

from tests.support import program


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def self_signed(folder):
    """The files of a certificate for 127.0.0.1, and of its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    return certificate, key


def wait_for(condition, seconds=30, what="the condition"):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return value


class Process:
    """A program that listens on a port. Subclasses give its `command()` and say when it is `ready()`."""

    def __init__(self, folder, port=None, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.env = dict(env or {})
        self.process = None
        self._log = self.folder / f"{type(self).__name__.lower()}-{self.port}.log"

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """Everything that it has printed, over all its lives."""
        return self._log.read_text()

    def launch(self):
        """Start it without waiting."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("MOMENTAP_")}
        env = inherited | {key: str(value) for key, value in self.env.items()}
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(), env=env, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    def wait_until_ready(self):
        def settled():
            if self.process.poll() is not None:
                raise RuntimeError(f"it ended with status {self.process.returncode}:\n{self.log}")
            return self.ready()

        try:
            wait_for(settled, 120, "the server to start")
        except BaseException:
            self.kill()
            raise
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def stop(self):
        """SIGTERM; returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        """kill -9, and start again on the same port and store."""
        self.kill()
        return self.start()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Server(Process):
    """`momentap serve`, by default on a store of its own in `folder`. `http` sends the token in `env`."""

    def __init__(self, folder, env=None, store=None, port=None, host="127.0.0.1"):
        super().__init__(folder, port, env)
        self.host = host
        self.store = str(store or self.folder / "filters.db")
        self.url = f"http://127.0.0.1:{self.port}"
        self.ws_url = f"ws://127.0.0.1:{self.port}"
        token = self.env.get("MOMENTAP_TOKEN")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=self.url, headers=self.headers, timeout=120, trust_env=False, verify=False)

    def command(self):
        flags = ["--host", self.host, "--port", str(self.port), "--store", self.store]
        return [sys.executable, "-m", "momentap_client.cli", "serve", *flags]

    def ready(self):
        try:
            self.http.get("/healthz")
        except httpx.TransportError:
            return False
        return True

    def __exit__(self, *_):
        self.http.close()
        self.kill()


class Redis(Process):
    """Valkey or Redis, by default writing every change to `folder` before it answers."""

    def __init__(self, folder, persist=True, port=None):
        super().__init__(folder, port)
        self.persist = persist
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, retry=None)

    def command(self):
        durable = ["--appendonly", "yes", "--appendfsync", "always"] if self.persist else []
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(self.folder), "--save", ""]
        return [program("valkey-server", "redis-server"), *place, *durable]

    def ready(self):
        try:
            return self.client.dbsize() >= 0  # Unlike PING, this fails while the data is loading.
        except redis.RedisError:
            return False
