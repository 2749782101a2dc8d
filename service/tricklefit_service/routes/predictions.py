"""Reads that score rows with the cached model."""

from functools import partial
from typing import Annotated

from fastapi import Query

from tricklefit.batch import Parsed
from tricklefit.core import predicting
from tricklefit.core.model import Model
from tricklefit.media import JSON
from tricklefit.replies import Evaluation, Prediction
from tricklefit.schema import EvaluateOptions, PredictOptions
from tricklefit_service.http import openapi
from tricklefit_service.http.messages import Reply
from tricklefit_service.lanes import Lane
from tricklefit_service.routing import MODEL, Name, TheCall, TheService, needs, new_router
from tricklefit_service.serving import predictor
from tricklefit_service.serving.batching import LARGEST_ROW, plain_row

router = new_router("predicting")


@router.post(
    f"{MODEL}/predict",
    response_model=Prediction,
    openapi_extra=needs("predict", requestBody=openapi.ROWS_BODY),
)
async def predict(
    service: TheService, call: TheCall, name: Name, options: Annotated[PredictOptions, Query()]
) -> Reply:
    """Predict for one row or a batch, from the weights cached in this process."""
    body = await service.receive_rows(call, name, options)
    cached = await service.models.for_predicting(name)
    if cached.replica.model is None or options.min_position:
        await service.readable(call, cached, options)
    if body.size <= LARGEST_ROW and call.media_type == JSON and not call.scope["query_string"]:
        row = plain_row(body.read(), cached.columns)
        if row and (fields := await service.row_predictor.predict(cached, row)):
            service.counters.add("predictions")
            return Reply(fields)
    reply = partial(predictor.reply_for, call, cached, options)
    return await service.with_rows_to_predict(call, body, cached, options, reply)


@router.post(
    f"{MODEL}/evaluate",
    response_model=Evaluation,
    openapi_extra=needs("predict", requestBody=openapi.SAMPLES_BODY),
)
async def evaluate(
    service: TheService, call: TheCall, name: Name, options: Annotated[EvaluateOptions, Query()]
) -> Reply:
    """Score labelled samples without learning from them."""
    body = await service.receive_rows(call, name, options)
    cached = await service.models.for_predicting(name)
    await service.readable(call, cached, options)

    async def answer(parsed: Parsed, lane: Lane | None) -> Reply:
        def score(model: Model, position: int) -> Reply:
            return Reply(predicting.evaluation(model, parsed, position, rows=options.rows))

        return await cached.read_in_thread(score, lane)

    bytes_a_row = predictor.bytes_a_row(cached, PredictOptions())
    return await service.with_rows(
        call, body, cached, options, answer, is_quick=None, bytes_a_row=bytes_a_row
    )
