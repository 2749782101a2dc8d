"""Short cuts for rows that are JSON lists, which make no Python object for a cell.

Like those in by_column.py, they refuse nothing: they return None for whatever is not plainly right.
"""

from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import simdjson

from tricklefit.batch import Batch, Floats
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.ingest.number_matrix import attempt, matrix_of
from tricklefit.ingest.tables.cells import STRING, Budget
from tricklefit.ingest.tables.strings import category_keys, offsets_and_chars

# Numbers that stand in for the other cells. Rows that hold one of these themselves are read the slow way.
_A_STRING, _A_NULL = -7_654_321, -7_654_322
_EXACT_INTEGERS = 2**53


def read_matrix(body: bytes, columns: Columns, targets: Targets | None) -> Batch | None:
    """A whole body whose `x` is rows of numbers, beside a list `y` if there are `targets`."""
    if columns.strings or columns.datetimes or not columns.takes_plain_lists:
        return None
    # A null would show only after the whole text is parsed. One letter is found far faster than a word.
    if (letter := body.find(b"n")) >= 0 and body.find(b"null", letter) >= 0:
        return None

    def read(document: Any) -> Batch | None:
        if sorted(document.keys()) != (["x", "y"] if targets else ["x"]):
            return None
        numbers = matrix_of(document["x"], body, len(columns.types), other_lists=int(bool(targets)))
        batch = columns.batch(numbers)
        if targets:
            if len(labels := document["y"].as_list()) != len(batch):
                return None
            targets.fill(batch, labels)
        return batch

    return attempt(lambda parser: read(parser.parse(body)))


def read_row_list(text: bytes, columns: Columns) -> Batch | None:
    """`[[...], ...]` with numbers, categories and nulls."""
    kinds = columns.types.values()
    if "text" in kinds or columns.datetimes or not columns.takes_plain_lists:
        return None
    if b"\\" in text or not text[1:64].lstrip().startswith(b"["):
        return None
    return attempt(lambda parser: _read_row_list(parser, text, columns))


def _read_row_list(parser: simdjson.Parser, text: bytes, columns: Columns) -> Batch:
    strings, frame = _take_out_strings(text)
    width = len(columns.types)
    if not columns.numbers and _is_all_strings(frame, rows := len(strings) // width, width):
        numbers = np.empty((rows, 0))
    else:
        numbers = _as_numbers(parser, frame, len(strings), width)
        if columns.strings:
            is_category = np.array([kind == "category" for kind in columns.types.values()])
            categories, numbers = (numbers.compress(kept, axis=1) for kept in (is_category, ~is_category))
        if len(strings) and (numbers == _A_STRING).any():
            raise ValueError("a number is given as a string")
        if not columns.strings:
            return columns.batch(numbers)
        if len(strings) < categories.size:
            strings = _spelled(categories.ravel(), strings)
    offsets, chars = offsets_and_chars(category_keys(strings, columns, _give_up, Budget()))
    return columns.batch(numbers, np.diff(offsets).reshape(len(numbers), -1), chars[offsets[0] : offsets[-1]])


def _take_out_strings(text: bytes) -> tuple[pa.Array, bytes]:
    """The strings of a text that has no escapes, and its frame: the text with `""` for each of them."""
    if b'"' not in text:
        return pa.array([], STRING), text
    quotes = np.flatnonzero(np.frombuffer(text, np.uint8) == ord('"'))
    if len(quotes) % 2:
        raise ValueError("a string does not end")
    quotes[::2] += 1
    bounds = np.concatenate(([0], quotes, [len(text)]), dtype=np.int32)
    parts = pa.Array.from_buffers(STRING, len(quotes) + 1, [None, pa.py_buffer(bounds), pa.py_buffer(text)])
    strings, around = (parts.take(np.arange(first, len(parts), 2)) for first in (1, 0))
    if offsets_and_chars(strings)[1].min(initial=ord(" ")) < ord(" "):
        raise ValueError("a string holds a control character")
    if not text.isascii():
        strings.validate(full=True)
    return strings, offsets_and_chars(around)[1].tobytes()


def _is_all_strings(frame: bytes, rows: int, width: int) -> bool:
    def listed(item: bytes, count: int) -> bytes:
        return b"[%s]" % b",".join([item] * count)

    return rows > 0 and frame.translate(None, b" \t\r\n") == listed(listed(b'""', width), rows)


def _as_numbers(parser: simdjson.Parser, frame: bytes, strings: int, width: int) -> Floats:
    """The frame's cells, with `_A_STRING` for each string and NaN for each null."""
    nulls = frame.count(b"null") if b"n" in frame else 0
    # The spaces keep a stand-in from joining a neighbour in a number that the text did not have.
    frame = frame.replace(b'""', b" %d " % _A_STRING) if strings else frame
    frame = frame.replace(b"null", b" %d " % _A_NULL) if nulls else frame
    cells = matrix_of(parser.parse(frame), frame, width)
    is_null = cells == _A_NULL
    if np.count_nonzero(cells == _A_STRING) != strings or np.count_nonzero(is_null) != nulls:
        raise ValueError("a number looks like a stand-in")
    return np.where(is_null, np.nan, cells) if nulls else cells


def _spelled(cells: Floats, strings: pa.Array) -> pa.Array:
    """Categories, of which some are not strings: integers get their digits, and nulls stay null."""
    is_string, is_null = cells == _A_STRING, np.isnan(cells)
    is_number = ~(is_string | is_null)
    numbers = cells[is_number]
    if not ((numbers == np.rint(numbers)) & (abs(numbers) < _EXACT_INTEGERS)).all():
        raise ValueError("a category is a number whose spelling a float does not keep")
    places = np.zeros(len(cells), np.intp)
    places[is_string], places[is_number] = np.arange(len(strings)), len(strings) + np.arange(len(numbers))
    spellings = pa.concat_arrays([strings, pa.array(numbers.astype(np.int64)).cast(STRING)])
    return spellings.take(pa.array(places, mask=is_null))


def _give_up(*_: object) -> NoReturn:
    raise ValueError("a category is at fault")
