"""Gets deleted models off the disk. Redis's log holds all that was ever written to them until it is rewritten."""

import asyncio
import logging
import secrets
from typing import Any

from tricklefit.errors import StorageError
from tricklefit.store import key_names
from tricklefit.store.redis.connection import PROBE_SECONDS, Connection
from tricklefit.store.redis.node import Node
from tricklefit.store.scripts import script_call

log = logging.getLogger(__name__)


async def note_deletion(connection: Connection) -> None:
    await connection.run(*script_call("deletions", key_names.DELETIONS, "note", secrets.token_hex(8)))


async def erase_deleted(connection: Connection) -> None:
    """Does nothing unless a model has been deleted. The note stays until a rewrite that began after it has ended."""
    if (latest := await connection.run("GET", key_names.DELETIONS)) is None:
        return
    try:
        for server in await connection.primaries():
            if not await _rewrite_log(connection, server):
                return
    except StorageError as error:
        log.warning("a deleted model stays on disk until Redis rewrites its log: %s", error)
    await connection.run(*script_call("deletions", key_names.DELETIONS, "clear", latest))


async def _rewrite_log(connection: Connection, server: Node) -> bool:
    """False if the server must be asked again later."""
    if not (await _between_rewrites(connection, server)).get("aof_enabled"):
        return True
    try:
        await connection.ask(server, "BGREWRITEAOF")
    except StorageError as error:
        if "already in progress" in error.detail:
            return False
        raise
    return (await _between_rewrites(connection, server)).get("aof_last_bgrewrite_status") == "ok"


async def _between_rewrites(connection: Connection, server: Node) -> dict[str, Any]:
    while True:
        info: dict[str, Any] = await connection.ask(server, "INFO", "persistence")
        if not (info.get("aof_rewrite_in_progress") or info.get("aof_rewrite_scheduled")):
            return info
        await asyncio.sleep(PROBE_SECONDS)
