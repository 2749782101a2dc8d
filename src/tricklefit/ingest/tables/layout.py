"""Where the table in a text begins and ends, and what separates its cells."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from tricklefit import limits
from tricklefit.errors import Invalid, Malformed, TooLarge
from tricklefit.ingest.dates.spellings import as_date
from tricklefit.ingest.tables.amounts import unit_of, value_of
from tricklefit.ingest.tables.binding import folded, numbered
from tricklefit.ingest.tables.csv_records import BLANKS, count_lines, records_for
from tricklefit.ingest.tables.header import ROWS_SEARCHED, find_header, fits, holds_units, is_comment
from tricklefit.schema import CsvOptions

# Where two do equally well, the first is less likely to be a part of the cells.
_SEPARATORS = ("\t", ";", ",", "|")
_UNSPLIT = re.compile(r".*[,;\t|].*|[-+.0-9?]+(\s+[-+.0-9?]+)+", re.DOTALL)
_CELLS_SAMPLED, _ROWS_FOR_A_WIDTH, _MOST_BLANK_ROWS = 20, 5, 1000
TAIL_BYTES = 16 << 10
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    """One for each cell of a row; empty for a column that is not to be used."""
    header_line: int
    """Counted from 1; 0 if there is no header."""
    data_start: int
    lines_above: int
    """Titles, blank lines and a row of units."""


@dataclass(frozen=True)
class _Record:
    cells: list[str]
    start: int
    end: int


def find_layout(text: bytes, options: CsvOptions, expected: Sequence[str]) -> Layout:
    """`expected` holds names that the header may have."""
    stated, start = options.separator, _start_of_line(text, options.header or 1)
    if stated not in (None, BLANKS) and (not stated.isascii() or stated in '"\r\n\0' or stated.isalnum()):
        raise Invalid(f"{stated!r} cannot separate cells", field="separator")
    wanted, samples = {folded(name) for name in expected}, {}
    for separator in [stated] if stated else (*_SEPARATORS, BLANKS):
        records = _records(text, separator, start)
        if not (first := list(islice(records, 1))):
            raise Malformed("the table is empty", code="empty_table")
        if options.rows_only and stated:
            return _layout(text, separator, first, 0)
        # The usual request has all the model's names in its first line.
        is_named = len(wanted) > 1 and wanted <= set(map(folded, first[0].cells)) and separator != BLANKS
        if options.header != 0 and (is_named or (stated and options.header)):
            # Uneven tabs may be there to align the columns.
            may_align = separator == "\t" and not stated
            first += islice(records, 2 * ROWS_SEARCHED if may_align else _ROWS_FOR_A_WIDTH)
            if not may_align or len({len(record.cells) for record in first}) == 1:
                return _layout(text, separator, first, 0)
        samples[separator] = first, records
    heads = {
        mark: first + list(islice(rest, 2 * ROWS_SEARCHED + 1 - len(first)))
        for mark, (first, rest) in samples.items()
    }
    separator = stated or _separator(heads, wanted)
    rows = [record.cells for record in heads[separator]]
    if options.header is not None:
        header = 0 if options.header else None
    else:
        header = find_header(rows, _usual_width(rows), expected)
    return _layout(text, separator, heads[separator], header)


def _separator(heads: dict[str, list[_Record]], wanted: set[str]) -> str:
    """The one that gives most rows the same width, and leaves no other separator within their cells."""
    tables = {mark: [record.cells for record in records] for mark, records in heads.items()}
    if all(len(first := tables[mark][0]) == 1 and folded(first[0]) in wanted for mark in _SEPARATORS) and (
        len(wanted) == 1 or all(as_date(" ".join(row).lower()) for row in tables["\t"][1:2])
    ):
        # One column, whose cells are not to be split.
        return min(",;", key=lambda mark: max(map(len, tables[mark])))

    def rank(mark: str) -> tuple[bool, float]:
        rows, width = tables[mark], _usual_width(tables[mark])
        is_named = len(wanted) > 1 and any(wanted <= set(map(folded, row)) for row in rows)
        even = [row for row in rows if len(row) == width > 1]
        clean = [row for row in even if not any(map(_is_unsplit, row[:_CELLS_SAMPLED]))]
        return is_named, (len(even) + len(clean)) / len(rows)

    ranks = {mark: rank(mark) for mark in _SEPARATORS}
    # Any words have blanks between them, so blanks count only if they give every row one width, or nothing else splits.
    widths = {len(row) for row in tables[BLANKS] if not is_comment(row)}
    if len(widths) == 1 or max(ranks.values()) < (False, 0.25):
        ranks[BLANKS] = rank(BLANKS)
    best = max(ranks, key=ranks.__getitem__)
    return best if ranks[best][1] else ","


def _is_unsplit(cell: str) -> bool:
    return bool(_UNSPLIT.fullmatch(cell)) and unit_of(cell) is None


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Lines of one cell are titles, unless there is little else."""
    widths = Counter(len(row) for row in rows)
    if widths[1] <= 0.8 * len(rows):
        del widths[1]
    return max(widths, key=lambda width: (widths[width], width))


