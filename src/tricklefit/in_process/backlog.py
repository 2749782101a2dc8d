"""Samples that are accepted but not learned yet. Each call of a model has a cost, so small writes are joined."""

from array import array
from itertools import groupby

import numpy as np

from tricklefit.batch import Batch, concatenate
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.ingest.json.by_row import RowCollector
from tricklefit.values import Label

# Enough to make the cost of a call vanish, and little enough that no call stalls for long.
_FULL_BYTES = 256 << 10


class _NumberRows:
    """Gathers rows of plain numbers. A `RowCollector` takes any row, and costs more to set up."""

    __slots__ = ("_codes", "_columns", "_numbers", "_targets")

    def __init__(self, columns: Columns) -> None:
        self._columns, self._targets = columns, Targets(columns)
        self._numbers, self._codes = array("d"), array("d")

    def add(self, numbers: "array[float]", label: Label) -> None:
        self._codes.append(self._targets.code(label))
        self._numbers += numbers

    def batch(self) -> Batch:
        shape = len(self._codes), len(self._columns.numbers)
        batch = self._columns.batch(np.ndarray(shape, np.float64, self._numbers))
        batch.targets, batch.labels = np.frombuffer(self._codes), self._targets.labels
        return batch


class Backlog:
    def __init__(self, columns: Columns) -> None:
        self.rows = self.nbytes = 0
        self._columns, self._row_bytes = columns, 8 * len(columns.types) + 8
        self._batches: list[Batch] = []
        self._single_rows: RowCollector | _NumberRows | None = None
        """Those that came after the last of the batches."""

    @property
    def is_full(self) -> bool:
        return self.nbytes > _FULL_BYTES

    def add(self, batch: Batch) -> None:
        if len(batch):
            self.batches().append(batch)
            self.rows += len(batch)
            self.nbytes += batch.nbytes

    def add_numbers(self, numbers: "array[float]", label: Label) -> None:
        """A bad label raises and leaves nothing behind."""
        if isinstance(self._single_rows, RowCollector):
            # A stream in which some rows have gaps should not end up as many tiny batches.
            return self.add_row({"x": numbers.tolist(), "y": label}, True, 0)
        rows = self._single_rows or _NumberRows(self._columns)
        rows.add(numbers, label)
        self._single_rows = rows
        self.rows += 1
        self.nbytes += self._row_bytes

    def add_row(self, sample: object, finite: bool, size: int) -> None:
        """Checks a sample. `size` allows for any text in it. A bad one raises and leaves nothing behind."""
        rows = self._single_rows
        if not isinstance(rows, RowCollector):
            self.batches()
            rows = RowCollector(self._columns, labelled=True)
        rows.add(sample, finite)
        self._single_rows = rows
        self.rows += 1
        self.nbytes += max(size, self._row_bytes)

    def batches(self) -> list[Batch]:
        if self._single_rows:
            self._batches.append(self._single_rows.batch())
            self._single_rows = None
        return self._batches

    def take(self) -> list[Batch]:
        """All that waits, in order, in as few batches as can be."""
        batches, self._batches, self.rows, self.nbytes = self.batches(), [], 0, 0
        if len(batches) == 1:
            return batches
        joined = []
        for plain, run in groupby(batches, lambda batch: batch.served is None):
            parts = list(run)
            joined += [concatenate(parts)] if plain else parts
        return joined
