"""Notices within a few dozen rows that a column has left its usual values, so that no round need end first."""

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.jit.compiled import InputMatrix, InputVector, Kernel, Matrix
from tricklefit.core.state import State, require, within

# For each number and then the label: its quartiles, or its extremes if it wanders, and the shares of values BELOW and
# ABOVE them, at the last `freeze`. Then the counts in the open block, and that of the blocks that were FAR_OFF.
LOW, HIGH, BELOW, ABOVE, COUNT, COUNT_BELOW, COUNT_ABOVE, FAR_OFF, WATCHED = range(9)

BLOCK_ROWS = 32
USUAL_ROWS = 8 * BLOCK_ROWS
# By chance a block's share is this far off about once in 10,000.
_FAR_SHARE = 0.38
# Without an alarm, the usual values hold for so long.
_KEPT_SAMPLES = 10_000


@Kernel
def watch_rows(columns: Matrix, raw: InputMatrix, targets: InputVector, samples: int) -> int:
    """Returns the count of rows up to the first alarm, or 0 for none."""
    for row in range(len(raw)):
        alarm = False
        for column in range(len(columns)):
            own, value = columns[column], raw[row, column] if column < raw.shape[1] else targets[row]
            own[COUNT] += value == value
            own[COUNT_BELOW] += value < own[LOW]
            own[COUNT_ABOVE] += value > own[HIGH]
            if (samples + row + 1) % BLOCK_ROWS == 0:
                below = own[COUNT_BELOW] - own[COUNT] * own[BELOW]
                above = own[COUNT_ABOVE] - own[COUNT] * own[ABOVE]
                if own[WATCHED] and max(abs(below), abs(above), abs(below + above)) > _FAR_SHARE * BLOCK_ROWS:
                    # A second look has more rows to go by. Each waits twice as long, in case nothing is wrong.
                    own[FAR_OFF] += 1
                    alarm |= int(own[FAR_OFF]) & int(own[FAR_OFF] - 1) == 0
                own[COUNT] = own[COUNT_BELOW] = own[COUNT_ABOVE] = 0.0
        if alarm:
            return row + 1
    return 0


class Lookout:
    def __init__(self, state: State, width: int) -> None:
        self._columns = state.add("lookout.columns", np.zeros((width + 1, WATCHED + 1)))
        self._due_at = state.add("lookout.due_at", np.zeros(1, np.int64))

    def rows_until_alarm(self, raw: Floats, targets: Floats, samples: int) -> int:
        """0 if there is none. The rows after an alarm are not looked at, and must come again."""
        if rows := watch_rows(self._columns.data, raw, targets, samples):
            self._due_at.data[0] = 0
        return rows

    def is_due(self, samples: int, round_rows: int) -> bool:
        """For a `freeze`, at the end of a round. Short rounds need no lookout."""
        return round_rows >= 2 * BLOCK_ROWS and samples >= self._due_at.data[0]

    def freeze(self, table: Floats, samples: int) -> None:
        """From the latest `USUAL_ROWS`. A column that is NaN is not watched."""
        ordered, known = np.sort(table.T), np.count_nonzero(table == table, axis=0)
        low, high = (ordered[np.arange(len(known)), known * share // 4] for share in (1, 3))
        blocks = np.array([table < low, table > high]).reshape(2, -1, BLOCK_ROWS, len(known)).sum(axis=2)
        steady = np.ptp(blocks, axis=1).max(axis=0) < 1.5 * _FAR_SHARE * BLOCK_ROWS
        extremes = ordered[:, 0], ordered[np.arange(len(known)), known - 1]
        limits, shares = (
            np.where(steady, [low, high], extremes),
            blocks.sum(axis=1) * steady / np.maximum(known, 1),
        )
        columns, self._due_at.data[0] = self._columns.data.T, samples + _KEPT_SAMPLES
        columns[:COUNT] = *np.nan_to_num(limits), *shares
        columns[COUNT:WATCHED], columns[WATCHED] = 0, known > 0

    def check(self, width: int) -> None:
        require((self._columns.size, self._due_at.size) == (width + 1, 1), "the number of watched columns")
        require(within(self._columns.used[:, BELOW:], 0, BLOCK_ROWS), "a watched column")
