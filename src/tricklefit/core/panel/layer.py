"""The layer that `per` and `time` put on a blend: the shared score, then a key's own effects, then its history.

The layer starts from the score that the shared learners gave when the round began. Their live scores have already
followed the latest labels, which the layer would then count twice.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import SCORES, Batch, Floats
from tricklefit.core.ensemble.intervals import Spreads
from tricklefit.core.ensemble.rounds import Ensemble
from tricklefit.core.ensemble.weighting import HEAVIEST
from tricklefit.core.features.stage import Rows
from tricklefit.core.learners.protocol import Parts, Setup
from tricklefit.core.panel import horizons, regressions
from tricklefit.core.panel.effects import MOST_SLOPES, Effects
from tricklefit.core.panel.forecaster import Forecaster
from tricklefit.core.panel.history import LARGEST
from tricklefit.core.panel.horizons import Asked
from tricklefit.core.panel.keys import NO_KEY, Keys
from tricklefit.core.panel.recent import Recent
from tricklefit.core.panel.units import Conversion, Units
from tricklefit.core.tasks import BINARY, MULTICLASS, REGRESSION
from tricklefit.ingest.columns import Columns
from tricklefit.schema import ModelSpec

# The shared learners see only so many keys. With few, they can learn what is particular to each; with many, they
# would take bytes for every key and add nothing to its own effects.
_SHARED_KEYS = 32
# A class that has joined since the round began scores so much below the others.
_UNKNOWN_CLASS = 30.0
_JUMP_ROWS = 64
# These have one sample each, and nothing yet to measure its error by.
_FIRST_ROUNDS = 2


class Served(NamedTuple):
    scores: Floats
    frozen_rows: Rows
    spreads: Spreads
    origins: Floats
    """The time of the last label that each forecast knew."""
    factors: Floats
    """How much of a change in the shared score comes through."""
    key_parts: Floats
    """What the key's level and then each of its slopes add to the shared score."""
    conversion: Conversion | None
    """For values. Only `scores` are converted already."""


class Lesson(NamedTuple):
    """Rows that the layer has learned."""

    shared_targets: Floats
    shared_weights: Floats
    ahead: Floats
    next_sample: Floats
    values: Floats
    """Regression: the predictions that intervals learn from, which lie at all distances from their origin."""
    labels: Floats
    """In the unit of `values`."""
    spreads: Spreads
    octaves: Floats
    telling: NDArray[np.bool]
    """The rows whose errors say how large errors are."""


