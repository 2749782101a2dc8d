"""Rows as arrays: the one shape that every format is read into, and that the queue carries."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricklefit.errors import TricklefitError
from tricklefit.values import Label, key_of

Floats = NDArray[np.float64]
NO_CHARS: NDArray[np.uint8] = np.empty(0, np.uint8)
# The columns of `Batch.served`. Scores fill the rest, with -inf for classes not known at the time.
# With `time`, the time of the last label that the forecast knew comes before them.
CHOSEN, LINEAGE, SCORES = range(3)


class Layout(NamedTuple):
    """What a batch's columns stand for. A model can change while rows that were read for it still wait."""

    revision: int
    """How often the model's spec had changed when the rows were read."""
    numbers: Sequence[tuple[str, str]]
    """The name and type of each column of `Batch.numbers`."""
    strings: Sequence[tuple[str, str]]
    classes: list[Label]
    """What the targets count through, if the classes are declared."""
    time: str | None


@dataclass(slots=True)
class Batch:
    """All arrays are C-contiguous and ordered by row."""

    numbers: Floats
    """(rows, number features). Finite, or NaN for a missing value."""
    lengths: NDArray[np.int32]
    """(rows, category and text features): each cell's bytes in `chars`, 0 for a missing value."""
    chars: NDArray[np.uint8]
    """The cells in UTF-8, as `Columns.category` and `Columns.text` return them."""
    targets: Floats | None = None
    """The value to predict, or an index into the declared classes, or else into `labels`."""
    labels: Sequence[Label] = ()
    """Where classes can grow: the distinct labels, each as this batch first spells it."""
    weights: Floats | None = None
    served: Floats | None = None
    """Late labels: what was predicted for each row."""
    layout: Layout | None = None
    """None for rows that were made for the very model that gets them."""

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def nbytes(self) -> int:
        return self.numbers.nbytes + self.lengths.nbytes + self.chars.nbytes + 8 * len(self.numbers)

    def split(self, rows: int) -> list["Batch"]:
        """Consecutive views of at most `rows` rows."""
        if len(self) <= rows:
            return [self]
        return self.cut(range(rows, len(self), rows))

    def cut(self, places: Sequence[int]) -> list["Batch"]:
        """Consecutive views, with a new one starting at each of these rows."""
        parts, first_char = [], 0
        for start, end in pairwise([0, *places, len(self)]):
            part = slice(start, end)
            end_char = first_char + int(self.lengths[part].sum())
            parts.append(self._select(part, self.chars[first_char:end_char]))
            first_char = end_char
        return parts

    def take(self, rows: NDArray[np.intp]) -> "Batch":
        """A copy with these rows, in this order."""
        if not self.chars.size:
            return self._select(rows, self.chars)
        ends = np.cumsum(self.lengths.sum(axis=1))
        starts = np.concatenate(([0], ends[:-1]))
        chars = self.chars.data
        spans = zip(starts[rows].tolist(), ends[rows].tolist(), strict=True)
        return self._select(rows, np.frombuffer(b"".join([chars[a:b] for a, b in spans]), np.uint8))

    def _select(self, rows: slice | NDArray[np.intp], chars: NDArray[np.uint8]) -> "Batch":
        targets, weights, served = (
            None if array is None else array[rows] for array in (self.targets, self.weights, self.served)
        )
        return Batch(
            self.numbers[rows], self.lengths[rows], chars, targets, self.labels, weights, served, self.layout
        )

    def rearranged(self, layout: Layout) -> "Batch":
        """With the features of another layout. Those that this batch lacks are missing, and the targets stay."""
        own = self.layout
        assert own is not None
        moved = replace(self, layout=layout._replace(classes=own.classes))
        if own.time != layout.time:
            moved.served = None
        if own.numbers != layout.numbers:
            moved.numbers = gathered(self.numbers, places_in(own.numbers, layout.numbers), np.nan, axis=1)
        if own.strings != layout.strings:
            places, ends = places_in(own.strings, layout.strings), np.cumsum(self.lengths)
            moved.lengths = gathered(self.lengths, places, 0, axis=1)
            ends = gathered(ends.reshape(self.lengths.shape), places, 0, axis=1).reshape(-1)
            lengths = moved.lengths.reshape(-1)
            moved.chars = self.chars[np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)]
        return moved


def places_in(old: Sequence[Hashable], new: Sequence[Hashable]) -> NDArray[np.intp]:
    """For each of the new items, its place among the old ones, or -1."""
    places = {item: place for place, item in enumerate(old)}
    return np.array([places.get(item, -1) for item in new], np.intp)


def gathered(array: NDArray[Any], places: NDArray[np.intp], blank: Any, axis: int = 0) -> NDArray[Any]:
    """The array's items at these places along an axis, with `blank` for each place that is -1."""
    filler = np.full((*array.shape[:axis], 1, *array.shape[axis + 1 :]), blank, array.dtype)
    return np.concatenate([array, filler], axis=axis).take(places, axis=axis)


def concatenate(batches: Sequence[Batch]) -> Batch:
    """One batch from several of the same layout. It has no `served`."""
    if len(batches) == 1:
        return batches[0]
    merged = Batch(
        np.concatenate([batch.numbers for batch in batches]),
        np.concatenate([batch.lengths for batch in batches]),
        np.concatenate([batch.chars for batch in batches]),
        layout=batches[0].layout,
    )
    targets = [batch.targets for batch in batches if batch.targets is not None]
    if any(batch.labels for batch in batches):
        known: dict[str, tuple[int, Label]] = {}
        for place, batch in enumerate(batches):
            codes = [known.setdefault(key_of(label), (len(known), label))[0] for label in batch.labels]
            targets[place] = np.array(codes, np.float64)[targets[place].astype(np.intp)]
        merged.labels = [label for _, label in known.values()]
    if targets:
        merged.targets = np.concatenate(targets)
    if any(batch.weights is not None for batch in batches):
        merged.weights = np.concatenate(
            [np.ones(len(batch)) if batch.weights is None else batch.weights for batch in batches]
        )
    return merged


@dataclass(slots=True)
class Parsed:
    """A body once it is read."""

    batch: Batch
    single: bool = False
    """The body was one row rather than a list of rows, so the reply holds values rather than lists."""
    ids: list[str] | None = None
    ignored_columns: Sequence[str] = ()
    rejected: int = 0
    errors: list[TricklefitError] = field(default_factory=list)
    """With `on_error=skip`: the first `limits.REPORTED_ROWS` of the `rejected` rows."""
    looks_sorted: bool = False
    absent_columns: Sequence[str] = ()
    """Features that a table lacks, and that count as missing."""
    left_out: Sequence[int] | NDArray[np.intp] = ()
    """The places, ascending, of the body's rows that are not in the batch."""
