"""How a model and its challenger do on the same samples, and whether the difference is more than chance.

Losses are summed in blocks, whose length doubles as the samples add up. Only the latter half of the blocks counts,
since a challenger starts untrained. Samples in a row are often alike, so it is blocks that are taken to be independent
(the method of batch means).
"""

from typing import Literal, NamedTuple

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core import odds
from tricklefit.core.metrics.tally import LARGEST_VALUE
from tricklefit.core.state import State, require, within
from tricklefit.core.tasks import MULTICLASS, REGRESSION, Task

# A sample's losses: the absolute error or 1 for a miss, and the Brier score. First of the prediction from just
# before its label, then of that from the start of its round.
ERROR, BRIER, ERROR_AHEAD, BRIER_AHEAD = range(4)
LOSSES = 4
_BLOCK_ROWS, _OPEN_ROWS = range(2)

_MOST_BLOCKS, _SHORTEST_BLOCK, _LONGEST_BLOCK = 64, 8, 4096
_FEWEST_BLOCKS = 12
# More than the usual two, since users look again and again.
_STANDARD_ERRORS = 3.0

Side = Literal["model", "challenger"]


def losses_of(task: Task, targets: Floats, next_sample: Floats, ahead: Floats) -> Floats:
    """(rows, LOSSES), from the two kinds of scores."""
    columns = []
    for scores in (next_sample, ahead):
        chosen, chances = task.choose(scores), np.zeros(scores.shape)
        if task.kind == REGRESSION:
            columns += [np.fmin(np.abs(targets / 2 - chosen / 2), LARGEST_VALUE) * 2, chances[:, 0]]
        else:
            odds.probabilities(scores, task.kind == MULTICLASS, chances)
            gaps = np.nan_to_num(chances) - task.truths(targets, task.outputs).T
            columns += [chosen != targets.clip(0), np.cumsum(gaps * gaps, axis=1)[:, -1]]
    return np.column_stack(columns)


class Standing(NamedTuple):
    samples: int
    losses: Floats
    """The mean of each loss, for the model and then the challenger."""
    better: list[Side | None]
    """By each loss."""


class Comparison:
    def __init__(self) -> None:
        self.state = State()
        self._blocks = self.state.add("blocks", np.zeros((1, 2, LOSSES)))
        self._clock = self.state.add("clock", np.array([_SHORTEST_BLOCK, 0], np.int64))

    def count(self, losses: Floats) -> None:
        """(rows, 2, LOSSES). The last block is the open one."""
        clock = self._clock.data
        while len(losses):
            part, losses = np.split(losses, [clock[_BLOCK_ROWS] - clock[_OPEN_ROWS]])
            # One by one, so that batching makes no difference.
            self._blocks.used[-1] = np.cumsum(np.concatenate([self._blocks.used[-1:], part]), axis=0)[-1]
            clock[_OPEN_ROWS] += len(part)
            if clock[_OPEN_ROWS] == clock[_BLOCK_ROWS]:
                self._close_block()

    def _close_block(self) -> None:
        blocks, clock = self._blocks.used, self._clock.data
        if len(blocks) == _MOST_BLOCKS and clock[_BLOCK_ROWS] < _LONGEST_BLOCK:
            blocks, clock[_BLOCK_ROWS] = blocks[::2] + blocks[1::2], 2 * clock[_BLOCK_ROWS]
        self._blocks.replace(np.pad(blocks[1 - _MOST_BLOCKS :], ((0, 1), (0, 0), (0, 0))))
        clock[_OPEN_ROWS] = 0

    def standing(self) -> Standing:
        closed, rows = self._blocks.used[:-1], int(self._clock.data[_BLOCK_ROWS])
        blocks = closed[len(closed) // 2 :]
        better: list[Side | None] = [None] * LOSSES
        if len(blocks) >= _FEWEST_BLOCKS:
            gains = blocks[:, 0] - blocks[:, 1]
            gains = gains / np.maximum(np.abs(gains).max(axis=0), 1e-300)
            margins = _STANDARD_ERRORS * gains.std(axis=0, ddof=1) / np.sqrt(len(blocks))
            better = [
                "challenger" if gain > margin else "model" if -gain > margin else None
                for gain, margin in zip(gains.mean(axis=0), margins, strict=True)
            ]
        return Standing(len(blocks) * rows, blocks.sum(axis=0) / max(len(blocks) * rows, 1), better)

    def check(self) -> None:
        clock = self._clock.used
        require(len(clock) == 2 and 1 <= self._blocks.size <= _MOST_BLOCKS, "the size of the comparison")
        require(0 <= clock[_OPEN_ROWS] < clock[_BLOCK_ROWS] <= _LONGEST_BLOCK, "the comparison's block")
        require(within(self._blocks.used, 0, 1e150), "a compared loss")
