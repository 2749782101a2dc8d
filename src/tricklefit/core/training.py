"""A sample's way through a model: the feature stage, the learners, the blend and the metrics."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import CHOSEN, LINEAGE, SCORES, Batch, Floats
from tricklefit.core.features.stage import Rows
from tricklefit.core.held_labels import HeldLabels, without_places
from tricklefit.core.learners.protocol import Labels
from tricklefit.core.metrics.comparison import LOSSES, losses_of
from tricklefit.core.metrics.scoreboard import NO_KEYS
from tricklefit.core.panel.horizons import Asked
from tricklefit.core.sample_weights import SampleWeights
from tricklefit.core.state import require, within

if TYPE_CHECKING:
    from tricklefit.core.model import Model

# Stale features are looked for at fixed counts of samples, so that batching makes no difference.
_SWEEP_SAMPLES = 2048


class Pass(NamedTuple):
    """See `Model.learn`."""

    scored: bool = True
    again: bool = False
    losses: list[Floats] | None = None
    """Where to note each chunk's losses, for a comparison."""


class Trainer:
    def __init__(self, model: "Model", weights: SampleWeights) -> None:
        self._model, self._weights, self._task, self._features = model, weights, model.task, model.features
        self._learners, self._scoreboard = model.learners, model.scoreboard
        self._ensemble, self._panel = model.ensemble, model.panel
        self._samples = model.state.add("samples", np.zeros(1, np.int64))
        self._sweeps = bool(model.plan.columns.strings or model.panel)
        plan, late, self.held = model.plan, model.spec.late_labels, None
        self._default = late.default if late else None
        if self._default is not None and model.ensemble:
            self.held = HeldLabels(
                model.state, model.task, plan.columns.layout, self._default, plan.budgets.held
            )

    @property
    def samples(self) -> int:
        return int(self._samples.data[0])

    def check(self) -> None:
        require(self._samples.size == 1 and within(self._samples.used, 0, 2**62), "the count of samples")
        if self.held is not None:
            self.held.check()

    @property
    def quick_rows(self) -> int:
        """How many more rows can be learned before a step that may take long, such as growing trees."""
        if self.held:
            return 0  # One label may let many held ones through.
        until_sweep = _SWEEP_SAMPLES - self.samples % _SWEEP_SAMPLES
        return min(until_sweep, self._ensemble.rows_left if self._ensemble else until_sweep) - 1

    def in_order(self, batch: Batch, learn: Callable[[Batch], int]) -> int:
        """Calls `learn` with the samples whose turn it is, and adds up its results. See `held_labels.py`."""
        if self._default is None:
            return learn(batch)
        return self._receive(*without_places(batch), learn)

    def take_over_held(self, other: HeldLabels, *, counted: bool) -> None:
        """For a model that takes another's place. The defaults that these labels wait for will come to this one.

        They are `counted` if its early rate has them already.
        """
        if self.held is not None:
            self.held.follow(other)
        self._receive(*other.contents(), lambda batch: self.learn(batch, Pass(scored=False)), counted)

    def _receive(
        self, batch: Batch, places: Floats, learn: Callable[[Batch], int], counted: bool = False
    ) -> int:
        if self.held is None or not len(batch):
            return learn(batch)
        assert self._ensemble and self._ensemble.early_rate and self._default is not None
        batch = self._model.adapted(batch)
        weights = self._weights.with_classes(batch).weights
        counting = np.ones(len(batch), bool) if weights is None else weights > 0
        result = learn(batch) if batch.served is None else self.held.pass_on(batch, places, counting, learn)
        if not counted and (default := self._task.target_of(self._default)) is not None:
            targets = self._task.targets(batch if counting.all() else batch.take(counting.nonzero()[0]))
            weights = np.ones(len(batch)) if weights is None else weights[counting]
            self._ensemble.early_rate.count(targets, self._weights.beside_default(weights), default)
        return result

    def learn(self, batch: Batch, how: Pass, losses: Floats | None = None) -> int:
        """Returns how many samples overflowed. Writes the `losses` of the rows that weigh anything."""
        skipped, batch = 0, self._weights.with_classes(self._model.adapted(batch))
        rows: slice | NDArray[np.intp] = slice(None)
        if batch.weights is not None and not batch.weights.all():
            batch = batch.take(rows := batch.weights.nonzero()[0])
        how = how if losses is None else how._replace(losses=[np.empty((0, LOSSES))])
        for stretch in self._stretches(batch):
            for chunk in self._model.chunks(stretch):
                skipped += self._learn_watching(chunk, how)
        if losses is not None and how.losses:
            losses[rows] = np.concatenate(how.losses)
        return skipped

    def end_round(self, *, last: bool = False) -> None:
        def measure_effects() -> Floats:
            self._model.forget_terms()
            return self._model.effects(with_pending=False)

        assert self._ensemble is not None
        with self._panel.ending_round() if self._panel else nullcontext():
            self._ensemble.end_round(measure_effects, last=last)
        self._model.forget_terms()
        self._scoreboard.freeze()

    def _stretches(self, batch: Batch) -> list[Batch]:
        """Cut where a round ends, and where stale features are looked for."""
        count, cuts = len(batch), set[int]()
        if count > 1 and self._sweeps:
            cuts.update(range(_SWEEP_SAMPLES - self.samples % _SWEEP_SAMPLES, count, _SWEEP_SAMPLES))
        if count > 1 and self._ensemble:
            cut, first = self._ensemble.rows_left, self._ensemble.blend.samples
            while cut < count:
                cuts.add(cut)
                cut = self._ensemble.round_end(first + cut) - first
        elif count > 1 and self._task.absorbed:
            # A single rule has no frozen scores to choose among a class's outputs by, so such a row comes first.
            numbers = [self._task.target_of(label) for label in batch.labels]
            merged = np.array([number in self._task.absorbed.values() for number in numbers], bool)
            cuts.update(np.flatnonzero(merged[np.asarray(batch.targets, np.intp)][1:]) + 1)
        return batch.cut(sorted(cuts)) if cuts else [batch]

    def _learn_watching(self, batch: Batch, how: Pass) -> int:
        """Stops for a look wherever a column seems to have changed its unit."""
        skipped = 0
        while self._ensemble and (rows := self._ensemble.upsets.rows_until_alarm(batch)):
            head, batch = batch.cut([rows])
            skipped += self._learn_chunk(head, how)
            if self._ensemble.upsets.follow_units():
                self._model.forget_terms()
            if not len(batch):
                return skipped
        return skipped + self._learn_chunk(batch, how)

    def _learn_chunk(self, batch: Batch, how: Pass) -> int:
        targets, weights, asked = self._task.targets(batch), self._weights.for_learners(batch), None
        if self._panel:
            batch, asked = self._panel.ask(batch, grow=True)
        rows = self._features.take_in(batch, again=how.again)
        if self._model.multiclass or batch.lengths.size:
            self._scoreboard.grow()
            for learner in self._model.all_learners:
                learner.grow()
        if self._ensemble:
            skipped = self._learn_in_round(batch, asked, rows, targets, weights, how)
        else:
            scores, outputs = np.empty((1, len(batch), self._model.outputs)), targets
            if self._task.absorbed:
                first = self._model.unchecked_scores(batch.cut([1])[0])[0]
                outputs = np.concatenate([self._task.best_outputs(targets[:1], first), targets[1:]])
            skipped = self._teach(rows, [Labels(outputs, weights, np.zeros(len(batch), np.uint8))], scores)
            if how.losses:
                how.losses.append(losses_of(self._task, targets, *[self._task.fold(scores[0])] * 2))
            if how.scored:
                self._scoreboard.count(targets, *self._as_served(batch, scores[0]))
        self._samples.data[0] += len(batch)
        self._model.forget_terms()
        if self._ensemble and not self._ensemble.rows_left:
            self.end_round()
        if self._sweeps and self.samples % _SWEEP_SAMPLES == 0:
            self._make_room()
        return skipped

    def _teach(self, rows: Rows, each_labels: list[Labels], scores: Floats) -> int:
        """The learners' labels share their weights, and the marks on skipped rows."""
        for first, end, jump in self._features.standardise(rows, each_labels[0].weights):
            for learner, labels, own in zip(self._learners, each_labels, scores, strict=True):
                learner.learn(rows, labels, first, end, own)
                if jump is not None:
                    learner.rescale(jump)
        return int(np.count_nonzero(each_labels[0].skipped))

    def _learn_in_round(
        self, batch: Batch, asked: Asked | None, rows: Rows, targets: Floats, weights: Floats, how: Pass
    ) -> int:
        ensemble, lesson, shared_targets = self._ensemble, None, targets
        assert ensemble is not None
        frozen_rows, frozen_scores = ensemble.frozen_scores(rows)
        if self._task.absorbed:
            # A sample of a merged class teaches the output that knows it best, so that none has to learn anew.
            shared_targets = self._task.best_outputs(
                targets, ensemble.frozen_blend(frozen_rows, frozen_scores)
            )
        if self._model.top_layer and asked:
            lesson = self._model.top_layer.learn(
                asked, frozen_rows, frozen_scores, shared_targets, weights, batch.served
            )
            shared_targets, weights = lesson.shared_targets, lesson.shared_weights
        # The scaler lowers the weight of far-out rows, which only linear learners need.
        labels, scores = (
            Labels(shared_targets, weights.copy(), np.zeros(len(batch), np.uint8)),
            frozen_scores.copy(),
        )
        skipped = self._teach(rows, ensemble.labels_for_each(labels, frozen_scores), scores)
        ahead, next_sample = ensemble.learn(frozen_rows, shared_targets, weights, scores, frozen_scores)
        held = None
        if ensemble.intervals:
            values, spreads = (lesson.values, lesson.spreads) if lesson else (ahead.reshape(-1), None)
            truths = lesson.labels if lesson else targets
            counted = lesson.telling.astype(np.float64) if lesson else np.ones(len(batch))
            teaching = not ensemble.upsets.in_label_order
            held = ensemble.intervals.learn(
                frozen_rows, values, truths, spreads, counted * teaching, teaching=teaching
            )
        if lesson:
            ahead, next_sample = lesson.ahead, lesson.next_sample
        next_chosen = self._task.choose(self._task.fold(next_sample))
        if how.losses:
            how.losses.append(losses_of(self._task, targets, next_sample, self._task.fold(ahead)))
        (chosen, ahead), own_last = self._as_served(batch, ahead), (NO_KEYS, NO_KEYS)
        if self._panel and asked:
            own_last = self._panel.count(asked, lesson, targets, chosen, held)
        if how.scored:
            self._scoreboard.count_next_sample(targets, next_chosen, held, own_last[1])
            self._scoreboard.count(targets, chosen, ahead, own_last[0])
        return skipped

    def _make_room(self) -> None:
        if self._panel:
            self._panel.make_room()
        vocabulary, learners = self._features.vocabulary, self._model.all_learners
        if vocabulary.crowded or any(learner.crowded for learner in learners):
            shares = [learner.budget_shares() for learner in learners]
            self.renumber(vocabulary.drop_stale([share for share in shares if share is not None]))

    def renumber(self, new_numbers: NDArray[np.int32]) -> None:
        """After the vocabulary has dropped features."""
        for part in (*self._model.all_learners, self._ensemble):
            if part:
                part.renumber(new_numbers)

    def _as_served(self, batch: Batch, scores: Floats) -> tuple[Floats, Floats]:
        """What was chosen for each row, and its scores, which are changed in place."""
        chosen = self._task.choose(self._task.fold(scores))
        if batch.served is not None:
            # Late labels are scored by what was served, unless another model has taken that one's place since.
            rows = (batch.served[:, LINEAGE] == self._model.lineage).nonzero()[0]
            then = batch.served[rows, SCORES + bool(self._model.spec.time) :][:, : self._model.outputs]
            scores[rows] = -np.inf
            scores[rows, : then.shape[1]] = then
            chosen[rows] = batch.served[rows, CHOSEN]
            if not self._model.regression:
                chosen[chosen >= len(self._task.classes)] = -1
                chosen, scores = self._task.leaders(chosen), self._task.fold(scores)
        return chosen, scores
