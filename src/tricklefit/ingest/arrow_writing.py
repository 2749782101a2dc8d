"""Tables written as Arrow streams."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from tricklefit import media
from tricklefit.ingest.cutting import Body

_SHARING_TYPES = {pa.dictionary(pa.int8(), pa.string()).id, pa.string_view().id, pa.binary_view().id}


def arrow_body(table: pa.Table, options: Mapping[str, Any] = {}) -> Body:
    # The metadata of a data frame's schema can be larger than the rows.
    table = self_contained(table).combine_chunks().replace_schema_metadata()
    # A sink that only collects the columns' buffers, so that they are copied once.
    parts: list[Any] = []
    with pa.ipc.new_stream(SimpleNamespace(write=parts.append, closed=False), table.schema) as writer:
        writer.write_table(table)
    return Body(b"".join(parts), media.ARROW, options)


def take_rows(rows: Any, places: Any) -> Any:
    """Of an Arrow table or a NumPy array. Arrow cannot take rows from string views."""
    return self_contained(rows).take(places) if isinstance(rows, pa.Table) else rows[places]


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
