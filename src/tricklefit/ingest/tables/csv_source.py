"""CSV bodies. A clean one is parsed once, straight into numbers; any other is parsed as text and examined."""

import codecs
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tricklefit import limits
from tricklefit.errors import Invalid, Malformed, TooLarge
from tricklefit.ingest.tables.amounts import Decimal, decimal_mark, unit_of
from tricklefit.ingest.tables.cells import FLOAT, STRING, Budget, decoding, rows_where
from tricklefit.ingest.tables.csv_records import BLANKS, count_lines, lines_in, records_for
from tricklefit.ingest.tables.faults import Faults
from tricklefit.ingest.tables.layout import TAIL_BYTES, find_layout, footer_of
from tricklefit.ingest.tables.unpacking.formats import Unpacked, checked_utf8

# The library makes an array for each column of each block, so a wide table needs larger blocks.
_BLOCK_BYTES_A_COLUMN = 20 << 10
# Past this the body is refused even with `on_error=skip`, since each costs a call into Python.
_MOST_RAGGED_ROWS = 100_000


class CsvSource:
    def __init__(self, unpacked: Unpacked, expected: Sequence[str]) -> None:
        unpacked.file.seek(0)
        text = checked_utf8(unpacked.file.read())
        layout = find_layout(text, unpacked.options, expected)
        self.names = layout.names
        self.types = [STRING] * len(self.names)
        self.stated_decimal = unpacked.options.decimal
        self.layout = unpacked.described(layout.separator, layout.header_line)
        above = count_lines(text[: layout.data_start])
        self._first_line = unpacked.first_line + above
        footer = footer_of(text[max(layout.data_start, len(text) - TAIL_BYTES) :], layout, unpacked.options)
        self._lines_around = layout.lines_above + lines_in(footer)
        self._text, self._start = text[: len(text) - len(footer)], layout.data_start

        self._separator = layout.separator
        if layout.separator == BLANKS:
            self._text, self._start = records_for(BLANKS).squeezed(self._text[self._start :]), 0
            self._separator = " "
        self._records = records_for(self._separator)
        self._has_quotes = self._text.find(b'"', self._start) >= 0
        self._strays: list[int] = []
        if self._has_quotes and not self._records.quotes_pair_up(self._text):
            self._text, strays = self._records.mended(self._text[self._start :], len(self.names))
            self._start, self._strays = 0, [] if self._separator == "\t" else strays
        # Cells under no name at the end of a row must be empty, or the row's cells have shifted.
        named = max(place for place, name in enumerate(self.names) if name) + 1
        self._unnamed = list(range(named, len(self.names)))
        self._keep_gaps = self._has_only_rows = False

    @cached_property
    def decimal(self) -> Decimal | None:
        return self.stated_decimal or decimal_mark(self._text, self._separator, self._start)

    def lines_passed_over(self, rows: int) -> int:
        """The lines that are neither the header nor a part of one of the `rows` that were read."""
        if self._has_only_rows:
            return self._lines_around
        lines = (
            lines_in(self._text) - count_lines(self._text[: self._start])
            if len(self._text) > self._start
            else 0
        )
        if self._has_quotes and lines != rows:
            rows = sum(lines_in(record[0]) for record in self._rows())
        return self._lines_around + lines - rows

    def bare_rows(self, least_bytes: int) -> bytes | None:
        """The rows with `\\n` for a line end, if every comma parts two cells and every column has a name.

        None also if the first row has fewer than `least_bytes`.
        """
        if self._text.find(b"\n", self._start, self._start + least_bytes) >= 0:
            return None
        if self._separator != "," or self.stated_decimal == "," or self._has_quotes or self._unnamed:
            return None
        # A cell takes two bytes at least, and eight in each of two copies.
        if 8 * len(self._text) > limits.DECODED_BYTES or self._text.startswith(codecs.BOM_UTF8, self._start):
            return None
        text = self._text[self._start :]
        if b"\r" in text and b"\r" in (text := text.replace(b"\r\n", b"\n")):
            return None
        return text

    def read_typed(
        self, places: Sequence[int], numbers: Collection[int], key: int | None, missing: Collection[str]
    ) -> tuple[pa.Table, Faults]:
        """`key` is the column of labels or ids. Without one, predictions are matched to rows by their order,
        so a row of empty cells between others is kept."""
        self._keep_gaps = key is None
        self._check_size(places)
        with suppress(pa.ArrowInvalid):
            # An empty line that is kept shows as a gap in the key, which spares counting the lines if there is none.
            for skip_empty in (True,) if key is None else (False, True):
                table = self._parse(
                    pa.py_buffer(self._text)[self._start :],
                    places,
                    skip_empty=skip_empty,
                    column_types={str(place): FLOAT for place in numbers},
                    null_values=["", *missing],
                    # Between commas, a decimal comma is rare enough to be found the slow way.
                    decimal_point=(self.stated_decimal if self._separator == "," else self.decimal) or ".",
                )
                if self._is_clean(table, numbers, key, places[-1]):
                    self._has_only_rows = not skip_empty
                    return self._checked(table, places, self._faults(table.num_rows))
        return self.read(places)

    def _is_clean(self, table: pa.Table, numbers: Collection[int], key: int | None, last: int) -> bool:
        """Whether the parser dropped no character, met no blank row or second header, and read no text as NaN."""
        if self._text.startswith(codecs.BOM_UTF8, self._start):
            return False
        if not table.num_rows or self._records.is_blank(self._last_line()):
            return False
        # A blank row is blank in each column, so one column without gaps rules them out.
        if key is not None and _has_gaps(table[str(key)]):
            return False
        if key is None and len(self.names) == 1 and _has_gaps(table.column(0)):
            return False
        if not numbers:
            return not pc.any(pc.equal(table[str(last)], self.names[last])).as_py()
        # Every spelling of NaN and infinity has an n, and a search is cheaper than testing each value.
        if self._text.find(b"n", self._start) < 0 and self._text.find(b"N", self._start) < 0:
            return True
        chunks = [chunk for place in numbers for chunk in table[str(place)].chunks]
        return pc.all(pc.is_finite(pa.chunked_array(chunks, FLOAT))).as_py() is not False

    def read(self, places: Sequence[int]) -> tuple[pa.Table, Faults]:
        """Every cell as text. A row with the wrong number of cells is a fault, and all null."""
        ragged: dict[int, int] = {}

        def note_ragged(row: csv.InvalidRow) -> str:
            ragged[row.number - 1] = row.actual_columns
            return "skip" if len(ragged) <= _MOST_RAGGED_ROWS else "error"

        def refuse_ragged(row: int) -> NoReturn:
            fix = "fill in the missing cells, which may be empty"
            if ragged[row] > len(self.names):
                fix = f"a value with {self._separator!r} in it needs quotes"
            detail = f"the table has {len(self.names)} columns and this row {ragged[row]}; {fix}"
            raise Invalid(detail, code="ragged_row")

        self._check_size(places)
        # The library needs one record at least, and passes over empty lines.
        tidy = bytearray(b"\n")
        if self._records.may_have_blanks(self._text, self._start) or self._may_repeat_header:
            for record in self._rows():
                tidy += record[0]
        else:
            tidy += memoryview(self._text)[self._start :]
        with decoding("CSV"):
            try:
                table = self._parse(pa.py_buffer(tidy), places, on_ragged=note_ragged, null_values=[])
            except pa.ArrowInvalid:
                if len(ragged) > _MOST_RAGGED_ROWS:
                    faults = Faults(max(ragged) + 1, self.lines_of)
                    faults.add(np.array([min(ragged)]), None, refuse_ragged)
                    raise faults.refusal() from None
                self._refuse_long_row()
                raise
        faults = self._faults(table.num_rows + len(ragged))
        if ragged:
            Budget().spend(8 * (table.num_rows + len(ragged)) * table.num_columns)
            absent = np.zeros(table.num_rows + len(ragged), np.bool_)
            absent[list(ragged)] = True
            table = table.take(pa.array(np.cumsum(~absent) - 1, mask=absent))
            faults.add(np.flatnonzero(absent), None, refuse_ragged)
        return self._checked(table, places, faults)

    def _faults(self, rows: int) -> Faults:
        faults = Faults(rows, self.lines_of)
        if self._strays:
            ends = [record.end() for record in self._rows()]
            faults.add(np.unique(np.searchsorted(ends, self._strays, "right")), None, _refuse_stray_quote)
        return faults

    def _check_size(self, places: Sequence[int]) -> None:
        """An empty cell is one byte of text and eight of memory."""
        if 8 * len(self._text) > limits.DECODED_BYTES:
            Budget().spend(8 * (len(places) + len(self._unnamed)) * count_lines(self._text))

    def _refuse_long_row(self) -> None:
        for record in self._rows():
            if record.end() - record.start() > limits.LINE_BYTES:
                line = self._first_line + count_lines(self._text[self._start : record.start()])
                raise TooLarge(f"a row is longer than {limits.LINE_BYTES} bytes").at(line=line)

    def _parse(
        self,
        data: pa.Buffer,
        places: Sequence[int],
        on_ragged: Any = None,
        skip_empty: bool = True,
        **convert: Any,
    ) -> pa.Table:
        block = min(max(_BLOCK_BYTES_A_COLUMN * len(self.names), limits.MIB), limits.LINE_BYTES)
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                # Ragged rows are numbered only without threads. A row may be longer than a small block.
                use_threads=on_ragged is None and data.size > 2 * block,
                block_size=block if on_ragged is None else limits.LINE_BYTES,
                column_names=[str(place) for place in range(len(self.names))],
            ),
            csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=self._has_quotes,
                ignore_empty_lines=skip_empty,
                invalid_row_handler=on_ragged,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                default_column_type=STRING,
                include_columns=[str(place) for place in sorted({*places, *self._unnamed})],
                **convert,
            ),
        )

    def _checked(self, table: pa.Table, places: Sequence[int], faults: Faults) -> tuple[pa.Table, Faults]:
        for place in self._unnamed:
            cells = pc.utf8_trim_whitespace(table[str(place)])
            faults.add(rows_where(pc.not_equal(cells, "")), None, _refuse_unnamed)
        return table.select([str(place) for place in places]), faults

    def _last_line(self) -> bytes:
        return b"".join(
            self._text[max(self._start, len(self._text) - 4096) :].rstrip(b"\r\n").splitlines()[-1:]
        )

    @cached_property
    def _may_repeat_header(self) -> bool:
        """As files do that were joined end to end. Names that are numbers could as well be a row."""
        if len(self.names) < 2 or all(not name or unit_of(name) is not None for name in self.names):
            return False
        first = rb'(\xef\xbb\xbf)?"?%s"?%s' % (
            re.escape(self.names[0].encode()),
            re.escape(self._separator.encode()),
        )
        return bool(
            re.compile(first).match(self._text, self._start)
            or re.compile(b"\n" + first).search(self._text, self._start)
        )

    def _rows(self) -> Iterator[re.Match[bytes]]:
        gaps: list[re.Match[bytes]] = []
        separator, is_blank = self._separator.encode(), self._records.is_blank
        name = max(self.names, key=len).encode()
        for record in self._records.each(self._text, self._start):
            if not is_blank(record[0]):
                if self._may_repeat_header and name in record[0] and self._is_header(record[0]):
                    continue
                yield from gaps
                gaps.clear()
                yield record
            elif self._keep_gaps and record[0].count(separator) == len(self.names) - 1 > 0:
                gaps.append(record)

    def _is_header(self, record: bytes) -> bool:
        return self._records.cells(record.removeprefix(codecs.BOM_UTF8)) == self.names

    def lines_of(self, rows: Sequence[int]) -> list[int]:
        lines, line, counted_to, wanted = [], self._first_line, self._start, set(rows)
        for row, record in enumerate(self._rows()):
            if row in wanted:
                line += count_lines(self._text[counted_to : record.start()])
                counted_to = record.start()
                lines.append(line)
                if len(lines) == len(rows):
                    break
        return lines


def _has_gaps(cells: pa.ChunkedArray) -> bool:
    if cells.type == FLOAT:
        return bool(cells.null_count)
    return bool(pc.min(pc.binary_length(pc.ascii_trim_whitespace(cells))).as_py() == 0)


def _refuse_unnamed(_: int) -> NoReturn:
    raise Invalid("the row has a value beyond the last named column", code="ragged_row")


def _refuse_stray_quote(_: int) -> NoReturn:
    detail = 'a quote opens a cell and is not closed; write a quote within a quoted cell as ""'
    raise Malformed(detail, code="stray_quote")
