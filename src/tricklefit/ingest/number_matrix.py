"""JSON lists of numbers as a matrix, by way of simdjson, which makes no Python object for a cell."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import simdjson

from tricklefit.batch import Floats
from tricklefit.errors import Invalid

Result = TypeVar("Result")

NOT_PLAIN = (ValueError, TypeError, AttributeError, LookupError, RuntimeError, OverflowError, Invalid)
"""What a short cut may raise for input that it does not take."""
# A parser keeps its buffers. Fresh ones would double its time.
_SPARE_PARSERS: deque[simdjson.Parser] = deque(maxlen=2)


def attempt(read: Callable[[simdjson.Parser], Result]) -> Result | None:
    """Lends a parser to a short cut. None if that does not take its input."""
    try:
        parser = _SPARE_PARSERS.pop()
    except IndexError:
        parser = simdjson.Parser()
    result = None
    with suppress(*NOT_PLAIN):
        result = read(parser)
    _SPARE_PARSERS.append(parser)
    return result


def matrix_of(rows: Any, text: bytes, width: int, other_lists: int = 0) -> Floats:
    """`rows` is a list that was parsed from `text`, which holds so many flat lists beside it."""
    # The buffer flattens whatever it is given, so the rows' lengths and depth are checked apart.
    numbers = np.frombuffer(rows.as_buffer(of_type="d"))
    count = len(numbers) // width
    lists = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("["))
    if lists != count + 1 + other_lists or list(map(len, rows)) != [width] * count:
        raise ValueError("the rows are not flat lists of one length")
    return numbers.reshape(count, width)
