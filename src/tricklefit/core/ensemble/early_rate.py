"""What a blend serves until it has learned from enough defaults: the rate of labels among all its predictions."""

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.ensemble.stacking import LARGEST_ERROR
from tricklefit.core.state import State, require, within
from tricklefit.core.tasks import BINARY, REGRESSION, Task
from tricklefit.values import Label

# For values, the weight of the defaults, that of the other labels, and how far beyond the default they are in sum.
DEFAULTS, OTHERS, EXCESS = range(3)
# With so many samples of the rarer kind, default or not, the learners are trusted as much as the rate.
_CONVINCING = 10.0


class EarlyRate:
    def __init__(self, state: State, task: Task) -> None:
        self._task = task
        self._totals = state.add("early.totals", np.zeros(EXCESS + 1 if task.kind == REGRESSION else 2))

    def count(self, targets: Floats, weights: Floats, default: float) -> None:
        """Labels that have come, held or not. A prediction that gets the default weighs 1."""
        # Unlike a sum, `add.at` rounds the same way however the samples were batched.
        if self._task.kind == REGRESSION:
            excess = (targets / 2 - default / 2).clip(-LARGEST_ERROR, LARGEST_ERROR) * 2 * weights
            np.add.at(self._totals.data, (targets != default).astype(np.intp), weights)
            np.add.at(self._totals.data, np.full(len(targets), EXCESS), excess)
        elif len(targets):
            classes = targets.clip(0).astype(np.intp)
            self._totals.grow(max(self._totals.size, int(classes.max()) + 1))
            np.add.at(self._totals.data, classes, weights)

    def take_over(self, samples: int, support: Floats, latest: Floats, default: Label) -> None:
        """For samples that were learned without being counted. Pending predictions would outweigh them all.

        The metrics tell their labels: `support` has each class's count, and `latest` the recent values.
        """
        if not len(latest):
            self._totals.data[:EXCESS] += samples / 2
        elif self._task.kind == REGRESSION:
            self.count(latest, np.full(len(latest), samples / len(latest)), float(default))
        else:
            self._totals.grow(max(self._totals.size, len(support)))
            self._totals.data[: len(support)] += support * (samples / max(support.sum(), 1))

    def estimate(self, learned: int, pending: float, default: float, unit: float) -> tuple[float, Floats]:
        """How far the learners are to be trusted, and the scores that count each pending prediction as a default.

        `pending` is a weight in which a sample of weight 1 counts as `unit`.
        """
        task, totals = self._task, self._totals.used * unit
        if task.kind == REGRESSION:
            whole = totals[DEFAULTS] + totals[OTHERS] + pending
            share, scores = totals[OTHERS] / whole, np.array([default + totals[EXCESS] / whole])
        else:
            counts, own = np.full(max(len(task.classes), len(totals)), 0.5), int(max(default, 0))
            counts[: len(totals)] += totals
            counts[own] += pending
            share, scores = 1 - counts[own] / counts.sum(), np.log(counts / counts.mean())
            scores = np.diff(scores) if task.kind == BINARY else scores[: task.outputs]
        evidence, waiting = learned * min(share, 1 - share), pending / (pending + learned)
        return float(evidence / (evidence + _CONVINCING * waiting)), scores

    def check(self) -> None:
        totals, regression = self._totals.used, self._task.kind == REGRESSION
        fits = (
            len(totals) == EXCESS + 1 if regression else 2 <= len(totals) <= max(len(self._task.classes), 2)
        )
        require(fits and within(totals[: EXCESS if regression else None], 0, 1e100), "the count of labels")
        require(within(totals, -1e250, 1e250), "the sum of labels")
