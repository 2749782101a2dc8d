"""A model's feature stage, which turns a batch into the rows that its learners see."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tricklefit.batch import Batch, Floats
from tricklefit.core.features.calendar import Calendar
from tricklefit.core.features.encoding import Encoded
from tricklefit.core.features.scaler import Scaler
from tricklefit.core.features.vocabulary import NO_FEATURES, Vocabulary
from tricklefit.core.state import State, require
from tricklefit.ingest.columns import Columns
from tricklefit.schema import ModelSpec


class Rows(NamedTuple):
    raw: Floats
    """The number features as they were sent, and the parts of the datetimes; NaN if missing."""
    numbers: Floats
    """The same, standardised if the model scales."""
    sparse: Encoded
    """Categories, crosses and n-grams, by their numbers in the vocabulary."""


class FeatureStage:
    def __init__(
        self,
        state: State,
        spec: ModelSpec,
        columns: Columns,
        input_ids: Mapping[str, int],
        cross_ids: Sequence[int],
        vocabulary_bytes: int,
        *,
        freezes: bool,
    ) -> None:
        self.calendar = Calendar(columns)
        self.width, self._has_strings = len(self.calendar.names), bool(columns.strings)
        self.vocabulary = Vocabulary(state, columns, spec.crosses, cross_ids, input_ids, vocabulary_bytes)
        exact = spec.task == "regression"
        self.scaler = (
            Scaler(state, self.width, len(self.calendar.plain), exact=exact, freezes=freezes)
            if spec.scale and self.width
            else None
        )
        self.inputs = self.calendar.names + self.vocabulary.inputs
        """Numbers and the parts of datetimes, then categories and texts, then crosses."""
        self.whole_inputs = list(dict.fromkeys(self.calendar.owners)) + self.vocabulary.inputs
        """The same, with each datetime as one."""
        self.added = np.flatnonzero(
            [name in columns.optional for name in self.calendar.owners + columns.strings]
        )
        """The places in `inputs` of those that the model has not had from the start."""

    def as_wholes(self, by_input: Floats) -> Floats:
        """Adds up the parts of each datetime, along the last axis."""
        owners = self.calendar.owners
        starts = [
            place
            for place in range(len(self.inputs))
            if not 0 < place < len(owners) or owners[place] != owners[place - 1]
        ]
        return np.add.reduceat(by_input, starts, axis=-1)

    def transform(self, batch: Batch) -> Rows:
        """Changes nothing; values that the model has not learned are left out."""
        sparse = self.vocabulary.encode(batch, grow=False) if self._has_strings else NO_FEATURES
        return self.rows_from(self.calendar.expand(batch.numbers), sparse)

    def rows_from(self, raw: Floats, sparse: Encoded) -> Rows:
        return Rows(raw, self.scaler.transform(raw) if self.scaler else raw, sparse)

    def take_in(self, batch: Batch, *, again: bool = False) -> Rows:
        """New values join the vocabulary. The numbers are left for `standardise` to fill in."""
        sparse = self.vocabulary.encode(batch, grow=True, again=again) if self._has_strings else NO_FEATURES
        raw = self.calendar.expand(batch.numbers)
        return Rows(raw, np.empty(raw.shape) if self.scaler else raw, sparse)

    def standardise(self, rows: Rows, weights: Floats) -> Iterator[tuple[int, int, Floats | None]]:
        """Yields each stretch of rows that share one scale, with the jump in scale that follows it."""
        first = 0
        while first < len(rows.raw):
            end, jump = len(rows.raw), None
            if self.scaler:
                end, jump = self.scaler.learn(rows.raw, first, rows.numbers, weights)
            yield first, end, jump
            first = end

    def as_frozen(self, rows: Rows) -> Rows:
        """With the numbers in the scale that was in use at the last `freeze`."""
        return Rows(rows.raw, self.scaler.transform_as_frozen(rows.raw), rows.sparse) if self.scaler else rows

    def freeze(self) -> None:
        if self.scaler:
            self.scaler.freeze()

    def check(self) -> None:
        self.vocabulary.check()
        require(self._has_strings or not len(self.vocabulary), "the vocabulary")
        if self.scaler:
            self.scaler.check()
