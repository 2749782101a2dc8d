"""Category and text columns, read into a batch's `lengths` and `chars`."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tricklefit import limits
from tricklefit.batch import NO_CHARS
from tricklefit.ingest.columns import Columns
from tricklefit.ingest.tables.cells import FLOAT, STRING, Budget, map_distinct
from tricklefit.ingest.tables.faults import Check, Faults, Report, Rows, of_subset

Strings = tuple[NDArray[np.int32], NDArray[np.uint8]]
# From here on, Arrow's cost for each column is less than Python's for each cell.
ROWS_WORTH_ARROW = 64


def read_string_lists(lists: dict[str, list[Any]], rows: int, columns: Columns) -> Strings:
    """The same as `read_strings` for columns of JSON values. Raises if a cell is at fault."""
    if rows >= ROWS_WORTH_ARROW and (cells := _as_arrow(lists)):
        faults = Faults(rows)
        strings = read_strings(cells, rows, columns, faults)
        if faults.count:
            raise faults.first(1)[0]
        return strings
    converted = [map(_converter(name, columns), values) for name, values in lists.items()]
    by_row = list(chain.from_iterable(zip(*converted, strict=True)))
    lengths = np.fromiter(map(len, by_row), np.int32, len(by_row)).reshape(rows, -1)
    return lengths, np.frombuffer(b"".join(by_row), np.uint8)


def _as_arrow(lists: dict[str, list[Any]]) -> dict[str, pa.ChunkedArray] | None:
    cells = {}
    for name, values in lists.items():
        # Arrow checks the types of strings by itself, but would convert other numbers to integers.
        integers = type(values[0]) is not str and set(map(type, values)) <= {int, NoneType}
        try:
            cells[name] = pa.chunked_array([pa.array(values, pa.int64() if integers else STRING)])
        except (TypeError, ValueError, OverflowError):
            return None
    return cells


def _converter(name: str, columns: Columns) -> Callable[[Any], bytes]:
    return columns.text if columns.types[name] == "text" else columns.category


def read_strings(cells: dict[str, pa.ChunkedArray], rows: int, columns: Columns, faults: Faults) -> Strings:
    names = columns.strings
    if not names or not rows:
        return np.zeros((rows, len(names)), np.int32), NO_CHARS
    budget = Budget()
    spelled = [name for name in names if columns.types[name] == "category" and cells[name].type != FLOAT]
    done = _categories({name: cells[name] for name in spelled}, rows, columns, faults, budget)
    for name in names:
        if name not in done:
            done[name] = _converted(cells[name], _converter(name, columns), faults.reporter(name), budget)

    lengths = np.array([np.diff(offsets_and_chars(done[name])[0]) for name in names], np.int32)
    joined = pc.binary_join_element_wise(*[done[name] for name in names], "")
    offsets, chars = offsets_and_chars(joined)
    return np.ascontiguousarray(lengths.T), chars[offsets[0] : offsets[-1]]


def _categories(
    cells: dict[str, pa.ChunkedArray], rows: int, columns: Columns, faults: Faults, budget: Budget
) -> dict[str, pa.Array]:
    """All columns at once, since a call of Arrow costs as much as many cells."""
    if not cells:
        return {}
    names = list(cells)
    texts = [column if column.type == STRING else column.cast(STRING) for column in cells.values()]
    stacked = pa.concat_arrays([chunk for column in texts for chunk in column.chunks])

    def report(bad: Rows, check: Check) -> None:
        def check_row(first_cell: int, row: int) -> None:
            check(first_cell + row)

        column_of, row_of = np.divmod(bad, rows)
        for column in np.unique(column_of).tolist():
            faults.add(row_of[column_of == column], names[column], partial(check_row, column * rows))

    keys = category_keys(stacked, columns, report, budget)
    return {name: keys.slice(column * rows, rows) for column, name in enumerate(names)}


def category_keys(cells: pa.Array, columns: Columns, report: Report, budget: Budget) -> pa.Array:
    """What `Columns.category` gives for each string. Most are their own key, so only the others are converted."""
    if cells.null_count:
        cells = cells.fill_null("")
    if not columns.match_case:
        # Other letters make a cell doubtful, and are folded one value at a time.
        cells = pc.ascii_lower(cells)
    doubtful = _may_change(cells, columns)
    if not len(places := np.flatnonzero(doubtful)):
        return cells
    keys = _converted(cells.take(places), columns.category, of_subset(report, places), budget)
    return pc.replace_with_mask(cells, doubtful, keys)


def _may_change(cells: pa.Array, columns: Columns) -> NDArray[np.bool_]:
    """Every cell that `Columns.category` alters or refuses, and a few more."""
    offsets, chars = offsets_and_chars(cells)
    if not chars.size:
        return np.zeros(len(cells), np.bool_)
    lengths = np.diff(offsets)
    first, last = chars.take(offsets[:-1], mode="clip"), chars.take(offsets[1:] - 1, mode="clip")
    doubtful: NDArray[np.bool_] = (first <= ord(" ")) | (last <= ord(" ")) | (lengths > limits.CATEGORY_BYTES)
    ends_in_zero = np.flatnonzero(last == ord("0"))
    doubtful[ends_in_zero] |= chars.take(offsets[ends_in_zero + 1] - 2, mode="clip") == ord(".")
    lower_first = first | 0x20
    doubtful |= ((last | 0x20) == ord("e")) & ((lower_first == ord("t")) | (lower_first == ord("f")))
    if chars.max() >= 0x80:
        doubtful |= ~pc.string_is_ascii(cells).to_numpy(zero_copy_only=False)
    if columns.missing_categories:
        markers = pa.array(list(columns.missing_categories), STRING)
        doubtful |= pc.is_in(cells, markers).to_numpy(zero_copy_only=False)
    return doubtful & (lengths > 0)


def _converted(
    cells: pa.ChunkedArray | pa.Array, convert: Callable[[Any], bytes], report: Report, budget: Budget
) -> pa.Array:
    values, places = map_distinct(cells, convert, b"", report)
    budget.spend(int(np.fromiter(map(len, values), np.int64)[places].sum()))
    return pa.array(values, pa.binary()).view(STRING).take(places)


def offsets_and_chars(cells: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """A string array's offsets, and the bytes that they point into."""
    _, offsets, chars = cells.buffers()
    return (
        np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset),
        np.frombuffer(chars or b"", np.uint8),
    )
