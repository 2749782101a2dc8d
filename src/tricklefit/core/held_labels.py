"""Puts late labels back into the order of their predictions.

A click comes at once, and a view without one only when its wait is over. Learned as they come, a new advert would
seem to be clicked every time. So each prediction notes its place in line, and a label other than the default is held
until the model has learned as many late labels as stood before it.

Places are not exact. Two processes may give out the same one, and a prediction that is not kept leaves a gap, which the
ones after it make up for by sharing a place. So a label whose place is taken gets the nearest free one before it.
"""

from collections.abc import Callable
from dataclasses import replace
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import SCORES, Batch, Floats, Layout, concatenate
from tricklefit.core.state import State, require, within
from tricklefit.core.tasks import BINARY, MULTICLASS, Task
from tricklefit.values import Label

# Counts of late labels. A stored row is still held while its place is beyond PASSED_ON.
RECEIVED, PASSED_ON = range(2)
# The columns of `rows`. TARGET is as in a batch, or the number of the class. SERVED is the row's length in `served`.
PLACE, TARGET, WEIGHT, SERVED = range(4)

# Stands before the place. No score is infinite, which tells such a prediction from one that noted no place.
_HAS_PLACE = np.inf
# Rows that were passed on are cleared away at fixed counts, so that batching makes no difference.
_CLEAR_EVERY = 1024
# No label waits for more than so many others: twice the usual cap on pending predictions. Each place takes a byte.
_FARTHEST = 1 << 22

Places = NDArray[np.intp]


def without_places(batch: Batch) -> tuple[Batch, Floats]:
    """Takes them out of what was served. A row that has none gets 0."""
    served, places = batch.served, np.zeros(len(batch))
    if served is None or served.shape[1] < SCORES + 2:
        return batch, places
    rows, plain = served[:, SCORES] == _HAS_PLACE, served.copy()
    places[rows], plain[rows, SCORES:-2], plain[rows, -2:] = (
        served[rows, SCORES + 1],
        served[rows, SCORES + 2 :],
        -np.inf,
    )
    return replace(batch, served=plain), places


