"""Writes to a model's queue: samples, late labels and fits."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import orjson
from fastapi import Path, Query, Response

from tricklefit import limits
from tricklefit.batch import Parsed
from tricklefit.core.persistence.entries import Fit
from tricklefit.errors import Invalid, NotFound
from tricklefit.ingest.bodies import QUICK_BYTES, body_notes
from tricklefit.ingest.json.labels import read_labels
from tricklefit.media import JSON
from tricklefit.replies import Accepted, FitResult, LabelsAccepted
from tricklefit.schema import FitOptions, LabelsOptions, SamplesOptions, SourcedSamplesOptions, WaitOptions
from tricklefit.store import catalog
from tricklefit.store.pending import Labels, Pending
from tricklefit.store.queue import Receipt, Write
from tricklefit.store.sources import Claim, rows_from, take_once
from tricklefit_service.context import Service, check_repeat, digest_of
from tricklefit_service.footprint import JSON_EXPANSION
from tricklefit_service.http import openapi
from tricklefit_service.http.messages import Call, Reply
from tricklefit_service.http.spool import Spool
from tricklefit_service.lanes import Lane
from tricklefit_service.routing import MODEL, Name, TheCall, TheService, needs, new_router, queued_write
from tricklefit_service.serving.batching import LARGEST_ROW, plain_row
from tricklefit_service.serving.cached_model import CachedModel

router = new_router("learning")
Position = Annotated[int, Path(ge=1, lt=2**53)]


async def _find(service: Service, name: str, options: WaitOptions) -> CachedModel:
    if options.wait:
        service.check_room_to_wait()
    return await service.models.get(name)


def _digest(call: Call, body: Spool, options: SamplesOptions) -> str:
    if not call.idempotency_key:
        return ""
    meaning = options.model_dump(exclude={"wait", "timeout"}, exclude_defaults=True)
    return digest_of(
        "FitOptions" if isinstance(options, FitOptions) else "SamplesOptions", meaning, body=body
    )


@router.post(f"{MODEL}/samples", **queued_write(Accepted, requestBody=openapi.SAMPLES_BODY))
async def add_samples(
    service: TheService, call: TheCall, name: Name, options: Annotated[SourcedSamplesOptions, Query()]
) -> Reply:
    """Queue samples, all or none. Once acknowledged they are on disk, and are learned exactly once."""
    body = await service.receive_rows(call, name, options)
    cached = await _find(service, name, options)
    if options.source is not None:
        return await _add_from_source(service, call, cached, body, options)
    if body.size <= LARGEST_ROW and call.media_type == JSON and not call.idempotency_key:
        row = plain_row(body.read(), cached.columns)
        if row and (receipt := await cached.append_row(row)):
            service.counters.add("samples_accepted")
            return await service.acknowledge(call, cached, receipt, options, {"accepted": 1})
    digest = _digest(call, body, options)

    async def append(parsed: Parsed, _: Lane | None) -> tuple[Receipt, dict[str, Any]]:
        receipt = await cached.append(Write(parsed.batch, call.idempotency_key, digest))
        return receipt, {"accepted": len(parsed.batch), **body_notes(parsed)}

    receipt, fields = await service.with_rows(call, body, cached, options, append)
    check_repeat(receipt, digest)
    if receipt.first_digest is None:
        service.counters.add("samples_accepted", amount=fields["accepted"])
    return await service.acknowledge(call, cached, receipt, options, fields)


async def _add_from_source(
    service: Service, call: Call, cached: CachedModel, body: Spool, options: SourcedSamplesOptions
) -> Reply:
    """The offsets make a repeat harmless, so an idempotency key is not kept."""

    async def append(parsed: Parsed, _: Lane | None) -> tuple[Receipt, dict[str, Any]]:
        async def append_rest(first: int, claim: Claim) -> Receipt:
            return await cached.queue.append(Write(rows_from(parsed.batch, first)), claim)

        receipt, taken = await take_once(options, len(parsed.batch), parsed.left_out, append_rest)
        return receipt, {"accepted": len(parsed.batch) - taken["repeated"], **taken, **body_notes(parsed)}

    receipt, fields = await service.with_rows(call, body, cached, options, append)
    service.counters.add("samples_accepted", amount=fields["accepted"])
    return await service.acknowledge(call, cached, receipt, options, fields)


@router.post(f"{MODEL}/labels", **queued_write(LabelsAccepted, requestBody=openapi.LABELS_BODY))
async def add_labels(
    service: TheService, call: TheCall, name: Name, options: Annotated[LabelsOptions, Query()]
) -> Reply:
    """Join labels to the predictions made with their ids, and queue the samples. Each id gets a status."""
    body = await service.receive(call, name, limits.CONTROL_BODY_BYTES)
    cached = await _find(service, name, options)
    key = call.idempotency_key if options.source is None else ""
    digest = digest_of("corrections" if options.correct else "labels", body=body) if key else ""

    async def join(lane: Lane | None) -> tuple[Receipt, dict[str, Any]]:
        pending, read = cached.pending, partial(read_labels, body.read(), cached.columns)
        ids, labels = await lane.run(read) if lane else read()
        return await _join_new(pending, Labels(ids, labels, key, digest, options.correct), options)

    async def join_as_size_allows() -> tuple[Receipt, dict[str, Any]]:
        if body.size <= QUICK_BYTES:
            return await join(None)
        async with service.lanes.reserve(call, JSON_EXPANSION * body.size) as lane:
            return await join(lane)

    columns = cached.columns
    try:
        receipt, fields = await join_as_size_allows()
    except Invalid:
        # This process may not have heard of a class's new name yet.
        await cached.check_revision()
        if cached.columns is columns:
            raise
        receipt, fields = await join_as_size_allows()
    if receipt.first_digest is None:
        service.counters.add("samples_accepted", amount=fields["accepted"])
    return await service.acknowledge(call, cached, receipt, options, fields)


async def _join_new(
    pending: Pending, labels: Labels, options: LabelsOptions
) -> tuple[Receipt, dict[str, Any]]:
    if options.source is None:
        return await _join(pending, labels)

    async def join_rest(first: int, claim: Claim) -> tuple[Receipt, dict[str, Any]]:
        return await _join(
            pending, replace(labels, ids=labels.ids[first:], labels=labels.labels[first:]), claim
        )

    (receipt, fields), taken = await take_once(options, len(labels.ids), (), join_rest)
    return receipt, fields | taken


async def _join(
    pending: Pending, labels: Labels, claim: Claim | None = None
) -> tuple[Receipt, dict[str, Any]]:
    receipt, results = await pending.join(labels, claim)
    check_repeat(receipt, labels.digest)
    # As text, they take a tenth of the memory while the request waits.
    return receipt, {
        "accepted": sum(result["status"] in ("accepted", "corrected") for result in results),
        "results": orjson.Fragment(orjson.dumps(results)),
    }


@router.post(f"{MODEL}/fit", **queued_write(FitResult, requestBody=openapi.SAMPLES_BODY))
async def fit(
    service: TheService, call: TheCall, name: Name, options: Annotated[FitOptions, Query()]
) -> Reply:
    """Run epochs over one set until the rule converges, in turn with the queue."""
    body = await service.receive_rows(call, name, options)
    cached = await _find(service, name, options)
    digest = _digest(call, body, options)

    async def append(parsed: Parsed, _: Lane | None) -> tuple[Receipt, dict[str, Any]]:
        cached.plan.check_fit(len(parsed.batch), trace=options.trace)
        job = Fit(parsed.batch, options.max_epochs, options.tolerance, options.trace)
        return await cached.queue.append(Write(job, call.idempotency_key, digest)), body_notes(parsed)

    receipt, notes = await service.with_rows(call, body, cached, options, append)
    check_repeat(receipt, digest)
    poll = f"/v1/models/{name}/fits/{receipt.position}"
    fields = {"status": "queued", "poll": poll, **notes}
    reply = await service.acknowledge(call, cached, receipt, options, fields)
    if reply.status_code == 200:
        # A late repeat finds its result gone, but is still told that the fit was run.
        return Reply(fields | (await _fit_result(service, cached, receipt.position) or {"status": "done"}))
    reply.headers["location"] = poll
    return reply


@router.get(f"{MODEL}/fits/{{position}}", response_model=FitResult, openapi_extra=needs("learn"))
async def read_fit(service: TheService, name: Name, position: Position) -> Reply:
    """The result of one of the latest fits, or that it still waits."""
    cached = await service.models.current(name)
    await service.wait_compiled(cached.plan)
    record = await cached.refresh()
    result = await _fit_result(service, cached, position)
    if result is None and not record.cursor < position <= record.tail:
        detail = f"no fit is known at position {position}; the latest {limits.FIT_RESULTS} results are kept"
        raise NotFound(detail, code="fit_not_found")
    # A result newer than the copy would promise weights that this process does not serve yet.
    if result and result["status"] == "done" and position > record.cursor:
        result = None
    return Reply({"position": position} | (result or {"status": "queued"}))


@router.delete(f"{MODEL}/fits/{{position}}", status_code=204, openapi_extra=needs("learn"))
async def cancel_fit(service: TheService, name: Name, position: Position) -> Response:
    """Call off a fit that waits or runs. The model stays as it was before it."""
    await catalog.cancel_fit(service.connection, await catalog.find(service.connection, name), position)
    return Response(status_code=204)


async def _fit_result(service: Service, cached: CachedModel, position: int) -> dict[str, Any] | None:
    result = await catalog.fit_result(service.connection, cached.ref, position)
    return None if result is None else dict(orjson.loads(result))
