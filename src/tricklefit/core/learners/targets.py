"""The remembered labels as the network and the trees fit them."""

from typing import NamedTuple

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.features.memory import RowMemory
from tricklefit.core.jit.compiled import Kernel, Matrix, StridedSingles, Vector
from tricklefit.core.state import require, within
from tricklefit.core.tasks import REGRESSION, Task

LARGEST_VALUE = 1e140
# A value that few others come near is taken for a glitch. Rare large values that recur keep their size.
_FEWEST_GLITCHES, _MOST_GLITCHES, _ROWS_A_GLITCH = 2, 10, 100
MOST_CLASSES = 64
"""Later classes get only their rate, and are left to the linear learners."""


class Targets(NamedTuple):
    """A learner's score is `base + scale * its own output`."""

    values: Floats
    """(outputs up to MOST_CLASSES, rows): standardised values, or 1 for the true class and 0 for the others."""
    weights: Floats
    """With a mean of 1."""
    base: Floats
    scale: float

    @property
    def leading(self) -> Floats:
        """The values, or those of the most common class."""
        values: Floats = self.values[self.base[: len(self.values)].argmax()]
        return values


@Kernel
def add_outputs(outputs: StridedSingles, base: Vector, scale: float, factor: float, scores: Matrix) -> None:
    """Adds `factor` times a learner's scores, for as many rows as it has `outputs`."""
    for row in range(len(outputs)):
        for output in range(len(base)):
            scores[row, output] += factor * base[output]
        for output in range(outputs.shape[1]):
            scores[row, output] += factor * scale * outputs[row, output]


def targets_of(memory: RowMemory, task: Task) -> Targets:
    weights = np.maximum(memory.weights, 1e-30)
    weights /= weights.sum() / len(weights)
    if task.kind != REGRESSION:
        base = task.constant_scores(task.rates(memory.targets, weights))
        truths = task.truths(memory.targets, MOST_CLASSES)
        if task.outputs > MOST_CLASSES:
            weights[memory.targets >= MOST_CLASSES] = 1e-30
        return Targets(truths, weights, base, 1.0)
    values = _without_glitches(memory.targets.clip(-LARGEST_VALUE, LARGEST_VALUE))
    mean = values[0] + ((values - values[0]) * weights).mean()
    widest = float(np.abs(values - mean).max()) or 1.0
    # In ratios, since the square of a tiny value is 0.
    ratios = (values - mean) / widest
    spread = float(np.sqrt((ratios * ratios * weights).mean()))
    return Targets(ratios[None] / (spread or 1.0), weights, np.array([mean]), spread * widest)


def _without_glitches(values: Floats) -> Floats:
    if len(values) < 4 * _FEWEST_GLITCHES:
        return values
    glitches = min(max(len(values) // _ROWS_A_GLITCH, _FEWEST_GLITCHES), _MOST_GLITCHES)
    low, high = np.partition(values, [glitches, -1 - glitches])[[glitches, -1 - glitches]]
    return values.clip(low - (high - low), high + (high - low))


def check_base(base: Floats, scale: float) -> None:
    require(within(base, -4 * LARGEST_VALUE, 4 * LARGEST_VALUE), "a learner's base score")
    require(0 <= scale <= 8 * LARGEST_VALUE, "a learner's scale")
