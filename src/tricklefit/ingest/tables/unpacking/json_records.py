"""A JSON list of flat records, or a record on each line, as the rows of a table."""

import codecs
import json
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

from tricklefit import limits
from tricklefit.errors import Malformed, TooLarge, UnsupportedFormat

Record = dict[str, Any]


def rows(file: IO[bytes], most_bytes: int | None) -> Iterator[list[Any]]:
    """First the names. A key that a record lacks is a missing value, and a blank line is an empty row."""
    records = _records(file, most_bytes)
    names: Record = {}
    for record in records():
        names |= dict.fromkeys(record)
        if len(names) > limits.FEATURES:
            raise TooLarge(f"the records have more than {limits.FEATURES} different keys")
    yield list(names)
    for record in records():
        yield [_flat(record.get(name)) for name in names] if record else []


def _flat(value: Any) -> Any:
    """As text, a nested value takes a twentieth of the memory."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _records(file: IO[bytes], most_bytes: int | None) -> Callable[[], Iterable[Record]]:
    """Lines are read anew each time, since there may be more than fit in memory."""
    lines = filter(bytes.strip, iter(lambda: file.readline(limits.LINE_BYTES), b""))
    first, second = next(lines).removeprefix(codecs.BOM_UTF8).strip(), next(lines, b"").strip()
    if first.startswith(b"{") and first.endswith(b"}") and second.startswith(b"{"):
        return partial(_lines, file)
    if most_bytes and file.seek(0, os.SEEK_END) > most_bytes:
        raise TooLarge(
            f"a JSON list of records has at most {most_bytes // limits.MIB} MiB; write one record a line"
        )
    file.seek(0)
    text = file.read()
    # The parser lets no other thread run, and millions of lists would take it seconds.
    if most_bytes and text.count(b"[") > limits.LISTS_IN_RECORDS:
        raise TooLarge(f"JSON records hold at most {limits.LISTS_IN_RECORDS} lists; write one record a line")
    document = _loaded(text, None)
    if isinstance(document, dict):
        # An API's reply often holds the records under one of its keys.
        lists = [value for value in document.values() if _are_records(value)]
        is_flat = not any(isinstance(value, list | dict) for value in document.values())
        document = lists[0] if len(lists) == 1 else [document] if is_flat else None
    if not _are_records(document):
        raise _not_records()
    return lambda: document


def _lines(file: IO[bytes]) -> Iterator[Record]:
    file.seek(0)
    for number, line in enumerate(file, 1):
        if len(line) > limits.LINE_BYTES:
            raise TooLarge(f"a record is longer than {limits.LINE_BYTES} bytes").at(line=number)
        record = {} if line.isspace() else _loaded(line, number)
        if not isinstance(record, dict):
            raise _not_records().at(line=number)
        yield record


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and any(value) and all(isinstance(item, dict) for item in value)


def _loaded(text: bytes, line: int | None) -> Any:
    """Not by orjson, which refuses the NaN that Python writes for a missing number, and rounds long ids."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        reason, line = getattr(error, "msg", error), line or getattr(error, "lineno", None)
        raise Malformed(f"the file is not valid JSON: {reason}").at(line=line) from None


def _not_records() -> UnsupportedFormat:
    return UnsupportedFormat(
        'a table in JSON is a list or lines of flat records, such as {"age": 31, "y": 1}'
    )
