"""Create, list, read, change and delete models."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Response

from tricklefit.core import specs
from tricklefit.core.changes import revising
from tricklefit.core.model import Model
from tricklefit.core.persistence.entries import Challenge, ChangeParams, Promote
from tricklefit.errors import Conflict, NotFound, shown
from tricklefit.replies import ModelInfo, ModelPage, Queued, RuleList
from tricklefit.schema import (
    ChallengerRequest,
    DeleteOptions,
    ListOptions,
    ModelChange,
    ModelSpec,
    PatchOptions,
    ReadOptions,
    WaitOptions,
)
from tricklefit.store import catalog
from tricklefit.store.queue import Write
from tricklefit.store.revisions import Revision
from tricklefit_service.commands import Prepare, acknowledge_command, queue_command
from tricklefit_service.context import Service, digest_of
from tricklefit_service.descriptions import describe, store_new, summarise
from tricklefit_service.http import openapi
from tricklefit_service.http.messages import Call, Reply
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

router = new_router("models")
_APPLIED: dict[str, Any] = {
    "response_model": ModelInfo,
    "responses": {202: {"model": ModelInfo, "description": "Queued; `queued_at` is its position."}},
    "openapi_extra": needs("admin", parameters=[openapi.IDEMPOTENCY_KEY]),
}


@router.get("/v1/rules", response_model=RuleList, openapi_extra=needs("predict"))
async def list_rules() -> Reply:
    """The rules, with the tasks and params of each."""
    return model_reply(RuleList(rules=specs.describe_rules()))


@router.post("/v1/models", status_code=201, response_model=ModelInfo, openapi_extra=needs("admin"))
async def create_model(service: TheService, grant: TheGrant, spec: ModelSpec) -> Reply:
    """Create an untrained model."""
    grant.require("admin", spec.name)
    spec = await catalog.with_state_budget(service.connection, spec)
    return await store_new(service, await asyncio.to_thread(Model, spec))


@router.get("/v1/models", response_model=ModelPage, openapi_extra=needs("predict"))
async def list_models(
    service: TheService, grant: TheGrant, options: Annotated[ListOptions, Query()]
) -> Reply:
    """Models in the order of their names."""
    refs, complete = await catalog.all_names(service.connection)
    search = options.search.lower()
    matching = [name for name in refs if search in name.lower() and grant.covers(name)]
    following = sorted(name for name in matching if name > options.after)
    names = following[: options.limit]
    records = await catalog.records(service.connection, [refs[name] for name in names])
    page = ModelPage(
        models=[summarise(service, record) for record in records],
        total=len(matching),
        next=names[-1] if len(following) > len(names) else None,
        incomplete=not complete,
    )
    return model_reply(page)


@router.get(MODEL, response_model=ModelInfo, openapi_extra=needs("predict"))
async def read_model(
    service: TheService, call: TheCall, name: Name, options: Annotated[ReadOptions, Query()]
) -> Reply:
    """The spec, counts, state and headline metrics."""
    cached = await service.models.current(name)
    if options.min_position:
        await service.readable(call, cached, options)
    return await describe(service, cached)


@router.patch(MODEL, **_APPLIED)
async def change_model(
    service: TheService,
    call: TheCall,
    name: Name,
    change: ModelChange,
    options: Annotated[PatchOptions, Query()],
) -> Reply:
    """Change params, features or classes, in turn with the queue. Waits for that, unless the queue is not moving."""
    cached = await service.models.current(name)

    async def prepare(revision: Revision) -> Write:
        spec, challenger = revision.spec, revision.challenger
        if change.only_params:
            specs.plan_for(changed := specs.with_params(spec, change.params))
            return Write(ChangeParams({param: changed.params[param] for param in change.params}))
        seen = await catalog.seen_labels(service.connection, cached.ref)
        changed = await asyncio.to_thread(revising.checked, spec, change, seen)
        if challenger:
            challenger = revising.checked_for_challenger(challenger, change, seen)
        write = Write(change, revision=Revision(revision.number + 1, changed, challenger))
        write.classes, write.former_classes = catalog.recounted(spec, change, seen)
        return write

    meaning = ("params", change.params) if change.only_params else ("change", change.model_dump())
    return await _apply(service, call, cached, options, digest_of(*meaning), prepare)


@router.post(f"{MODEL}/challenger", **_APPLIED)
async def set_challenger(
    service: TheService,
    call: TheCall,
    name: Name,
    request: ChallengerRequest,
    options: Annotated[PatchOptions, Query()],
) -> Reply:
    """Start a second model on the same samples, in place of any other. The body is the spec's fields that differ."""
    cached, differences = await service.models.current(name), request.model_dump()

    async def prepare(revision: Revision) -> Write:
        await service.wait_compiled(cached.plan)
        await cached.refresh()
        model = cached.replica.model
        base = revising.with_latest_params(revision.spec, model.spec) if model else revision.spec
        seen = await catalog.seen_labels(service.connection, cached.ref)
        spec = revising.challenger_spec(base, differences, len(seen))
        if "max_state_bytes" in differences:
            spec = await catalog.with_state_budget(service.connection, spec)
        return Write(Challenge(spec), revision=Revision(revision.number + 1, revision.spec, spec))

    return await _apply(service, call, cached, options, digest_of("challenger", differences), prepare)


@router.delete(f"{MODEL}/challenger", **_APPLIED)
async def delete_challenger(
    service: TheService, call: TheCall, name: Name, options: Annotated[PatchOptions, Query()]
) -> Reply:
    """Stop the challenger, and forget what it has learned."""

    async def prepare(revision: Revision) -> Write:
        if revision.challenger is None:
            raise NotFound("the model has no challenger", code="no_challenger")
        return Write(Challenge(None), revision=revision.followed_by(revision.spec, None))

    cached = await service.models.current(name)
    return await _apply(service, call, cached, options, digest_of("no challenger"), prepare)


@router.post(f"{MODEL}/promote", **queued_write(Queued, scope="admin"))
async def promote(
    service: TheService, call: TheCall, name: Name, options: Annotated[WaitOptions, Query()]
) -> Reply:
    """Make the challenger the model, in turn with the queue."""

    async def prepare(revision: Revision) -> Write:
        if revision.challenger is None:
            raise revising.no_challenger()
        spec = revising.in_place_of(revision.challenger, revision.spec)
        return Write(Promote(), revision=revision.followed_by(spec, None))

    cached = await service.models.current(name)
    return await acknowledge_command(service, call, cached, options, digest_of("promote"), prepare)


async def _apply(
    service: Service, call: Call, cached: CachedModel, options: PatchOptions, digest: str, prepare: Prepare
) -> Reply:
    service.check_room_to_wait()
    receipt = await queue_command(call, cached, digest, prepare)
    wait = service.warning(receipt.halted) is None if options.wait is None else options.wait
    applied = wait and await service.wait_for(call, cached, receipt.position, options.timeout)
    return await describe(service, cached, 200 if applied else 202, queued_at=receipt.position)


@router.delete(MODEL, status_code=204, openapi_extra=needs("admin"))
async def delete_model(
    service: TheService, name: Name, options: Annotated[DeleteOptions, Query()]
) -> Response:
    """Remove the model with its queue, snapshots and pending predictions."""
    ref = await catalog.find(service.connection, name)
    if options.id not in (None, ref.id):
        raise Conflict(f"{shown(name)} is now the name of another model", code="other_model", field="id")
    await catalog.delete(service.connection, ref)
    service.models.forget(name)
    return Response(status_code=204)
