"""CSV and NDJSON files. They are only cut here; the service parses the pieces."""

import codecs
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from tricklefit import limits, media
from tricklefit.cli.files.pieces import Piece
from tricklefit.cli.files.shuffle import shuffled
from tricklefit.client import Body
from tricklefit.schema import CsvOptions
from tricklefit.tables.layout import find_layout
from tricklefit.tables.records import Records, as_utf8, count_lines


class TextFile:
    """NDJSON, and the base of CSV: lines, with a header that is repeated in every piece."""

    media_type = media.NDJSON

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size = file, size
        self._header, self._start, self._first_line = b"", 0, 1
        self.options: dict[str, Any] = {}

    def pieces(self, size: int, most_rows: int | None = None) -> Iterator[Piece]:
        """At least one, even if it is only the header."""
        line, sent = self._first_line, False
        for text, done in self._blocks(size, most_rows):
            if self._has_rows(text):
                sent = True
                yield self._piece(text, done, partial(self._locate, line))
            line += count_lines(text)
        if not sent:
            yield self._piece(b"", 1, partial(self._locate, line))

    def _blocks(self, size: int, most_rows: int | None) -> Iterator[tuple[bytes, float]]:
        at = self._start
        while at < self._size and (text := self._block(at, size, most_rows)):
            at += len(text)
            yield text, min(1, at / self._size)

    def _block(self, at: int, size: int, most_rows: int | None) -> bytes:
        self._file.seek(at)
        text = self._file.read(size)
        if most_rows and count_lines(text) >= most_rows:
            chars = np.frombuffer(text, np.uint8)
            text = text[: np.flatnonzero((chars == ord("\n")) | (chars == ord("\r")))[most_rows - 1]]
        while at + len(text) < self._size:
            if whole := self._whole_length(text):
                return text[:whole]
            self._file.seek(at + len(text))
            if len(text) > limits.LINE_BYTES or not (more := self._file.read(len(text) + 1)):
                # A row that never ends is sent as it is, and the service says what is wrong with it.
                return text[: text.rfind(b"\n") + 1 or None]
            text += more
        return text

    def _whole_length(self, text: bytes) -> int:
        return text.rfind(b"\n") + 1

    def _has_rows(self, text: bytes) -> bool:
        return not text.isspace()

    def _piece(self, text: bytes, done: float, locate: Any) -> Piece:
        return Piece(Body(self._header + text, self.media_type, self.options), done, locate)

    def _locate(self, first_line: int, where: dict[str, Any]) -> dict[str, int]:
        if "line" not in where:
            return {}
        return {"line": first_line + where["line"] - 1 - count_lines(self._header)}


class CsvFile(TextFile):
    media_type = media.CSV

    def __init__(self, file: IO[bytes], size: int, options: CsvOptions, expected: list[str]) -> None:
        super().__init__(file, size)
        head = file.read(limits.LINE_BYTES)
        mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        layout = find_layout(head[mark:], options.separator, expected)
        self._start = mark + layout.data_start
        as_utf8(head[: self._start], None)
        self._header = head[mark + layout.header_start : self._start].rstrip(b"\r\n") + b"\r\n"
        self._first_line = 1 + count_lines(head[: self._start])
        self._records = Records(layout.separator)
        self.options = {"separator": layout.separator, "decimal": options.decimal}

    def shuffled_pieces(self, size: int) -> Iterator[Piece]:
        for part, done in shuffled(self._numbered_records(size), self._size, size):
            text = b"".join(part["record"].to_pylist())
            yield self._piece(text, done, partial(self._locate_shuffled, text, part["line"].to_numpy()))

    def _numbered_records(self, size: int) -> Iterator[pa.Table]:
        line = self._first_line
        for text, _ in self._blocks(size, None):
            records = self._records.split(text)
            spans = list(map(count_lines, records)) if b'"' in text else [1] * len(records)
            lines = line + np.cumsum([0, *spans])[:-1]
            line += count_lines(text)
            if not text.endswith((b"\n", b"\r")):
                records[-1] += b"\n"
            table = pa.table({"record": pa.array(records, pa.large_binary()), "line": lines})
            yield table.filter([not blank for blank in map(self._records.is_blank, records)])

    def _locate_shuffled(self, text: bytes, lines: Any, where: dict[str, Any]) -> dict[str, int]:
        if "line" in where:
            ahead = where["line"] - 1 - count_lines(self._header)
            for first_line, record in zip(lines.tolist(), self._records.each(text), strict=False):
                if ahead < count_lines(record[0]):
                    return {"line": first_line + ahead}
                ahead -= count_lines(record[0])
        return {}

    def _whole_length(self, text: bytes) -> int:
        """Never ends on a blank row, which the service would take for the padding at the end of a file."""
        end = self._records.whole_length(text)
        while end:
            start = _line_start(text, end)
            if not self._records.is_blank(text[start:end]):
                break
            end = start
        return end

    def _has_rows(self, text: bytes) -> bool:
        return not all(self._records.is_blank(record[0]) for record in self._records.each(text))


def _line_start(text: bytes, end: int) -> int:
    end -= 2 if text.endswith(b"\r\n", 0, end) else 1
    after_newline = text.rfind(b"\n", 0, end) + 1
    return max(after_newline, text.rfind(b"\r", after_newline, end) + 1)
