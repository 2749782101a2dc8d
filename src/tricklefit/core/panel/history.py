"""Each key's recent labels in order of time, with what the shared learners made of each row.

All keys share one array. A key's stretch of it doubles as it fills, up to an equal share of the budget.
"""

import math
from typing import NamedTuple

import numpy as np

from tricklefit.core.jit.compiled import Bytes, Counts, Matrix, Vector, inline
from tricklefit.core.panel.keys import Keys
from tricklefit.core.state import State, mark, require, within

TIME, LABEL, BASE = range(3)
# A key's row. TIES counts the labels that its latest row stands for. CHANGE is the usual size of the step from one
# label to the next, over CHANGES of them. LOW and HIGH are its range, and RUN says that the last label lay far outside.
# FROZEN_TIME is that of its last label before the round of its latest sample.
START, CAPACITY, COUNT, TIES, CHANGE, CHANGES, LOW, HIGH, RUN, ROUND, FROZEN_TIME = range(11)
# How many rows of the array are given out, how many may be, and how many keys there are.
TAKEN, ROOM, KEYS = range(3)

LARGEST = 1e100
_FEWEST_ROWS, MOST_ROWS = 4, 2048
_ROW_BYTES = 24
_CHANGE_SAMPLES, _FIRST_CHANGES = 1200.0, 8


class Histories(NamedTuple):
    rows: Matrix
    row_marks: Bytes
    table: Matrix
    marks: Bytes
    sizes: Counts


@inline
def stretch_of(own: Vector) -> slice:
    """Where the rows are of the key with this row of the table."""
    return slice(int(own[START]), int(own[START] + own[COUNT]))


@inline
def count_until(rows: Matrix, time: float) -> int:
    """How many rows are no later than the time."""
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle, TIME] <= time else (low, middle)
    return low


@inline
def _copy_row(rows: Matrix, source: int, place: int) -> None:
    for column in range(rows.shape[1]):
        rows[place, column] = rows[source, column]


@inline
def _mark_rows(histories: Histories, own: Vector, first: int) -> None:
    for row in range(int(own[START]) + first, int(own[START] + own[COUNT])):
        mark(histories.row_marks, row)


@inline
def _merge(rows: Matrix, source: int, place: int, count: float, averages: bool) -> None:
    """The row at `place` then stands for so many. Classes have no mean, so the latest stays."""
    for column in range(rows.shape[1]):
        share = 1 / count if averages or column != LABEL else 1.0
        rows[place, column] += share * (rows[source, column] - rows[place, column])


