"""The values of a model's `per` feature, and how well each is predicted. A model without `per` has one key."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Batch, Floats
from tricklefit.core.features.vocabulary import Vocabulary
from tricklefit.core.jit.compiled import Bytes, Indices, InputVector, Kernel, Matrix, Vector
from tricklefit.core.metrics.tally import LARGEST_VALUE, bounded
from tricklefit.core.state import Buffer, State, mark, require, within
from tricklefit.ingest.columns import Columns
from tricklefit.schema import ModelSpec

NO_KEY = -1
# ROUND is the round of the key's latest sample, and FROZEN_LABEL its last label before that round.
# REPEATS counts the labels in a row that were REPEATED.
SAMPLES, LOSS, ROUND, REPEATS, REPEATED, LAST_LABEL, FROZEN_LABEL = range(7)
_SCORED_SAMPLES = 50
# The first errors are those of a model that does not know the key yet.
_FEWEST_TO_RANK = 5
# So many equal labels in a row are a flat stretch; fewer, if the key has had no others.
_FLAT, _FLAT_FROM_THE_START = 24, 4


@Kernel
def find_flat(table: Matrix, marks: Bytes, keys: Indices, targets: InputVector, flat: Bytes) -> None:
    for row in range(len(keys)):
        if keys[row] != NO_KEY:
            own, target = table[keys[row]], bounded(targets[row])
            mark(marks, keys[row])
            if own[REPEATS] == 0:
                own[REPEATS], own[REPEATED] = _FLAT - _FLAT_FROM_THE_START, target
            own[REPEATS] = min(own[REPEATS] + 1, _FLAT) if target == own[REPEATED] else 1.0
            own[REPEATED], flat[row] = target, own[REPEATS] >= _FLAT


@Kernel
def tally_keys(
    table: Matrix,
    marks: Bytes,
    keys: Indices,
    this_round: int,
    regression: bool,
    targets: InputVector,
    chosen: InputVector,
    last_labels: Matrix,
) -> None:
    """Writes each row's last label of its own key: before the round, and just before the row."""
    for row in range(len(keys)):
        if keys[row] != NO_KEY:
            own, target = table[keys[row]], bounded(targets[row]) if regression else max(targets[row], 0.0)
            mark(marks, keys[row])
            if own[SAMPLES] == 0:
                own[LAST_LABEL] = bounded(chosen[row])
            if own[ROUND] != this_round:
                own[ROUND], own[FROZEN_LABEL] = this_round, own[LAST_LABEL]
            last_labels[0, row], last_labels[1, row] = own[FROZEN_LABEL], own[LAST_LABEL]
            loss = abs(target - bounded(chosen[row])) if regression else 1.0 * (target != chosen[row])
            own[SAMPLES], own[LAST_LABEL] = own[SAMPLES] + 1, target
            own[LOSS] += (loss - own[LOSS]) / min(max(own[SAMPLES] / 2, 1), _SCORED_SAMPLES / 2)


def _chars_of(batch: Batch, cells: NDArray[np.bool]) -> Bytes:
    return batch.chars[np.repeat(cells, batch.lengths.reshape(-1))]


