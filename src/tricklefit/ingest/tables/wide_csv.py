"""A short cut for a wide CSV of plain numbers. Its lines are read as JSON lists, in half the time of Arrow's parser.

It refuses nothing: for whatever is not plainly right it returns None, and the usual way then takes the table.
"""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np
import simdjson

from tricklefit import limits
from tricklefit.batch import Batch, Floats
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.ingest.number_matrix import attempt, matrix_of
from tricklefit.ingest.tables.csv_source import CsvSource

# Each line costs a few Python objects, which shorter ones do not make up for.
_SHORTEST_LINE_BYTES = 256
# The parser lets no other thread run meanwhile. A table with gaps also shows them before much time is lost.
_PIECE_BYTES = 256 << 10


def read_wide_csv(
    source: CsvSource, places: dict[str, int], columns: Columns, target: str | None
) -> Batch | None:
    """`places` has those of the features, and of the `target`. A column of classes must be the first or the last."""
    width, label = len(source.names), None if target is None else places[target]
    if columns.strings or columns.datetimes:
        return None
    if not (label is None or columns.regression or label in (0, width - 1)):
        return None
    if (text := source.bare_rows(_SHORTEST_LINE_BYTES)) is None:
        return None
    features = [places[name] for name in columns.numbers]
    return attempt(partial(_read, text, width, features, label, columns))


def _read(
    text: bytes, width: int, features: list[int], label: int | None, columns: Columns, parser: simdjson.Parser
) -> Batch:
    has_classes = label is not None and not columns.regression
    parts, cells = [], list[bytes]()
    for lines in _pieces(text):
        if has_classes:
            lines, classes = _cut_off(lines, first=label == 0)
            cells += classes
        parts.append(_numbers(parser, lines, width - has_classes))
    matrix = np.concatenate(parts)
    if has_classes and label == 0:
        features = [place - 1 for place in features]
    batch = columns.batch(
        matrix if features == list(range(matrix.shape[1])) else matrix.take(features, axis=1)
    )
    if has_classes:
        spellings = {cell: cell.removesuffix(b"\n").decode() for cell in set(cells)}
        if any(map(columns.is_no_label, spellings.values())):
            raise ValueError("a row has no label")
        Targets(columns).fill(batch, list(map(spellings.__getitem__, cells)))
    elif label is not None:
        Targets(columns).fill(batch, matrix[:, label].tolist())
    return batch


def _pieces(text: bytes) -> Iterator[list[bytes]]:
    file = io.BytesIO(text)
    while lines := file.readlines(_PIECE_BYTES):
        if len(lines[-1]) > limits.LINE_BYTES:
            raise ValueError("a row is too long")
        yield lines


def _cut_off(lines: list[bytes], *, first: bool) -> tuple[list[bytes], list[bytes]]:
    """The lines without their first or last cell, and those cells."""
    cut = [line.partition(b",")[::-1] if first else line.rpartition(b",") for line in lines]
    return [rest for rest, _, _ in cut], [cell for _, _, cell in cut]


def _numbers(parser: simdjson.Parser, lines: list[bytes], width: int) -> Floats:
    text = b"[[%s]]" % b"],[".join(lines)
    matrix = matrix_of(parser.parse(text), text, width)
    if len(matrix) != len(lines):
        raise ValueError("a cell holds brackets")
    if not matrix.all() and _has_minus_zero(text):
        raise ValueError("JSON takes -0 for an integer, which has no sign")
    return matrix


def _has_minus_zero(text: bytes) -> bool:
    chars = np.frombuffer(text, np.uint8)
    ends = (chars[2:] <= ord(",")) | (chars[2:] == ord("]"))
    return bool(((chars[:-2] == ord("-")) & (chars[1:-1] == ord("0")) & ends).any())
