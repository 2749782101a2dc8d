"""Tells a table that is sorted by its labels from a stream that drifts.

Both have neighbours with like labels. But drift moves the level and leaves the inputs their effect, so neighbours
still differ about as much as their inputs say. In a sorted table they hardly differ, whatever their inputs.
"""

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.features.memory import RowMemory
from tricklefit.core.learners.protocol import Learner, Setup
from tricklefit.core.learners.targets import LARGEST_VALUE
from tricklefit.core.tasks import REGRESSION

# Neighbours are this part of the memory apart, or less with many classes. The order is that of the labels if they
# differ at most so often, beside rows that are far apart. Closer ones are alike in any smooth series,
# so their bar is lower.
_NEIGHBOURS, _NEIGHBOURS_A_CLASS = ((0.01, 0.6), (0.002, 0.35)), 0.1
# Values differ if their gap is at least this share of the one that their inputs suggest.
_HARDLY = 0.5
_MIXED = 0.7
_FEWEST_DIFFERENCES = 30
_SCORED_PAIRS = 256
# The share of the values' spread that the inputs must explain, or else the latest label is the better guess.
_EXPLAINED = 0.05


def is_sorted(setup: Setup, learner: Learner, memory: RowMemory) -> bool:
    """Whether the memory is, up to its latest rows. The learner is one that replays rows."""
    if len(memory) < 2 * _FEWEST_DIFFERENCES or _is_mixed(memory.targets):
        return False
    labels = memory.targets.clip(-LARGEST_VALUE, LARGEST_VALUE)
    widest = _NEIGHBOURS_A_CLASS / max(setup.task.outputs, 1)
    return any(
        _are_alike(setup, learner, memory, labels, int(min(apart, widest) * len(labels)) + 1, bar)
        for apart, bar in _NEIGHBOURS
    )


def _is_mixed(labels: Floats) -> bool:
    """A quick look that clears most streams: the latest labels differ from each other nearly as much as from any."""
    count = min(len(labels) // 4, _SCORED_PAIRS)
    # Divided, so that no sum can overflow.
    latest, spread = labels[-count - 1 :] / (4 * count), labels[:: len(labels) // count][:count] / (4 * count)
    return bool(np.abs(latest[1:] - latest[:-1]).sum() > _MIXED * np.abs(latest[1:] - spread).sum())


def _are_alike(
    setup: Setup, learner: Learner, memory: RowMemory, labels: Floats, gap: int, bar: float
) -> bool:
    near, far = np.abs(labels[gap:] - labels[:-gap]), np.abs(labels - np.roll(labels, len(labels) // 3))[gap:]
    if setup.task.kind != REGRESSION:
        return _differ_rarely(near > 0, far > 0, bar)
    # No input suggests more than the usual gap, so most streams need no scoring.
    if not _differ_rarely(near > _HARDLY * far.mean(), far > _HARDLY * far.mean(), bar):
        return False
    firsts = np.arange(len(near))[:: len(near) // _SCORED_PAIRS + 1]
    scores, next_scores = (_scores(setup, learner, memory, rows) for rows in (firsts, firsts + gap))
    errors, deviations = labels[firsts] - scores, labels[firsts] - np.median(labels[firsts])
    least = _HARDLY * np.abs(scores - next_scores)
    return bool(np.abs(errors).mean() < (1 - _EXPLAINED) * np.abs(deviations).mean()) and _differ_rarely(
        near[firsts] >= least, far[firsts] >= least, bar
    )


def _differ_rarely(near: NDArray[np.bool], far: NDArray[np.bool], bar: float) -> bool:
    often = np.count_nonzero(far)
    return bool(often >= _FEWEST_DIFFERENCES and np.count_nonzero(near) < bar * often)


def _scores(setup: Setup, learner: Learner, memory: RowMemory, rows: NDArray[np.intp]) -> Floats:
    scores = np.zeros((len(rows), 1))
    learner.add_scores(setup.features.rows_from(*memory.rows_at(rows)), 1.0, scores)
    return scores.reshape(-1)
