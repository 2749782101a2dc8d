"""What a blend does when its rows stop being like earlier ones: after drift, in another unit, or in a sorted table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Batch, Floats
from tricklefit.core.ensemble import forgetting, label_order, lookout, unit_change
from tricklefit.core.ensemble.converting import convert
from tricklefit.core.ensemble.input_order import InputOrder
from tricklefit.core.features.stage import Rows
from tricklefit.core.learners.protocol import Learner, Round, Setup
from tricklefit.core.learners.targets import MOST_CLASSES
from tricklefit.core.learners.trees.forest import Forest
from tricklefit.core.state import require, within
from tricklefit.core.tasks import REGRESSION
from tricklefit.schema import ModelSpec

if TYPE_CHECKING:
    from tricklefit.core.ensemble.rounds import Ensemble

# As they were when the round began: the usual loss of the learners that replay rows, and 1 if the rows came in the
# order of their labels.
USUAL_LOSS, SORTED = range(2)
# Drift and units are looked into only after a loss that is this much worse than it might have been.
_SUSPICIOUS = 1.25


class LayerAbove(Protocol):
    """A panel. The blend's targets then depend on what keys add, so only the two together can be judged."""

    @property
    def usual_loss(self) -> float: ...

    def loss_on_latest(self, rows: Rows, scores: Floats) -> float:
        """If the latest samples had been these rows, with these scores from the blend."""

    def follow_conversion(self, rows: int) -> None:
        """The blend has been converted. It had misread so many of the latest samples."""


