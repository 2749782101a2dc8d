"""The routes of the Open Inference Protocol, with its extension for binary tensors."""

from importlib.metadata import version

from tricklefit import limits, media
from tricklefit.batch import Parsed
from tricklefit.errors import Malformed, TooLarge
from tricklefit.ingest.bodies import QUICK_BYTES
from tricklefit.ingest.json.by_row import check_id_count
from tricklefit.schema import ReadOptions
from tricklefit_service.context import Service
from tricklefit_service.footprint import JSON_EXPANSION
from tricklefit_service.http import inference_messages as messages
from tricklefit_service.http import openapi
from tricklefit_service.http.messages import Call, Reply
from tricklefit_service.http.spool import Spool
from tricklefit_service.lanes import Lane
from tricklefit_service.open_inference import inputs, outputs
from tricklefit_service.routing import Name, TheCall, TheService, model_reply, needs, new_router
from tricklefit_service.serving import predictor
from tricklefit_service.serving.cached_model import CachedModel

router = new_router("open inference")
MODEL = "/v2/models/{name}"

# What is translated in about a millisecond. Each feature costs about as much as this many bytes.
_QUICK_FEATURE_BYTES = 256
# At worst the bytes are short strings, each of which becomes a Python object.
_BINARY_EXPANSION, _BYTES_A_FEATURE = 16, 2048


@router.get("/v2/health/live", response_model=messages.ServerLive, openapi_extra=needs(None))
async def server_live() -> Reply:
    """The process is up."""
    return Reply({"live": True})


@router.get(
    "/v2/health/ready",
    response_model=messages.ServerReady,
    responses={503: {"model": messages.ServerReady, "description": "Not ready."}},
    openapi_extra=needs(None),
)
async def server_ready(service: TheService) -> Reply:
    """Ready when `/readyz` is."""
    ready = None in await service.connection.faults() and service.is_ready
    return Reply({"ready": ready}, 200 if ready else 503)


@router.get("/v2", response_model=messages.ServerMetadata, openapi_extra=needs("predict"))
async def server_metadata() -> Reply:
    """The service's version, and the extensions that it offers."""
    return Reply(
        {"name": "tricklefit", "version": version("tricklefit"), "extensions": ["binary_tensor_data"]}
    )


@router.get(MODEL, response_model=messages.ModelMetadata, openapi_extra=needs("predict"))
async def model_metadata(service: TheService, call: TheCall, name: Name) -> Reply:
    """The tensors that the model takes and gives."""
    cached = await service.latest(call, name, ReadOptions())
    taken, given = inputs.described(cached.columns), outputs.described(cached.model)
    return model_reply(messages.ModelMetadata(name=name, platform="tricklefit", inputs=taken, outputs=given))


@router.get(f"{MODEL}/ready", response_model=messages.ModelReady, openapi_extra=needs("predict"))
async def model_ready(service: TheService, call: TheCall, name: Name) -> Reply:
    """The model can predict. One that cannot gets the error that a prediction would."""
    cached = await service.models.for_predicting(name)
    await service.readable(call, cached, ReadOptions())
    return Reply({"name": cached.model.spec.name, "ready": True})


@router.post(
    f"{MODEL}/infer",
    response_model=messages.InferenceResponse,
    responses={200: {"content": {media.BINARY: openapi.BINARY}}},
    openapi_extra=needs("predict", requestBody=openapi.INFERENCE_BODY),
)
async def infer(service: TheService, call: TheCall, name: Name) -> Reply:
    """Predict for the input `x`, or for a tensor of each feature. The first output is `y`."""
    body = await service.receive(call, name, service.settings.max_body_bytes)
    cached = await service.models.for_predicting(name)
    await service.readable(call, cached, ReadOptions())
    request, rows = await _translated(service, call, cached, body)
    options = request.options
    await service.readable(call, cached, options)

    async def answer(parsed: Parsed, lane: Lane | None) -> Reply:
        check_id_count(len(parsed.ids or ()))
        by_row, shared = await predictor.fields_for(cached, parsed, options, lane)
        arguments = name, request, by_row, shared, list(cached.model.classes)
        return await lane.run(outputs.reply, *arguments) if lane else outputs.reply(*arguments)

    return await service.with_rows_to_predict(call, rows, cached, options, answer)


async def _translated(
    service: Service, call: Call, cached: CachedModel, body: Spool
) -> tuple[inputs.Asked, Spool]:
    """From here on the call has the rows' own media type."""
    length, columns, rows = _json_length(call, body.size), cached.columns, call.new_spool()

    def translate() -> inputs.Asked:
        asked, translation = inputs.translate(body.take(), length, columns)
        rows.write(translation.content)
        call.media_type = translation.media_type
        return asked

    if body.size + _QUICK_FEATURE_BYTES * len(columns.types) <= QUICK_BYTES:
        return translate(), rows
    nbytes = JSON_EXPANSION * length + _BINARY_EXPANSION * (body.size - length)
    async with service.lanes.reserve(call, nbytes + _BYTES_A_FEATURE * len(columns.types)) as lane:
        return await lane.run(translate), rows


def _json_length(call: Call, size: int) -> int:
    stated = call.headers.get(messages.JSON_LENGTH_HEADER.encode(), b"%d" % size)
    if not (stated.isdigit() and len(stated) < 20 and int(stated) <= size):
        raise Malformed(f"Inference-Header-Content-Length is a number up to the body's {size} bytes")
    if int(stated) > limits.CONTROL_BODY_BYTES:
        detail = (
            f"the JSON has at most {limits.CONTROL_BODY_BYTES} bytes: send binary tensors, or smaller batches"
        )
        raise TooLarge(detail, code="body_too_large")
    return int(stated)
