"""Queues the commands that change a model. Each is checked against the model as it will be at its turn."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from tricklefit.errors import Unavailable
from tricklefit.schema import WaitOptions
from tricklefit.store.queue import Receipt, Write
from tricklefit.store.revisions import Outdated, Revision
from tricklefit_service.context import Service, check_repeat
from tricklefit_service.http.messages import Call, Reply
from tricklefit_service.serving.cached_model import CachedModel

Prepare = Callable[[Revision], Awaitable[Write]]


async def queue_command(call: Call, cached: CachedModel, digest: str, prepare: Prepare) -> Receipt:
    """If another process gets a change in first, the command is prepared anew."""
    while True:
        await cached.check_revision()
        revision = cached.revision
        # A repeat queues nothing, and would no longer pass the checks.
        write = Write(None) if await cached.queue.is_used(call.idempotency_key) else await prepare(revision)
        write.key, write.digest, write.checked_against = call.idempotency_key, digest, revision
        with suppress(Outdated):
            receipt = await cached.queue.append(write)
            check_repeat(receipt, digest)
            with suppress(Unavailable):
                await cached.check_revision()
            return receipt


async def acknowledge_command(
    service: Service, call: Call, cached: CachedModel, options: WaitOptions, digest: str, prepare: Prepare
) -> Reply:
    if options.wait:
        service.check_room_to_wait()
    return await service.acknowledge(
        call, cached, await queue_command(call, cached, digest, prepare), options, {}
    )
