"""A look at columns: what `tricklefit learn` would make of a table's, and the values that a model knows for its own."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from tricklefit.core import categories, series
from tricklefit.core.model import Model
from tricklefit.ingest.inference.survey import Survey
from tricklefit.ingest.tables.unpacking.formats import may_expand
from tricklefit.limits import CATEGORY_BYTES, MIB
from tricklefit.media import BINARY, CSV, JSON, NDJSON, TSV
from tricklefit.replies import Inspection
from tricklefit.replies.explanations import Categories, Series
from tricklefit.schema import FeatureName, InspectOptions, ReadOptions
from tricklefit_service import footprint
from tricklefit_service.http import openapi
from tricklefit_service.http.messages import Reply
from tricklefit_service.routing import MODEL, Name, TheCall, TheService, model_reply, needs, new_router

router = new_router("learning")


class CategoriesOptions(ReadOptions):
    feature: FeatureName = Field(description="A `category` feature.")
    search: str = Field("", max_length=CATEGORY_BYTES, description="Part of a value, in any letter case.")
    limit: int = Field(100, ge=1, le=1000)


class SeriesOptions(ReadOptions):
    key: str | None = Field(
        None, max_length=CATEGORY_BYTES, description="A value of `per`; by default the first."
    )
    limit: int = Field(100, ge=1, le=1000)


@router.post(
    "/v1/inspect",
    response_model=Inspection,
    openapi_extra=needs("predict", requestBody=openapi.request_body(openapi.TABLE_BODIES)),
)
async def inspect_table(
    service: TheService, call: TheCall, options: Annotated[InspectOptions, Query()]
) -> Reply:
    """Infer the features' types and the task from a table. Nothing is stored."""
    body = await call.body(service.settings.max_body_bytes)
    # JSON can only be a file of records here, since samples name no columns to infer.
    media_type = BINARY if call.media_type in (JSON, NDJSON) else call.media_type
    # Even a short table can take seconds, and its width is not known. Only plain text cannot be compressed.
    is_plain = media_type in (CSV, TSV) and body.size <= MIB and not may_expand(body.read())
    nbytes = footprint.CSV_EXPANSION * body.size if is_plain else footprint.UNKNOWN
    async with service.lanes.heavy.reserve(call, nbytes) as lane:
        return await lane.run(lambda: model_reply(Survey(body.take(), media_type, options).inspection()))


@router.get(f"{MODEL}/categories", response_model=Categories, openapi_extra=needs("learn"))
async def read_categories(
    service: TheService, call: TheCall, name: Name, options: Annotated[CategoriesOptions, Query()]
) -> Reply:
    """The values of a category that the model has learned."""

    def read(model: Model, position: int) -> Reply:
        values, total = categories.known_values(model, options.feature, options.search, options.limit)
        return model_reply(Categories(values=values, total=total, position=position))

    return await (await service.latest(call, name, options)).read_in_thread(read)


@router.get(f"{MODEL}/series", response_model=Series, openapi_extra=needs("learn"))
async def read_series(
    service: TheService, call: TheCall, name: Name, options: Annotated[SeriesOptions, Query()]
) -> Reply:
    """For a regression model with `time`: the latest labels, which it forecasts from."""

    def read(model: Model, position: int) -> Reply:
        return model_reply(series.latest_labels(model, options.key, options.limit, position))

    return await (await service.latest(call, name, options)).read_in_thread(read)
