"""Snapshots, restore and reset, pause and resume, clone, export and import."""

import asyncio
from typing import Annotated

from fastapi import Path, Query, Response

from tricklefit import media
from tricklefit.core import reports
from tricklefit.core.changes import applying
from tricklefit.core.model import Model
from tricklefit.core.persistence import exporting, patches
from tricklefit.core.persistence.entries import Restore
from tricklefit.replies import ModelInfo, Queued, Snapshot, SnapshotList
from tricklefit.schema import (
    CloneRequest,
    ModelName,
    ReadOptions,
    RestoreRequest,
    SnapshotRequest,
    WaitOptions,
)
from tricklefit.store import catalog, snapshots
from tricklefit.store.queue import Write
from tricklefit.store.revisions import Revision
from tricklefit.store.snapshots import Snapshots
from tricklefit_service import footprint
from tricklefit_service.commands import acknowledge_command
from tricklefit_service.context import Service, digest_of
from tricklefit_service.descriptions import describe, store_new
from tricklefit_service.http import openapi
from tricklefit_service.http.messages import Reply
from tricklefit_service.routing import (
    MODEL,
    Name,
    TheCall,
    TheGrant,
    TheService,
    model_reply,
    needs,
    new_router,
    queued_write,
)
from tricklefit_service.serving.cached_model import CachedModel

router = new_router("life cycle")
_FILE = {media.BINARY: openapi.BINARY}


@router.get(f"{MODEL}/snapshots", response_model=SnapshotList, openapi_extra=needs("admin"))
async def list_snapshots(service: TheService, name: Name) -> Reply:
    """Those taken on request and the automatic ones, the oldest first."""
    cached = await service.models.current(name)
    stored = await Snapshots(service.connection, cached.ref).all()
    await service.wait_compiled(cached.plan)
    await cached.refresh()
    if model := cached.replica.model:
        for snapshot in stored:
            snapshot.undone = reports.is_undone(model, snapshot.position)
    return model_reply(SnapshotList(snapshots=list(stored)))


@router.post(f"{MODEL}/snapshots", status_code=201, response_model=Snapshot, openapi_extra=needs("admin"))
async def take_snapshot(
    service: TheService,
    call: TheCall,
    name: Name,
    options: Annotated[ReadOptions, Query()],
    request: SnapshotRequest | None = None,
) -> Reply:
    """Keep the model as it is now. Samples that still wait in the queue are not part of it."""
    cached = await service.latest(call, name, options)

    def take(model: Model, position: int) -> tuple[Snapshot, bytes]:
        checkpoint, note = patches.checkpoint(model), request.note if request else ""
        return snapshots.describe(
            checkpoint, position, model.scoreboard.samples, note, automatic=False
        ), checkpoint

    snapshot, checkpoint = await cached.read_in_thread(take)
    await Snapshots(service.connection, cached.ref).add(snapshot, checkpoint)
    return model_reply(snapshot, 201)


@router.delete(f"{MODEL}/snapshots/{{snapshot}}", status_code=204, openapi_extra=needs("admin"))
async def delete_snapshot(service: TheService, name: Name, snapshot: str) -> Response:
    """Remove one snapshot."""
    kept = Snapshots(service.connection, await catalog.find(service.connection, name))
    await kept.remove([await kept.find(snapshot)])
    return Response(status_code=204)


@router.post(f"{MODEL}/restore", **queued_write(Queued, scope="admin"))
async def restore(
    service: TheService,
    call: TheCall,
    name: Name,
    request: RestoreRequest,
    options: Annotated[WaitOptions, Query()],
) -> Reply:
    """Go back to a snapshot's weights, params and metrics, in turn with the queue."""
    cached = await service.models.current(name)

    async def prepare(revision: Revision) -> Write:
        snapshot, checkpoint = await _read_snapshot(service, cached, request.snapshot)
        # Loading it here means that a damaged snapshot is refused rather than queued.
        model = await asyncio.to_thread(applying.from_snapshot, checkpoint, revision.spec)
        return Write(
            Restore(checkpoint, snapshot.position, revision.spec),
            classes=catalog.counted_labels(model),
            revision=revision.followed_by(
                model.spec, model.challenger.model.spec if model.challenger else None
            ),
        )

    return await acknowledge_command(
        service, call, cached, options, digest_of("restore", request.snapshot), prepare
    )


