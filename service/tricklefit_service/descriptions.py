"""A model as `GET /v1/models` and `GET /v1/models/{name}` show it."""

import asyncio
from typing import Any

from tricklefit.core import reports
from tricklefit.core.model import Model
from tricklefit.replies import ModelState, ModelSummary
from tricklefit.store import catalog, sources
from tricklefit.store.model_record import Record
from tricklefit.store.revisions import Revision
from tricklefit_service.context import WARNINGS, Service
from tricklefit_service.http.messages import Reply
from tricklefit_service.routing import model_reply
from tricklefit_service.serving.cached_model import CachedModel


def state_of(service: Service, record: Record) -> ModelState:
    if record.damage:
        return "damaged"
    if record.paused:
        return "paused"
    if record.tail == record.cursor:
        return "idle"
    return "no_worker" if service.live_workers.none_alive else "learning"


def _progress(service: Service, record: Record) -> dict[str, Any]:
    state = state_of(service, record)
    warning = WARNINGS.get(state)
    return {
        "state": state,
        "accepted": record.accepted,
        "learned": record.learned,
        "skipped": record.skipped,
        "position": record.cursor,
        "backlog": record.tail - record.cursor,
        "backlog_bytes": record.backlog_bytes,
        "pending": record.pending,
        "warning": f"{warning} ({record.damage})" if record.damage else warning,
    }


def summarise(service: Service, record: Record) -> ModelSummary:
    identity = {"name": record.name, "rule": record.rule, "task": record.task, "recent": record.recent}
    return ModelSummary(**identity, **dict(record.summary), **_progress(service, record))


async def describe(
    service: Service, cached: CachedModel, status_code: int = 200, queued_at: int | None = None
) -> Reply:
    await service.wait_compiled(cached.plan)
    record = await cached.refresh()
    model = cached.replica.model or await asyncio.to_thread(Model, cached.plan.spec)
    info = reports.info(
        model,
        **_progress(service, record),
        id=cached.ref.id,
        queued_at=queued_at,
        skip_reasons=record.skip_reasons,
        expired=record.expired,
        sources=await sources.next_offsets(service.connection, cached.ref),
        restore_at=record.restore_at if record.restore_at > record.cursor else None,
    )
    return model_reply(info, status_code)


async def store_new(service: Service, model: Model) -> Reply:
    ref = await catalog.create(service.connection, model)
    reply = await describe(service, service.models.add(ref, Revision(0, model.spec)), 201)
    reply.headers["location"] = f"/v1/models/{model.spec.name}"
    return reply
