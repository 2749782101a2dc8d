"""How `auto` weighs its candidates: by recent loss, after calibrating each one's scores into log-odds."""

import math

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.compiled import Cube, InputVector, Kernel, Matrix, Vector, inline
from tricklefit.core.odds import best_class, sigmoid, softplus
from tricklefit.core.state import State, require
from tricklefit.schema import Task

LOSS, SHARE, TEMPERATURE, CURVATURE, SAMPLES = range(5)
_REGRESSION, _BINARY, _MULTICLASS = range(3)
_DECAY = 0.998
_SMALLEST_SHARE = 0.01
_LARGEST_LOG_LOSS = 10.0
_REGRESSION_SHARPNESS = 50.0


@inline
def _judge_class(standing: Vector, scores: InputVector, target: float, task: int, weight: float) -> float:
    """A candidate's log loss; also takes a Newton step on its temperature."""
    temperature = standing[TEMPERATURE]
    if task == _BINARY:
        margin = target * scores[0]
        wrong = sigmoid(-temperature * margin)
        loss, slope, curvature = (
            softplus(-temperature * margin),
            -wrong * margin,
            wrong * (1 - wrong) * margin**2,
        )
    else:
        own = scores[int(target)]
        if own == -math.inf:
            return 0.0
        highest, total, mean, square = scores[best_class(scores)], 0.0, 0.0, 0.0
        for output in range(len(scores)):
            if scores[output] > -math.inf:
                gap = scores[output] - highest
                odds = math.exp(temperature * gap)
                total, mean, square = total + odds, mean + odds * gap, square + odds * gap * gap
        mean /= total
        loss = math.log(total) - temperature * (own - highest)
        slope, curvature = mean - (own - highest), square / total - mean * mean
    if not loss < _LARGEST_LOG_LOSS:
        slope, loss = _LARGEST_LOG_LOSS / temperature, _LARGEST_LOG_LOSS
        curvature = 0.0
    # The step is taken on the logarithm, which keeps the temperature positive.
    standing[CURVATURE] = _DECAY * standing[CURVATURE] + weight * curvature * temperature**2
    move = weight * slope * temperature / (standing[CURVATURE] + 5.0)
    standing[TEMPERATURE] = min(max(temperature * math.exp(-min(max(move, -0.5), 0.5)), 1e-3), 1e3)
    return loss


@inline
def _share_out(standings: Matrix, task: int) -> None:
    lowest, total = math.inf, 0.0
    for candidate in range(len(standings)):
        lowest = min(lowest, standings[candidate, LOSS])
    for candidate in range(len(standings)):
        excess = standings[candidate, LOSS] - lowest
        if task == _REGRESSION and excess:
            excess *= _REGRESSION_SHARPNESS / lowest
        share = math.exp(-excess)
        standings[candidate, SHARE] = share if share > _SMALLEST_SHARE else 0.0
        total += standings[candidate, SHARE]
    for candidate in range(len(standings)):
        standings[candidate, SHARE] /= total


@Kernel
def blend_rows(
    standings: Matrix, scores: Cube, targets: Vector, weights: Vector, task: int, served: Matrix
) -> None:
    """Serves each row by the standings before it, then updates them."""
    for row in range(len(targets)):
        weight = min(weights[row], 1.0) if len(weights) else 1.0
        for output in range(served.shape[1]):
            served[row, output] = 0.0
        for candidate in range(len(standings)):
            standing, own = standings[candidate], scores[candidate, row]
            if standing[SHARE]:
                for output in range(len(own)):
                    served[row, output] += standing[SHARE] * standing[TEMPERATURE] * own[output]
            if task == _REGRESSION:
                error = abs(targets[row] - own[0])
                loss = error if error < 1e140 else 1e140
            else:
                loss = _judge_class(standing, own, targets[row], task, weight)
            standing[LOSS] = _DECAY * standing[LOSS] + weight * loss
            standing[SAMPLES] = _DECAY * standing[SAMPLES] + weight
        _share_out(standings, task)


class Blend:
    def __init__(self, state: State, task: Task, candidates: int) -> None:
        self._task = ("regression", "binary", "multiclass").index(task)
        self._candidates = candidates
        standings = np.zeros((candidates, SAMPLES + 1))
        standings[:, SHARE], standings[:, TEMPERATURE] = 1 / candidates, 1.0
        self._standings = state.add("blend.standings", standings)

    @property
    def shares(self) -> list[float]:
        return list(self._standings.data[:, SHARE].tolist())

    @property
    def factors(self) -> list[float]:
        """What each candidate's scores are multiplied by."""
        return [standing[SHARE] * standing[TEMPERATURE] for standing in self._standings.data.tolist()]

    @property
    def losses(self) -> list[float]:
        """Recent log loss, or absolute error, for one sample."""
        return [standing[LOSS] / (standing[SAMPLES] or 1) for standing in self._standings.data.tolist()]

    def learn(self, scores: Floats, targets: Floats, weights: Floats) -> Floats:
        served = np.empty(scores.shape[1:])
        blend_rows(self._standings.data, scores, targets, weights, self._task, served)
        return served

    def check(self) -> None:
        standings = self._standings.used
        require(len(standings) == self._candidates, "the number of candidates")
        require((standings >= 0).all() and standings[:, TEMPERATURE].all(), "a candidate's standing")
        require(math.isclose(standings[:, SHARE].sum(), 1), "a candidate's share")