class HeldLabels:
    def __init__(self, state: State, task: Task, layout: Layout, default: Label, budget: int) -> None:
        self._task, self._layout, self._default, self._budget = task, layout, default, budget
        self._counts = state.add("held.counts", np.zeros(PASSED_ON + 1, np.int64))
        self._rows = state.add("held.rows", np.empty((0, SERVED + 1)), "append")
        self._numbers = state.add("held.numbers", np.empty((0, len(layout.numbers))), "append", gaps=True)
        self._lengths = state.add("held.lengths", np.empty((0, len(layout.strings)), np.int32), "append")
        self._chars = state.add("held.chars", np.empty(0, np.uint8), "append")
        self._served = state.add("held.served", np.empty(0), "append", gaps=True)
        self._buffers = self._rows, self._numbers, self._lengths, self._chars, self._served

    def __len__(self) -> int:
        return int(self._counts.data[RECEIVED] - self._counts.data[PASSED_ON])

    def with_places(self, scores: Floats, pending: int) -> Floats:
        """What new predictions keep, when so many others still wait."""
        places = self._counts.data[RECEIVED] + pending + np.arange(len(scores))
        return np.column_stack([np.full(len(scores), _HAS_PLACE), places, scores])

    def pass_on(
        self, batch: Batch, places: Floats, counting: NDArray[np.bool], learn: Callable[[Batch], int]
    ) -> int:
        """Calls `learn` with the rows whose turn has come, and adds up its results. Only `counting` rows are held."""
        first = _CLEAR_EVERY - int(self._counts.data[RECEIVED]) % _CLEAR_EVERY
        start = total = 0
        for part in batch.cut(range(first, len(batch), _CLEAR_EVERY)):
            own, start = slice(start, start + len(part)), start + len(part)
            total += self._pass_on(part, places[own], counting[own], learn)
            if self._counts.data[RECEIVED] % _CLEAR_EVERY == 0 and 2 * len(self) < self._rows.size:
                self.refill(*self.contents())
        return total

    def contents(self) -> tuple[Batch, Floats]:
        """The rows that are held, and their places."""
        rows = np.flatnonzero(self._rows.used[:, PLACE] > self._counts.data[PASSED_ON])
        return self._batch_at(rows), self._rows.used[rows, PLACE]

    def refill(self, batch: Batch, places: Floats) -> None:
        for buffer in self._buffers:
            buffer.replace(buffer.data[:0])
        self._store(batch, places)

    def follow(self, other: "HeldLabels") -> None:
        """Goes on with the other's line, but without its rows."""
        self.refill(self._batch_at(np.empty(0, np.intp)), np.empty(0))
        self._counts.data[:] = other._counts.data[PASSED_ON]

    def start_at(self, place: int) -> None:
        """For an empty line. A label with an earlier place is then passed on at once."""
        self._counts.data[:] = place

    def _pass_on(
        self, batch: Batch, places: Floats, counting: NDArray[np.bool], learn: Callable[[Batch], int]
    ) -> int:
        stored, passed = self._rows.size, int(self._counts.data[PASSED_ON])
        # Rows are numbered through the stored ones and then the batch.
        line, order, kept = self._within_reach(len(batch)), [], dict[int, int]()
        room = self._budget - sum(buffer.size * buffer.row_bytes for buffer in self._buffers)
        sizes, new_classes = self._sizes(batch).tolist(), self._new_classes(batch)
        may_wait = counting & ~self._is_default(batch)
        start, taken = passed, self._taken(places.max(), len(batch))
        for row, wanted in enumerate(np.where(may_wait, places, 0).tolist()):
            place = min(int(wanted), passed + _FARTHEST)
            if place > passed:
                place = start + taken.rfind(0, 0, place - start + 1)
            # A class's first label shows that there is such a class, and so cannot wait.
            is_first = bool(new_classes) and may_wait[row] and self._is_first(batch, row, new_classes)
            if place > passed and sizes[row] <= room and not is_first:
                heappush(line, (place, stored + row))
                kept[row], taken[place - start] = place, 1
                room -= sizes[row]
                continue
            order.append(stored + row)
            passed += 1
            while line and line[0][0] <= passed:
                order.append(heappop(line)[1])
                passed += 1
        result = learn(self._in_order(batch, np.array(order))) if order else 0
        self._counts.data += len(batch), len(order)
        if kept:
            self._store(batch.take(np.array(list(kept))), np.array(list(kept.values()), np.float64))
        return result

    def _taken(self, last: float, arriving: int) -> bytearray:
        """For each place from PASSED_ON to `last`, whether a held row has it. `rfind` searches this very quickly."""
        passed = self._counts.data[PASSED_ON]
        taken = bytearray(int(np.clip(last - passed, 0, _FARTHEST + len(self) + arriving)) + 1)
        ahead = self._rows.used[:, PLACE] - passed
        np.frombuffer(taken, np.uint8)[ahead[(ahead > 0) & (ahead < len(taken))].astype(np.intp)] = 1
        return taken

    def _within_reach(self, arriving: int) -> list[tuple[float, int]]:
        """The places and numbers of the held rows whose turn so many more labels might bring, in order."""
        ahead, reach = self._rows.used[:, PLACE] - self._counts.data[PASSED_ON], 2 * arriving
        while arriving + len(rows := np.flatnonzero((ahead > 0) & (ahead <= reach))) > reach:
            reach *= 4
        return sorted(zip(self._rows.used[rows, PLACE].tolist(), rows.tolist(), strict=True))

    def _is_default(self, batch: Batch) -> NDArray[np.bool]:
        task = self._task
        assert batch.targets is not None
        if not batch.labels:
            return np.asarray(task.targets(batch) == task.target_of(self._default))
        by_code = np.array([task.key_of(label) == task.key_of(self._default) for label in batch.labels])
        return by_code[batch.targets.astype(np.intp)]

    def _new_classes(self, batch: Batch) -> set[str]:
        return set(map(self._task.key_of, batch.labels)) - self._task.class_numbers.keys()

    def _is_first(self, batch: Batch, row: int, new_classes: set[str]) -> bool:
        assert batch.targets is not None
        key = self._task.key_of(batch.labels[int(batch.targets[row])])
        is_first = key in new_classes
        new_classes.discard(key)
        return is_first

    def _sizes(self, batch: Batch) -> NDArray[np.int64]:
        fixed = self._rows.row_bytes + self._numbers.row_bytes + self._lengths.row_bytes
        return np.asarray(fixed + batch.lengths.sum(axis=1) + 8 * _widths(batch))

    def _in_order(self, batch: Batch, order: Places) -> Batch:
        stored = self._rows.size
        if not len(earlier := np.sort(order[order < stored])):
            return batch.take(order - stored)
        held = self._batch_at(earlier)
        both = concatenate([held, replace(batch, labels=batch.labels or held.labels)])
        assert held.served is not None and batch.served is not None
        both.served = np.full((len(both), max(held.served.shape[1], batch.served.shape[1])), -np.inf)
        both.served[: len(held), : held.served.shape[1]] = held.served
        both.served[len(held) :, : batch.served.shape[1]] = batch.served
        return both.take(np.where(order < stored, earlier.searchsorted(order), order - stored + len(held)))

    def _store(self, batch: Batch, places: Floats) -> None:
        assert batch.served is not None
        targets = self._task.targets(batch) if self._task.kind == MULTICLASS else batch.targets
        weights, widths = np.ones(len(batch)) if batch.weights is None else batch.weights, _widths(batch)
        served = batch.served[np.arange(batch.served.shape[1]) < widths[:, None]]
        arrays: tuple[NDArray[Any], ...] = (
            np.column_stack([places, np.asarray(targets), weights, widths]),
            batch.numbers,
            batch.lengths,
            batch.chars,
            np.where(np.isfinite(served), served, np.nan),
        )
        for buffer, array in zip(self._buffers, arrays, strict=True):
            buffer.extend(array)

    def _batch_at(self, rows: Places) -> Batch:
        batch = Batch(self._numbers.used, self._lengths.used, self._chars.used).take(rows)
        _, batch.targets, batch.weights, widths = self._rows.used[rows].T.copy()
        batch.layout, starts = self._layout, self._rows.used[:, SERVED].cumsum()[rows] - widths
        columns = np.arange(max(widths.max(initial=0), SCORES + self._task.outputs))
        batch.served, filled = np.full((len(rows), len(columns)), -np.inf), columns < widths[:, None]
        served = self._served.used[(starts[:, None] + columns)[filled].astype(np.intp)]
        batch.served[filled] = np.where(np.isnan(served), -np.inf, served)
        if self._task.kind == MULTICLASS:
            # A row of a class that was retired meanwhile keeps its place in line, and weighs nothing.
            batch.labels = [self._default if label is None else label for label in self._task.classes]
            batch.weights *= self._task.leaders(batch.targets) >= 0
        return batch

    def check(self) -> None:
        counts, (places, targets, weights, widths) = self._counts.used, self._rows.used.T
        require(len(counts) == PASSED_ON + 1 and within(counts, 0, 2**53), "the count of late labels")
        sizes = (self._numbers.size, self._lengths.size, self._chars.size, self._served.size, len(self))
        held = int(np.count_nonzero(places > counts[PASSED_ON]))
        require(
            sizes == (len(places), len(places), self._lengths.used.sum(), widths.sum(), held),
            "the size of the held labels",
        )
        require(within(self._lengths.used, 0, 2**31) and within(weights, 0, 1e12), "a held row")
        require(within(widths, SCORES, 1 << 16) and not np.any(widths % 1), "a held prediction")
        chosen = self._served.used[(widths.cumsum() - widths).astype(np.intp)]
        if self._task.kind in (BINARY, MULTICLASS):
            known = within(targets, 0, len(self._task.classes) - 1) and not np.any(targets % 1)
            require(known and within(chosen, -1, 1 << 16), "a held label")


def _widths(batch: Batch) -> Places:
    """Of what was served for each row, without the padding that its batch gave it."""
    assert batch.served is not None
    return np.asarray(batch.served.shape[1] - np.isfinite(batch.served[:, ::-1]).argmax(axis=1))
