"""Reads that score rows with the cached model."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query

from tricklefit.batch import Parsed
from tricklefit.core import predicting
from tricklefit.core import served as late
from tricklefit.core.model import Model
from tricklefit.replies import Evaluation, Prediction
from tricklefit.schema import EvaluateOptions, PredictOptions
from tricklefit_service import openapi
from tricklefit_service.bodies.labels import check_id_count
from tricklefit_service.bodies.reading import body_notes, read_rows
from tricklefit_service.calls import Reply
from tricklefit_service.routes.samples import pending_of
from tricklefit_service.routing import MODEL, HotRoute, Name, TheCall, TheService, needs, new_router

router = new_router("predicting")
# About a millisecond's worth of multiplications; more is done in a thread.
_QUICK_WORK = 1 << 20
_WORK_A_CHAR, _WORK_A_DETAIL = 64, 1 << 14


@router.post(
    f"{MODEL}/predict",
    response_model=Prediction,
    openapi_extra=needs("predict", requestBody=openapi.ROWS_BODY),
)
async def predict(
    service: TheService, call: TheCall, name: Name, options: Annotated[PredictOptions, Query()]
) -> Reply:
    """Predict for one row or a batch, from the weights cached in this process."""
    body = await call.body(service.settings.max_body_bytes)
    served = await service.models.get(name)
    parsed = await read_rows(body, call.media_type, served.columns, options)
    if parsed.ids:
        pending_of(served)
        check_id_count(len(parsed.ids))
    if served.replica.model is None or options.min_position:
        await service.readable(call, served, options)

    model, batch = served.model, parsed.batch
    details = len(batch.numbers) if options.explain or options.top_k or options.interval or parsed.ids else 0
    work = (batch.numbers.size + _WORK_A_CHAR * batch.chars.size) * model.outputs + _WORK_A_DETAIL * details
    if work < _QUICK_WORK:
        fields, records = _answer(parsed, options, model, served.replica.position)
    else:
        fields, records = await served.read_in_thread(partial(_answer, parsed, options))
    if parsed.ids:
        statuses = await pending_of(served).keep(parsed.ids, records)
        fields["id_status"] = statuses[0] if parsed.single else statuses
    service.counters.add("predictions", amount=len(batch.numbers))
    return Reply(fields)


def _answer(
    parsed: Parsed, options: PredictOptions, model: Model, position: int
) -> tuple[dict[str, Any], list[bytes]]:
    """The reply, and for rows with ids what is kept until their labels come."""
    predicted = predicting.predict(model, parsed.batch, options)
    fields = predicted.fields
    if parsed.single:
        fields = {field: values[0] for field, values in fields.items()}
    fields["position"] = position
    if model.multiclass and options.output == "identity":
        fields["classes"] = list(model.classes)
    if parsed.ignored_columns:
        fields["ignored_columns"] = parsed.ignored_columns
    if not parsed.ids:
        return fields, []
    return fields, late.records(parsed.batch, predicted.chosen, model.lineage, predicted.scores)


@router.post(
    f"{MODEL}/evaluate",
    response_model=Evaluation,
    openapi_extra=needs("predict", requestBody=openapi.SAMPLES_BODY),
)
async def evaluate(
    service: TheService, call: TheCall, name: Name, options: Annotated[EvaluateOptions, Query()]
) -> Reply:
    """Score labelled samples without learning from them."""
    body = await call.body(service.settings.max_body_bytes)
    served = await service.models.get(name)
    parsed = await read_rows(body, call.media_type, served.columns, options)
    await service.readable(call, served, options)

    def score(model: Model, position: int) -> Reply:
        metrics = predicting.evaluate(model, parsed.batch).model_dump(exclude_none=True)
        return Reply({"metrics": metrics, "position": position, **body_notes(parsed)})

    return await served.read_in_thread(score)


HOT_ROUTES = {"predict": HotRoute(predict, PredictOptions, "predict", "predict")}
