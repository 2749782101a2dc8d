"""Predictions written as CSV or as JSON lines."""

import csv
import io
import json
import re
import sys
from typing import Any

from tricklefit.cli.terminal import harmless
from tricklefit.replies import Prediction

# A sign or @ starts a formula too, but one that is harmless without a call or a link. So -1 stays -1.
_FORMULA = re.compile(r"\s*(=.|[-+@].*[(|!])", re.DOTALL)


def inert(text: str) -> str:
    """Text that a spreadsheet will show rather than run."""
    return f"'{text}" if _FORMULA.match(text) else text


def _per_row(reply: Prediction, ids: list[str] | None) -> dict[str, list[Any]]:
    fields = reply.model_dump(exclude={"position", "classes", "ignored_columns"})
    return {name: values for name, values in {"id": ids, **fields}.items() if values is not None}


def write_json_lines(reply: Prediction, ids: list[str] | None) -> None:
    columns = _per_row(reply, ids)
    rows = zip(*columns.values(), strict=True)
    sys.stdout.write("".join(f"{json.dumps(dict(zip(columns, row, strict=True)))}\n" for row in rows))


class CsvWriter:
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
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        if not self._header:
            self._header = list(columns)
            writer.writerow(self._header)
        absent = [None] * len(reply.y)
        writer.writerows(zip(*(self._cells(columns.get(name, absent)) for name in self._header), strict=True))
        sys.stdout.buffer.write(out.getvalue().encode())
        sys.stdout.buffer.flush()

    def _cells(self, values: list[Any]) -> list[Any]:
        if set(map(type, values)) <= {float, int, type(None)}:
            return values
        return [self._cell(value) for value in values]

    def _cell(self, value: Any) -> Any:
        if isinstance(value, dict | list | bool):
            value = json.dumps(value, ensure_ascii=False)
        if not isinstance(value, str):
            return value
        # The csv module would leave a lone carriage return unquoted, and it would end the row.
        value = inert(value).replace("\r\n", "\n").replace("\r", "\n")
        return harmless(value) if self._to_terminal else value


def _ranks(tops: list[list[dict[str, Any]]], count: int, probabilities: bool) -> dict[str, list[Any]]:
    return {
        f"{field}{rank + 1}": [top[rank][field] if rank < len(top) else None for top in tops]
        for rank in range(count)
        for field in ("y", "probability" if probabilities else "score")
    }
