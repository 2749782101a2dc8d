"""Predictions written as CSV or as JSON lines."""

import json
import re
import sys
from typing import Any

import orjson

from tricklefit.cli.terminal import harmless
from tricklefit.replies import Prediction
from tricklefit.replies.predictions import PER_ROW

# A sign or @ starts a formula too, but one that is harmless without a call or a link. So -1 stays -1.
_FORMULA = re.compile(r"\s*(=.|[-+@].*[(|!])", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[",\n]')
_PLAIN_WORDS = re.compile(r"[\w .:/+-]*")


def inert(text: str) -> str:
    """Text that a spreadsheet will show rather than run."""
    return f"'{text}" if _FORMULA.match(text) else text


def _per_row(reply: Prediction, ids: list[str] | None) -> dict[str, list[Any]]:
    fields = {name: values for name in PER_ROW if (values := getattr(reply, name)) is not None}
    fields |= reply.model_dump(include=fields.keys() & {"top", "explanation"}, exclude_none=True)
    return fields if ids is None else {"id": ids, **fields}


def _write(content: bytes | bytearray) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def write_json_lines(reply: Prediction, ids: list[str] | None) -> None:
    columns, lines, to_terminal = _per_row(reply, ids), bytearray(), sys.stdout.isatty()
    for values in zip(*columns.values(), strict=True):
        row = dict(zip(columns, values, strict=False))
        # Unlike orjson, the standard library escapes every character that a terminal would act on.
        lines += json.dumps(row).encode() if to_terminal else orjson.dumps(row)
        lines += b"\n"
    _write(lines)


class CsvWriter:
    """Formats a column at a time. The csv module takes five times as long, mostly to write floats."""

    def __init__(self, top_k: int | None) -> None:
        self._top_k = top_k
        self._header: list[str] = []
        self._to_terminal = sys.stdout.isatty()

    def write(self, reply: Prediction, ids: list[str] | None) -> None:
        columns = _per_row(reply, ids)
        if self._top_k:
            columns |= _ranks(columns.pop("top", [[]] * len(reply.y)), self._top_k, "probability" in columns)
        if (intervals := columns.pop("interval", None)) is not None:
            columns |= {"low": [pair[0] for pair in intervals], "high": [pair[1] for pair in intervals]}
        self.write_columns(columns)

    def write_columns(self, columns: dict[str, list[Any]]) -> None:
        if not self._header:
            self._header = list(columns)
            _write(f"{','.join(self._header)}\n".encode())
        if columns["y"]:
            absent = [None] * len(columns["y"])
            cells = [self._cells(columns.get(name, absent)) for name in self._header]
            _write(b"\n".join(map(b",".join, zip(*cells, strict=True))) + b"\n")

    def _cells(self, values: list[Any]) -> list[bytes]:
        kinds = set(map(type, values))
        if kinds <= {float, int, bool, type(None)}:
            return orjson.dumps(values)[1:-1].replace(b"null", b"").split(b",")
        if kinds == {str} and _PLAIN_WORDS.fullmatch("".join(set(values))):
            return list(map(str.encode, values))
        return [self._cell(value).encode() for value in values]

    def _cell(self, value: Any) -> str:
        if value is None:
            return ""
        text = value if isinstance(value, str) else orjson.dumps(value).decode()
        # Some readers end a row at a carriage return even within quotes.
        text = inert(text).replace("\r\n", "\n").replace("\r", "\n")
        if self._to_terminal:
            text = harmless(text)
        return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text


def _ranks(tops: list[list[dict[str, Any]]], count: int, probabilities: bool) -> dict[str, list[Any]]:
    return {
        f"{field}{rank + 1}": [top[rank][field] if rank < len(top) else None for top in tops]
        for rank in range(count)
        for field in ("y", "probability" if probabilities else "score")
    }
