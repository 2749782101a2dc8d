"""The latest samples, kept so that learners can go over them again.

Numbers are kept as they came. Categories and n-grams are kept as their numbers in the vocabulary.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.features.encoding import Encoded
from tricklefit.core.features.stage import FeatureStage, Rows
from tricklefit.core.features.vocabulary import NO_FEATURES
from tricklefit.core.state import State, require, within
from tricklefit.core.tasks import BINARY, MULTICLASS, Task

# More rows would add little accuracy, and every fit of the trees goes over them all.
MOST_ROWS = 32_768
# Dropping rows rewrites those that stay, so it drops many at once.
_KEPT_WHEN_FULL = 0.75
_LARGEST_ROW = 1 / 8
_ENTRY_BYTES = 8
_HEAVIEST = 1e6


class RowMemory:
    """The oldest row comes first."""

    def __init__(
        self, state: State, width: int, sparse: bool, budget: int, most_rows: int = MOST_ROWS
    ) -> None:
        self._most_rows = min(most_rows, MOST_ROWS)
        self._sparse, self._budget, self._row_bytes = sparse, budget, 8 * width + 20
        self._raw = state.add("memory.numbers", np.empty((0, width)), "append", gaps=True)
        self._targets = state.add("memory.targets", np.empty(0), "append")
        self._weights = state.add("memory.weights", np.empty(0), "append")
        self._counts = state.add("memory.counts", np.empty(0, np.int32), "append")
        self._ids = state.add("memory.ids", np.empty(0, np.int32), "append")
        self._values = state.add("memory.values", np.empty(0, np.float32), "append")

    def __len__(self) -> int:
        return self._targets.size

    @property
    def raw(self) -> Floats:
        return self._raw.used

    @property
    def targets(self) -> Floats:
        return self._targets.used

    @property
    def weights(self) -> Floats:
        return self._weights.used

    @property
    def entries(self) -> int:
        """Of sparse features, in all rows."""
        return self._ids.size

    @property
    def sparse(self) -> Encoded:
        if not self._sparse:
            return NO_FEATURES
        return Encoded(_starts(self._counts.used), self._ids.used, self._values.used.astype(np.float64))

    def rows_at(self, chosen: NDArray[np.intp]) -> tuple[Floats, Encoded]:
        """The numbers and the sparse features of these rows, in this order."""
        if not self._sparse:
            return self.raw[chosen], NO_FEATURES
        counts = self._counts.used[chosen]
        starts = _starts(counts)
        places = np.arange(starts[-1]) + np.repeat(_starts(self._counts.used)[chosen] - starts[:-1], counts)
        return self.raw[chosen], Encoded(
            starts, self._ids.data[places], self._values.data[places].astype(np.float64)
        )

    def filled(self, features: FeatureStage) -> NDArray[np.bool]:
        """(rows, inputs): which row has a value for which input."""
        filled, sparse = np.zeros((len(self), len(features.inputs)), bool), self.sparse
        filled[:, : features.width] = ~np.isnan(self.raw)
        filled[sparse.owners(), features.width + features.vocabulary.inputs_of(sparse.ids)] = True
        return filled

    def add(self, rows: Rows, targets: Floats, weights: Floats) -> None:
        """Rows that find no room are passed over, until `trim` makes some."""
        starts, ids, values = rows.sparse
        counts = np.diff(starts) if self._sparse else np.zeros(len(targets), np.int64)
        sizes, largest = self._sizes(counts), self._budget * _LARGEST_ROW
        kept = sizes <= largest
        kept &= self._nbytes + np.cumsum(sizes * kept) - sizes <= self._budget - largest
        self._raw.extend(rows.raw[kept])
        self._targets.extend(targets[kept])
        self._weights.extend(weights[kept])
        if self._sparse:
            # Sorted within each row, so that the order of a text's words is not kept.
            order = np.argsort(
                np.repeat(np.arange(len(counts)) << 32, counts) + ids[: starts[-1]], kind="stable"
            )
            order = order[np.repeat(kept, counts)]
            self._counts.extend(counts[kept])
            self._ids.extend(ids[order])
            self._values.extend(values[order])

    def trim(self, *, evenly: bool) -> None:
        """Drops rows if there are too many, or if they leave too little room for the next round.

        They are the oldest, unless it is done `evenly`: each that stays then has the weight of those it stands for.
        """
        room = _KEPT_WHEN_FULL * self._budget
        if len(self) > self._most_rows or self._nbytes > room:
            sizes = self._sizes(self._counts.used[::-1] if self._sparse else np.zeros(len(self), np.int32))
            fitting = min(
                int(np.cumsum(sizes).searchsorted(_KEPT_WHEN_FULL * room)),
                int(_KEPT_WHEN_FULL * self._most_rows),
            )
            if evenly and fitting:
                self._thin(fitting)
            else:
                self.keep(np.arange(len(self) - fitting, len(self)))

    def _thin(self, most: int) -> None:
        ends = self.weights.cumsum()
        step = ends[-1] / most
        chosen, counts = np.unique(ends.searchsorted(step * (np.arange(most) + 0.5)), return_counts=True)
        self.keep(chosen)
        self.weights[:] = np.minimum(step * counts, _HEAVIEST)

    def trim_for(self, other: "RowMemory") -> None:
        """Keeps the latest rows that would fit in a memory of another width."""
        fitting = int(_KEPT_WHEN_FULL * other._budget) // other._row_bytes
        if fitting < len(self):
            self.keep(np.arange(len(self) - fitting, len(self)))

    @property
    def _nbytes(self) -> int:
        return len(self) * self._row_bytes + _ENTRY_BYTES * self._ids.size

    def _sizes(self, counts: NDArray[np.integer]) -> NDArray[np.int64]:
        return self._row_bytes + _ENTRY_BYTES * counts.astype(np.int64)

    def keep(self, chosen: NDArray[np.intp], factors: Floats | float = 1.0) -> None:
        """Only these rows stay, with their weights multiplied by `factors`."""
        raw, (starts, ids, values) = self.rows_at(chosen)
        self._raw.replace(raw)
        self._targets.replace(self.targets[chosen])
        self._weights.replace(self.weights[chosen] * factors)
        self._counts.replace(np.diff(starts).astype(np.int32))
        self._ids.replace(ids)
        self._values.replace(values.astype(np.float32))

    @contextmanager
    def withholding(self, chosen: NDArray[np.intp]) -> Iterator[None]:
        """Meanwhile these rows weigh nothing."""
        weights, self.weights[chosen] = self.weights[chosen], 0.0
        try:
            yield
        finally:
            self.weights[chosen] = weights

    def renumber(self, new_numbers: NDArray[np.int32]) -> None:
        ids = new_numbers[self._ids.used]
        self._counts.replace(np.diff(_starts(ids >= 0)[_starts(self._counts.used)]).astype(np.int32))
        self._values.replace(self._values.used[ids >= 0])
        self._ids.replace(ids[ids >= 0])

    def check(self, features: int, task: Task) -> None:
        counts = self._counts.used
        sizes = (self._raw.size, self._weights.size, len(counts), self._ids.size, self._values.size)
        require(
            sizes == (len(self), len(self), len(self) * self._sparse, *[counts.sum()] * 2),
            "the memory's size",
        )
        require(
            within(counts, 0, features) and within(self._ids.used, 0, features - 1), "a remembered feature"
        )
        require(within(self._values.used, 0, 1) and within(self.weights, 0, _HEAVIEST), "a remembered weight")
        require(task.kind != MULTICLASS or within(self.targets, 0, task.outputs - 1), "a remembered label")
        require(task.kind != BINARY or np.all(np.abs(self.targets) == 1), "a remembered label")


def _starts(counts: NDArray[np.int32] | NDArray[np.bool]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
