"""Gets deleted models off the disk. Redis's log holds all that was ever written to them until it is rewritten."""

import logging
import secrets

from tricklefit.errors import StorageError
from tricklefit.store import key_names
from tricklefit.store.redis.connection import Connection
from tricklefit.store.scripts import script_call

log = logging.getLogger(__name__)


async def note_deletion(connection: Connection) -> None:
    await connection.run(*script_call("deletions", key_names.DELETIONS, "note", secrets.token_hex(8)))


async def erase_deleted(connection: Connection) -> None:
    """Does nothing unless a model has been deleted. The note stays until a rewrite that began after it has ended."""
    if (latest := await connection.run("GET", key_names.DELETIONS)) is None:
        return
    try:
        if not await connection.rewrite_logs():
            return
    except StorageError as error:
        log.warning("a deleted model stays on disk until Redis rewrites its log: %s", error)
    await connection.run(*script_call("deletions", key_names.DELETIONS, "clear", latest))
