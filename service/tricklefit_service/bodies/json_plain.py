"""Short cuts for JSON that is plainly right, which work a column at a time.

They return None for anything else. That goes to json_rows.py, which takes it row by row and names the fault.
"""

import threading
from array import array
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import simdjson

from tricklefit import limits
from tricklefit.batch import NO_CHARS, Batch, Floats, Parsed
from tricklefit.columns import Columns, Targets, prediction_id
from tricklefit.errors import Invalid
from tricklefit_service.bodies.json_rows import check_size

# A parser keeps buffers several times the size of its largest document.
_LARGEST_FOR_A_KEPT_PARSER = 16 << 20
_NOT_PLAIN = (ValueError, TypeError, LookupError, RuntimeError, Invalid)
_NUMBER_TYPES = {float, int, bool, type(None)}


class _Parsers(threading.local):
    def __init__(self) -> None:
        self.parser = simdjson.Parser()


_PARSERS = _Parsers()


def read_matrix(body: bytes, columns: Columns, *, labelled: bool) -> Parsed | None:
    """`{"x": [[numbers], ...], "y": [...]}`, without making a Python float of any feature."""
    parser = _PARSERS.parser if len(body) <= _LARGEST_FOR_A_KEPT_PARSER else simdjson.Parser()
    try:
        return _matrix(parser.parse(body), body, columns, labelled)
    except _NOT_PLAIN:
        return None


def read_lines(lines: Sequence[bytes], columns: Columns, *, labelled: bool) -> Parsed | None:
    try:
        if max(map(len, lines)) > limits.LINE_BYTES:
            return None
        return read_samples(list(map(orjson.loads, lines)), columns, labelled=labelled)
    except _NOT_PLAIN:
        return None


def read_samples(samples: list[Any], columns: Columns, *, labelled: bool) -> Parsed | None:
    """Objects that all have `x` and `y`, or else `x` and perhaps `id`. Their numbers are known to be finite."""
    try:
        names = _plain_fields(samples[0], labelled)
        if set(map(len, samples)) != {len(names)}:
            return None
        return _lists({name: list(map(itemgetter(name), samples)) for name in names}, columns)
    except _NOT_PLAIN:
        return None


def read_lists(document: dict[str, Any], columns: Columns, *, labelled: bool) -> Parsed | None:
    """The same as one object with a list for each field."""
    try:
        lists = {name: document[name] for name in _plain_fields(document, labelled)}
        shapes = {(type(values), len(values)) for values in lists.values()}
        return _lists(lists, columns) if len(lists) == len(document) and len(shapes) == 1 else None
    except _NOT_PLAIN:
        return None


def _plain_fields(sample: Any, labelled: bool) -> tuple[str, ...]:
    return ("x", "y") if labelled else ("x", "id") if "id" in sample else ("x",)


def _matrix(document: Any, body: bytes, columns: Columns, labelled: bool) -> Parsed | None:
    if not isinstance(document, simdjson.Object) or sorted(document.keys()) != ["x", "y"][: 1 + labelled]:
        return None
    x, width = document["x"], len(columns.numbers)
    if not isinstance(x, simdjson.Array):
        return None
    # The buffer flattens whatever it is given, so the rows' lengths and depth are checked apart.
    numbers = np.frombuffer(x.as_buffer(of_type="d"))
    rows = len(numbers) // width
    brackets = np.count_nonzero(np.frombuffer(body, np.uint8) == ord("["))
    if brackets != rows + 1 + labelled or list(map(len, x)) != [width] * rows:  # type: ignore[arg-type]
        return None
    batch = Batch(_marked(numbers.reshape(rows, width), columns), np.empty((rows, 0), np.int32), NO_CHARS)
    if labelled:
        y = document["y"]
        if not isinstance(y, simdjson.Array) or len(y) != rows:
            return None
        Targets(columns).fill(batch, y.as_list())
    return Parsed(batch)


def _lists(lists: dict[str, list[Any]], columns: Columns) -> Parsed | None:
    rows, types = lists["x"], columns.types
    check_size(len(rows), columns)
    shapes = set(map(type, rows))
    if shapes == {dict} and types.keys() >= set(chain.from_iterable(rows)):
        values = [row.get(name) for row in rows for name in types]
    elif shapes == {list} and set(map(len, rows)) == {len(types)}:
        values = list(chain.from_iterable(rows))
    else:
        return None

    lengths, chars = np.empty((len(rows), 0), np.int32), NO_CHARS
    if columns.strings:
        values, cells = _set_strings_apart(values, columns)
        lengths = np.fromiter(map(len, cells), np.int32, len(cells)).reshape(len(rows), -1)
        chars = np.frombuffer(b"".join(cells), np.uint8)
    numbers = _floats(values).reshape(len(rows), len(columns.numbers))
    parsed = Parsed(Batch(_marked(numbers, columns), lengths, chars))
    if "y" in lists:
        Targets(columns).fill(parsed.batch, lists["y"])
    if "id" in lists:
        parsed.ids = list(map(prediction_id, lists["id"]))
    return parsed


def _set_strings_apart(values: list[Any], columns: Columns) -> tuple[list[Any], list[bytes]]:
    """The numbers, and the cells of the categories and texts, each in the order of the rows."""
    numbers, cells = [], []
    for place, kind in enumerate(columns.types.values()):
        column = values[place :: len(columns.types)]
        if kind == "number":
            numbers.append(column)
        elif kind == "text":
            cells.append(list(map(columns.text, column)))
        else:
            distinct = {value: columns.category(value) for value in set(column)}
            cells.append(list(map(distinct.__getitem__, column)))
    return list(chain(*zip(*numbers, strict=True))), list(chain(*zip(*cells, strict=True)))


def _floats(values: list[Any]) -> Floats:
    try:
        return np.frombuffer(array("d", values))
    except TypeError:
        # NumPy takes None as NaN, but would take text too.
        if not set(map(type, values)) <= _NUMBER_TYPES:
            raise
        return np.array(values, np.float64)


def _marked(numbers: Floats, columns: Columns) -> Floats:
    if not columns.missing_numbers:
        return numbers
    return np.where(np.isin(numbers, list(columns.missing_numbers)), np.nan, numbers)