@inline
def _thin(rows: Matrix, span: float, widest: float, averages: bool) -> int:
    """Makes room in a full stretch, and returns the rows that stay.

    Where they cover less than `span`, all but the latest quarter are merged into cells of at most `widest`.
    """
    recent, width, kept, merged = len(rows) - len(rows) // 4, 2 * span / len(rows), 0, 1.0
    oldest = rows[recent - 1, TIME] - span
    for row in range(len(rows) if 0 < width <= widest else 0):
        if kept > 0 and row < recent and rows[row, TIME] // width == rows[kept - 1, TIME] // width:
            merged += 1
            _merge(rows, row, kept - 1, merged, averages)
        elif rows[row, TIME] >= oldest:
            _copy_row(rows, row, kept)
            kept, merged = kept + 1, 1.0
    kept = kept or len(rows)
    dropped = max(kept - (len(rows) - max(len(rows) // 8, 1)), 0)
    for row in range(kept - dropped):
        _copy_row(rows, row + dropped, row)
    return kept - dropped


@inline
def _make_room(histories: Histories, key: int, span: float, widest: float, averages: bool) -> None:
    own, sizes = histories.table[key], histories.sizes
    larger = max(2 * int(own[CAPACITY]), _FEWEST_ROWS)
    fair = larger <= max(min(sizes[ROOM] // (2 * max(sizes[KEYS], key + 1)), MOST_ROWS), _FEWEST_ROWS)
    if fair and sizes[TAKEN] + larger <= sizes[ROOM]:
        for row in range(int(own[COUNT])):
            _copy_row(histories.rows, int(own[START]) + row, sizes[TAKEN] + row)
        own[START], own[CAPACITY] = sizes[TAKEN], larger
        sizes[TAKEN] += larger
    elif own[COUNT]:
        own[COUNT] = _thin(histories.rows[stretch_of(own)], span, widest, averages)
    _mark_rows(histories, own, 0)


@inline
def _plausible(own: Vector, label: float) -> float:
    """A lone label far outside the key's range is held back, or one glitch would spoil weeks of forecasts."""
    reach = own[HIGH] - own[LOW]
    held = min(max(label, own[LOW] - reach), own[HIGH] + reach) if own[CHANGES] >= _FIRST_CHANGES else label
    own[RUN] = held != label and not own[RUN]
    label = held if own[RUN] else label
    own[LOW], own[HIGH] = (min(own[LOW], label), max(own[HIGH], label)) if own[COUNT] else (label, label)
    return label


@inline
def _follow_change(own: Vector, change: float) -> None:
    """Counts from the first label that differs, and soon forgets the first few."""
    if change or own[CHANGES]:
        own[CHANGES] = min(own[CHANGES] + 1, _CHANGE_SAMPLES)
        own[CHANGE] = max(own[CHANGE] + (abs(change) - own[CHANGE]) * 4 / (own[CHANGES] + 3), 1e-200)


@inline
def _clean_start(own: Vector, rows: Matrix) -> bool:
    """A glitch among a key's first labels can be told only afterwards. True if one was."""
    wildest, low, high, mean = 0, math.inf, -math.inf, 0.0
    for row in range(len(rows)):
        mean += rows[row, LABEL] / len(rows)
    for row in range(len(rows)):
        wildest = row if abs(rows[row, LABEL] - mean) > abs(rows[wildest, LABEL] - mean) else wildest
    for row in range(len(rows)):
        if row != wildest:
            low, high = min(low, rows[row, LABEL]), max(high, rows[row, LABEL])
    held = min(max(rows[wildest, LABEL], low), high)
    if wildest == len(rows) - 1 or not 0 < 20 * (high - low) < abs(rows[wildest, LABEL] - held):
        return False
    rows[wildest, LABEL], own[LOW], own[HIGH], own[CHANGES], own[CHANGE] = held, low, high, 0.0, 0.0
    for row in range(1, len(rows)):
        _follow_change(own, rows[row, LABEL] - rows[row - 1, LABEL])
    return True


@inline
def remember(
    histories: Histories,
    key: int,
    entry: tuple[float, float, float],
    span: float,
    widest: float,
    averages: bool,
) -> None:
    """Rows of one time become one. `span` and `widest` are for `_thin`."""
    own, (time, label, base) = histories.table[key], entry
    label = _plausible(own, label) if averages else label
    if own[COUNT] == own[CAPACITY]:
        _make_room(histories, key, span, widest, averages)
    if own[COUNT] == own[CAPACITY]:
        return
    count, rows = int(own[COUNT]), histories.rows[int(own[START]) :]
    place = count if count and rows[count - 1, TIME] < time else count_until(rows[:count], time)
    tied = place > 0 and rows[place - 1, TIME] == time
    if place > tied:
        _follow_change(own, label - rows[place - 1 - tied, LABEL])
    for row in range(count, count if tied else place, -1):
        _copy_row(rows, row - 1, row)
    spare = count if tied else place
    rows[spare, TIME], rows[spare, LABEL], rows[spare, BASE] = time, label, base
    if place == count:
        own[TIES] = own[TIES] + 1 if tied else 1.0
    if tied:
        _merge(rows, spare, place - 1, max(own[TIES], 2.0), averages)
    mark(histories.row_marks, int(own[START]) + spare)
    own[COUNT] += not tied
    cleaned = averages and 4 < own[COUNT] <= _FIRST_CHANGES + 2 and _clean_start(own, rows[: int(own[COUNT])])
    _mark_rows(histories, own, 0 if cleaned else place - tied)


class History:
    def __init__(self, state: State, keys: Keys, budget: int) -> None:
        self._keys, self._room = keys, budget // _ROW_BYTES
        self._rows = state.add("history.rows", np.zeros((0, BASE + 1)), "mark")
        self._table = keys.add_table("history.keys", FROZEN_TIME + 1)
        self._counted_keys = state.add("history.counted_keys", np.zeros(1, np.int64))

    def arrays(self, *, growing: bool = False) -> Histories:
        """With `growing`, there is room for one key to take its largest stretch."""
        rows, table = self._rows, self._table
        if growing:
            rows.reserve(rows.size + MOST_ROWS)
        sizes = np.array([rows.size, self._room, self._counted_keys.data[0]], np.int64)
        return Histories(rows.data, rows.marks, table.data, table.marks, sizes)

    def rows_of(self, key: int) -> Matrix:
        return self._rows.data[stretch_of(self._table.data[key])]

    def drop_scores(self, key: int, since: float) -> None:
        """The shared scores from this time on were wrong. They count as having missed by as much as the one before."""
        rows, start = self.rows_of(key), int(self._table.data[key, START])
        if first := int(rows[:, TIME].searchsorted(since)):
            scores = rows[first:, LABEL] + rows[first - 1, BASE] - rows[first - 1, LABEL]
            rows[first:, BASE] = scores.clip(-LARGEST, LARGEST)
            self._rows.mark_rows(np.arange(start + first, start + len(rows)))

    def take_sizes(self, histories: Histories) -> None:
        self._rows.size = int(histories.sizes[TAKEN])

    def tidy(self) -> None:
        """Once the array is nearly given out, closes its gaps and cuts each key back to its share."""
        self._counted_keys.data[0] = len(self._keys)
        if 8 * self._rows.size < 7 * self._room:
            return
        table = self._table.used.copy()
        starts, capacities, counts = table[:, :TIES].astype(np.int64).T
        share = max(self._room // (2 * max(len(table), 1)), _FEWEST_ROWS)
        capacities = np.minimum(capacities, 2 ** int(math.log2(share)))
        kept, new_starts = np.minimum(counts, capacities), np.cumsum(capacities) - capacities
        sources = np.arange(capacities.sum()) + np.repeat(starts + counts - kept - new_starts, capacities)
        self._rows.replace(self._rows.data[sources])
        table[:, :TIES] = np.column_stack([new_starts, capacities, kept])
        self._table.replace(table)

    def check(self) -> None:
        table = self._table.used
        starts, capacities, counts = table[:, :TIES].T
        whole = within(table[:, :TIES], 0, 2**31) and not np.any(table[:, :TIES] % 1)
        fits = np.all(
            (counts <= capacities) & (capacities <= MOST_ROWS) & (starts + capacities <= self._rows.size)
        )
        require(whole and fits and self._counted_keys.size == 1, "the place of a key's history")
        require(within(self._counted_keys.used, 0, 2**31), "the count of keys")
        require(
            within(table, -4 * LARGEST, 4 * LARGEST) and np.all(table[:, TIES:LOW] >= 0), "a key's history"
        )
        require(within(self._rows.used, -2 * LARGEST, 2 * LARGEST), "a remembered label")
