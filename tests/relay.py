"""A TCP relay in front of a server on loopback, which breaks connections the way networks do."""

import socket
import socketserver
import threading
import time
from contextlib import suppress


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        self.deaf = self.half_open = False
        if self.server.refusals:
            self.request.recv(1 << 16)
            self.request.sendall(b"HTTP/1.1 %d No\r\nConnection: close\r\n\r\n" % self.server.refusals.pop())
            return
        try:
            self.upstream = socket.create_connection(("127.0.0.1", self.server.target))
        except OSError:
            return
        for end in (self.request, self.upstream):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.server.connections.add(self)
        threading.Thread(target=self._requests, daemon=True).start()
        with self.upstream, suppress(OSError):
            while data := self.upstream.recv(1 << 16):
                if (marker := self.server.fatal_answer) and marker in data:
                    self.server.fatal_answer, self.deaf = None, True
                    hang_up(self.request)
                if self.deaf:
                    self.server.lost += len(data)
                else:
                    self.request.sendall(data)
        self.server.connections.discard(self)
        if not self.half_open:
            hang_up(self.request)

    def _requests(self):
        with suppress(OSError):
            while data := self.request.recv(1 << 16):
                self.upstream.sendall(data)
        if not self.half_open:
            hang_up(self.upstream)


def hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Connection)
        self.target, self.url = target, f"http://127.0.0.1:{self.server_address[1]}"
        self.connections = set()
        self.lost = 0
        """Bytes from the server that were never delivered."""
        self.refusals = []
        """Statuses with which the next connections are answered, and not passed on."""
        self.fatal_answer = None
        """The next answer that holds these bytes is lost, and its connection with it."""
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def silence(self):
        """Lose all answers on the present connections, and tell neither end."""
        present = list(self.connections)
        for connection in present:
            connection.deaf = connection.half_open = True
        return present

    def cut(self, after=0.03, half_open=False):
        """Lose the answers for a while, and then close. A half-open cut does not tell the server."""
        present = self.silence()
        time.sleep(after)
        for connection in present:
            hang_up(connection.request)
            if not half_open:
                hang_up(connection.upstream)

    def __exit__(self, *_):
        self.cut(0)
        self.shutdown()
        self.server_close()
