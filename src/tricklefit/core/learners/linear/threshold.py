"""The classroom's rules, whose tables people also work out by hand. Their ties are settled as in `ties.py`."""

from dataclasses import dataclass

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.features.stage import Rows
from tricklefit.core.learners.linear import loops
from tricklefit.core.learners.linear.learner import LinearLearner, LinearRule
from tricklefit.core.learners.linear.params import record_type
from tricklefit.core.learners.linear.ties import ties_of
from tricklefit.core.learners.protocol import RuleParams


@dataclass(kw_only=True)
class ThresholdRule(LinearRule):
    """Its params have a `learning_rate`, and name `boundary` among those that are `derived`."""

    def __post_init__(self) -> None:
        self.tasks, self.learner = tuple(self.steps), ThresholdLearner
        for task, step in self.steps.items():
            self.kernels[task] = loops.learning_kernel(
                f"{self.name}_{task}",
                step,
                record_type(self.params),
                task == "multiclass",
                self.cheap,
                exact_ties=task != "regression",
            )


class ThresholdLearner(LinearLearner):
    def set_params(self, params: RuleParams) -> None:
        super().set_params(params)
        self._ties = ties_of(self._record.view(np.recarray)[0])

    def add_scores(self, rows: Rows, factor: float, scores: Floats) -> bool:
        """Such a learner is never blended, so the scores are its own."""
        if self._task.name == "regression":
            return super().add_scores(rows, factor, scores)
        multiclass = self._task.name == "multiclass"
        return loops.add_settled_scores(
            self._weights(), rows.numbers, rows.sparse, self._averaged_over(), multiclass, self._ties, scores
        )
