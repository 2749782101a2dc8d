"""Data frames and arrays written as Arrow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tricklefit import media
from tricklefit.client.bodies import Body, Rows
from tricklefit.client.inputs import FeatureNames, per_row
from tricklefit.errors import Invalid

_OPTIONS = {"y": "target", "weight": "weight", "id": "id"}


def frame_rows(x: Any, beside: dict[str, Any], names: FeatureNames) -> Rows:
    if type(x).__module__.startswith("pandas") and all(isinstance(name, int) for name in x.columns):
        x = x.set_axis(_checked(names(), x.shape[1]), axis="columns")
    table = None if isinstance(x, np.ndarray) else _table(x)
    features = _checked(names(), x.shape[1]) if table is None else table.column_names
    count = len(x) if table is None else table.num_rows

    options, extra = {}, {}
    for name, values in beside.items():
        column = values
        if not isinstance(values, str):
            # A name that no column of the user's is likely to have.
            column = f"({name})"
            extra[column] = _column(_per_row(name, values, count))
        options[_OPTIONS[name]] = column

    def body(start: int, stop: int) -> Body:
        if table is None:
            columns = [_column(values) for values in np.ascontiguousarray(x[start:stop].T)]
            if np.ma.is_masked(x):
                columns = [_column(values) for values in x[start:stop].T]
        else:
            columns = table.slice(start, stop - start).columns
        columns += [values[start:stop] for values in extra.values()]
        return Body(to_arrow(pa.table(columns, [*features, *extra])), media.ARROW, options)

    return Rows(count, body)


def to_arrow(table: pa.Table) -> bytes:
    table = pa.table([self_contained(column) for column in table.columns], table.column_names)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    content: bytes = sink.getvalue().to_pybytes()
    return content


def self_contained(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A slice of a dictionary or of string views would drag the whole column's strings along."""
    if pa.types.is_dictionary(column.type):
        if column.type.value_type == pa.string_view():
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        return column.cast(column.type.value_type)
    if column.type == pa.binary_view():
        return column.cast(pa.large_binary())
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def _checked(names: list[str], width: int) -> list[str]:
    if width != len(names):
        raise Invalid(f"x has {width} columns and the model {len(names)} features", code="wrong_length")
    return names


def _per_row(name: str, values: Any, count: int) -> Any:
    is_series = hasattr(values, "__arrow_c_stream__") and not hasattr(values, "columns")
    return values if is_series and len(values) == count else per_row(name, values, count)


def _table(frame: Any) -> pa.Table:
    if not isinstance(frame, Mapping) and not type(frame).__module__.startswith("pandas"):
        return pa.table(frame)
    items = list(frame.items())
    try:
        return pa.table([_column(values) for _, values in items], [str(name) for name, _ in items])
    except (pa.ArrowInvalid, TypeError):
        raise Invalid("each column needs one value for each row", code="wrong_length") from None


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if type(values).__module__.startswith(("polars", "pyarrow")):
        return values if isinstance(values, pa.Array) else pa.chunked_array(values)
    try:
        # NaN means missing either way, and looking for it among floats takes time.
        is_floats = isinstance(values, np.ndarray) and values.dtype.kind == "f"
        return pa.array(values, from_pandas=not is_floats)
    except (pa.ArrowException, OverflowError):
        # Mixed types. As text, 1, 1.0 and True are still one category, and a number is still that number.
        return pa.array([None if _is_missing(value) else str(value) for value in values], pa.string())


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, float) and value != value)
