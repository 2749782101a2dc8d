"""Python values written as JSON."""

import math
from collections.abc import Collection, KeysView, Mapping, ValuesView
from datetime import date
from functools import lru_cache
from typing import Any

import orjson

from tricklefit.client.shapes import given, in_microseconds
from tricklefit.errors import Invalid, shown
from tricklefit.ingest.cutting import Body

_PLAIN_TYPES = {float, int, bool, str, type(None)}
_INFINITIES = {math.inf, -math.inf}


def named_values(row: Any) -> Mapping[str, Any] | None:
    """A row's values by name, if it has names: a dict, a named tuple, a pandas series or a NumPy record."""
    if type(row).__module__ == "numpy":
        if not (names := row.dtype.names) or row.ndim:
            return None
        return dict(zip(names, row if _has_times(row.dtype) else row.tolist(), strict=True))
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_fields"):
        return dict(zip(row._fields, row, strict=True))
    if hasattr(row, "iloc") and row.ndim == 1 and all(isinstance(name, str) for name in row.index):
        return dict(row.items())
    return None


@lru_cache(8)
def _has_times(record: Any) -> bool:
    return any(record[name].kind == "M" for name in record.names)


def is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and math.isnan(value)
    kind = type(value).__name__
    return (
        value is None or is_nan or kind in ("NAType", "NaTType") or (kind == "datetime64" and value != value)
    )


def to_json(value: Any) -> bytes:
    """NaN and pandas' NA become null, which means missing."""
    try:
        text = orjson.dumps(value, default=_plain)
    except orjson.JSONEncodeError as error:
        raise Invalid(f"cannot send this value: {error.__cause__ or error}", code="wrong_type") from None
    # Infinity is written as null too, and must not pass for a missing value.
    return orjson.dumps(_infinity_spelled_out(value)) if b"null" in text else text


def json_body(value: Any) -> Body:
    return Body(to_json(value))


def spec_body(spec: Mapping[str, Any]) -> Body:
    """A field that is None takes its default."""
    fields = given(**spec)
    if isinstance(weights := fields.get("class_weights"), Mapping):
        fields["class_weights"] = {str(label): weight for label, weight in weights.items()}
    return json_body(fields)


def _infinity_spelled_out(value: Any) -> Any:
    """As a number too large for a float, which the service refuses or skips like any other bad value."""
    if isinstance(value, float):
        return orjson.Fragment(b"1e999") if math.isinf(value) else float(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        if _is_plain_and_finite(value.values()):
            return value
        return {name: _infinity_spelled_out(item) for name, item in value.items()}
    if isinstance(value, list) or type(value) is tuple:
        return value if _is_plain_and_finite(value) else list(map(_infinity_spelled_out, value))
    try:
        return _infinity_spelled_out(_plain(value))
    except TypeError:
        return value


def _is_plain_and_finite(values: Collection[Any]) -> bool:
    return _PLAIN_TYPES.issuperset(map(type, values)) and _INFINITIES.isdisjoint(values)


def _plain(value: Any) -> Any:
    if (named := named_values(value)) is not None:
        return dict(named)
    # A long double's `tolist` gives a long double again.
    if hasattr(value, "tolist") and type(plain := in_microseconds(value).tolist()) is not type(value):
        return plain
    if isinstance(value, tuple | range | KeysView | ValuesView):
        return list(value)
    if is_missing(value):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "as_py"):
        return value.as_py()
    if hasattr(value, "__float__"):
        return float(value)
    raise TypeError(f"{shown(value)} is not a number, a string, a date or None")
