"""Keeps one request in flight, so that order holds, while the next is being prepared."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

from tricklefit.client.bodies import BATCH_BYTES

Item = TypeVar("Item")
Result = TypeVar("Result")

LINGER_SECONDS = 0.05


def _in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a daemon thread, so that a request that is being retried does not hold up Ctrl-C."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="tricklefit-client", daemon=True).start()
    return future


def prefetched(items: Iterable[Item]) -> Iterator[Item]:
    """Makes each item while the caller is busy with the one before."""
    source = iter(items)
    ahead = _in_background(lambda: list(islice(source, 1)))
    try:
        while ready := ahead.result():
            ahead = _in_background(lambda: list(islice(source, 1)))
            yield ready[0]
    finally:
        ahead.exception()


class Trickle:
    """Sends lines as they come: at most `LINGER_SECONDS` late, or in full batches when they come fast."""

    def __init__(self, send: Callable[[list[bytes]], None]) -> None:
        self._send = send
        self._changed = threading.Condition()
        self._lines: list[bytes] = []
        self._size = 0
        self._ended = False

    def run(self, lines: Iterable[bytes]) -> None:
        """The lines are drawn on the caller's thread. If drawing fails, those drawn before are still sent."""
        sender = _in_background(self._keep_sending)
        try:
            for line in lines:
                with self._changed:
                    self._lines.append(line)
                    self._size += len(line)
                    if len(self._lines) == 1 or self._size >= BATCH_BYTES:
                        self._changed.notify()
                        self._changed.wait_for(lambda: self._size < BATCH_BYTES or self._ended)
                if self._ended:
                    break
        finally:
            self._end()
            sender.result()

    def _keep_sending(self) -> None:
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._lines or self._ended)
                    self._changed.wait_for(lambda: self._size >= BATCH_BYTES or self._ended, LINGER_SECONDS)
                    lines, self._lines, self._size = self._lines, [], 0
                    self._changed.notify()
                if not lines:
                    return
                self._send(lines)
        finally:
            self._end()

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()
