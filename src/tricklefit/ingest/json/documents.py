"""The shapes that JSON rows come in: one sample, a list of samples, a list for each field, or a sample a line."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import islice
from typing import Any

from tricklefit import limits
from tricklefit.batch import Parsed
from tricklefit.ingest.json import by_column
from tricklefit.ingest.json.by_row import RowCollector, check_lists, load, wrong_length
from tricklefit.ingest.json.matrices import read_row_list
from tricklefit.ingest.json.pieces import PIECE_BYTES, LongList, long_sample, outline


def read_json(body: bytes, rows: RowCollector) -> Parsed:
    if len(body) > PIECE_BYTES:
        document = outline(body)
        if isinstance(document, LongList):
            for piece in document.pieces():
                rows.add_samples(*load(*piece))
            return rows.parsed()
        if document and isinstance(x := document.get("x"), LongList) and x.has_rows:
            _add_long_lists(document, rows)
            return rows.parsed()
        if len(body) > limits.LINE_BYTES:
            raise long_sample()
    whole, finite = load(body)
    if type(whole) is list:
        rows.add_samples(whole, finite)
    elif type(whole) is dict and _has_rows(whole):
        rows.add_lists(check_lists(whole, "x"), finite)
    else:
        rows.add(whole, finite)
        return rows.parsed(single=type(whole) is dict)
    return rows.parsed()


def read_ndjson(body: bytes, rows: RowCollector) -> Parsed:
    for lines in numbered_lines(body):
        rows.add_lines(lines)
    return rows.parsed()


def numbered_lines(text: bytes, first: int = 1) -> Iterator[list[tuple[int, bytes]]]:
    """The lines that are not blank, with their numbers, a piece of the text at a time."""
    file = BytesIO(text)
    while lines := file.readlines(PIECE_BYTES):
        yield [(number, line) for number, line in enumerate(lines, first) if not line.isspace()]
        first += len(lines)


def _has_rows(document: dict[str, Any]) -> bool:
    x = document.get("x")
    return type(x) is list and (type(x[0]) in (list, dict) if x else document.get("y") == [])


def _add_long_lists(document: dict[str, Any], rows: RowCollector) -> None:
    """`x` is read a piece at a time, and the other lists follow in step."""
    x: LongList = document["x"]
    others = {
        name: iter(items) for name, items in document.items() if type(items) is LongList and name != "x"
    }
    for text, offset in x.pieces():
        features = read_row_list(text, rows.columns)
        values: Sequence[Any]
        values, finite = (range(len(features)), True) if features else load(text, offset)
        fields = document | {name: list(islice(items, len(values))) for name, items in others.items()}
        for name, items in fields.items():
            if name != "x" and (len(items) < len(values) if name in others else name != "weight"):
                raise wrong_length(name, "x", "fewer" if name in others else "a single value")
        if features:
            if rows.add_plain(by_column.read_lists(fields, rows.columns, rows.targets, features)):
                continue
            values, finite = load(text, offset)
        rows.add_lists(check_lists(fields | {"x": values}, "x"), finite)
    for name, items in others.items():
        if list(islice(items, 1)):
            raise wrong_length(name, "x", "more")
