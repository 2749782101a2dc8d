"""The parts of the OpenAPI document that FastAPI cannot see."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI

from tricklefit import media
from tricklefit.ingest.tables import MEDIA_TYPES
from tricklefit.media import JSON, NDJSON
from tricklefit.replies import Problem
from tricklefit_service.http import problems
from tricklefit_service.http.inference_messages import InferenceError, InferenceRequest
from tricklefit_service.http.openapi_types import SCHEMAS, make_portable

BINARY = {"schema": {"type": "string", "format": "binary"}}
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Makes a repeat of this write safe.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 200},
}
NDJSON_BODY = {NDJSON: {"schema": BINARY["schema"] | {"description": "One JSON object a line."}}}

_LABEL = {"type": ["boolean", "number", "string"]}
_VALUE = {"type": ["boolean", "number", "string", "null"]}
_ID = {"type": ["string", "integer"]}
_ROW = {"anyOf": [{"type": "array", "items": _VALUE}, {"type": "object", "additionalProperties": _VALUE}]}
_SAMPLE = {"x": _ROW, "y": _LABEL, "weight": {"type": "number", "minimum": 0}}
_ITEMS: dict[str, tuple[dict[str, Any], list[str]]] = {
    "Sample": (_SAMPLE, ["x", "y"]),
    "Input": ({"x": _ROW, "id": _ID}, ["x"]),
    "LateLabel": ({"id": _ID, "y": _LABEL}, ["id", "y"]),
}
"""What JSON bodies hold, each with its fields and those of them that are required."""


def _item_schemas() -> dict[str, Any]:
    schemas: dict[str, Any] = {}
    for name, (fields, required) in _ITEMS.items():
        one = {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
        lists = {field: {"type": "array", "items": schema} for field, schema in fields.items()}
        schemas |= {name: one, f"{name}Columns": one | {"properties": lists}}
    return schemas


def _one_or_many(item: str, *examples: Any) -> dict[str, Any]:
    """One object, a list of them, or one with a list for each field."""
    one = {"$ref": SCHEMAS + item}
    schema = {"anyOf": [one, {"type": "array", "items": one}, {"$ref": f"{SCHEMAS}{item}Columns"}]}
    named = {f"example {number}": {"value": example} for number, example in enumerate(examples, 1)}
    return {JSON: {"schema": schema, "examples": named}}


def request_body(content: dict[str, Any]) -> dict[str, Any]:
    return {"required": True, "content": content}


_ONE_LINE = {"type": "object", "properties": _SAMPLE, "description": "Read as NDJSON all the same."}
STREAM_BODY = request_body(NDJSON_BODY | {JSON: {"schema": _ONE_LINE}})
TABLE_BODIES = dict.fromkeys(sorted(MEDIA_TYPES), BINARY)
SAMPLES_BODY = request_body(
    _one_or_many(
        "Sample",
        {"x": [1, -1], "y": -1},
        {"x": {"x1": 1, "x2": 1}, "y": 1, "weight": 2},
        {"x": [[1, 1], [1, -1]], "y": [1, -1]},
    )
    | NDJSON_BODY
    | TABLE_BODIES
)
ROWS_BODY = request_body(
    _one_or_many("Input", {"x": [1, -1]}, {"x": [[1, 1], [1, -1]]}) | NDJSON_BODY | TABLE_BODIES
)
LABELS_BODY = request_body(_one_or_many("LateLabel", {"id": "order-17", "y": 1}))
_INFERENCE = {"inputs": [{"name": "x", "shape": [2, 2], "datatype": "FP64", "data": [1, 1, 1, -1]}]}
INFERENCE_BODY = request_body(
    {
        JSON: {
            "schema": {"$ref": f"{SCHEMAS}InferenceRequest"},
            "examples": {"example 1": {"value": _INFERENCE}},
        },
        media.BINARY: BINARY,
    }
)


def complete(app: FastAPI) -> None:
    generate = app.openapi

    def document() -> dict[str, Any]:
        if app.openapi_schema is None:
            _add_problems_and_security(generated := generate())
            make_portable(generated)
        assert app.openapi_schema is not None
        return app.openapi_schema

    app.openapi = document  # type: ignore[method-assign]


def _add_problems_and_security(document: dict[str, Any]) -> None:
    components = document["components"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["schemas"] |= _item_schemas()
    for model in (Problem, InferenceError, InferenceRequest):
        schema = model.model_json_schema(ref_template=SCHEMAS + "{model}")
        components["schemas"] = schema.pop("$defs", {}) | {model.__name__: schema} | components["schemas"]
    components["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
    components["responses"] = {
        name: {
            "description": "Refused; `code` says why.",
            "content": {kind: {"schema": {"$ref": SCHEMAS + name}}},
        }
        for name, kind in (("Problem", problems.MEDIA_TYPE), ("InferenceError", JSON))
    }
    document["security"] = [{"apiKey": []}, {}]
    for path, operations in document["paths"].items():
        error = "InferenceError" if problems.is_open_inference(path) else "Problem"
        for operation in operations.values():
            operation["responses"].pop(str(HTTPStatus.UNPROCESSABLE_ENTITY.value), None)
            if operation.get("security") != []:
                refused = {"$ref": f"#/components/responses/{error}"}
                operation["responses"] |= {"4XX": refused, "503": refused}
