"""Data frames and arrays written as Arrow."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from tricklefit.client.json_writing import is_missing
from tricklefit.client.shapes import TABLE_OPTIONS, HeldRows, LazySpec, in_microseconds, is_frame, per_row
from tricklefit.errors import Invalid, shown
from tricklefit.ingest.arrow_writing import arrow_body, take_rows
from tricklefit.ingest.columns import Columns
from tricklefit.ingest.cutting import Body, Rows
from tricklefit.ingest.dates.iso import is_typed
from tricklefit.ingest.order import sampled_rows
from tricklefit.ingest.tables.binding import bind
from tricklefit.schema import ModelSpec


def frame_rows(x: Any, beside: dict[str, Any], spec: LazySpec) -> HeldRows:
    if _is_pandas(x) and all(isinstance(name, int) for name in x.columns):
        x = x.set_axis(_names_for(spec(), x.shape[1]), axis="columns")
    if is_frame(x):
        x = arrow_table(x)
    elif not isinstance(x, np.ndarray):
        raise Invalid(f"expected a dense NumPy array, got a {type(x).__name__}", code="wrong_type")
    features = x.column_names if isinstance(x, pa.Table) else _names_for(spec(), x.shape[1])

    options, extra = {}, {}
    for name, values in beside.items():
        column = values
        if not isinstance(values, str):
            # A name that no column of the user's is likely to have.
            column = f"({name})"
            extra[column] = _column(_per_row(name, values, len(x)))
        options[TABLE_OPTIONS[name]] = column

    return _held(x, features, extra, options)


def _held(x: Any, features: list[str], extra: dict[str, Any], options: dict[str, str]) -> HeldRows:
    """`x` is an Arrow table or a matrix, and `extra` holds the columns that were given beside it."""

    def body(rows: slice) -> Body:
        columns = _columns(x[rows]) + [values[rows] for values in extra.values()]
        return arrow_body(pa.table(columns, [*features, *extra]), options)

    def reordered(order: Any) -> Rows:
        rows = take_rows(x, order)
        beside = {name: take_rows(pa.table([values], [name]), order)[name] for name, values in extra.items()}
        return _held(rows, features, beside, options)

    def labels() -> Any:
        target = options.get("target", "y")
        if target in extra or isinstance(x, pa.Table):
            column = extra[target] if target in extra else x.column(bind(features, [target], target)[target])
            sample = take_rows(pa.table([column], [target]), sampled_rows(len(x)))[target]
            return sample.to_numpy() if pa.types.is_primitive(sample.type) else sample.to_pylist()
        return []

    table = x if isinstance(x, pa.Table) else None
    return HeldRows(len(x), body, len(features), reordered=reordered, labels=labels, table=table)


def has_time_order(table: pa.Table) -> bool:
    from tricklefit.ingest.inference.chronology import time_column

    return bool(time_column(take_rows(table, sampled_rows(len(table))), untyped=False))


def _names_for(spec: ModelSpec, width: int) -> list[str]:
    """As the service would read a list of so many values."""
    columns = Columns(spec)
    if width not in columns.lists:
        raise Invalid(
            f"x has {width} columns and the model {len(columns.types)} features", code="wrong_length"
        )
    return columns.names_for(width)


def _per_row(name: str, values: Any, count: int) -> Any:
    is_series = hasattr(values, "__arrow_c_stream__") and not hasattr(values, "columns")
    return values if is_series and len(values) == count else per_row(name, values, count)


def _is_pandas(data: Any) -> bool:
    return type(data).__module__.startswith("pandas")


def arrow_table(frame: Any) -> pa.Table:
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
    dtype = getattr(values, "dtype", np.dtype(object))
    with suppress(pa.ArrowException, OverflowError, TypeError):
        # NaN means missing either way, and looking for it among floats takes time.
        is_floats = isinstance(dtype, np.dtype) and dtype.kind == "f"
        column = pa.array(in_microseconds(values), from_pandas=not is_floats)
        # Arrow would move Python's datetimes to the zone of the first, and cut them to days after a date.
        if dtype != np.dtype(object) or not is_typed(column.type) or _are_alike(values):
            return column
    # Mixed types. As text, 1, 1.0 and True are still one category, and a number is still that number.
    return pa.array([None if is_missing(value) else str(value) for value in values], pa.string())


def _are_alike(times: Any) -> bool:
    return (
        len({(type(time), str(getattr(time, "tzinfo", None))) for time in times if not is_missing(time)}) == 1
    )
