"""The stored factors of a blend. `stacking.py` fits them."""

import math

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core import magnitude
from tricklefit.core.ensemble.stacking import (
    AGE,
    CENTRE,
    COUNT,
    FROZEN,
    FROZEN_KNOWN,
    IN_ROUND,
    INFORMATION,
    KNOWN,
    LARGEST_FACTOR,
    LONG_RUN,
    NEW_CLASS_ODDS,
    RECENT,
    SAMPLES,
    SERVED,
    SLOPES,
    ZERO,
    Fit,
    blend_rows,
    mix_rows,
)
from tricklefit.core.state import State, require, within
from tricklefit.core.tasks import BINARY, MULTICLASS, REGRESSION, Task

# With about so many samples of a class, the learners have half found how common it is and what marks it.
# From about the second count on they know, and any further discount would make a rare class too rare.
_FAMILIAR, _KNOWN = 10.0, 15.0
# Factors that were found in another way count as if so many samples had borne them out.
_BORNE_OUT = 100.0


class Blend:
    def __init__(self, state: State, task: Task, learners: int) -> None:
        self._task, self._learners = task, learners
        factors, facts = np.zeros((SLOPES + 1, learners + 1)), np.zeros(INFORMATION + 1)
        factors[:SLOPES, :-1], facts[[KNOWN, FROZEN_KNOWN]] = 1 / learners, task.outputs
        self._factors = state.add("blend.factors", factors)
        self._curvature = state.add("blend.curvature", np.zeros((learners + 1, learners + 1)))
        self._facts = state.add("blend.facts", facts)
        self._losses = state.add("blend.losses", np.zeros((IN_ROUND + 1, learners)))
        self._classes = state.add("blend.classes", np.zeros((self._class_rows, ZERO + 1)))

    @property
    def _class_rows(self) -> int:
        return len(self._task.classes) or self._task.outputs

    @property
    def samples(self) -> int:
        return int(self._facts.data[SAMPLES])

    @property
    def age(self) -> int:
        return int(self._facts.data[AGE])

    @property
    def usual_error(self) -> float:
        return float(self._facts.data[magnitude.SIZE])

    @property
    def shares(self) -> Floats:
        factors: Floats = self._factors.data[SERVED, :-1] + 1e-300
        return factors / float(factors.sum())

    @property
    def losses(self) -> Floats:
        """Each learner's recent absolute error, or its squared shortfall in the true class's probability."""
        return np.array(self._losses.used[RECENT])

    @property
    def round_losses(self) -> Floats:
        return np.array(self._losses.used[IN_ROUND])

    @property
    def centres(self) -> Floats:
        return self._classes.data[: self._task.outputs, CENTRE]

    @property
    def frozen_outputs(self) -> int:
        """How many there were when the round began."""
        return int(self._facts.data[FROZEN_KNOWN])

    def frozen_sum(self, frozen_scores: Floats) -> Floats:
        """As when the round began. A class that has joined since gets -inf."""
        self._grow()
        out = np.full(frozen_scores.shape[1:], -np.inf)
        mix_rows(self._factors.data[FROZEN], self._classes.data, frozen_scores, self.frozen_outputs, out)
        return out

    def terms(self) -> tuple[list[float], Floats]:
        """The factor on each learner's scores, and what is added to each output."""
        *factors, offset = self._factors.data[SERVED].tolist()
        (_, centres, zeros), total = self._classes.data[: self._task.outputs].T, 0.0
        for factor in factors:
            total += factor
        return factors, offset + centres - total * zeros

    def learn(
        self, scores: Floats, frozen_scores: Floats, targets: Floats, weights: Floats, *, judging: bool = True
    ) -> tuple[Floats, Floats]:
        """Returns the blended scores from just before each label, and from the start of the round.

        Without `judging`, the rows count for the rates of classes, but not for the factors.
        """
        self._grow()
        if not judging:
            if self._task.kind != REGRESSION:
                np.add.at(self._classes.data[:, COUNT], targets.clip(0).astype(np.intp), weights)
            weights = np.zeros(len(weights))
        served, ahead = np.empty(scores.shape[1:]), np.empty(scores.shape[1:])
        scratch = np.empty((3, self._learners + self._classes.size + 1))
        fit = Fit(
            self._factors.data,
            self._curvature.data,
            self._facts.data,
            self._losses.data,
            self._classes.data,
            scratch,
        )
        blend_rows(fit, scores, frozen_scores, targets, weights, self._task.kind, served, ahead)
        return served, ahead

    def judge_anew(self, scores: Floats, targets: Floats, weights: Floats) -> None:
        """Between rounds: fits the factors and the usual error to these rows alone."""
        facts, losses, classes = self._facts.data.copy(), self._losses.data.copy(), self._classes.data.copy()
        self._curvature.data[:], self._factors.data[SLOPES], self._facts.data[magnitude.SIZE] = 0, 0, 0
        self.learn(scores, scores, targets, weights)
        self._facts.data[SAMPLES:], self._losses.data[:], self._classes.data[:] = (
            facts[SAMPLES:],
            losses,
            classes,
        )
        self._factors.data[FROZEN] = self._factors.data[SERVED]

    def excuse_round(self, loss: float) -> None:
        """Each learner counts as having had this loss in the round so far."""
        self._losses.data[IN_ROUND] = loss

    def _grow(self) -> None:
        if self._classes.size < self._task.outputs:
            self._classes.grow(self._task.outputs)

    def take_over(
        self, samples: int, factors: Floats, offset: float, counts: Floats, usual_error: float
    ) -> None:
        """Goes on from the factors of an older format."""
        self._factors.data[:] = np.append(factors, offset)
        self._facts.data[[SAMPLES, AGE, magnitude.SIZE]] = samples, samples, usual_error
        self._facts.data[[KNOWN, FROZEN_KNOWN]] = self._task.outputs
        classes = np.zeros((len(counts), ZERO + 1))
        classes[:, COUNT] = counts
        self._classes.replace(classes)
        # A quadratic whose minimum is at these factors.
        steepness = 1 / np.append(factors, 1).clip(0.03) if self._task.kind == REGRESSION else 1
        np.fill_diagonal(self._curvature.data, _BORNE_OUT * steepness)
        self._factors.data[SLOPES] *= self._curvature.data.diagonal()

    def restart(self, age: int) -> None:
        """After a drift, how the learners did before it counts as if there had been only so many samples."""
        kept = min(age / max(self.age, 1), 1) * 0.1
        self._curvature.data *= kept
        self._factors.data[SLOPES] *= kept
        self._facts.data[AGE] = age

    def freeze(self, rows: int) -> None:
        """Ends a round of so many rows."""
        factors, counts = self._factors.data, self._classes.used[:, COUNT]
        counts *= math.exp(-rows / LONG_RUN)
        centres = zeros = np.log1p(2 * counts)
        if self._task.kind == BINARY:
            centres = zeros = np.diff(centres)
        elif self._task.kind == MULTICLASS:
            usual, novelty = (
                centres.max(initial=0),
                np.exp(-((counts / _KNOWN) ** 2)) / (1 + counts / _FAMILIAR),
            )
            zeros = centres + novelty * (usual - centres)
            centres = centres + novelty * np.maximum(usual - NEW_CLASS_ODDS - centres, 0)
        if self._task.kind != REGRESSION:
            self._classes.data[: len(centres), CENTRE], self._classes.data[: len(centres), ZERO] = (
                centres,
                zeros,
            )
        factors[FROZEN], self._losses.data[IN_ROUND] = factors[SERVED], 0
        self._facts.data[FROZEN_KNOWN] = self._facts.data[KNOWN]

    def check(self) -> None:
        factors, facts, curvature = self._factors.used, self._facts.used, self._curvature.used
        sizes = (len(factors), len(curvature), len(facts), self._losses.size, self._classes.size)
        expected = (SLOPES + 1, self._learners + 1, INFORMATION + 1, IN_ROUND + 1, self._class_rows)
        require(sizes == expected, "the size of the blend")
        require(within(factors[:SLOPES, :-1], 0, LARGEST_FACTOR), "a learner's factor")
        require(within(factors[:SLOPES, -1], -1e3, 1e3), "the blend's offset")
        require(
            within(curvature, -1e30, 1e30) and within(curvature.diagonal(), 0, 1e30), "the blend's curvature"
        )
        require(
            within(factors[SLOPES], -1e30, 1e30) and within(self._losses.used, 0, 1e150), "the blend's losses"
        )
        require(
            within(facts[SAMPLES:], 0, 2**53) and facts[SAMPLES] % 1 == 0,
            "the blend's count of samples",
        )
        require(facts[FROZEN_KNOWN] <= facts[KNOWN] == self._task.outputs, "the blend's count of classes")
        require(
            within(self._classes.used[:, CENTRE:], -1e3, 1e3)
            and within(self._classes.used[:, COUNT], 0, 1e30),
            "a class's rate",
        )
        magnitude.check(facts)
