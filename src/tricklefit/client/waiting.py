"""The client's ways to wait for its own background work. `AsyncClient` swaps in ones that await."""

import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")


def on_thread(work: Callable[[], Result]) -> Future[Result]:
    """On a daemon thread, so that a request that is being retried does not hold up Ctrl-C."""
    future: Future[Result] = Future()
    threading.Thread(target=settle, args=(future, work), name="tricklefit-client", daemon=True).start()
    return future


def settle(future: Future[Result], work: Callable[[], Result]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


class Waiter:
    """Waits by blocking the calling thread."""

    cancellations: tuple[type[BaseException], ...] = ()
    """The exceptions by which a caller calls off the whole call, with its background work."""

    def wait(self, future: Future[Any], timeout: float | None = None) -> None:
        futures.wait([future], timeout)

    def result(self, future: Future[Result]) -> Result:
        self.wait(future)
        return future.result()

    def start(self, work: Callable[[], Result]) -> Future[Result]:
        """Runs work that makes requests, beside the caller."""
        return on_thread(work)

    def drop(self, future: Future[Any]) -> None:
        """For work whose result is no longer wanted. It may be reading a file that the caller will close."""
        self.wait(future)

    def blocking(self, work: Callable[[], Result], stream: Iterator[Any] | None = None) -> Result:
        """Runs work that may block in ways of its own: on a file, or on drawing from the user's `stream`."""
        return work()

    def stream(self, data: Any) -> Iterator[Any] | None:
        """`data` as an iterator, if it is an async one."""
        return None


current: ContextVar[Waiter] = ContextVar("waiter", default=Waiter())  # noqa: B039 (it has no state)
