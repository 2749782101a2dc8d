"""Request bodies, and Python values written as JSON."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from tricklefit import media
from tricklefit.errors import Invalid, shown
from tricklefit.limits import MIB

BATCH_BYTES = 4 * MIB
_ROWS_MEASURED = 64


@dataclass(frozen=True)
class Body:
    """Bytes in one of the service's formats, sent as they are in one request."""

    content: bytes = field(repr=False)
    media_type: str = media.JSON
    options: Mapping[str, Any] = field(default_factory=dict)
    """Query options that say how to read them, such as `separator`."""


@dataclass(frozen=True)
class Rows:
    """Data of which any stretch of rows can be made into a body."""

    count: int
    body: Callable[[int, int], Body]

    def batches(self, most_rows: int | None = None) -> Iterator[tuple[int, Body]]:
        """Bodies of about `BATCH_BYTES`, each with its first row. Equal data is cut in the same places."""
        if self.count <= _ROWS_MEASURED:
            step = max(1, self.count)
        else:
            measured = len(self.body(0, _ROWS_MEASURED).content) - len(self.body(0, 0).content)
            step = max(1, BATCH_BYTES * _ROWS_MEASURED // max(1, measured))
        start = 0
        while True:
            stop = min(self.count, start + min(step, most_rows or step))
            body = self.body(start, stop)
            if len(body.content) > 2 * BATCH_BYTES and stop - start > 1:
                step = max(1, (stop - start) * BATCH_BYTES // len(body.content))
                continue
            yield start, body
            if (start := stop) == self.count:
                return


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


def _infinity_spelled_out(value: Any) -> Any:
    """As a number too large for a float, which the service refuses or skips like any other bad value."""
    if isinstance(value, float):
        return orjson.Fragment(b"1e999") if math.isinf(value) else float(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {name: _infinity_spelled_out(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_infinity_spelled_out(item) for item in value]
    try:
        return _infinity_spelled_out(_plain(value))
    except TypeError:
        return value


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | range):
        return list(value)
    if type(value).__name__ == "NAType":
        return None
    if hasattr(value, "__float__"):
        return float(value)
    raise TypeError(f"{shown(value)} is not a number, a string or None")
