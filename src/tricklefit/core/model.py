"""A model's parts, and the scores that they give together. `training.py` teaches them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Batch, Floats
from tricklefit.core import importance, specs
from tricklefit.core.ensemble.candidates import labels_in_runs
from tricklefit.core.ensemble.rounds import Ensemble
from tricklefit.core.features.stage import FeatureStage, Rows
from tricklefit.core.learners.linear.learner import LinearLearner
from tricklefit.core.learners.protocol import Learner, Parts, Setup
from tricklefit.core.learners.trees.forest import Forest
from tricklefit.core.metrics.comparison import LOSSES, Comparison
from tricklefit.core.metrics.scoreboard import Scoreboard
from tricklefit.core.panel.layer import Panel
from tricklefit.core.sample_weights import SampleWeights
from tricklefit.core.specs import Blueprint
from tricklefit.core.state import Arrays, State, require
from tricklefit.core.tasks import MULTICLASS, REGRESSION, TASKS
from tricklefit.core.training import Pass, Trainer
from tricklefit.errors import Invalid
from tricklefit.limits import CLASSES
from tricklefit.replies import RestoreMark
from tricklefit.schema import ModelSpec
from tricklefit.values import Label

_CHUNK_ROWS = 32_768
_CHUNK_NUMBERS = 1 << 19
_CHUNK_CHARS = 1 << 18


class Challenger(NamedTuple):
    """A second model that learns the same samples, and serves nothing."""

    model: "Model"
    comparison: Comparison


class Model:
    """The state after a sequence of samples depends on that sequence alone, never on how it was batched."""

    def __init__(self, spec: ModelSpec, blueprint: Blueprint | None = None) -> None:
        """A stored model brings its own `blueprint`."""
        self.plan = plan = specs.plan_for(spec, blueprint)
        if blueprint is None:
            plan.check_room()
        spec, rule, budgets = plan.spec, plan.rule, plan.budgets
        self.lineage = 0
        """The position of the last restore, reset or promotion. What was served before it came from another model."""
        self.restores: list[RestoreMark] = []
        self.challenger: Challenger | None = None
        self._like_own = plan.columns.layout
        """The latest layout that was found to be the same as this model's. A wide one is slow to compare."""
        self._terms: tuple[list[tuple[Learner, float]], Floats] | None = None
        """Kept until the model learns, since working them out takes a fifth of a small prediction."""
        self.pending = 0
        """How many predictions wait for a label. It changes what is served, and never what is learned."""
        self.old_form: tuple[dict[str, Any], Arrays] | None = None
        """If the model is still stored in an older format: that header and those arrays."""
        self.state = state = State()
        self.task = task = TASKS[plan.task](spec, plan.params.boundary, rule.on_boundary)
        self._default = spec.late_labels.default if spec.late_labels and rule.blended else None
        """The label that a blend expects for its pending predictions."""
        if self._default is not None and task.classes_grow and blueprint is None:
            task.set_classes([self._default])
        self.multiclass, self.regression = task.kind == MULTICLASS, task.kind == REGRESSION
        self.features = features = FeatureStage(
            state, spec, plan.columns, plan.blueprint.input_ids, plan.blueprint.cross_ids, budgets.vocabulary,
            freezes=rule.blended,
        )  # fmt: skip
        self.learners: list[Learner] = []
        for name, candidate in plan.blueprint.learners.items():
            assert candidate.rule.learner is not None
            setup = Setup(state, task, features, budgets.of(candidate), rule.blended)
            self.learners.append(candidate.rule.learner(setup, name, candidate))
        self.ensemble = self.panel = None
        if rule.blended:
            setup = Setup(state, task, features, budgets.sparse_weights, blended=True)
            self.ensemble = Ensemble(setup, spec, self.learners, budgets.memory)
            if plan.has_panel:
                self.panel = Panel(replace(setup, budget=budgets.panel), spec, plan.columns, self.ensemble)
        self.top_layer = self.panel if self.panel and self.panel.scores_rows else None
        """What serves the scores, where the learners do not have the last word."""
        watching = rule.blended or not labels_in_runs(spec)
        self.scoreboard = Scoreboard(state, task, rule.probabilities, watching=watching, ahead=rule.blended)
        weighting = self.ensemble.weighting if self.ensemble else None
        weights = SampleWeights(spec, task, self._default, weighting, scaled=features.scaler is not None)
        self.trainer = Trainer(self, weights)

    @classmethod
    def from_arrays(
        cls, spec: ModelSpec, blueprint: Blueprint, classes: Sequence[Label | None], arrays: Arrays
    ) -> Self:
        """Checks everything that a kernel would trust."""
        model = cls(spec, blueprint)
        if model.multiclass:
            model.task.set_classes(classes)
            declared, found = list(map(spec.key_of, spec.classes or ())), list(model.task.class_numbers)
            require(declared in ([], found) and len(classes) <= CLASSES, "the list of classes")
            model.scoreboard.grow()
        model.state.load(arrays)
        parts = (
            model.trainer,
            model.features,
            model.scoreboard,
            *model.all_learners,
            model.ensemble,
            model.panel,
        )
        for part in parts:
            if part:
                part.check()
        model.refresh_indexes()
        return model

    def refresh_indexes(self, *, anew: bool = False) -> None:
        """For state that came from storage; `anew` if it took the place of other state."""
        self.forget_terms()
        for vocabulary in (self.features.vocabulary, self.panel.keys.vocabulary if self.panel else None):
            if vocabulary is not None:
                vocabulary.refresh_index(anew=anew)
        if self.challenger:
            self.challenger.model.refresh_indexes(anew=anew)

    def set_challenger(self, model: "Model", compared: Arrays | None = None) -> None:
        """For a model that has none. `compared` is the state of an earlier comparison."""
        self.challenger, model.lineage = Challenger(model, comparison := Comparison()), -1
        if compared is not None:
            comparison.state.load(compared)
            comparison.check()
        self.state.include("challenger", model.state)
        self.state.include("comparison", comparison.state)

    def copy(self, **changed: Any) -> Self:
        """Without its challenger and its past positions. The `changed` fields of the spec must shape no array."""
        spec = self.spec.model_copy(update=changed)
        return self.from_arrays(spec, self.plan.blueprint, self.task.classes, self.state.arrays(own=True))

    def clone(self, name: str) -> Self:
        """Without its held labels: they belong with pending predictions, and have their text in full."""
        clone = self.copy(name=name)
        if (held := clone.trainer.held) is not None:
            held.follow(held)
        return clone

    @property
    def spec(self) -> ModelSpec:
        return self.plan.spec

    @property
    def classes(self) -> list[Label]:
        return list(self.task.present.values())

    @property
    def outputs(self) -> int:
        return self.task.outputs

    @property
    def full(self) -> bool:
        return self.features.vocabulary.full or any(learner.full for learner in self.learners)

    @property
    def all_learners(self) -> list[Learner]:
        intervals = self.ensemble and self.ensemble.intervals
        return [*self.learners, intervals.learner] if intervals else self.learners

    def total(self, counter: int) -> int:
        return sum(
            learner.counter(counter) for learner in self.learners if isinstance(learner, LinearLearner)
        )

    def change_params(self, changes: dict[str, Any]) -> None:
        self.plan = specs.plan_for(specs.with_params(self.spec, changes), self.plan.blueprint)
        for learner in self.learners:
            learner.set_params(self.plan.blueprint.learners[learner.name].params)

    def terms(self, *, with_pending: bool = True) -> tuple[list[tuple[Learner, float]], Floats | float]:
        """The learners whose scores are served, with the factor of each, and what is added to their sum."""
        if self.ensemble is None:
            return [(self.learners[0], 1.0)], 0.0
        pending = self._pending_defaults() if with_pending else ()
        if pending or self._terms is None:
            factors, constants = self.ensemble.terms(*pending)
            terms = [pair for pair in zip(self.learners, factors, strict=True) if pair[1]], constants
            if pending:
                return terms
            self._terms = terms
        return self._terms

    def forget_terms(self) -> None:
        self._terms = None

    def linear_terms(self, *, with_pending: bool = True) -> list[tuple[LinearLearner, float]]:
        serving, _ = self.terms(with_pending=with_pending)
        return [(learner, factor) for learner, factor in serving if isinstance(learner, LinearLearner)]

    def _pending_defaults(self) -> tuple[float, ...]:
        """The weight of the pending predictions, and the target that they get if no label comes."""
        if not self.pending or self._default is None or self.ensemble is None:
            return ()
        target = self.task.target_of(self._default)
        return () if target is None else (self.pending * self.ensemble.weighting.relative(1.0), target)

    def adapted(self, batch: Batch) -> Batch:
        """With this model's features and names of classes, whichever it was read with."""
        read, own = batch.layout or self.plan.columns.layout, self.plan.columns.layout
        if read is own or read is self._like_own:
            pass
        elif read[1:] == own[1:]:
            self._like_own = read
        else:
            batch = batch.rearranged(own)
        return batch if batch.targets is None else self.task.relabelled(batch, read.classes)

    def counted_rows(self, batch: Batch) -> Batch:
        """The adapted rows that count: those that weigh anything, and whose class is not retired."""
        batch = self.adapted(batch)
        kept = self.task.learnable(batch)
        if batch.weights is not None:
            kept = (batch.weights > 0) & (True if kept is None else kept)
        return batch if kept is None or kept.all() else batch.take(kept.nonzero()[0])

    def retired_rows(self, batch: Batch) -> int:
        learnable = self.task.learnable(self.adapted(batch))
        return 0 if learnable is None else int(np.count_nonzero(~learnable))

    def chunks(self, batch: Batch) -> list[Batch]:
        """Parts whose working arrays stay small."""
        if len(batch) == 1:
            return [batch]
        row_numbers = batch.lengths.shape[1] + max(self.outputs, len(batch.labels)) * len(self.learners)
        copied = self.features.scaler or self.ensemble or self.plan.columns.datetimes
        row_numbers += self.features.width if copied else 0
        rows = min(_CHUNK_ROWS, _CHUNK_NUMBERS // max(row_numbers, 1))
        return list(_few_chars(batch.split(max(rows, 1))))

    def unchecked_scores(self, batch: Batch) -> tuple[Floats, bool]:
        """The scores, and whether all are finite."""
        if self.top_layer and len(batch):
            scores = np.concatenate([self.top_layer.serve(chunk).scores for chunk in self.chunks(batch)])
            return scores, bool(np.isfinite(scores).all())
        scores, start, finite = np.empty((len(batch.numbers), self.task.outputs)), 0, True
        serving, scores[:] = self.terms()
        for chunk in self.chunks(batch):
            rows, part = self.features.transform(chunk), scores[start : start + len(chunk)]
            for learner, factor in serving:
                finite &= learner.add_scores(rows, factor, part)
            if stand_in := self._stand_in(rows):
                trees, earlier = stand_in
                trees.add_scores(rows, 1.0, own := np.zeros(part.shape))
                part[earlier, : trees.known_outputs] = own[earlier, : trees.known_outputs]
            start += len(chunk)
        return scores, finite

    def _stand_in(self, rows: Rows) -> tuple[Forest, NDArray[np.bool]] | None:
        """If the blend leaves some of the rows to its trees: those, and which rows."""
        upsets = self.ensemble and self.ensemble.upsets
        if upsets and upsets.trees and (earlier := upsets.earlier_rows(rows.raw)) is not None:
            return upsets.trees, earlier
        return None

    def scores(self, batch: Batch) -> Floats:
        """(rows, outputs). Changes nothing."""
        scores, finite = self.unchecked_scores(batch)
        if not finite:
            row = int(np.isfinite(scores).all(axis=1).argmin())
            raise Invalid("the values are too large: the score overflows", code="overflow").at(
                row=row, field="x"
            )
        return scores

    def tempered(self, batch: Batch, scores: Floats) -> Floats:
        """What predictions are read from: the scores, held back for rows far outside all that was learned."""
        if self.top_layer:
            return np.maximum(scores, self.top_layer.floor)
        if self.ensemble:
            scores = scores.copy()
            shift = np.subtract(self.terms()[1], self.terms(with_pending=False)[1]) if self.pending else 0.0
            self.ensemble.temper(self.features.calendar.expand(batch.numbers), scores, shift)
        return scores

    def explain(self, rows: Rows, outputs: NDArray[np.intp]) -> Parts:
        parts = self._explain_blend(rows, outputs)
        if stand_in := self._stand_in(rows):
            trees, earlier = stand_in
            earlier &= outputs < trees.known_outputs
            chosen = earlier, earlier, earlier[rows.sparse.owners()]
            for part, own, places in zip(parts, trees.explain(rows, outputs), chosen, strict=True):
                part[places] = own[places]
        return parts

    def _explain_blend(self, rows: Rows, outputs: NDArray[np.intp], *, with_pending: bool = True) -> Parts:
        serving, constants = self.terms(with_pending=with_pending)
        inputs = np.zeros((len(outputs), self.features.width + self.features.vocabulary.columns))
        total = Parts(
            np.broadcast_to(constants, self.outputs)[outputs], inputs, np.zeros(rows.sparse.entries)
        )
        for learner, factor in serving:
            for term, own in zip(total, learner.explain(rows, outputs), strict=True):
                term += factor * own
        return total

    def effects(self, *, with_pending: bool = True, wholes: bool = False) -> Floats:
        """For each of the feature stage's inputs, or whole inputs, the typical size of its part in the score."""
        if self.ensemble and len(self.ensemble.memory):
            explain = partial(self._explain_blend, with_pending=with_pending)
            return importance.measured_on_rows(
                self.features, self.ensemble.memory, self.outputs, explain, wholes
            )
        effects = importance.read_from_weights(
            self.features, self.outputs, self.linear_terms(with_pending=with_pending)
        )
        return importance.of_wholes(self.features, effects) if wholes else effects

    @property
    def quick_rows(self) -> int:
        quick = self.trainer.quick_rows
        return min(quick, self.challenger.model.quick_rows) if self.challenger else quick

    def learn(self, batch: Batch, *, scored: bool = True, again: bool = False) -> int:
        """Returns how many samples were skipped because their step would overflow.

        A fit's samples are not `scored`, and the challenger does not get them. Later epochs bring them `again`.
        """
        return self.trainer.in_order(batch, lambda due: self._learn(due, scored, again))

    def _learn(self, batch: Batch, scored: bool, again: bool) -> int:
        if not (self.challenger and scored):
            return self.trainer.learn(batch, Pass(scored, again))
        losses = np.full((len(batch), 2, LOSSES), np.nan)
        skipped = self.trainer.learn(batch, Pass(), losses[:, 0])
        self.challenger.model.trainer.learn(batch, Pass(), losses[:, 1])
        self.challenger.comparison.count(losses[~np.isnan(losses).any(axis=(1, 2))])
        return skipped


def _few_chars(batches: list[Batch]) -> Iterator[Batch]:
    for batch in batches:
        if batch.chars.size > _CHUNK_CHARS and len(batch) > 1:
            yield from _few_chars(batch.split((len(batch) + 1) // 2))
        elif len(batch):
            yield batch
