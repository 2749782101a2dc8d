"""An inference request as a body and options of /predict, whose checks it then passes like any other."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from pydantic import ValidationError

from tricklefit import limits, media
from tricklefit.errors import Invalid, Malformed, TooLarge, TricklefitError, from_validation
from tricklefit.ingest.arrow_writing import arrow_body
from tricklefit.ingest.columns import Columns
from tricklefit.ingest.cutting import VALUE_BYTES, Body
from tricklefit.schema import CsvOptions, PredictOptions
from tricklefit_service.http.inference_messages import InferenceRequest, TensorMetadata
from tricklefit_service.open_inference import tensors
from tricklefit_service.open_inference.tensors import Tensor

# Clients send these for Triton's scheduler or MLServer's codecs. Triton's timeout is in microseconds.
_FOREIGN_PARAMETERS = {"priority", "timeout", "content_type", "binary_data_output"}
_UNFIT_OPTIONS = {"top_k", "explain", "id", *CsvOptions.model_fields} - {"date_order", "decimal"}
# Up to here JSON is read faster than a table, which takes a thread and half a millisecond to set up.
_FEW_VALUES = 1024


@dataclass(frozen=True)
class Asked:
    """All of a request but its rows."""

    options: PredictOptions
    id: str | None
    outputs: dict[str, bool]
    """Those that were asked for, each with whether it is wanted as bytes. Empty for all."""
    binary: bool


def described(columns: Columns) -> list[TensorMetadata]:
    if set(columns.types.values()) == {"number"}:
        return [TensorMetadata(name="x", datatype="FP64", shape=[-1, len(columns.types)])]
    return [
        TensorMetadata(name=name, datatype="FP64" if kind == "number" else "BYTES", shape=[-1])
        for name, kind in columns.types.items()
    ]


def translate(content: bytes, json_length: int, columns: Columns) -> tuple[Asked, Body]:
    request = _request(content[:json_length])
    parameters = request.parameters or {}
    cells = _by_feature(_tensors(request, memoryview(content)[json_length:]), columns)
    options = _options(parameters, has_ids="id" in cells and "id" not in columns.types)
    binary, outputs = parameters.get("binary_data_output") is True, {}
    for output in request.outputs or []:
        if output.parameters and output.parameters.classification:
            raise Invalid("the classification extension is not offered; `y` is the class").at(field="outputs")
        asked = output.parameters.binary_data if output.parameters else None
        outputs[output.name] = binary if asked is None else asked
    return Asked(options, request.id, outputs, binary), _body(cells, columns)


def _request(text: bytes) -> InferenceRequest:
    try:
        try:
            document = orjson.loads(text)
        except orjson.JSONDecodeError:
            # Python's clients write NaN, which is no JSON.
            document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Malformed(f"not valid JSON: {error}") from None
    try:
        return InferenceRequest.model_validate(document)
    except ValidationError as error:
        raise from_validation(error.errors(include_input=False)) from None


def _options(parameters: dict[str, Any], has_ids: bool) -> PredictOptions:
    given = {name: value for name, value in parameters.items() if name not in _FOREIGN_PARAMETERS}
    if unfit := _UNFIT_OPTIONS & given.keys():
        raise Invalid("only /predict has this option").at(field=f"parameters.{min(unfit)}")
    try:
        return PredictOptions.model_validate(given | ({"id": "id"} if has_ids else {}))
    except ValidationError as error:
        raise from_validation(error.errors(), "parameters") from None


def _tensors(request: InferenceRequest, raw: memoryview) -> dict[str, Tensor]:
    most = limits.DECODED_BYTES // VALUE_BYTES
    if sum(math.prod(given.shape) for given in request.inputs) > most:
        raise TooLarge(f"the inputs have at most {most} values: send smaller batches")
    found: dict[str, Tensor] = {}
    for given in request.inputs:
        size = given.parameters.binary_data_size if given.parameters else None
        try:
            if given.name in found:
                raise Invalid("two inputs have this name", code="repeated_column")
            if size is None and given.data is not None:
                found[given.name] = tensors.from_json(given, given.data)
            elif size is None or given.data is not None:
                raise Invalid("an input has either data or the parameter binary_data_size")
            elif size > len(raw):
                raise Malformed(f"binary_data_size is {size}, but only {len(raw)} bytes are left")
            else:
                found[given.name], raw = tensors.from_bytes(given, raw[:size]), raw[size:]
        except TricklefitError as error:
            raise error.at(field=given.name) from None
    if raw:
        raise Malformed(f"the last {len(raw)} bytes belong to no input")
    return found


def _by_feature(found: dict[str, Tensor], columns: Columns) -> dict[str, Tensor]:
    """Vectors of one length."""
    features = list(columns.types)
    cells: dict[str, Tensor] = {}
    for name, tensor in found.items():
        # A model may also have a feature that is called x.
        is_feature = name in columns.types and tensor.shape[1:] in ((), (1,))
        if name == "x" and not is_feature:
            rows = tensor if tensor.ndim == 2 else tensor.reshape((-1, 1) if len(features) == 1 else (1, -1))
            if rows.shape[1] in columns.lists:
                features = columns.names_for(rows.shape[1])
            else:
                detail = f"the shape is {list(tensor.shape)}, and the model takes [rows, {len(features)}]"
                raise Invalid(detail, code="wrong_length").at(field=name)
            if both := (found.keys() - {"x"}) & set(features):
                raise Invalid("give x or a tensor for each feature, not both").at(field=min(both))
            cells |= zip(features, np.ascontiguousarray(rows.T), strict=True)
        elif tensor.shape[1:] in ((), (1,)):
            cells[name] = tensor.reshape(-1)
        else:
            detail = f"the shape is {list(tensor.shape)}; any input but x has the shape [rows] or [rows, 1]"
            raise Invalid(detail, code="wrong_length").at(field=name)
    first = next(iter(cells))
    for name, values in cells.items():
        if len(values) != len(cells[first]):
            detail = f"it has {len(values)} rows, and {first!r} has {len(cells[first])}"
            raise Invalid(detail, code="wrong_length").at(field=name)
    return cells


def _body(cells: dict[str, Tensor], columns: Columns) -> Body:
    try:
        if _reads_alike_as_json(cells, columns):
            rows = zip(*(values.tolist() for values in cells.values()), strict=True)
            return Body(orjson.dumps({"x": [dict(zip(cells, row, strict=True)) for row in rows]}), media.JSON)
        return arrow_body(pa.table([pa.array(values) for values in cells.values()], list(cells)))
    except (UnicodeError, orjson.JSONEncodeError):
        raise Invalid("a name or a value is not valid Unicode", code="wrong_type") from None
    except OverflowError:
        raise Invalid("integers from 2**63 up cannot stand beside null", code="wrong_type") from None


def _reads_alike_as_json(cells: dict[str, Tensor], columns: Columns) -> bool:
    """For a few plain values. Only a table may spell numbers and dates, and JSON has no infinity."""
    if cells.keys() != columns.types.keys() or not 0 < sum(map(len, cells.values())) <= _FEW_VALUES:
        return False
    return all(
        values.dtype.kind == "f" and not any(map(math.isinf, values.tolist()))
        if columns.types[name] == "number"
        else values.dtype == object and columns.types[name] != "datetime"
        for name, values in cells.items()
    )
