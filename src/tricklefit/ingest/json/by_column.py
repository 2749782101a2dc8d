"""Short cuts for JSON that is plainly right, which work a column at a time.

They refuse nothing: for anything else they return None, and by_row.py then takes it or names the fault.
"""

from array import array
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from tricklefit.batch import NO_CHARS, Batch, Floats, Parsed
from tricklefit.ingest.columns import Columns, Targets, floats_of, prediction_id
from tricklefit.ingest.dates.iso import plain_seconds
from tricklefit.ingest.number_matrix import NOT_PLAIN
from tricklefit.ingest.tables.cells import without
from tricklefit.ingest.tables.strings import ROWS_WORTH_ARROW, read_string_lists

Fields = dict[str, Sequence[Any]]

_NUMBER_TYPES = {float, int, bool, type(None)}
_NO_LENGTHS = np.empty((1, 0), np.int32)


def read_samples(samples: Sequence[Any], columns: Columns, targets: Targets | None) -> Parsed | None:
    """Objects that all have the same fields."""
    if len(samples) == 1 and (parsed := _read_lone_sample(samples[0], columns, targets)):
        return parsed
    try:
        if len(set(map(len, samples))) != 1:
            return None
        fields: Fields = {name: list(map(itemgetter(name), samples)) for name in dict.keys(samples[0])}
    except NOT_PLAIN:
        return None
    return read_lists(fields, columns, targets)


def read_lists(
    fields: Fields, columns: Columns, targets: Targets | None, features: Batch | None = None
) -> Parsed | None:
    """Equally long lists `x` and `y`, or else `x` and perhaps `id`. The numbers in `x` are known to be finite."""
    if fields.keys() not in (({"x", "y"},) if targets else ({"x"}, {"x", "id"})):
        return None
    try:
        parsed = Parsed(features or _features(fields["x"], columns))
        if targets:
            targets.fill(parsed.batch, fields["y"])
        elif "id" in fields:
            parsed.ids = list(map(prediction_id, fields["id"]))
    except NOT_PLAIN:
        return None
    return parsed


def plain_numbers(x: Any, columns: Columns) -> "array[float] | None":
    """One row's values, if the model takes only numbers and the row has one for each feature."""
    if not columns.takes_numbers_as_given:
        return None
    try:
        if type(x) is list and len(x) == len(columns.numbers) and columns.takes_plain_lists:
            return array("d", x)
        if type(x) is dict and len(x) == len(columns.numbers):
            return array("d", [x[name] for name in columns.numbers])
    except NOT_PLAIN:
        pass
    return None


def batch_of_one(numbers: "array[float]", columns: Columns) -> Batch:
    """For what `plain_numbers` gave."""
    return Batch(
        np.ndarray((1, len(numbers)), np.float64, numbers), _NO_LENGTHS, NO_CHARS, layout=columns.layout
    )


def is_sparse(values_a_row: float, columns: Columns) -> bool:
    return 16 * (values_a_row + 1) < len(columns.types)


def _read_lone_sample(sample: Any, columns: Columns, targets: Targets | None) -> Parsed | None:
    """For one row, making a list for each field would be most of the work."""
    try:
        if len(sample) != (2 if targets else 1) or not (numbers := plain_numbers(sample["x"], columns)):
            return None
        batch = batch_of_one(numbers, columns)
        if targets:
            batch.targets, batch.labels = np.array([float(targets.code(sample["y"]))]), targets.labels
    except NOT_PLAIN:
        return None
    return Parsed(batch)


def _features(rows: Sequence[Any], columns: Columns) -> Batch:
    types, shapes = columns.types, set(map(type, rows))
    if shapes == {dict} and is_sparse(sum(map(len, rows)) / len(rows), columns):
        raise ValueError("most cells are absent, so row by row is quicker")
    if shapes == {dict} and types.keys() >= set(chain.from_iterable(rows)) - columns.dropped:
        values = [row.get(name) for row in rows for name in types]
    elif shapes == {list} and set(map(len, rows)) == {len(types)} and columns.takes_plain_lists:
        values = list(chain.from_iterable(rows))
    else:
        raise ValueError("a row has other features than the model")

    lengths, chars = None, NO_CHARS
    dates = {}
    if columns.strings or columns.datetimes:
        by_name = {name: values[place :: len(types)] for place, name in enumerate(types)}
        for name in columns.datetimes:
            dates[name], by_name[name] = _seconds(by_name[name], columns), [0] * len(rows)
        values = list(chain(*zip(*map(by_name.pop, columns.numbers), strict=True)))
        if by_name:
            lengths, chars = read_string_lists(by_name, len(rows), columns)
    batch = columns.batch(_floats(values).reshape(len(rows), len(columns.numbers)), lengths, chars)
    for name, seconds in dates.items():
        batch.numbers[:, columns.places[name]] = seconds
    return batch


def _seconds(values: list[Any], columns: Columns) -> Floats:
    if len(values) >= ROWS_WORTH_ARROW:
        texts = pa.chunked_array([pa.array(values, pa.string())])
        if (seconds := plain_seconds(without(texts, columns.missing_keys))) is not None:
            return seconds
    return np.fromiter(map(columns.datetime, values), np.float64, len(values))


def _floats(values: list[Any]) -> Floats:
    try:
        return floats_of(values)
    except TypeError:
        # NumPy takes None as NaN, but would take text too.
        if not set(map(type, values)) <= _NUMBER_TYPES:
            raise
        return np.array(values, np.float64)
