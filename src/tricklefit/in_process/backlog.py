"""Samples that are accepted but not learned yet. Each call of a model has a cost, so small writes wait for company."""

from collections.abc import Iterator
from itertools import groupby

from tricklefit.batch import Batch, concatenate
from tricklefit.ingest.columns import Columns
from tricklefit.ingest.json.by_row import RowCollector

# Enough to make the cost of a call vanish, and little enough that no call stalls for long.
_FULL_BYTES = 256 << 10


class Backlog:
    def __init__(self, columns: Columns) -> None:
        self.rows = self.nbytes = 0
        self._columns, self._row_bytes = columns, 8 * len(columns.types) + 8
        self._batches: list[Batch] = []
        self._single_rows: RowCollector | None = None

    @property
    def is_full(self) -> bool:
        return self.nbytes > _FULL_BYTES

    def add(self, batch: Batch) -> None:
        if len(batch):
            self.batches().append(batch)
            self.rows += len(batch)
            self.nbytes += batch.nbytes

    def add_row(self, sample: object, finite: bool, size: int) -> None:
        """Checks a sample. `size` allows for any text in it. A bad one raises and leaves nothing behind."""
        rows = self._single_rows or RowCollector(self._columns, labelled=True)
        rows.add(sample, finite)
        self._single_rows = rows
        self.rows += 1
        self.nbytes += max(size, self._row_bytes)

    def batches(self) -> list[Batch]:
        if self._single_rows:
            self._batches.append(self._single_rows.parsed().batch)
            self._single_rows = None
        return self._batches

    def take(self) -> Iterator[Batch]:
        """All that waits, in order, in as few batches as can be."""
        batches, self._batches, self.rows, self.nbytes = self.batches(), [], 0, 0
        for plain, run in groupby(batches, lambda batch: batch.served is None):
            parts = list(run)
            yield from [concatenate(parts)] if plain else parts
