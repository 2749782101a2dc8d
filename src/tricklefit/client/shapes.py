"""Tells apart the shapes in which users hold rows and values, without loading NumPy or Arrow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tricklefit.errors import Invalid, shown
from tricklefit.ingest.cutting import Rows
from tricklefit.schema import ModelSpec

LazySpec = Callable[[], ModelSpec]
"""Gives the model's spec. It is called only where that matters, since it takes a request."""

TABLE_OPTIONS = {"y": "target", "weight": "weight", "id": "id"}
"""For each field of a sample, the option that names its column in a table."""


@dataclass(frozen=True, kw_only=True)
class HeldRows(Rows):
    """Rows that are all in memory."""

    reordered: Callable[[Any], Rows]
    """The rows at these places."""
    labels: Callable[[], Any] | None = None
    """Of a frame or an array: a sample of its labels, or all."""
    table: Any = None
    """Of a frame: its columns as an Arrow table."""


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def is_many(value: Any) -> bool:
    if isinstance(value, (list, tuple, dict)):
        return True
    return hasattr(value, "__iter__") and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def is_frame(data: Any) -> bool:
    """Named columns: a pandas or polars frame, an Arrow table, a NumPy record array, or a dict of lists."""
    if isinstance(data, Mapping):
        return any(map(is_many, data.values()))
    if hasattr(data, "__arrow_c_stream__"):
        return hasattr(data, "columns") or hasattr(data, "schema")
    return hasattr(data, "dtype") and bool(getattr(data.dtype, "names", None)) and data.ndim == 1


def is_table(data: Any) -> bool:
    """A frame, or a matrix of numbers."""
    return is_frame(data) or (getattr(data, "ndim", 0) == 2 and data.dtype.kind in "fiub")


def check_many(name: str, values: Any) -> None:
    if not is_many(values):
        raise Invalid(f"expected a value of {name} for each row, got {shown(values)}", field=name)


def per_row(name: str, values: Any, count: int) -> Any:
    """The values as a list or a NumPy array, checked to be one for each row."""
    check_many(name, values)
    if getattr(values, "shape", ())[1:] == (1,):
        values = (values.to_numpy() if hasattr(values, "to_numpy") else values)[:, 0]
    if not hasattr(values, "__array_interface__") or hasattr(values, "to_numpy"):
        values = as_list(values)
    if len(values) != count:
        raise Invalid(f"x has {count} rows and {name} has {len(values)}", code="wrong_length", field=name)
    return values


def in_microseconds(values: Any) -> Any:
    """NumPy's `tolist` makes a datetime of those, but a bare integer of nanoseconds."""
    is_times = type(values).__module__ == "numpy" and values.dtype.kind == "M"
    return values.astype("M8[us]") if is_times else values


def as_list(values: Any) -> list[Any]:
    if isinstance(values, list):
        return values
    values = in_microseconds(values)
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)
