"""Speaking the protocol with nothing but httpx and websockets, as an outside program would."""

import json
from urllib.parse import urlencode

import numpy as np
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import momentap as mt

LMS = {"taps": 8, "rule": {"name": "lms", "step": 0.01}}
SYSTEM = np.array([0.5, -0.3, 0.2, 0.1, 0, 0, 0, 0])


def signals(count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(count)
    return x, np.convolve(x, SYSTEM)[:count] + 0.01 * rng.standard_normal(count)


def frames(x, d, size=100, dtype="<f8"):
    table = np.column_stack([x, d]).astype(dtype)
    return [table[start : start + size].tobytes() for start in range(0, len(table), size)]


def expected(x, d, config=LMS, retunes=()):
    """The f64 answers of an unbroken run, joined. `retunes` are (position, changes)."""
    f, parts = mt.Filter(**config), []
    for position, changes in [*retunes, (len(x), None)]:
        piece = slice(f.position, position)
        parts.append(np.column_stack(f.process(x[piece], d[piece])).tobytes())
        if changes:
            f.retune(**changes)
    return b"".join(parts)


def code(response):
    """The status and code of a problem document."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]


class Talk:
    """One stream. Events that are not answers collect in `events`."""

    def __init__(self, server, name, options=None, **query):
        url = f"{server.ws_url}/v1/filters/{name}/stream?{urlencode({'format': 'f64'} | query)}"
        options = {"additional_headers": server.headers} | (options or {})
        self.socket = connect(url, legacy=True, max_size=None, max_queue=None, proxy=None, open_timeout=60, **options)
        self.events = []
        self.hello = self.next()

    def next(self):
        message = self.socket.recv(60)
        return json.loads(message) if isinstance(message, str) else message

    def send(self, message):
        self.socket.send(json.dumps(message) if isinstance(message, dict) else message)

    def answer(self):
        while isinstance(message := self.next(), dict) and message["type"] not in ("result", "error"):
            self.events.append(message)
        return message

    def ask(self, message):
        self.send(message)
        return self.answer()

    def run(self, some_frames):
        return b"".join(map(self.ask, some_frames))

    def event(self, kind, **fields):
        """Wait for an event like this, or find it among those that have come."""
        while True:
            for event in self.events:
                if event["type"] == kind and fields.items() <= event.items():
                    return event
            self.events.append(self.next())

    def cut(self):
        """Break the connection with no closing handshake."""
        self.socket.close_socket()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


def refusal(server, name, options=None, **query):
    """The status and code with which a stream is refused."""
    try:
        Talk(server, name, options, **query).socket.close()
    except InvalidStatus as refused:
        return refused.response.status_code, json.loads(refused.response.body)["code"]
    return None
