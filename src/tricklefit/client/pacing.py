"""Keeps one request in flight, so that order holds, while the next is being prepared."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import Any, TypeVar

from tricklefit.client import waiting
from tricklefit.ingest.cutting import Body, Rows

Item = TypeVar("Item")

LINGER_SECONDS = 0.05
# Only the rows' bytes are counted, so this is what bounds the size of their labels and weights.
_MOST_ROWS = 50_000


def prefetched(items: Iterable[Item]) -> Iterator[Item]:
    """Makes each item while the caller is busy with the one before."""
    source, waiter = iter(items), waiting.current.get()
    ahead = waiting.on_thread(lambda: list(islice(source, 1)))
    try:
        while ready := waiter.result(ahead):
            ahead = waiting.on_thread(lambda: list(islice(source, 1)))
            yield ready[0]
    finally:
        waiter.drop(ahead)


class StreamSender:
    """Sends rows as they come: at most `LINGER_SECONDS` late, or in full batches when they come fast.

    A row is a value in JSON and its label, with any weight. `join` makes a body of a JSON array and a list of labels.
    """

    def __init__(
        self, join: Callable[[bytes, list[Any]], Body], send: Callable[[Rows], None], batch_bytes: int
    ) -> None:
        self._join, self._send, self._batch_bytes = join, send, batch_bytes
        # Never held while waiting, since both sides may be tasks on one thread.
        self._lock = threading.Lock()
        self._change: Future[None] = Future()
        # Not a list: each result of orjson holds on to a buffer of 4 KiB.
        self._values = bytearray()
        self._starts: list[int] = []
        self._labels: list[Any] = []
        self._ended = False

    def run(self, rows: Iterable[tuple[bytes, Any]], stream: Iterator[Any]) -> None:
        """`rows` are drawn from `stream`. If that fails, those drawn before are still sent."""
        waiter = waiting.current.get()
        sender = waiter.start(self._keep_sending)
        try:
            waiter.blocking(lambda: self._draw(rows), stream)
        except waiter.cancellations:
            waiter.drop(sender)
            raise
        finally:
            self._end()
            waiter.result(sender)

    def _draw(self, rows: Iterable[tuple[bytes, Any]]) -> None:
        values = self._values
        for value, label in rows:
            with self._lock:
                start = len(values)
                self._starts.append(start)
                values += value
                values += b","
                self._labels.append(label)
                is_full = self._is_full()
                if is_full or not start:
                    self._notify()
            if is_full:
                self._wait_until(lambda: not self._is_full())
            if self._ended:
                break

    def _is_full(self) -> bool:
        return len(self._values) >= self._batch_bytes or len(self._labels) >= _MOST_ROWS

    def _keep_sending(self) -> None:
        try:
            while True:
                self._wait_until(lambda: bool(self._values))
                self._wait_until(self._is_full, LINGER_SECONDS)
                if not (rows := self._take()).count:
                    return
                self._send(rows)
        finally:
            self._end()

    def _take(self) -> Rows:
        with self._lock:
            values, starts, labels = bytes(self._values), self._starts, self._labels
            self._values.clear()
            self._starts, self._labels = [], []
            self._notify()
        starts.append(len(values))

        def body(rows: slice) -> Body:
            first, stop, _ = rows.indices(len(labels))
            return self._join(b"[%s]" % values[starts[first] : starts[stop] - 1], labels[rows])

        return Rows(len(labels), body)

    def _wait_until(self, holds: Callable[[], bool], timeout: float | None = None) -> None:
        """Or until either side has ended."""
        while True:
            with self._lock:
                if self._ended or holds():
                    return
                change = self._change
            waiting.current.get().wait(change, timeout)
            if not change.done():
                return

    def _notify(self) -> None:
        change, self._change = self._change, Future()
        change.set_result(None)

    def _end(self) -> None:
        with self._lock:
            self._ended = True
            self._notify()
