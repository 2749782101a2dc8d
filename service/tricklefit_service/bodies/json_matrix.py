"""A short cut for `{"x": [[numbers], ...], "y": [...]}`, which makes no Python float of any feature.

It takes only what is plainly right. Anything else goes to json_rows.py, which names the fault.
"""

import threading

import numpy as np
import simdjson

from tricklefit.batch import NO_CHARS, Batch
from tricklefit.columns import Columns, Targets
from tricklefit.errors import Invalid

# A parser keeps buffers several times the size of its largest document.
_LARGEST_FOR_A_KEPT_PARSER = 4 << 20


class _Parsers(threading.local):
    def __init__(self) -> None:
        self.parser = simdjson.Parser()


_PARSERS = _Parsers()


def read_matrix(body: bytes, columns: Columns, *, labelled: bool) -> Batch | None:
    parser = _PARSERS.parser if len(body) <= _LARGEST_FOR_A_KEPT_PARSER else simdjson.Parser()
    try:
        return _read(parser.parse(body), body, columns, labelled)
    except (ValueError, TypeError, RuntimeError, Invalid):
        return None


def _read(document: object, body: bytes, columns: Columns, labelled: bool) -> Batch | None:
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
    numbers = numbers.reshape(rows, width)
    if columns.missing_numbers:
        numbers = np.where(np.isin(numbers, list(columns.missing_numbers)), np.nan, numbers)
    batch = Batch(numbers, np.empty((rows, 0), np.int32), NO_CHARS)
    if not labelled:
        return batch

    y, targets = document["y"], Targets(columns)
    if not isinstance(y, simdjson.Array) or len(y) != rows:
        return None
    if columns.regression and not columns.missing_numbers:
        batch.targets = np.frombuffer(y.as_buffer(of_type="d"))
    else:
        labels = y.as_list()
        codes = {label: targets.code(label) for label in dict.fromkeys(labels)}
        batch.targets = np.fromiter(map(codes.__getitem__, labels), np.float64, rows)
        batch.labels = targets.labels
    return batch
