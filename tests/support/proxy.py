"""A TCP proxy on loopback that can drop connections and lose replies."""

import socket
import threading
from contextlib import suppress
from typing import Self

from tests.support.ports import ReservedPort


class Proxy:
    def __init__(self, target_port: int) -> None:
        self._target_port = target_port
        self._reserved = ReservedPort()
        self.port = self._reserved.number
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._lock = threading.Lock()
        self._open: set[socket.socket] = set()
        self._marker = b""
        self._to_lose = 0
        self.replies_lost = 0

    def drop_connections(self) -> None:
        with self._lock:
            _shut(*self._open)

    def lose_replies(self, count: int, marker: bytes = b"") -> None:
        """The next `count` requests that hold `marker` arrive, but are answered with a hang-up."""
        with self._lock:
            self._to_lose, self._marker = count, marker

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _shut(self._listener)
        self._listener.close()
        self.drop_connections()
        self._reserved.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._link, args=[self._listener.accept()[0]], daemon=True).start()

    def _link(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._target_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                self._open |= {client, server}
            doomed = threading.Event()
            replies = threading.Thread(target=self._relay_replies, args=[server, client, doomed], daemon=True)
            replies.start()
            self._relay_requests(client, server, doomed)
            replies.join()
            with self._lock:
                self._open -= {client, server}

    def _relay_requests(self, client: socket.socket, server: socket.socket, doomed: threading.Event) -> None:
        with suppress(OSError):
            while data := client.recv(1 << 18):
                with self._lock:
                    if self._to_lose and self._marker in data and not doomed.is_set():
                        self._to_lose -= 1
                        doomed.set()
                server.sendall(data)
        _shut(client, server)

    def _relay_replies(self, server: socket.socket, client: socket.socket, doomed: threading.Event) -> None:
        with suppress(OSError):
            while data := server.recv(1 << 18):
                if doomed.is_set():
                    with self._lock:
                        self.replies_lost += 1
                    break
                client.sendall(data)
        _shut(client, server)


def _shut(*ends: socket.socket) -> None:
    """Unlike `close`, this wakes a thread that is reading."""
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
