"""Lets the client's blocking code run on an event loop, as SQLAlchemy does for its own.

The code runs in a greenlet, which is a stack that can be left and resumed. Where it would block, it calls `pause`
with an awaitable. That leaves the stack for the coroutine in `resumable`, which awaits and comes back with the result.
"""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar, cast

from greenlet import getcurrent, greenlet  # type: ignore[import-untyped]

from tricklefit.client import waiting

Result = TypeVar("Result")

# How long an async iterator that never suspends may keep other tasks from running.
_TURN_SECONDS = 0.002


async def resumable(work: Callable[[], Result]) -> Result:
    stack = greenlet(work)
    # In a copy, so that the user's own async code, which is awaited here, can still use a plain `Client`.
    stack.gr_context = context = copy_context()
    context.run(waiting.current.set, _AwaitingWaiter())
    handed = stack.switch()
    while not stack.dead:
        try:
            outcome = await handed
        except BaseException as error:
            handed = stack.throw(error)
        else:
            handed = stack.switch(outcome)
    return cast(Result, handed)


def pause(awaitable: Awaitable[Result]) -> Result:
    """`await`, for code that `resumable` runs."""
    return cast(Result, cast(greenlet, getcurrent().parent).switch(awaitable))


class _AwaitingWaiter(waiting.Waiter):
    cancellations = (asyncio.CancelledError,)

    def __init__(self) -> None:
        self._tasks: dict[Future[Any], asyncio.Task[None]] = {}

    def wait(self, future: Future[Any], timeout: float | None = None) -> None:
        try:
            pause(_done(future, timeout))
        except asyncio.CancelledError:
            # Nothing may be sent once the call has ended.
            if task := self._tasks.get(future):
                task.cancel()
                pause(asyncio.wait([task]))
            raise

    def start(self, work: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        task = self._tasks[future] = asyncio.create_task(resumable(lambda: waiting.settle(future, work)))

        def cover_early_cancel(_: object) -> None:
            if not future.done():
                future.set_exception(asyncio.CancelledError())

        task.add_done_callback(cover_early_cancel)
        return future

    def drop(self, future: Future[Any]) -> None:
        if task := self._tasks.get(future):
            task.cancel()

    def blocking(self, work: Callable[[], Result], stream: Iterator[Any] | None = None) -> Result:
        return work() if isinstance(stream, _Drawn) else self.result(waiting.on_thread(work))

    def stream(self, data: Any) -> Iterator[Any] | None:
        return _Drawn(aiter(data)) if isinstance(data, AsyncIterable) else None


async def _done(future: Future[Any], timeout: float | None) -> None:
    """Unlike `asyncio.wrap_future`, this leaves the future and its exception alone."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        # A thread that was left behind may outlast the loop.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(wake)
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await done.wait()


class _Drawn(Iterator[Any]):
    """An async iterator as a plain one."""

    def __init__(self, source: AsyncIterator[Any]) -> None:
        self._source, self._turn_ends = source, 0.0

    def __next__(self) -> Any:
        if time.monotonic() > self._turn_ends:
            pause(asyncio.sleep(0))
            self._turn_ends = time.monotonic() + _TURN_SECONDS
        try:
            return pause(anext(self._source))
        except StopAsyncIteration:
            raise StopIteration from None
