"""The many shapes in which users hold rows, brought to two: one body, or rows that can be cut."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from tricklefit.client.json_writing import json_body, named_values
from tricklefit.client.pacing import prefetched
from tricklefit.client.shapes import (
    TABLE_OPTIONS,
    HeldRows,
    LazySpec,
    as_list,
    is_frame,
    is_many,
    is_table,
    per_row,
)
from tricklefit.errors import Invalid, shown
from tricklefit.ingest.cutting import Body, Rows

_SMALL_ARRAY = 4096


def _is_small_array(table: Any) -> bool:
    """Those are sooner sent as lists, which need no request for the features' names."""
    return hasattr(table, "tolist") and not is_frame(table) and table.size <= _SMALL_ARRAY


def prepared(x: Any, beside: dict[str, Any], spec: LazySpec) -> Body | HeldRows:
    """`beside` holds `y`, `weight` or `id`: a value for each row, or the name of a table's column."""
    if isinstance(x, Body):
        options = {TABLE_OPTIONS[name]: column for name, column in beside.items()}
        return Body(x.content, x.media_type, {**options, **x.options})
    if is_table(x) and not _is_small_array(x):
        from tricklefit.client.frames import frame_rows

        return frame_rows(x, beside, spec)
    if (row := named_values(x)) is not None:
        return json_body({"x": row, **beside})
    if not is_many(x):
        raise Invalid(f"expected rows, a data frame or a Body, got {shown(x)}", code="wrong_type")
    rows = as_list(x)
    if rows and not is_many(rows[0]):
        return json_body({"x": rows, **beside})
    columns = {"x": rows} | {name: per_row(name, values, len(rows)) for name, values in beside.items()}

    return _listed(columns, is_table(x))


def _listed(columns: dict[str, Any], is_array: bool) -> HeldRows:
    def body(rows: slice) -> Body:
        part = {name: as_list(values[rows]) for name, values in columns.items()}
        # An empty `x` would be read as one row without values.
        return json_body(part if part["x"] else [])

    def reordered(order: Any) -> Rows:
        return _listed({name: [values[row] for row in order] for name, values in columns.items()}, is_array)

    labels = (lambda: columns["y"]) if is_array and "y" in columns else None
    return HeldRows(len(columns["x"]), body, reordered=reordered, labels=labels)


def as_body(data: Body | Rows) -> Body:
    return data if isinstance(data, Body) else data.body(slice(data.count))


def bodies(data: Body | Rows, size: int, most_rows: int | None = None) -> Iterator[tuple[int, Body]]:
    """Each with the place of its first row. A `Body` stays whole."""
    if isinstance(data, Body):
        return iter([(0, data)])
    return ((rows.start, body) for rows, body in data.batches(size, most_rows))


def batches(data: Rows, size: int, most_rows: int | None = None) -> Iterator[tuple[range, Body]]:
    """Each after the first is made while the caller is busy with the one before."""
    cut = data.batches(size, most_rows)
    first = next(cut)
    return prefetched(chain([first], cut)) if len(first[0]) < data.count else iter([first])