def _layout(text: bytes, separator: str, records: list[_Record], header: int | None) -> Layout:
    rows = [record.cells for record in records[0 if header is None else header + 1 :]]
    if header is None:
        width = _usual_width(rows)
        titles = list(takewhile(lambda row: len(row) != width and (is_comment(row) or _is_note(row)), rows))
        first = records[len(titles)]
        names = [numbered(place) for place in range(width)]
        # A separator at the end of each row makes no column.
        while len(names) > 1 and not any(row[len(names) - 1 : width] != [""] for row in rows[len(titles) :]):
            names.pop()
        names += [""] * (width - len(names))
    else:
        first = records[header]
        names = _names(first.cells, rows, separator)
    if len(names) > 2 * limits.FEATURES:
        raise TooLarge(f"the table has {len(names)} columns; the limit is {2 * limits.FEATURES}")
    above = count_lines(text[: first.start])
    if header is None:
        return Layout(separator, names, 0, first.start, above)
    has_units = bool(rows) and holds_units(rows[0], rows[1:_ROWS_FOR_A_WIDTH])
    start = records[header + has_units].end
    return Layout(separator, names, above + 1, start, above + count_lines(text[first.end : start]))


def _names(names: list[str], rows: list[list[str]], separator: str) -> list[str]:
    if not any(names):
        raise Malformed("the table is empty", code="empty_table")
    width = _usual_width(rows) if rows else len(names)
    even = [row for row in rows if len(row) == width]
    # The header and the rows may differ in the empty cells at their ends.
    if not any(names[width:]) and all(fits(row, min(width, len(names))) for row in even[:1]):
        names = (names + [""] * width)[:width]
    elif (
        width == len(names) + 1
        and separator in (BLANKS, "\t")
        and len({row[0] for row in even}) == len(rows) > 2
    ):
        # R writes no name above the names of its rows.
        names = ["", *names]
    # A first column without a name is a data frame's index.
    last = max(place for place, name in enumerate(names) if name)
    return [name or (numbered(place) if 0 < place < last else "") for place, name in enumerate(names)]


def _start_of_line(text: bytes, line: int) -> int:
    ends = list(islice(re.compile(rb"\r\n?|\n").finditer(text, 0, limits.LINE_BYTES), line - 1))
    if len(ends) < line - 1:
        raise Invalid(f"the table has no line {line} to take the names from", field="header")
    return ends[-1].end() if ends else 0


def _records(text: bytes, separator: str, start: int) -> Iterator[_Record]:
    """The records near the start that are not blank."""
    records, blank = records_for(separator), 0
    for count, record in enumerate(records.each(text, start, limits.LINE_BYTES)):
        if record.end() == limits.LINE_BYTES:
            if count == blank:
                raise TooLarge(f"the header is longer than {limits.LINE_BYTES} bytes", line=1)
            return
        cells = records.cells(record[0])
        # Bare separators are a row where another separator is the right one.
        if any(cells):
            yield _Record(cells, record.start(), record.end())
        elif (blank := blank + 1) > _MOST_BLANK_ROWS:
            return


def footer_of(tail: bytes, layout: Layout, options: CsvOptions) -> bytes:
    """The end of the text that is a row of totals, notes below a blank line, or comments."""
    if options.rows_only:
        return b""
    lines, records = tail.splitlines(keepends=True), records_for(layout.separator)
    end, has_notes = len(lines), False
    # The first line may be only a part of one.
    for place in range(len(lines) - 1, max(0, len(lines) - ROWS_SEARCHED), -1):
        if len(layout.names) == 1 or lines[place].count(b'"') % 2:
            break
        row = records.cells(lines[place])
        if not any(row):
            end = place if has_notes else end
        elif len(row) < len(layout.names) and is_comment(row):
            end = place
        elif _is_note(row) and (len(row) == 1 or " " in row[0]):
            has_notes = True
        else:
            end = place if _is_total(row, map(records.cells, lines[:place])) else end
            break
    return b"".join(lines[end:])


def _is_note(row: Sequence[str]) -> bool:
    return bool(row[0]) and not any(row[1:]) and unit_of(row[0]) is None


def _is_total(row: list[str], rows_above: Iterable[list[str]]) -> bool:
    """It is called so, unlike the rows above it, and one of its numbers is as large as their sum."""
    words = [place for place, cell in enumerate(row) if _TOTAL.fullmatch(cell)]
    above = [other for other in rows_above if len(other) == len(row)] if words else []
    if not above or any(_TOTAL.fullmatch(other[words[0]]) for other in above):
        return False

    def size(cell: str) -> float:
        unit = unit_of(cell) or ""
        return abs(value_of(cell, ".", unit) or value_of(cell, ",", unit) or 0)

    return any(size(cell) > 0.99 * sum(size(other[at]) for other in above) > 0 for at, cell in enumerate(row))