class Panel:
    def __init__(self, setup: Setup, spec: ModelSpec, columns: Columns, ensemble: Ensemble) -> None:
        state, task, self._features, self._ensemble = setup.state, setup.task, setup.features, ensemble
        self._kind, self._spec, self._columns = task.kind, spec, columns
        budget = setup.budget // 2 if spec.per and spec.time else setup.budget
        self.keys = Keys(state, spec, columns, budget)
        self._hides_keys = bool(spec.per) and task.kind != MULTICLASS
        self._hides_keys &= not any(spec.per in cross for cross in spec.crosses)
        plain = self._features.calendar.plain
        self.sloped = [place for place, name in enumerate(plain) if name != spec.time][:MOST_SLOPES]
        self._other_numbers = [place for place, name in enumerate(columns.numbers) if name != spec.time]
        self._other_strings = [place for place, name in enumerate(columns.strings) if name != spec.per]
        self.effects = self.forecaster = self._recent = None
        if spec.per and task.kind != MULTICLASS:
            self.effects = Effects(
                state, self.keys, self.sloped, binary=task.kind == BINARY, drifts=not spec.time
            )
        clock = spec.time in columns.datetimes
        self.units = Units(state, self.keys, clock=clock) if task.kind == REGRESSION else None
        if spec.time:
            has_inputs = bool(self._other_numbers or self._other_strings)
            self.forecaster = Forecaster(state, task, self.keys, budget, clock=clock, has_inputs=has_inputs)
        if self.sloped and self.scores_rows and ensemble.remembers and task.kind != MULTICLASS:
            history = self.forecaster.history if self.forecaster else None
            self._recent = ensemble.upsets.above = Recent(setup, ensemble, self.effects, history)

    @property
    def scores_rows(self) -> bool:
        """False for many classes without `time`, where the shared learners have a weight for each key and class."""
        return bool(self.effects or self.forecaster)

    @property
    def floor(self) -> float:
        """A target that has never been negative is not forecast below zero."""
        return 0.0 if self.forecaster and self.units and not self.units.has_been_negative else -np.inf

    @property
    def usual_factor(self) -> float:
        """From the model's unit to that of a typical key."""
        return self.units.usual_factor if self.units else 1.0

    def ask(self, batch: Batch, *, grow: bool = False) -> tuple[Batch, Asked]:
        """The batch as the shared learners see it, and each row's key and time."""
        keys, blind, times = self.keys.numbers(batch, grow=grow), np.zeros(len(batch), bool), np.empty(0)
        if self._spec.time:
            times = batch.numbers[:, self._columns.places[self._spec.time]].clip(-LARGEST, LARGEST)
            if self._other_numbers or self._other_strings:
                blind[:] = np.isnan(batch.numbers[:, self._other_numbers]).all(axis=1)
                blind &= ~batch.lengths[:, self._other_strings].any(axis=1)
        if self._hides_keys:
            batch = self.keys.hidden(batch, (keys == NO_KEY) | (keys >= _SHARED_KEYS))
        return batch, Asked(
            keys,
            times,
            np.full(len(batch), self.forecaster.jumps if self.forecaster else 0.0),
            blind.view(np.uint8),
        )

    def serve(self, batch: Batch) -> Served:
        batch, asked = self.ask(batch)
        rows, each = self._ensemble.frozen_scores(self._features.transform(batch))
        scores, out = self._ensemble.frozen_blend(rows, each), _blank_forecasts(len(batch))
        out[horizons.KNOWN_UNTIL], key_parts = -LARGEST, np.empty((len(batch), 0))
        if self.effects:
            own, key_parts = self.effects.predict(asked.keys, rows.numbers, scores[:, 0].copy())
            scores[:, 0] += own[regressions.OWN]
            asked.levels[:] = own[regressions.LEVEL]
            out[horizons.SPREAD] = regressions.MEAN_ERROR * own[regressions.SPREAD]
        if self.forecaster:
            known = scores[:, : self._ensemble.blend.frozen_outputs].copy()
            if known.size:
                self.forecaster.forecast(asked, known, out)
            scores[:] = known.min(axis=1, keepdims=True, initial=0) - _UNKNOWN_CLASS
            scores[:, : known.shape[1]] = known
        spreads = Spreads(out[horizons.SPREAD], out[horizons.VOLATILITY], asked.blind.view(bool))
        if conversion := self.units.of(asked.keys) if self.units else None:
            scores[:, 0] = conversion.forward(scores[:, 0])
        origins, factors = out[horizons.KNOWN_UNTIL], out[horizons.FACTOR]
        return Served(scores, rows, spreads, origins, factors, key_parts, conversion)

    def explain(
        self, batch: Batch, outputs: NDArray[np.intp], rows: Rows, shared: Parts
    ) -> list[tuple[str, str, Floats]]:
        """Scales the `shared` parts to what comes through. Returns each further part's input, name and values."""
        served = self.serve(batch)
        if served.conversion:
            served.key_parts[:] *= served.conversion.factors[:, None]
            shared.bias[:] = served.conversion.forward(shared.bias)
            shared.inputs[:] *= served.conversion.factors[:, None]
            shared.features[:] *= served.conversion.factors[rows.sparse.owners()]
        shared.inputs[:] *= served.factors[:, None]
        shared.features[:] *= served.factors[rows.sparse.owners()]
        slopes = served.key_parts[:, 1:] * served.factors[:, None]
        added = [(name, name, part) for name, part in zip(self._effect_inputs[1:], slopes.T, strict=True)]
        rest = served.scores[np.arange(len(batch)), outputs] - shared.bias - shared.inputs.sum(axis=1)
        rest -= np.bincount(rows.sparse.owners(), shared.features, len(batch)) + slopes.sum(axis=1)
        if self.effects and self._spec.per:
            level = served.key_parts[:, 0] if self._spec.time else rest
            added, rest = [*added, (self._spec.per, f"{self._spec.per}:level", level)], rest - level
        return [*added, (self._spec.time, f"{self._spec.time}:history", rest)] if self._spec.time else added

    def learn(
        self, asked: Asked, rows: Rows, each: Floats, targets: Floats, weights: Floats, served: Floats | None
    ) -> Lesson:
        """`rows` and `each` are from `Ensemble.frozen_scores`."""
        this_round, out = self._ensemble.round_number, _blank_forecasts(len(targets))
        ahead = self._ensemble.frozen_blend(rows, each)
        flat, labels, converted, guesses = (
            np.zeros(len(targets), bool),
            targets,
            None,
            ahead[:, :1].flatten(),
        )
        if self.effects:
            self.effects.add_guesses(asked.keys, this_round, rows.numbers, guesses)
        if self.units:
            flat = self.keys.flat(asked.keys, labels)
            scaler = self._features.scaler
            oddness = scaler.oddness(rows.raw, self.sloped) if scaler else np.zeros(len(labels))
            converted = self.units.learn(asked, this_round, oddness, guesses, labels)
            targets = converted.labels
        if self._recent:
            self._recent.add(asked, targets, guesses[:, None])
        next_sample, shared_targets, shared_weights = ahead.copy(), targets, weights
        if self.effects:
            own = self.effects.learn(
                asked.keys, this_round, rows.numbers, ahead[:, 0].copy(), targets, weights
            )
            next_sample[:, 0] += own[regressions.OWN]
            ahead[:, 0] += own[regressions.FROZEN_OWN]
            asked.levels[:] = own[regressions.LEVEL]
            out[horizons.SPREAD] = regressions.MEAN_ERROR * own[regressions.AHEAD_SPREAD]
            if self._kind == REGRESSION:
                shared_targets = own[regressions.SHARED_TARGET]
                shared_weights = (weights * own[regressions.SHARED_WEIGHT] * ~flat).clip(1e-9, HEAVIEST)
        if self._kind == REGRESSION:
            out[horizons.VALUE] = ahead[:, 0]
        if self.forecaster:
            out[horizons.KNOWN_UNTIL] = np.inf if served is None else served[:, SCORES]
            known = self._ensemble.blend.frozen_outputs
            self.forecaster.learn(asked, this_round, known, targets, weights, next_sample, ahead, out)
        spreads = Spreads(out[horizons.SPREAD], out[horizons.VOLATILITY], asked.blind.view(bool))
        if converted:
            ahead[:, 0] = converted.before_round.forward(ahead[:, 0])
            next_sample[:, 0] = converted.before_row.forward(next_sample[:, 0])
            labels = converted.before_row.back(labels)
        return Lesson(
            shared_targets,
            shared_weights,
            ahead,
            next_sample,
            out[horizons.VALUE],
            labels,
            spreads,
            out[horizons.OCTAVE],
            ~flat & (this_round > _FIRST_ROUNDS),
        )

    def count(
        self, asked: Asked, lesson: Lesson | None, targets: Floats, chosen: Floats, held: Floats | None
    ) -> tuple[Floats, Floats]:
        """Returns each row's last label of its own key: before the round, and just before the row."""
        if self.forecaster and lesson and held is not None:
            self.forecaster.count_held(lesson.octaves, held)
        before_round, before_row = self.keys.count(asked.keys, self._ensemble.round_number, targets, chosen)
        return before_round, before_row

    @contextmanager
    def ending_round(self) -> Iterator[None]:
        """Goes around the end of the shared learners' round, to see how far their scores jump."""
        memory, latest, before = self._ensemble.memory, None, 0.0
        # With keys, each takes its own share of the shared score, so no one jump holds for all.
        if self.forecaster and len(memory) and self._kind != MULTICLASS and not self.effects:
            latest = self._features.rows_from(*memory.rows_at(np.arange(len(memory))[-_JUMP_ROWS:]))
            before = self._mean_score(latest)
        conversions = self._ensemble.upsets.conversions
        yield
        if self._ensemble.upsets.conversions > conversions:
            latest = None  # Those rows were in mixed units.
        for part in (self.units, self._recent):
            if part:
                part.end_round()
        if self.effects:
            self.effects.end_round(self._features.scaler)
        if self.forecaster:
            self.forecaster.end_round(self._mean_score(latest) - before if latest else 0.0)

    def _mean_score(self, rows: Rows) -> float:
        scores = self._ensemble.frozen_blend(*self._ensemble.frozen_scores(rows))
        return float(np.nan_to_num(scores).clip(-LARGEST, LARGEST).mean())

    def make_room(self) -> None:
        if self.keys.drop_idle() and self._recent:
            self._recent.forget_keys()
        if self.units:
            self.units.tidy(self._ensemble.round_number)
        if self.forecaster:
            self.forecaster.history.tidy()

    def sizes(self) -> dict[str, float]:
        """For each input that the layer adds to, the typical size of that."""
        sizes = (
            dict(zip(self._effect_inputs, self.effects.sizes.tolist(), strict=True)) if self.effects else {}
        )
        return sizes | (
            {self._spec.time: self.forecaster.reach} if self.forecaster and self._spec.time else {}
        )

    @property
    def _effect_inputs(self) -> list[str]:
        """The input of each column of `Served.key_parts`."""
        plain = self._features.calendar.plain
        return (
            [self._spec.per, *(plain[place] for place in self.sloped)]
            if self.effects and self._spec.per
            else []
        )

    def check(self) -> None:
        for part in (self.keys, self.units, self.effects, self.forecaster):
            if part is not None:
                part.check()
        if self._recent:
            self._recent.check(len(self.keys))


def _blank_forecasts(rows: int) -> Floats:
    out = np.full((horizons.VALUE + 1, rows), np.nan)
    out[horizons.FACTOR] = 1.0
    return out
