"""Which of a table's first rows, if any, holds the names of its columns.

A header differs from the rows below it: it has words above numbers, and none of its cells comes again. Each
column votes on that.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import median_high

from tricklefit.ingest.dates.spellings import as_date
from tricklefit.ingest.tables.amounts import unit_of, value_of
from tricklefit.ingest.tables.binding import NUMBERED, folded
from tricklefit.ingest.tables.markers import MARKERS

Row = Sequence[str]

ROWS_SEARCHED = 50
_COLUMNS_SAMPLED, _ROWS_FOR_A_RANGE = 40, 8
# A word above numbers outweighs a few names that are numbers themselves.
_STRONG_VOTE = 4
_DATE_OR_TIME = re.compile(r"[0-9]+[-/.:][0-9]+([-/.: ].*)?")
_COMMENT = ("#", "%", "//")


def is_comment(row: Row) -> bool:
    return row[0].startswith(_COMMENT)


def fits(row: Row, width: int) -> bool:
    """But for empty cells at its end."""
    return len(row) >= width and not any(row[width:])


def find_header(rows: Sequence[Row], width: int, expected: Collection[str]) -> int | None:
    """`rows` are not blank, and most have `width` cells. `expected` holds names that the header may have."""
    wanted = {folded(name) for name in expected}
    words = {name for name in wanted if _kind(name) == "word"}
    hits = [len(words.intersection(map(folded, row))) for row in rows[:ROWS_SEARCHED]]
    if max(hits) > 1:
        return hits.index(max(hits))

    table = [row for row in rows if len(row) == width]
    used = max((place + 1 for row in table for place, cell in enumerate(row) if cell), default=width)
    filled = {place: sum(map(bool, row)) for place, row in enumerate(rows) if fits(row, used)}
    # A title has fewer cells filled than the header, so only a row that is fuller than all above it can be one.
    most = median_high(filled.values() or [0]) / 2
    candidates: list[int] = []
    for place, count in filled.items():
        if place < ROWS_SEARCHED and (count > most or (not candidates and width == 2 and not rows[place][0])):
            most = count
            candidates.append(place)
    if not candidates:
        return 0
    votes = {
        place: _votes(rows[place][:used], [row for row in rows[place + 1 :] if len(row) == width], wanted)
        for place in candidates
    }
    best = max(votes, key=votes.__getitem__)
    is_words = all(_kind(cell) == "word" for cell in rows[best])
    if votes[best] >= (_STRONG_VOTE if any(map(NUMBERED.fullmatch, wanted)) else 0 if is_words else 1):
        return best
    # Names that do not match the rows in number are still a header, and the rows are then at fault.
    above = min(filled) - 1
    if above >= 0 and sum(map(bool, rows[above])) > 1 and not is_comment(rows[above]):
        return above if all(_kind(cell) == "word" for cell in rows[above]) else None
    return None


def holds_units(row: Row, below: Sequence[Row]) -> bool:
    """For the row under the header: it has no number, but different words above the columns of numbers."""
    below = [other for other in below if len(other) == len(row)]
    if len(below) < 2 or any(_kind(cell) != "word" for cell in row[:_COLUMNS_SAMPLED]):
        return False
    places = [
        at
        for at in range(len(row))[:_COLUMNS_SAMPLED]
        if all(_kind(other[at] or "0") != "word" for other in below) and any(other[at] for other in below)
    ]
    return len({row[at] for at in places} - {"", *MARKERS}) > 1


def _kind(cell: str) -> str:
    if (unit := unit_of(cell)) is not None:
        return f"number {unit}"
    return "date" if _DATE_OR_TIME.fullmatch(cell) or as_date(cell.lower()) else "word"


def _votes(row: Row, below: Sequence[Row], wanted: Collection[str]) -> int:
    """Above zero if the row is more like a header than like the rows below it."""
    if all(_kind(cell) == "word" for cell in row[:_COLUMNS_SAMPLED]):
        # Files that were joined repeat their header.
        below = [other for other in below if other[: len(row)] != row]
    counts = _is_counting(row) and not any(map(_is_counting, below))
    votes = 0
    for place in {*range(len(row))[: _COLUMNS_SAMPLED // 2], *range(len(row))[-_COLUMNS_SAMPLED // 2 :]}:
        cell, values = row[place], [other[place] for other in below if other[place] not in MARKERS]
        values = list(filter(None, values))
        if not cell or cell in MARKERS:
            continue
        # A short number may be a column's number rather than its name.
        if folded(cell) in wanted and cell not in values and not (cell.isdecimal() and len(cell) < 3):
            votes += _STRONG_VOTE
        elif counts and cell.isdecimal():
            votes += 1 if len(row) > 2 or not all(map(str.isdecimal, values)) else -1
        else:
            votes += _vote(cell, values)
    return votes


def _vote(cell: str, values: list[str]) -> int:
    kind, kinds = _kind(cell), Counter(map(_kind, values))
    usual = max(kinds, key=kinds.__getitem__, default=kind)
    if usual == "word":
        return -2 if cell in values else int(0 < 3 * len(set(values)) <= len(values))
    if kind != usual:
        return -1 if kind in kinds and cell in values else 1 if kind in kinds else _STRONG_VOTE
    numbers = [value_of(text, ".", "") for text in (cell, *values)]
    if len(values) < _ROWS_FOR_A_RANGE or len(known := [n for n in numbers if n is not None]) < len(numbers):
        return -1
    low, high = min(known[1:]), max(known[1:])
    return 1 if high > low and not 0 <= known[0] - low + 3 * (high - low) <= 7 * (high - low) else -1


def _is_counting(row: Row) -> bool:
    """Columns named by years, by numbers from 0 as a data frame's are, or by a long run of numbers."""
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 9]
    if len(numbers) < 2 or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        return False
    is_frame = numbers[0] == 0 and len(numbers) == sum(map(bool, row))
    return is_frame or 1900 <= numbers[0] <= 2100 or len(numbers) > 5
