"""A blend learns in rounds, and judges its learners by what they knew when the round began.

Users predict further ahead than the next sample, and a score taken one sample ahead rewards copying the last label.
So shares, calibration, intervals and metrics all come from predictions made up to a round before their label.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.ensemble.blend import Blend
from tricklefit.core.ensemble.bounds import Bounds
from tricklefit.core.ensemble.candidates import labels_in_runs
from tricklefit.core.ensemble.early_rate import EarlyRate
from tricklefit.core.ensemble.intervals import Intervals
from tricklefit.core.ensemble.upsets import Upsets
from tricklefit.core.ensemble.weighting import Weighting
from tricklefit.core.features.memory import MOST_ROWS, RowMemory
from tricklefit.core.features.stage import Rows
from tricklefit.core.jit.compiled import Indices
from tricklefit.core.learners.protocol import Labels, Learner, Round, Setup
from tricklefit.core.state import require, within
from tricklefit.core.tasks import REGRESSION
from tricklefit.schema import ModelSpec

LONGEST_ROUND = 1000
# A young model's rounds are this part of its age, since a long one would waste most of what it knows.
# Linear learners move with every sample, so by themselves they do with fewer rounds.
_ROUND_SHARE, _LINEAR_ROUND_SHARE = 1 / 16, 1 / 3
# The first sample of the round, the first of the next, and the one from which inputs' effects are measured anew.
START, END, MEASURE_AT = range(3)

# Beside other learners, those that replay rows wait for this many: they cost much and would learn little.
_FEWEST_ROWS = 30
# A learner with this share gets its full effort. One with none still gets some, so that it can come back.
_FULL_SHARE, _LEAST_EFFORT = 0.2, 0.15
# Of a sorted table, one row in so many is kept from the learners to judge them by. More would cost accuracy.
_WITHHELD_EVERY = 10
_ROWS_AN_INPUT = 4096
_LATEST_ROWS = 256
"""Those that a model with `time` keeps even if no learner replays rows."""


class Ensemble:
    def __init__(self, setup: Setup, spec: ModelSpec, learners: Sequence[Learner], memory_bytes: int) -> None:
        state, self._task, self._features, self._learners = setup.state, setup.task, setup.features, learners
        width, sparse = setup.features.width, bool(setup.features.vocabulary.inputs)
        names = [learner.name for learner in learners]
        self._corrections = [
            (place, names.index(one.corrects)) for place, one in enumerate(learners) if one.corrects
        ]
        self.blend = Blend(state, setup.task, len(learners))
        self.bounds = Bounds(state, setup.task, width)
        self.early_rate = EarlyRate(state, setup.task) if labels_in_runs(spec) else None
        if self.early_rate and spec.late_labels and setup.task.kind == REGRESSION:
            # Pending predictions draw the model towards the default before it has learned one.
            self.bounds.learn(np.full((1, width), np.nan), np.array([spec.late_labels.default], np.float64))
        self.weighting = Weighting(state)
        self.intervals = (
            Intervals(setup, self.bounds, timed=bool(spec.time)) if setup.task.kind == REGRESSION else None
        )
        # Keys keep what is particular to them, so the rows need only show what few inputs have in common.
        most_rows = _ROWS_AN_INPUT * len(spec.feature_types) if spec.per else MOST_ROWS
        most_rows = most_rows if any(one.replays for one in learners) else _LATEST_ROWS
        self.memory = RowMemory(state, width, sparse, memory_bytes, most_rows)
        self.remembers = memory_bytes > 0
        self.upsets = Upsets(setup, spec, self, learners)
        self._clock = state.add("rounds.clock", np.array([0, self.round_end(0), 0], np.int64))
        self._usual_error = state.add("rounds.usual_error", np.zeros(1))
        """The blend's, when the round began."""

    def round_end(self, start: int) -> int:
        share = _ROUND_SHARE if self.remembers else _LINEAR_ROUND_SHARE
        return start + min(max(int(share * start), 1), LONGEST_ROUND)

    @property
    def rows_left(self) -> int:
        """In this round."""
        return int(self._clock.data[END]) - self.blend.samples

    @property
    def round_number(self) -> int:
        """Positive, and higher for each later round."""
        return int(self._clock.data[START]) + 1

    @property
    def rows_in_round(self) -> int:
        return self.blend.samples - int(self._clock.data[START])

    def terms(self, pending: float = 0.0, default: float = 0.0) -> tuple[list[float], Floats]:
        """As `Blend.terms`, but for each learner's own scores: one that is corrected serves in that sum too.

        `pending` is the weight of the predictions that still wait for a label. Most will get the target `default`.
        """
        factors, constants = self.blend.terms()
        if pending and self.early_rate:
            unit = self.weighting.relative(1.0)
            trust, scores = self.early_rate.estimate(self.blend.samples, pending, default, unit)
            factors, constants = [trust * one for one in factors], trust * constants + (1 - trust) * scores
        for correcting, corrected in self._corrections:
            factors[corrected] += factors[correcting]
        return factors, constants

    def labels_for_each(self, labels: Labels, frozen_scores: Floats) -> list[Labels]:
        each = [labels] * len(self._learners)
        for correcting, corrected in self._corrections:
            # Until the other has begun to learn, its errors say nothing about those to come.
            begun = self._clock.data[START] >= _FEWEST_ROWS and not self.upsets.in_label_order
            each[correcting] = labels._replace(
                targets=(labels.targets - frozen_scores[corrected, :, 0]) * begun
            )
        return each

    def frozen_scores(self, rows: Rows) -> tuple[Rows, Floats]:
        """The rows as the learners saw them when the round began, and each learner's scores then."""
        rows, scores = (
            self._features.as_frozen(rows),
            np.zeros((len(self._learners), len(rows.raw), self._task.outputs)),
        )
        for learner, own in zip(self._learners, scores, strict=True):
            learner.add_frozen_scores(rows, own)
        return rows, scores

    def frozen_blend(self, rows: Rows, frozen_scores: Floats) -> Floats:
        """What the blend would have served when the round began."""
        scores = self.blend.frozen_sum(self._corrected(frozen_scores.copy()))
        self._leave_earlier_to_trees(rows, frozen_scores, scores)
        self.temper(rows.raw, scores)
        return scores

    def _leave_earlier_to_trees(self, rows: Rows, frozen_scores: Floats, *blended: Floats) -> None:
        if self.upsets.trees and (earlier := self.upsets.earlier_rows(rows.raw)) is not None:
            known, trees = (
                self.upsets.trees.known_outputs,
                frozen_scores[self._learners.index(self.upsets.trees)],
            )
            for scores in blended:
                scores[earlier, :known] = trees[earlier, :known]

    def _corrected(self, scores: Floats) -> Floats:
        for correcting, corrected in self._corrections:
            scores[correcting] += scores[corrected]
        return scores

    def learn(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, frozen_scores: Floats
    ) -> tuple[Floats, Floats]:
        """For rows of one round, as `frozen_scores` gave them.

        Returns the blended scores from the start of the round, and from just before each label.
        """
        next_sample, ahead = self.blend.learn(
            self._corrected(scores),
            self._corrected(frozen_scores),
            targets,
            weights,
            judging=not self.upsets.in_label_order,
        )
        self._leave_earlier_to_trees(rows, frozen_scores, next_sample, ahead)
        self.temper(rows.raw, next_sample)
        self.temper(rows.raw, ahead)
        self.bounds.learn(rows.raw, targets)
        if self.remembers:
            self.memory.add(rows, targets, weights)
        return ahead, next_sample

    def temper(self, raw: Floats, scores: Floats, shift: Floats | float = 0.0) -> None:
        """`shift` is what pending predictions have added to all scores."""
        self.bounds.temper(raw, self.blend.centres + shift, self._usual_error.data[0], scores)

    def end_round(self, measure_effects: Callable[[], Floats], *, last: bool = False) -> None:
        clock, samples, rows = self._clock.data, self.blend.samples, self.rows_in_round
        self.memory.trim(evenly=self.upsets.in_label_order)
        ended = Round(self.memory, rows, max(self.blend.age, 1), 1.0, np.random.default_rng(samples), last)
        added = self._added_inputs_doubled(rows)
        behind = self.upsets.review_round(ended)
        ended = ended._replace(age=max(self.blend.age, 1), new_values=added or behind)
        first = (len(self.memory) - samples) % _WITHHELD_EVERY
        withheld = np.arange(first, len(self.memory) if self.upsets.in_label_order else 0, _WITHHELD_EVERY)
        with self.memory.withholding(withheld):
            self._teach_learners(ended)
        self._features.freeze()
        self.bounds.freeze()
        self.blend.freeze(rows)
        self._usual_error.data[0] = self.blend.usual_error
        if self.intervals:
            if samples >= clock[MEASURE_AT] or last:
                self.intervals.set_effects(measure_effects())
                clock[MEASURE_AT] = samples + min(samples // 2, 20 * LONGEST_ROUND)
            self.intervals.end_round(ended, self.blend.usual_error)
        self.upsets.begin_round(rows)
        if len(withheld):
            self.judge_anew(ended.random.permutation(withheld)[:LONGEST_ROUND])
        clock[START], clock[END] = samples, self.round_end(samples)

    def _teach_learners(self, ended: Round) -> None:
        waiting = len(self.memory) < _FEWEST_ROWS and len(self._learners) > 1 and not ended.last
        factors = np.array(self.terms()[0]) + 1e-300
        for learner, share in zip(self._learners, (factors / factors.sum()).tolist(), strict=True):
            # A share earned on few rows says little about what a learner will make of more.
            effort = min(max(share / _FULL_SHARE, _LEAST_EFFORT, 500 / ended.age), 1.0)
            learner.end_round(ended._replace(effort=0.0 if waiting and learner.rule.replays else effort))

    def judge_anew(self, chosen: NDArray[np.intp]) -> None:
        """Fits the factors and the intervals to remembered rows that the frozen learners have not learned."""
        rows, scores = self.frozen_scores(self._features.rows_from(*self.memory.rows_at(chosen)))
        targets = self.memory.targets[chosen]
        self.blend.judge_anew(self._corrected(scores.copy()), targets, self.memory.weights[chosen])
        self._usual_error.data[0] = self.blend.usual_error
        if self.intervals:
            values = self.frozen_blend(rows, scores).reshape(-1)
            ended = Round(self.memory, 0, max(self.blend.age, 1), 1.0, np.random.default_rng(0))
            self.intervals.learn_anew(rows, values, targets, ended, self.blend.usual_error)

    def measure_effects_soon(self) -> None:
        self._clock.data[MEASURE_AT] = 0

    def _added_inputs_doubled(self, rows: int) -> bool:
        if not (len(self._features.added) and rows):
            return False
        filled = self.memory.filled(self._features)[:, self._features.added]
        now, before = filled.sum(axis=0), filled[:-rows].sum(axis=0)
        doubled = np.frexp(now)[1] > np.frexp(before)[1]
        return bool(np.any(doubled & (now >= _FEWEST_ROWS) & (before < MOST_ROWS // 2)))

    def renumber(self, new_numbers: Indices) -> None:
        self.memory.renumber(new_numbers)
        if self.intervals:
            self.intervals.renumber(new_numbers)

    def take_over(
        self, samples: int, factors: Floats, offset: float, counts: Floats, errors: Floats, labels: Floats
    ) -> None:
        """Starts a round for learners that come from an older format, with their factors, errors and labels."""
        usual_error = float(np.abs(errors).mean()) if len(errors) and self.intervals else 0.0
        self.blend.take_over(samples, factors, offset, counts, usual_error)
        self.bounds.take_over(labels)
        if self.intervals and len(errors):
            self.intervals.take_over(errors, usual_error)
        self._clock.data[START], self._clock.data[END] = samples, self.round_end(samples)

    def check(self) -> None:
        clock = self._clock.used
        require((len(clock), self._usual_error.size) == (MEASURE_AT + 1, 1), "the size of the round's clock")
        require(within(clock, 0, 2**53) and within(self._usual_error.used, 0, 1e150), "the round's clock")
        for part in (self.blend, self.bounds, self.weighting, self.intervals, self.early_rate, self.upsets):
            if part:
                part.check()
        require(
            clock[START] <= self.blend.samples < clock[END] == self.round_end(int(clock[START])),
            "the round's end",
        )
        self.memory.check(len(self._features.vocabulary), self._task)
