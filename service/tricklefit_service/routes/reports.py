"""What a model has learned, and how well."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from tricklefit.core import reports, weights
from tricklefit.core.model import Model
from tricklefit.replies import Importance, KeyMetrics, MetricsReport, StrongestWeights, Weights
from tricklefit.schema import KeyMetricsOptions, ReadOptions, StrongestOptions, WeightsOptions
from tricklefit_service.http.messages import Reply
from tricklefit_service.routing import MODEL, Name, TheCall, TheService, model_reply, needs, new_router
from tricklefit_service.serving.cached_model import CachedModel

router = new_router("models")


async def _report(cached: CachedModel, read: Callable[[Model, int], BaseModel]) -> Reply:
    return await cached.read_in_thread(lambda *copy: model_reply(read(*copy)))


@router.get(f"{MODEL}/weights", response_model=Weights, openapi_extra=needs("learn"))
async def read_weights(
    service: TheService, call: TheCall, name: Name, options: Annotated[WeightsOptions, Query()]
) -> Reply:
    """The weights of a linear model, in your own units and names."""

    def read(model: Model, position: int) -> Weights:
        return weights.weights_page(model, options.offset, options.limit, position)

    return await _report(await service.latest(call, name, options), read)


@router.get(f"{MODEL}/weights/strongest", response_model=StrongestWeights, openapi_extra=needs("learn"))
async def read_strongest_weights(
    service: TheService, call: TheCall, name: Name, options: Annotated[StrongestOptions, Query()]
) -> Reply:
    """The weights that move the score most."""

    def read(model: Model, position: int) -> StrongestWeights:
        return reports.strongest(model, options.limit, options.label, position)

    return await _report(await service.latest(call, name, options), read)


@router.get(f"{MODEL}/importance", response_model=Importance, openapi_extra=needs("learn"))
async def read_importance(
    service: TheService, call: TheCall, name: Name, options: Annotated[ReadOptions, Query()]
) -> Reply:
    """How much each input moves the score, for any rule. The largest comes first."""
    return await _report(await service.latest(call, name, options), reports.importance)


@router.get(f"{MODEL}/metrics", response_model=MetricsReport, openapi_extra=needs("predict"))
async def read_metrics(
    service: TheService, call: TheCall, name: Name, options: Annotated[ReadOptions, Query()]
) -> Reply:
    """All metrics, the learning curve and the drift events."""
    return await _report(await service.latest(call, name, options), reports.metrics_report)


@router.get(f"{MODEL}/metrics/keys", response_model=KeyMetrics, openapi_extra=needs("learn"))
async def read_key_metrics(
    service: TheService, call: TheCall, name: Name, options: Annotated[KeyMetricsOptions, Query()]
) -> Reply:
    """For a model with `per`: the keys that it predicts worst, or one key."""

    def read(model: Model, position: int) -> KeyMetrics:
        return reports.key_metrics(model, options.key, options.limit, position)

    return await _report(await service.latest(call, name, options), read)