class Keys:
    def __init__(self, state: State, spec: ModelSpec, columns: Columns, budget: int) -> None:
        self._state, self._columns, self._tables = state, columns, list[Buffer]()
        self._place, self.vocabulary = 0, None
        if spec.per is not None:
            own_column = Columns(spec.model_copy(update={"features": {spec.per: "category"}}))
            self._place = columns.places[spec.per]
            self.vocabulary = Vocabulary(state, own_column, [], [], {spec.per: 0}, budget, "keys")
        self._scores = self.add_table("keys.scores", FROZEN_LABEL + 1)

    def __len__(self) -> int:
        return 1 if self.vocabulary is None else len(self.vocabulary)

    def add_table(self, name: str, width: int, beside: int = 0) -> Buffer:
        """An array with a row for each key, which starts as zeros. A key may take so many numbers `beside` it."""
        self._tables.append(self._state.add(name, np.zeros((len(self), width)), "mark"))
        if self.vocabulary is not None:
            self.vocabulary.charge(8 * (width + beside))
        return self._tables[-1]

    def numbers(self, batch: Batch, *, grow: bool) -> Indices:
        """`NO_KEY` where a row has none, or one that the model does not hold."""
        if self.vocabulary is None:
            return np.zeros(len(batch), np.int32)
        if batch.lengths.shape[1] > 1:
            is_key = np.zeros(batch.lengths.shape, bool)
            is_key[:, self._place] = True
            batch = Batch(batch.numbers, batch.lengths[:, [self._place]], _chars_of(batch, is_key))
        starts, ids, _ = self.vocabulary.encode(batch, grow=grow)
        numbers = np.full(len(batch), NO_KEY, np.int32)
        numbers[starts[1:] > starts[:-1]] = ids[: starts[-1]]
        for table in self._tables if grow else ():
            table.grow(len(self))
        return numbers

    def hidden(self, batch: Batch, rows: NDArray[np.bool]) -> Batch:
        """With the keys of these rows missing."""
        kept = np.ones(batch.lengths.shape, bool)
        kept[:, self._place] = ~rows
        return replace(batch, lengths=batch.lengths * kept, chars=_chars_of(batch, kept))

    def flat(self, keys: Indices, values: Floats) -> NDArray[np.bool]:
        """Which rows only repeat their key's value again, as an idle meter does. They say nothing about noise."""
        flat = np.zeros(len(keys), np.uint8)
        find_flat(self._scores.data, self._scores.marks, keys, values, flat)
        return flat.view(bool)

    def count(self, keys: Indices, this_round: int, targets: Floats, chosen: Floats) -> Floats:
        """Returns the baselines that `tally_keys` writes. A row without a key has its own prediction."""
        last_labels, scores = np.array([chosen, chosen]), self._scores
        regression = self._columns.regression
        tally_keys(scores.data, scores.marks, keys, this_round, regression, targets, chosen, last_labels)
        return last_labels

    def latest(self, count: int) -> Indices:
        """At most so many keys, spread over those that have had samples lately."""
        spread = np.arange(0, len(self), math.ceil(len(self) / (4 * count)) or 1, dtype=np.int32)
        return spread[np.argsort(-self._scores.data[spread, ROUND], kind="stable")[:count]]

    def varying(self, keys: Indices) -> Indices:
        return np.asarray(keys[self._scores.data[keys, REPEATS] < _FLAT])

    def worst(self, count: int) -> Indices:
        scores = self._scores.used
        return np.lexsort((-scores[:, LOSS], scores[:, SAMPLES] < _FEWEST_TO_RANK))[:count].astype(np.int32)

    def scores_of(self, key: int) -> tuple[int, float]:
        """The key's count of samples, and its recent loss."""
        own: Vector = self._scores.data[key]
        return int(own[SAMPLES]), float(own[LOSS])

    def drop_idle(self) -> bool:
        """True if keys were crowded. Those that stay have new numbers."""
        if self.vocabulary is None or not self.vocabulary.crowded:
            return False
        kept = self.vocabulary.drop_stale([], ~self._scores.used[:, ROUND].astype(np.int64)) >= 0
        for table in self._tables:
            table.replace(table.used[kept])
        return True

    def check(self) -> None:
        if self.vocabulary is not None:
            self.vocabulary.check()
        require(all(table.size == len(self) for table in self._tables), "the number of keys")
        scores = self._scores.used
        sound = within(scores[:, [SAMPLES, ROUND, REPEATS]], 0, 2**53) and within(
            scores[:, LOSS], 0, 4 * LARGEST_VALUE
        )
        require(sound and within(scores[:, REPEATED:], -LARGEST_VALUE, LARGEST_VALUE), "a key's scores")
