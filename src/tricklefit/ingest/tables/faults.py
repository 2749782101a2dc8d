"""The bad rows of one table. They are found a column at a time, and only the first few are put into words."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tricklefit import limits
from tricklefit.errors import TricklefitError
from tricklefit.ingest.places import with_other_lines

Rows = NDArray[np.intp]
Check = Callable[[int], object]
"""Raises the error of a row that is known to be bad."""
Report = Callable[[Rows, Check], None]

_OTHER_LINES_NAMED = 5


def of_subset(report: Report, subset: Rows) -> Report:
    """For code that sees only these rows, and counts them from 0."""
    return lambda rows, check: report(subset[rows], lambda row: check(int(np.searchsorted(subset, row))))


class Faults:
    def __init__(self, rows: int, lines_of: Callable[[list[int]], Sequence[int]] | None = None) -> None:
        self.count = self.unlabelled = 0
        self._bad = np.zeros(rows, np.bool_)
        self._lines_of = lines_of
        self._earliest: list[tuple[int, str | None, Check]] = []

    def add(self, rows: Rows, field: str | None, check: Check) -> None:
        """`rows` ascend. A row keeps the first fault that is found in it."""
        if not len(rows):
            return
        fresh = rows[~self._bad[rows]]
        self._bad[fresh] = True
        self.count += len(fresh)
        self._earliest += [(row, field, check) for row in fresh[: limits.REPORTED_ROWS].tolist()]
        self._earliest.sort(key=lambda fault: fault[0])
        del self._earliest[limits.REPORTED_ROWS :]

    def pass_over(self, rows: Rows) -> None:
        """Rows without a label are left out, and what else they hold is no fault."""
        self.unlabelled += int(np.count_nonzero(~self._bad[rows]))
        self._bad[rows] = True

    def reporter(self, field: str, subset: Rows | None = None) -> Report:
        """For code that sees one column, or only the rows `subset` of it."""

        def report(rows: Rows, check: Check) -> None:
            self.add(rows, field, check)

        return report if subset is None else of_subset(report, subset)

    def good_rows(self) -> Rows:
        return np.flatnonzero(~self._bad)

    def bad_rows(self) -> Rows:
        return np.flatnonzero(self._bad)

    def placed(self, error: TricklefitError, row: int, field: str) -> TricklefitError:
        """For a fault of the whole table, which shows first in this row."""
        return error.at(row=row, line=self._lines_of([row])[0] if self._lines_of else None, field=field)

    def refusal(self) -> TricklefitError:
        """The first fault, and in a text also the lines of the next few."""
        first, *others = self.first(1 + _OTHER_LINES_NAMED)
        return with_other_lines(first, [error.where["line"] for error in others if "line" in error.where])

    def first(self, most: int = limits.REPORTED_ROWS) -> list[TricklefitError]:
        """Can be asked once: the checks hold the table, and it is freed sooner without them."""
        faults, self._earliest = self._earliest[:most], []
        lines = self._lines_of([row for row, _, _ in faults]) if self._lines_of else [None] * len(faults)
        errors = []
        for (row, field, check), line in zip(faults, lines, strict=True):
            try:
                check(row)
            except TricklefitError as error:
                errors.append(error.at(row=row, line=line, field=field))
        return errors
