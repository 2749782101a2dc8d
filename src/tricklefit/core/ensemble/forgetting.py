"""Tells when drift has outdated the remembered rows, by trying what happens without them.

A small forest is grown on the rows just before the latest ones. If it predicts the latest clearly better than the
learners that had the whole memory, the old rows do harm. It must also beat the latest rows' own mean or class
rates: otherwise the stream is merely in the order of its labels, and the old rows are as true as ever. And it must
beat a new forest on all rows: otherwise the learners have merely fallen behind an input that moves on.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tricklefit import limits
from tricklefit.batch import Floats
from tricklefit.core import odds
from tricklefit.core.features.memory import RowMemory
from tricklefit.core.learners.protocol import Candidate, Learner, Round, Setup
from tricklefit.core.learners.targets import LARGEST_VALUE, MOST_CLASSES
from tricklefit.core.learners.trees import forest
from tricklefit.core.state import State
from tricklefit.core.tasks import MULTICLASS, REGRESSION, Task

FEWEST_ROWS = 100
_TRIAL = Candidate(forest.RULE, forest.Params(depth=4, max_trees=50))
_RIVAL = Candidate(forest.RULE, forest.Params(max_trees=100))
# A loss is clearly lower if it is at most this share of the other, and by so many standard errors. A higher share
# follows drift sooner, but takes a change of season for drift.
_LOWER_SHARE, _STANDARD_ERRORS = 0.7, 3.0
_OUTDATED_WEIGHT = 0.1
# In ranges of the latest labels.
_FAR_LABEL = 30


def outdated(
    setup: Setup, learners: Sequence[Learner], ended: Round, count: int
) -> Literal["rows", "learners", None]:
    """What is, for the latest `count` rows: all rows before, or only the learners. They lack the latest round."""
    memory, task = ended.memory, setup.task
    if len(memory) < 3 * count or task.outputs > MOST_CLASSES:
        return None
    first = len(memory) - count
    rows = setup.features.rows_from(*memory.rows_at(np.arange(first, len(memory))))
    truths = task.truths(memory.targets[first:], MOST_CLASSES).T.clip(-LARGEST_VALUE, LARGEST_VALUE)

    def losses_by(learner: Learner) -> Floats:
        scores = np.zeros(truths.shape)
        learner.add_scores(rows, 1.0, scores)
        if task.kind != REGRESSION:
            odds.probabilities(scores.copy(), task.kind == MULTICLASS, scores)
        return _losses(task, truths, scores)

    trial = losses_by(_grown_on(setup, ended, np.arange(first - count, first), _TRIAL))
    others = [_losses(task, truths, truths.mean(axis=0)), *map(losses_by, learners)]
    if not all(_clearly_lower(trial, other) for other in others):
        return None
    rival = losses_by(_grown_on(setup, ended, np.arange(first), _RIVAL))
    return "rows" if _clearly_lower(trial, rival) else "learners"


def _grown_on(setup: Setup, ended: Round, chosen: NDArray[np.intp], kind: Candidate) -> forest.Forest:
    memory, features = ended.memory, setup.features
    few = RowMemory(State(), features.width, bool(features.vocabulary.inputs), limits.STATE_BYTES)
    few.add(features.rows_from(*memory.rows_at(chosen)), memory.targets[chosen], memory.weights[chosen])
    trees = forest.Forest(replace(setup, state=State(), budget=1 << 22), "trial", kind)
    trees.end_round(ended._replace(memory=few, age=len(chosen), effort=1.0))
    return trees


def thin_out(memory: RowMemory, count: int) -> None:
    """As many older rows as latest ones stay at a low weight, to answer where the latest say nothing."""
    first = len(memory) - count
    older, latest = np.linspace(0, first - 1, count, dtype=np.intp), memory.targets[first:] / _FAR_LABEL
    # No weight would be low enough for labels of quite another size.
    older = older[np.abs(memory.targets[older] / _FAR_LABEL - latest[0]) / _FAR_LABEL <= np.ptp(latest)]
    memory.keep(
        np.concatenate([older, np.arange(first, len(memory))]),
        np.repeat([_OUTDATED_WEIGHT, 1.0], [len(older), count]),
    )


def losses_of(task: Task, targets: Floats, scores: Floats) -> Floats:
    """As the blend counts them: the absolute error, or the squared shortfall in the true class's probability."""
    if task.kind == REGRESSION:
        return np.abs(targets - scores[:, 0])
    chances = np.empty(scores.shape)
    odds.probabilities(scores, task.kind == MULTICLASS, chances)
    if task.kind == MULTICLASS:
        return (1 - chances[np.arange(len(targets)), targets.astype(np.intp)]) ** 2
    return np.asarray(((targets > 0) - chances[:, 0]) ** 2)


def _losses(task: Task, truths: Floats, predicted: Floats) -> Floats:
    losses: Floats = (np.abs(truths - predicted) ** (1 if task.kind == REGRESSION else 2)).sum(axis=1)
    return losses


def _clearly_lower(losses: Floats, others: Floats) -> bool:
    gains = others - losses
    significant = gains.mean() * np.sqrt(len(gains)) > _STANDARD_ERRORS * gains.std()
    return bool(significant and losses.mean() < _LOWER_SHARE * others.mean())