class Upsets:
    def __init__(
        self, setup: Setup, spec: ModelSpec, ensemble: "Ensemble", learners: Sequence[Learner]
    ) -> None:
        self._setup, self._task, self._features = setup, setup.task, setup.features
        self._ensemble, self._blend, self._memory = ensemble, ensemble.blend, ensemble.memory
        self._learners, self._panel = learners, bool(spec.time or spec.per)
        self._replaying = [learner for learner in learners if learner.rule.replays]
        self.above: LayerAbove | None = None
        self.conversions = 0
        """Since this copy of the model was opened."""
        calendar = setup.features.calendar
        # For each number and then the label. A panel follows the unit of its labels by itself.
        self._has_unit = np.array(
            [place < len(calendar.plain) and name != spec.time for place, name in enumerate(calendar.names)]
            + [self._task.kind == REGRESSION and not self._panel]
        )
        follows_units = (
            self._replaying and self._has_unit.any() and (setup.features.scaler or not calendar.names)
        )
        self._lookout = lookout.Lookout(setup.state, setup.features.width) if follows_units else None
        trees = [learner for learner in learners if isinstance(learner, Forest)]
        # Trees read no text, so they cannot stand in for the learners that do.
        stand_in = trees and len(learners) > 1 and "text" not in spec.feature_types.values()
        self.trees = trees[0] if stand_in and calendar.plain and not self._panel else None
        """The learner that serves `earlier_rows`."""
        self._input_order = InputOrder(setup.state, len(calendar.plain)) if self.trees else None
        self._facts = setup.state.add("upsets.facts", np.zeros(SORTED + 1))

    @property
    def in_label_order(self) -> bool:
        """The next rows are then no fair test: they favour whichever learner has forgotten the most."""
        return bool(self._facts.data[SORTED])

    def earlier_rows(self, raw: Floats) -> NDArray[np.bool] | None:
        """See `input_order.py`."""
        if self._input_order is None or self._task.outputs > MOST_CLASSES:
            return None
        return self._input_order.earlier_rows(raw)

    def rows_until_alarm(self, batch: Batch) -> int:
        """For the next rows of this round: after how many to call `follow_units`, or 0."""
        if not self._lookout:
            return 0
        assert batch.targets is not None
        raw = self._features.calendar.expand(batch.numbers)
        # The numbers that stand for classes differ from batch to batch.
        labels = batch.targets if self._task.kind == REGRESSION else np.zeros(len(raw))
        return self._lookout.rows_until_alarm(raw, labels, self._blend.samples)

    def follow_units(self) -> bool:
        """If the latest rows are in other units, converts all that was learned."""
        memory, above, rows = self._memory, self.above, self._ensemble.rows_in_round
        usual, count = (
            (above.usual_loss if above else self._facts.data[USUAL_LOSS]),
            rows + unit_change.ROWS_BEFORE,
        )
        if not self._lookout or self.in_label_order or len(memory) < 3 * count:
            return False
        first = len(memory) - count
        latest = np.column_stack([memory.raw[first:], memory.targets[first:]])
        if not self._loss_on_latest(latest[-lookout.BLOCK_ROWS :]) >= _SUSPICIOUS * usual:
            return False
        earlier = self._with_units(slice(max(first - unit_change.EARLIER_ROWS, 0), first))
        change = unit_change.find(earlier, latest, self._loss_on_latest, usual)
        if not change or unit_change.begins_a_group(memory, change.rows, len(self._features.vocabulary)):
            return False
        if not convert(self._setup.state, self._learners, change):
            return False
        self.conversions += 1
        if self._input_order:
            self._input_order.forget()
        self._facts.data[USUAL_LOSS] *= change.units.factors[-1]
        self._blend.excuse_round(self._facts.data[USUAL_LOSS] * rows)
        self._ensemble.measure_effects_soon()
        if above:
            above.follow_conversion(change.rows)
            memory.keep(np.arange(len(memory) - change.rows))
        else:
            self._ensemble.judge_anew(np.arange(first, len(memory)))
        return True

    def review_round(self, ended: Round) -> bool:
        """Before the learners go over the memory. True if they have fallen behind it."""
        behind = bool(self._replaying) and not ended.last and self._follow_loss(ended)
        if self._replaying and not self._panel:
            self._facts.data[SORTED] = label_order.is_sorted(self._setup, self._replaying[-1], self._memory)
        return behind

    def begin_round(self, last_rows: int) -> None:
        samples = self._blend.samples
        if self._input_order:
            self._input_order.review(self._memory, self._is_forgotten)
        if (
            self._lookout
            and len(self._memory) >= lookout.USUAL_ROWS
            and self._lookout.is_due(samples, last_rows)
        ):
            self._lookout.freeze(self._with_units(slice(-lookout.USUAL_ROWS, None)), samples)

    def _is_forgotten(self, places: NDArray[np.intp]) -> bool:
        """Whether the blend does clearly worse on these remembered rows than the trees do.

        Trees can learn classes by heart, so there they count as no better than the best learner is on new rows.
        """
        assert self.trees is not None
        ensemble, targets = self._ensemble, self._memory.targets[places]
        rows, each = ensemble.frozen_scores(self._features.rows_from(*self._memory.rows_at(places)))
        with np.errstate(all="ignore"):
            blend, trees = (
                forgetting.losses_of(self._task, targets, scores).mean()
                for scores in (ensemble.frozen_blend(rows, each), each[self._learners.index(self.trees)])
            )
        least = 0.0 if self._task.kind == REGRESSION else self._blend.losses.min()
        return bool(blend > _SUSPICIOUS * max(trees, least))

    def _follow_loss(self, ended: Round) -> bool:
        """After a round that went badly, looks for a change of units and then for drift."""
        replaying = [learner.rule.replays for learner in self._learners]
        losses, usual = self._blend.round_losses / ended.rows, self._facts.data[USUAL_LOSS]
        loss = losses[replaying].min()
        least = losses.min(initial=usual)
        # Where misses are rare, their count varies much by chance.
        chance = 0.0 if self._task.kind == REGRESSION else np.sqrt(least / ended.rows)
        suspicious = loss > _SUSPICIOUS * least + 2 * chance
        if suspicious and self.follow_units():
            return False
        # It rises more slowly than it falls, so that a gradual drift is noticed too.
        self._facts.data[USUAL_LOSS] += (loss - usual) / (30 if loss > usual > 0 and ended.age > 500 else 5)
        count = max(ended.rows, forgetting.FEWEST_ROWS)
        # The latest rows of a sorted table always know best where its values have got to.
        suspicious &= not (self.in_label_order and self._task.kind == REGRESSION)
        outdated = forgetting.outdated(self._setup, self._replaying, ended, count) if suspicious else None
        if outdated == "rows":
            forgetting.thin_out(self._memory, count)
        if outdated:
            self._blend.restart(len(self._memory))
            self._ensemble.measure_effects_soon()
        return outdated == "learners"

    def _with_units(self, rows: slice) -> Floats:
        """Remembered numbers and labels, with NaN for those whose unit is not followed here."""
        return np.where(
            self._has_unit, np.column_stack([self._memory.raw[rows], self._memory.targets[rows]]), np.nan
        )

    def _loss_on_latest(self, table: Floats) -> float:
        """The frozen blend's, if the latest rows had these numbers and labels."""
        memory, ensemble = self._memory, self._ensemble
        sparse = memory.rows_at(np.arange(len(memory) - len(table), len(memory)))[1]
        rows, each = ensemble.frozen_scores(self._features.rows_from(table[:, :-1].copy(), sparse))
        with np.errstate(all="ignore"):
            scores = ensemble.frozen_blend(rows, each)
            if self.above:
                return self.above.loss_on_latest(rows, scores)
            return float(forgetting.losses_of(self._task, table[:, -1], scores).mean())

    def check(self) -> None:
        require(self._facts.size == SORTED + 1 and within(self._facts.used, 0, 1e150), "the usual loss")
        if self._lookout:
            self._lookout.check(self._features.width)
        if self._input_order:
            self._input_order.check()
