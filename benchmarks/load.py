"""Load for a server on loopback: clients light enough that one core can drive hundreds of them."""

import asyncio
import json
import socket
import time
from array import array
from collections import deque
from contextlib import contextmanager, suppress
from threading import Event, Thread

import numpy as np
import psutil
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

FRAME_SECONDS = 0.01
MAX_IN_FLIGHT = 500
"""A client this far behind skips its turn, so that a slow machine does not fill its memory."""


def packet(message):
    """A message as the bytes that a client sends, so that it is framed once and sent many times."""
    if isinstance(message, dict):
        return Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=True)
    return Frame(Opcode.BINARY, message).serialize(mask=True)


def room(samples, taps=256, seed=0):
    """(samples, 2) float32 of white x, and d through a decaying response with a little noise."""
    rng = np.random.default_rng(seed)
    x = 0.1 * rng.standard_normal(samples)
    response = 0.2 * rng.standard_normal(taps) * np.exp(-np.arange(taps) / 40)
    d = np.convolve(x, response)[:samples] + 1e-3 * rng.standard_normal(samples)
    return np.column_stack([x, d]).astype("<f4")


def cpu_seconds(server):
    times = psutil.Process(server.pid).cpu_times()
    return times.user + times.system


def megabytes(server):
    return psutil.Process(server.pid).memory_info().rss / 1e6


class Client(asyncio.Protocol):
    """A stream that times each answer, hands it to `on_answer`, and acknowledges when asked."""

    def __init__(self, url):
        self.protocol = ClientProtocol(parse_uri(url), max_size=None)
        self.opened, self.closed = asyncio.Event(), asyncio.Event()
        self.sent_at, self.latencies, self.errors = deque(), array("f"), []
        self.count = 0
        self.on_answer = None

    @classmethod
    async def open(cls, server, name, query=""):
        url = f"ws://127.0.0.1:{server.port}/v1/filters/{name}/stream?{query}"
        loop = asyncio.get_running_loop()
        _, client = await loop.create_connection(lambda: cls(url), "127.0.0.1", server.port)
        await client.opened.wait()
        if client.protocol.handshake_exc:
            raise client.protocol.handshake_exc
        return client

    def send(self, framed):
        self.count += 1
        self.sent_at.append(time.perf_counter())
        self.transport.write(framed)

    async def drain(self):
        while self.sent_at and not self.closed.is_set():
            await asyncio.sleep(0.005)

    async def close(self):
        await self.drain()
        if not (self.closed.is_set() or self.protocol.close_sent):
            self.protocol.send_close(1000)
            self._flush()
        await self.closed.wait()

    def connection_made(self, transport):
        self.transport = transport
        self.protocol.send_request(self.protocol.connect())
        self._flush()

    def connection_lost(self, error):
        self.closed.set()
        self.opened.set()

    def data_received(self, data):
        self.protocol.receive_data(data)
        for event in self.protocol.events_received():
            if not isinstance(event, Frame):
                self.opened.set()
            elif event.opcode is Opcode.BINARY or event.data.startswith(b'{"type":"result"'):
                self.latencies.append(time.perf_counter() - self.sent_at.popleft())
                if self.on_answer:
                    self.on_answer(event.data)
            elif event.opcode is Opcode.TEXT:
                self._event(json.loads(event.data))
            else:
                self._flush()

    def _event(self, event):
        if event["type"] == "confirm":
            self.transport.write(packet({"type": "ack", "position": event["position"]}))
        elif event["type"] in ("error", "warning"):
            self.errors.append(event)
            self.transport.abort()

    def _flush(self):
        self.transport.write(b"".join(self.protocol.data_to_send()))


async def pace(clients, packets, seconds):
    """Send every client a packet each 10 ms, spread evenly over that time. `clients` may change meanwhile."""
    started, groups = time.perf_counter(), 10
    for tick in range(round(seconds / FRAME_SECONDS) * groups):
        await asyncio.sleep(max(0, started + tick * FRAME_SECONDS / groups - time.perf_counter()))
        for client in clients[tick % groups :: groups]:
            if client and len(client.sent_at) < MAX_IN_FLIGHT:
                client.send(packets[client.count % len(packets)])


async def pump(client, packets, count, depth=1):
    """Send `count` packets as fast as they are answered, with `depth` in flight, and return the seconds."""
    last, started = client.count + count, time.perf_counter()

    def send_next(_=None):
        if client.count < last:
            client.send(packets[client.count % len(packets)])

    client.on_answer = send_next
    for _ in range(depth):
        send_next()
    await client.drain()
    assert not client.errors, client.errors
    return time.perf_counter() - started


def p99_ms(clients):
    return 1000 * np.percentile(np.concatenate([client.latencies for client in clients]), 99)


def raw_stream(server, name):
    """A socket that has opened a stream, for clients that then misbehave."""
    protocol = ClientProtocol(parse_uri(f"ws://127.0.0.1:{server.port}/v1/filters/{name}/stream"))
    protocol.send_request(protocol.connect())
    raw = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    raw.sendall(b"".join(protocol.data_to_send()))
    assert raw.recv(12) == b"HTTP/1.1 101"
    return raw


@contextmanager
def flooding(server, name, message, reads=True):
    """Send one message over and over, as fast as the server takes it. Gives an event for being cut off."""
    burst = packet(message) * max(1, 65536 // len(packet(message)))
    raw, cut_off = raw_stream(server, name), Event()

    def repeat(action):
        with suppress(OSError):
            while action() != b"":
                pass
        cut_off.set()

    actions = [lambda: raw.sendall(burst), lambda: raw.recv(1 << 20)][: 1 + reads]
    threads = [Thread(target=repeat, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    try:
        yield cut_off
    finally:
        with suppress(OSError):
            raw.shutdown(socket.SHUT_RDWR)
        for thread in threads:
            thread.join()
        raw.close()
