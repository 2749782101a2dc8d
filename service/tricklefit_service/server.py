"""The API process, or several behind one port."""

import asyncio
import logging
import multiprocessing
import signal
import socket
import sys
import time
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import uvicorn

from tricklefit.errors import CannotStart
from tricklefit.process import STOP_SIGNALS, prepare_process
from tricklefit.settings import Settings
from tricklefit.store.redis.connection import Connection
from tricklefit_service.allocator import share_one_heap
from tricklefit_service.app import create_app
from tricklefit_service.context import Service
from tricklefit_service.http.access import check_exposure
from tricklefit_service.http.uvicorn_adapter import Protocol

_GRACE_SECONDS, _RESTART_SECONDS, _WATCH_SECONDS = 5, 1, 0.1
_CANNOT_START = 3

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    prepare_process(settings.log_level)
    check_exposure(settings)
    asyncio.run(_check_redis(settings))
    with _listen(settings) as listener:
        log.info("listening", extra={"host": settings.host, "port": listener.getsockname()[1]})
        if settings.processes > 1:
            _supervise(settings, listener)
        else:
            _serve_on(listener, settings)


async def _check_redis(settings: Settings) -> None:
    connection = Connection.for_settings(settings)
    try:
        await connection.check()
    finally:
        await connection.close()


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise CannotStart(f"cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None


def _serve_on(listener: socket.socket, settings: Settings) -> None:
    watchers: list[asyncio.Task[str]] = []
    config = uvicorn.Config(
        create_app(settings, lambda service: watchers.append(asyncio.create_task(_watch(server, service)))),
        loop="uvloop",
        http=Protocol,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server: uvicorn.Server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, which would look like a crash.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    share_one_heap()
    server.run([listener])
    for watcher in watchers:
        if not watcher.cancelled() and (failure := watcher.result()):
            raise CannotStart(failure)


async def _watch(server: uvicorn.Server, service: Service) -> str:
    """Stops both on a signal, after a failed compile, or when the parent is gone. Returns the failure, if any."""
    parent = multiprocessing.parent_process()
    while not (server.should_exit or service.failure or (parent and not parent.is_alive())):  # noqa: ASYNC110
        await asyncio.sleep(_WATCH_SECONDS)
    server.should_exit = True
    # Requests that wait get their 202 now, rather than being cut off when the grace runs out.
    service.stopping.set()
    return service.failure


def _supervise(settings: Settings, listener: socket.socket) -> None:
    """Replaces a process that has ended. One that is merely slow to answer is left to its work."""

    def start() -> BaseProcess:
        child = multiprocessing.get_context("spawn").Process(target=_run_child, args=(settings, listener))
        child.start()
        return child

    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    children = [start() for _ in range(settings.processes)]
    try:
        while not signals:
            wait([child.sentinel for child in children], timeout=0.2)
            for place, child in enumerate(children):
                if child.exitcode == _CANNOT_START:
                    raise CannotStart("an API process could not start; its log has the cause")
                if child.exitcode is not None and not signals:
                    ended = {"child": child.pid, "exit_code": child.exitcode}
                    log.warning("an API process ended, and is replaced", extra=ended)
                    time.sleep(_RESTART_SECONDS)
                    children[place] = children[place] if signals else start()
    finally:
        for child in children:
            child.terminate()
        for child in children:
            child.join()


def _run_child(settings: Settings, listener: socket.socket) -> None:
    prepare_process(settings.log_level)
    try:
        _serve_on(listener, settings)
    except CannotStart:
        sys.exit(_CANNOT_START)
