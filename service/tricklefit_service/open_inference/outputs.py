"""A prediction's fields as the protocol's output tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tricklefit import media
from tricklefit.core.model import Model
from tricklefit.errors import Invalid, shown
from tricklefit.values import Label
from tricklefit_service.http.inference_messages import JSON_LENGTH_HEADER, TensorMetadata
from tricklefit_service.http.messages import Reply
from tricklefit_service.open_inference import tensors
from tricklefit_service.open_inference.inputs import Asked
from tricklefit_service.open_inference.tensors import Tensor

_LARGEST_EXACT_INTEGER = 2**53


def described(model: Model) -> list[TensorMetadata]:
    """The outputs of a request without parameters."""
    is_text = not (model.regression or _are_numbers(model.classes))
    names = ["score", "probability"] if model.plan.rule.probabilities and not model.regression else ["score"]
    return [
        TensorMetadata(name="y", datatype="BYTES" if is_text else "FP64", shape=[-1]),
        *(TensorMetadata(name=name, datatype="FP64", shape=[-1]) for name in names),
    ]


def reply(
    name: str, request: Asked, by_row: dict[str, Any], shared: dict[str, Any], classes: Sequence[Label]
) -> Reply:
    fields = by_row | ({"classes": shared["classes"]} if "classes" in shared else {})
    outputs, parts = [], []
    for field, binary in (request.outputs or dict.fromkeys(fields, request.binary)).items():
        if field not in fields:
            detail = f"there is no output {shown(field)}; this request has {', '.join(fields)}"
            raise Invalid(detail, code="unknown_field").at(field="outputs")
        tensor = _tensor(field, fields[field], classes)
        output: dict[str, Any] = {
            "name": field,
            "datatype": tensors.datatype_of(tensor),
            "shape": tensor.shape,
        }
        if binary:
            parts.append(tensors.to_bytes(tensor))
            output["parameters"] = {"binary_data_size": len(parts[-1])}
        else:
            output["data"] = tensor.ravel().tolist() if tensor.dtype == object else tensor.ravel()
        outputs.append(output)
    head = {"model_name": name} | ({} if request.id is None else {"id": request.id})
    answer = Reply(head | {"parameters": {"position": shared["position"]}, "outputs": outputs})
    if parts:
        length, answer.body = len(answer.body), b"".join([answer.body, *parts])
        answer.headers[JSON_LENGTH_HEADER] = str(length)
        answer.headers["content-length"], answer.headers["content-type"] = str(len(answer.body)), media.BINARY
    return answer


def _tensor(field: str, values: Any, classes: Sequence[Label]) -> Tensor:
    """A tensor has no null, so an undecided class is NaN or empty. That is why no label is an integer here."""
    has_labels = field in ("y", "classes") and isinstance(values, list)
    if field == "id_status" or (has_labels and not _are_numbers([*classes, *set(values) - {None}])):
        return np.array(["" if value is None else str(value) for value in values], object)
    return np.asarray(values, np.float64)


def _are_numbers(classes: Sequence[Label]) -> bool:
    return bool(classes) and all(
        not isinstance(label, str) and abs(label) <= _LARGEST_EXACT_INTEGER for label in classes
    )
