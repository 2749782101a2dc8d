"""Health, readiness and Prometheus metrics."""

from fastapi import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from tricklefit.core import warming
from tricklefit.replies import Readiness
from tricklefit.store.budgets import is_full
from tricklefit_service import monitoring
from tricklefit_service.http.messages import Reply
from tricklefit_service.routing import TheGrant, TheService, model_reply, needs, new_router

router = new_router("system")
_FULL = "Redis is full: it takes only what frees memory"


@router.get("/healthz", response_model=dict[str, str], openapi_extra=needs(None))
async def health() -> Reply:
    """The process is up."""
    return Reply({"status": "ok"})


@router.get(
    "/readyz",
    response_model=Readiness,
    responses={503: {"model": Readiness, "description": "Not ready."}},
    openapi_extra=needs(None),
)
async def readiness(service: TheService) -> Reply:
    """Redis takes writes. On a first start, a model may still have to wait for its rule to be compiled.

    A process is ready without a worker, since writes then wait, and on a full Redis, since it serves what frees memory.
    """
    faults = await service.connection.faults()
    redis, compiled = None in faults, service.compiled.is_set()
    full = is_full(service.connection)
    state = Readiness(
        ready=redis and service.is_ready,
        redis=redis,
        compiled=compiled,
        compiled_share=None if compiled else warming.compiled_share(),
        workers=len(service.live_workers.names),
        warning=next(filter(None, faults), _FULL if full else None),
    )
    return model_reply(state, 200 if state.ready else 503)


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
    openapi_extra=needs("predict"),
)
async def prometheus_metrics(service: TheService, grant: TheGrant) -> Response:
    """Totals over all API processes and workers, in the Prometheus text format."""
    grant.require_all_models()
    return Response(await monitoring.exposition(service), media_type=CONTENT_TYPE_PLAIN_0_0_4)
