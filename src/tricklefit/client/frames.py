"""Data frames and arrays written as Arrow."""

from collections.abc import Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from tricklefit import media
from tricklefit.client.bodies import Body, Rows, is_missing
from tricklefit.client.inputs import TABLE_OPTIONS, FeatureNames, is_frame, per_row
from tricklefit.errors import Invalid, shown

_SHARING_TYPES = {pa.dictionary(pa.int8(), pa.string()).id, pa.string_view().id, pa.binary_view().id}


def frame_rows(x: Any, beside: dict[str, Any], names: FeatureNames) -> Rows:
    if _is_pandas(x) and all(isinstance(name, int) for name in x.columns):
        x = x.set_axis(_checked(names(), x.shape[1]), axis="columns")
    if is_frame(x):
        x = _table(x)
    elif not isinstance(x, np.ndarray):
        raise Invalid(f"expected a dense NumPy array, got a {type(x).__name__}", code="wrong_type")
    features = x.column_names if isinstance(x, pa.Table) else _checked(names(), x.shape[1])

    options, extra = {}, {}
    for name, values in beside.items():
        column = values
        if not isinstance(values, str):
            # A name that no column of the user's is likely to have.
            column = f"({name})"
            extra[column] = _column(_per_row(name, values, len(x)))
        options[TABLE_OPTIONS[name]] = column

    def body(start: int, stop: int) -> Body:
        columns = _columns(x[start:stop]) + [values[start:stop] for values in extra.values()]
        return Body(to_arrow(pa.table(columns, [*features, *extra])), media.ARROW, options)

    return Rows(len(x), body, len(features))


def to_arrow(table: pa.Table) -> bytes:
    # The metadata of a data frame's schema can be larger than the rows.
    table = self_contained(table).combine_chunks().replace_schema_metadata()
    # A sink that only collects the columns' buffers, so that they are copied once.
    parts: list[Any] = []
    with pa.ipc.new_stream(SimpleNamespace(write=parts.append, closed=False), table.schema) as writer:
        writer.write_table(table)
    return b"".join(parts)


def self_contained(table: pa.Table) -> pa.Table:
    """A slice of a dictionary or of string views would drag the whole column's strings along."""
    if _SHARING_TYPES.isdisjoint(kind.id for kind in table.schema.types):
        return table
    columns = [_expanded(column) if column.type.id in _SHARING_TYPES else column for column in table.columns]
    return pa.table(columns, table.column_names)


def _expanded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        if column.type.value_type == pa.string_view():
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        return column.cast(column.type.value_type)
    return column.cast(pa.large_binary() if column.type == pa.binary_view() else pa.large_string())


def _checked(names: list[str], width: int) -> list[str]:
    if width != len(names):
        raise Invalid(f"x has {width} columns and the model {len(names)} features", code="wrong_length")
    return names


def _per_row(name: str, values: Any, count: int) -> Any:
    is_series = hasattr(values, "__arrow_c_stream__") and not hasattr(values, "columns")
    return values if is_series and len(values) == count else per_row(name, values, count)


def _is_pandas(data: Any) -> bool:
    return type(data).__module__.startswith("pandas")


def _table(frame: Any) -> pa.Table:
    if isinstance(frame, np.ndarray):
        frame = {name: frame[name] for name in frame.dtype.names or ()}
    try:
        if not isinstance(frame, Mapping) and not _is_pandas(frame):
            return pa.table(frame)
        items = list(frame.items())
        return pa.table([_column(values) for _, values in items], [str(name) for name, _ in items])
    except (pa.ArrowException, TypeError) as error:
        raise Invalid(
            f"the columns do not make a table: {shown(str(error), 200)}", code="wrong_type"
        ) from None


def _columns(rows: Any) -> list[pa.Array | pa.ChunkedArray]:
    if isinstance(rows, pa.Table):
        return list(rows.columns)
    # One copy of all the columns is much faster than one of each, but it would drop a mask.
    return [_column(values) for values in (rows.T if np.ma.is_masked(rows) else np.ascontiguousarray(rows.T))]


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if type(values).__module__.startswith(("polars", "pyarrow")):
        return values if isinstance(values, pa.Array) else pa.chunked_array(values)
    if _is_pandas(values) and hasattr(values, "cat") and hasattr(values.cat.categories, "left"):
        # The bins of `pandas.cut`, which Arrow would hold as pairs of numbers.
        values = values.cat.rename_categories(str)
    with suppress(pa.ArrowException, OverflowError):
        # NaN means missing either way, and looking for it among floats takes time.
        is_floats = isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind == "f"
        return pa.array(values, from_pandas=not is_floats)
    # Mixed types. As text, 1, 1.0 and True are still one category, and a number is still that number.
    return pa.array([None if is_missing(value) else str(value) for value in values], pa.string())
