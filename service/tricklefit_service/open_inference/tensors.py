"""A tensor's values as a NumPy array, read from JSON or from the binary extension's bytes, and written back."""

import math
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricklefit.errors import Invalid, Malformed, shown
from tricklefit_service.http.inference_messages import Datatype, RequestInput

Tensor = NDArray[Any]
"""Text, and integers or booleans with gaps, are held as objects. None and NaN mean missing."""

_DTYPES = {
    "BOOL": "?",
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    "BYTES": "O",
}
_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "u": {int}, "i": {int}, "f": {int, float}, "O": {str}}
# Each element of a BYTES tensor follows its length.
_LENGTH_BYTES = 4


def from_json(given: RequestInput, data: list[Any]) -> Tensor:
    if data and len(given.shape) == 2 and all(type(row) is list for row in data):
        if {len(row) for row in data} != {given.shape[1]}:
            raise Invalid(f"the rows of the data do not have the shape {given.shape}", code="wrong_length")
        data = list(chain.from_iterable(data))
    dtype, types = np.dtype(_DTYPES[given.datatype]), set(map(type, data))
    if wrong := types - _JSON_TYPES[dtype.kind] - {type(None)}:
        value = next(value for value in data if type(value) in wrong)
        raise Invalid(f"{shown(value)} is not of the datatype {given.datatype}", code="wrong_type")
    _check_count(given, len(data))
    try:
        if dtype.kind == "f":
            # Not narrowed to the datatype, so that a number means what it means to /predict.
            return np.array(data, np.float64).reshape(given.shape)
        if type(None) not in types:
            return np.array(data, dtype).reshape(given.shape)
        np.array([value for value in data if value is not None], dtype)
    except OverflowError:
        raise Invalid(f"a value is out of range for {given.datatype}", code="wrong_type") from None
    return np.array(data, object).reshape(given.shape)


def from_bytes(given: RequestInput, raw: memoryview) -> Tensor:
    count, dtype = math.prod(given.shape), np.dtype(_DTYPES[given.datatype])
    if given.datatype == "BYTES":
        texts = _texts(raw, count)
        _check_count(given, len(texts))
        return np.array(texts, object).reshape(given.shape)
    if len(raw) != count * dtype.itemsize:
        detail = f"the shape {given.shape} takes {count * dtype.itemsize} bytes of {given.datatype}, not {len(raw)}"
        raise Invalid(detail, code="wrong_length")
    values = np.frombuffer(raw, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(raw, dtype)
    return values.reshape(given.shape)


def _texts(raw: memoryview, most: int) -> list[str]:
    texts: list[str] = []
    end = 0
    while end < len(raw):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(raw[end:start], "little")
        if end > len(raw) or len(texts) == most:
            raise Malformed("the lengths of the BYTES elements do not add up to binary_data_size")
        try:
            texts.append(str(raw[start:end], "utf-8"))
        except UnicodeDecodeError:
            raise Invalid(f"element {len(texts)} is not UTF-8", code="wrong_type") from None
    return texts


def _check_count(given: RequestInput, count: int) -> None:
    if count != (expected := math.prod(given.shape)):
        raise Invalid(f"the shape {given.shape} takes {expected} values, not {count}", code="wrong_length")


def datatype_of(output: Tensor) -> Datatype:
    return "BYTES" if output.dtype == object else "FP64"


def to_bytes(output: Tensor) -> bytes:
    if output.dtype != object:
        return output.astype(_DTYPES["FP64"], copy=False).tobytes()
    encoded = {text: text.encode() for text in set(output.flat)}
    framed = {text: len(raw).to_bytes(_LENGTH_BYTES, "little") + raw for text, raw in encoded.items()}
    return b"".join(map(framed.__getitem__, output.flat))
