"""The worker process."""

import asyncio
import logging
import os

import uvloop

from tricklefit.core import warming
from tricklefit.process import STOP_SIGNALS, prepare_process, settle_memory
from tricklefit.settings import Settings
from tricklefit.store.redis.connection import Connection
from tricklefit_worker.scheduler import Scheduler

_NICENESS = 5

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    prepare_process(settings.log_level)
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    connection = Connection.for_settings(settings)
    try:
        await connection.check()
        # Where cores are short, requests go first. A worker that falls behind learns more in each turn.
        os.nice(_NICENESS)
        scheduler = Scheduler(connection, settings)
        for signal_number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(signal_number, scheduler.stop)
        async with asyncio.TaskGroup() as group:
            compiling = group.create_task(_compile(scheduler))
            await asyncio.wait([compiling], timeout=warming.LOAD_SECONDS)
            log.info("worker ready")
            try:
                await scheduler.run()
            finally:
                scheduler.stop()
        log.info("worker stopped", extra={"learned": scheduler.learned})
    finally:
        await connection.close()


async def _compile(scheduler: Scheduler) -> None:
    await asyncio.to_thread(warming.compile_rest, lambda: scheduler.stopping)
    settle_memory()