@router.post(f"{MODEL}/reset", **queued_write(Queued, scope="admin"))
async def reset(
    service: TheService, call: TheCall, name: Name, options: Annotated[WaitOptions, Query()]
) -> Reply:
    """Forget all that was learned, but keep the params, in turn with the queue."""

    async def prepare(revision: Revision) -> Write:
        spec, late = revision.spec, revision.spec.late_labels
        default = (
            []
            if spec.classes or spec.task == "regression" or not late or late.default is None
            else [late.default]
        )
        return Write(Restore(None, spec=spec, challenger=revision.challenger), classes=default)

    cached = await service.models.current(name)
    return await acknowledge_command(service, call, cached, options, digest_of("reset"), prepare)


async def _read_snapshot(service: Service, cached: CachedModel, snapshot_id: str) -> tuple[Snapshot, bytes]:
    kept = Snapshots(service.connection, cached.ref)
    snapshot = await kept.find(snapshot_id)
    return snapshot, await kept.checkpoint(snapshot)


@router.post(f"{MODEL}/pause", response_model=ModelInfo, openapi_extra=needs("admin"))
async def pause(service: TheService, name: Name) -> Reply:
    """Stop learning at once. Samples keep queueing, and predictions go on."""
    return await _set_paused(service, name, paused=True)


@router.post(f"{MODEL}/resume", response_model=ModelInfo, openapi_extra=needs("admin"))
async def resume(service: TheService, name: Name) -> Reply:
    """Learn again, starting with what has queued up."""
    return await _set_paused(service, name, paused=False)


async def _set_paused(service: Service, name: str, *, paused: bool) -> Reply:
    cached = await service.models.current(name)
    await catalog.set_paused(service.connection, cached.ref, paused)
    return await describe(service, cached)


@router.post(f"{MODEL}/clone", status_code=201, response_model=ModelInfo, openapi_extra=needs("admin"))
async def clone(
    service: TheService,
    call: TheCall,
    grant: TheGrant,
    name: Name,
    request: CloneRequest,
    options: Annotated[ReadOptions, Query()],
) -> Reply:
    """A new model that starts from this one, or from one of its snapshots, with a queue of its own."""
    grant.require("admin", request.name)

    def copy(model: Model, _: int = 0) -> Model:
        return model.clone(request.name)

    if request.snapshot is None:
        return await store_new(
            service, await (await service.latest(call, name, options)).read_in_thread(copy)
        )
    _, checkpoint = await _read_snapshot(service, await service.models.current(name), request.snapshot)
    return await store_new(
        service, await asyncio.to_thread(lambda: copy(patches.from_checkpoint(checkpoint)))
    )


@router.get(
    f"{MODEL}/export",
    response_class=Response,
    responses={200: {"content": _FILE}},
    openapi_extra=needs("admin"),
)
async def export_model(
    service: TheService, call: TheCall, name: Name, options: Annotated[ReadOptions, Query()]
) -> Response:
    """The whole model as one `.npz` file."""
    cached = await service.latest(call, name, options)
    async with service.lanes.reserve(call, 3 * cached.nbytes) as lane:
        file = await cached.read_in_thread(lambda model, _: exporting.export_model(model), lane)
    disposition = f'attachment; filename="{cached.plan.spec.name}.npz"'
    return Response(file, media_type=media.BINARY, headers={"content-disposition": disposition})


@router.post(
    f"{MODEL}/import",
    status_code=201,
    response_model=ModelInfo,
    openapi_extra=needs("admin", requestBody=openapi.request_body(_FILE)),
)
async def import_model(service: TheService, call: TheCall, name: Annotated[ModelName, Path()]) -> Reply:
    """Make a new model of this name from an exported file."""
    file = await call.body(exporting.LARGEST_FILE)
    async with service.lanes.reserve(call, footprint.UNKNOWN) as lane:
        return await store_new(service, await lane.run(lambda: exporting.import_model(file.take(), name)))
