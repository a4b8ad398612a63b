"""Clients that stream without end while things break, and compare every answer with a local filter's."""

import asyncio
import json
import subprocess
import threading
import time
from collections import deque
from contextlib import contextmanager
from functools import cache

import numpy as np

import momentap as mt
from momentap_client import connect, connect_async
from tests.servers import wait_for
from tests.support import ROOT, missing, program

CONFIG = {"taps": 32, "rule": {"name": "lms", "step": 0.005}}
RESPONSE = np.random.default_rng(0).standard_normal(32) / 6
DEPTH = 8
"""Calls in flight, for the clients that pipeline."""


@cache
def node():
    """The command that runs a script with a WebSocket."""
    version = subprocess.run([program("node"), "-p", "process.versions.node"], capture_output=True, text=True).stdout
    if (number := tuple(map(int, version.split(".")[:2]))) < (20, 10):
        missing("Node 20.10 or later")
    return [program("node"), "--no-warnings", *["--experimental-websocket"] * (number < (22, 0))]


class Node:
    """The JavaScript client in a process of its own."""

    def __init__(self, url, name, **options):
        command = [*node(), ROOT / "tests/clients/javascript/writer.js", url, name, json.dumps(options)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def start(self, method, *arguments):
        print(json.dumps([method, *arguments], default=np.ndarray.tolist), file=self.process.stdin, flush=True)

    def result(self):
        outcome = json.loads(self.process.stdout.readline())
        assert "error" not in outcome, outcome
        return outcome.get("value")

    def call(self, method, *arguments):
        self.start(method, *arguments)
        return self.result()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            self.process.kill()
        self.process.communicate(timeout=60)
        assert kind or self.process.returncode == 0


class Writer(threading.Thread):
    """Seeded frames of any length, some with the weights held, with retunes, resets and reads in between."""

    def __init__(self, url, name, seed, config, token, pace):
        super().__init__(name=name, daemon=True)
        self.url, self.config, self.token, self.pace = url, config, token, pace
        self.rng, self.local = np.random.default_rng(seed), mt.Filter(**config)
        self.calm = 1 + seed**2 / 2  # A change forces a checkpoint, so only calm writers have long replays.
        self.stopping, self.error = False, None
        self.answers = self.samples = self.changes = 0
        self.longest_wait, self._answered_at = 0, None

    def run(self):
        try:
            self.write()
            with connect(self.url, self.name, token=self.token) as f:
                assert f.position == self.local.position
                np.testing.assert_array_equal(f.weights, self.local.weights)
        except BaseException as error:
            self.error = error

    def steps(self):
        """(method, arguments, the outcome of an unbroken run)."""
        rng, local = self.rng, self.local
        while not self.stopping:
            if (draw := rng.random() * self.calm) < 0.004:
                local.reset()
                yield "reset", None, None
            elif draw < 0.02:
                local.retune(**(changes := {"step": rng.uniform(0.2, 2) * self.config["rule"]["step"]}))
                yield "retune", changes, None
            elif draw < 0.025:
                yield "weights", None, local.weights
            else:
                x, adapt = rng.standard_normal(rng.integers(1, 320)), bool(rng.random() < 0.9)
                d = np.convolve(x, RESPONSE)[: len(x)] + 0.1 * rng.standard_normal(len(x))
                yield "process", (x, d, adapt), local.process(x, d, adapt=adapt)

    def check(self, method, outcome, expected):
        if expected is not None:
            assert np.array_equal(outcome, expected), f"{self.name}: {method} differs after {self.answers} answers"
        now = time.monotonic()
        self.longest_wait, self._answered_at = max(self.longest_wait, now - (self._answered_at or now)), now
        self.answers += 1
        self.samples += len(expected[0]) if method == "process" else 0
        self.changes += expected is None


class Blocking(Writer):
    def write(self):
        with connect(self.url, self.name, token=self.token, timeout=120, **self.config) as f:
            for method, given, expected in self.steps():
                calls = {
                    "process": lambda given: f.process(*given[:2], adapt=given[2]),
                    "retune": lambda given: f.retune(**given),
                    "reset": lambda _: f.reset(),
                    "weights": lambda _: f.weights,
                }
                self.check(method, calls[method](given), expected)
                time.sleep(self.pace)


class Pipelined(Writer):
    def write(self):
        asyncio.run(self._write())

    async def _write(self):
        async with connect_async(self.url, self.name, token=self.token, timeout=120, **self.config) as f:
            flying = deque()

            async def land(keep):
                while len(flying) > keep:
                    future, expected = flying.popleft()
                    self.check("process", await future, expected)

            for method, given, expected in self.steps():
                if method == "process":
                    flying.append((await f.submit(*given[:2], adapt=given[2]), expected))
                    if len(flying) > DEPTH:
                        await land(DEPTH // 2)
                        await asyncio.sleep(self.pace * DEPTH / 2)
                else:
                    outcome = await getattr(f, method)(**given or {})
                    await land(0)
                    self.check(method, outcome, expected)
            await land(0)


class JavaScript(Writer):
    def write(self):
        with Node(self.url, self.name, config=self.config, token=self.token, timeout=120) as f:
            flying = deque()

            def land(keep):
                while len(flying) > keep:
                    (method, expected), outcome = flying.popleft(), f.result()
                    self.check(method, (outcome["y"], outcome["e"]) if method == "process" else outcome, expected)

            for method, given, expected in self.steps():
                f.start(method, *((*given[:2], {"adapt": given[2]}) if method == "process" else [given]))
                flying.append((method, expected))
                if method == "weights" or len(flying) > DEPTH:
                    land(0 if method == "weights" else DEPTH // 2)
                    time.sleep(self.pace * DEPTH / 2)
            land(0)


class Retuner(Writer):
    """Streams nothing. Each change that HTTP acknowledged must be there a moment later."""

    def write(self):
        with connect(self.url, self.name, token=self.token, timeout=120, **self.config) as f:
            while not self.stopping:
                f.retune(step=(step := self.rng.uniform(0.001, 0.01)))
                time.sleep(0.05)
                assert f.config.rule.step == step
                self.check("retune", None, None)


class Crowd(list):
    def carry_on(self, answers=2 * DEPTH):
        """Wait until every writer has had answers that cannot have been in flight."""
        goals = [writer.answers + (2 if isinstance(writer, Retuner) else answers) for writer in self]

        def arrived():
            self.raise_errors()
            return all(writer.answers >= goal for writer, goal in zip(self, goals, strict=True))

        wait_for(arrived, 180, "the writers to carry on")

    def longest_wait(self):
        """The most seconds between two answers to one writer, since this was last asked."""
        longest = max(writer.longest_wait for writer in self)
        for writer in self:
            writer.longest_wait = 0
        return longest

    def raise_errors(self):
        for writer in self:
            if writer.error:
                raise writer.error


@contextmanager
def writing(url, kinds=(Blocking, Pipelined, JavaScript, Retuner), config=CONFIG, token="", pace=0.01, prefix="w"):
    """Keep one writer of each kind going for the length of the block. Any wrong answer raises."""
    if JavaScript in kinds:
        node()
    crowd = Crowd(kind(url, f"{prefix}{seed}", seed, config, token, pace) for seed, kind in enumerate(kinds))
    for writer in crowd:
        writer.start()
    try:
        crowd.carry_on()
        crowd.longest_wait()
        yield crowd
        crowd.carry_on()
    finally:
        for writer in crowd:
            writer.stopping = True
    for writer in crowd:
        writer.join()
    crowd.raise_errors()
