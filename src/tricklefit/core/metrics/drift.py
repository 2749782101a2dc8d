"""Notices when a model starts to miss more often than it used to: a CUSUM test (Page 1954) on its misses.

A miss is a wrong class, or an error several times the usual one.
"""

import math

import numpy as np

from tricklefit.core.compiled import Matrix, Vector, inline

BLOCK = 64
EVENTS = 50
(
    EVIDENCE, ON_MISS, ON_HIT, MISS_ABOVE, BLOCK_MISSES, BLOCK_LOSS, SAMPLES, MISS_RATE, USUAL_LOSS,
    RUN_SAMPLES, RUN_LOSS,
) = range(11)  # fmt: skip

_ALARM = 18.0
_WARM_UP, _HORIZON = 4 * BLOCK, 1024
_WORSE_ODDS, _WORSE_AT_LEAST = 4.0, 0.1
_MISS_FACTOR = 2.5


def blank() -> tuple[Vector, Matrix]:
    """The detector, and its latest events as (samples, loss before, loss after), the newest first."""
    return np.zeros(RUN_LOSS + 1), np.zeros((EVENTS, 3))


@inline
def watch(detector: Vector, events: Matrix, loss: float, samples: int, regression: bool) -> None:
    """`samples` counts this one."""
    missed = loss > detector[MISS_ABOVE]
    detector[BLOCK_MISSES] += missed
    detector[BLOCK_LOSS] += loss
    evidence = detector[EVIDENCE] + (detector[ON_MISS] if missed else detector[ON_HIT])
    rising = evidence > 0
    detector[EVIDENCE] = evidence * rising
    detector[RUN_SAMPLES] = (detector[RUN_SAMPLES] + 1) * rising
    detector[RUN_LOSS] = (detector[RUN_LOSS] + loss) * rising
    if evidence > _ALARM:
        _raise_alarm(detector, events, samples)
    if samples & (BLOCK - 1) == 0:
        _close_block(detector, regression)


@inline
def _raise_alarm(detector: Vector, events: Matrix, samples: int) -> None:
    for event in range(len(events) - 1, 0, -1):
        for column in range(events.shape[1]):
            events[event, column] = events[event - 1, column]
    events[0, 0], events[0, 1] = samples, detector[USUAL_LOSS]
    events[0, 2] = detector[RUN_LOSS] / detector[RUN_SAMPLES]
    # What is usual is learned anew, so that one change raises one alarm.
    for field in range(len(detector)):
        if field != MISS_ABOVE:
            detector[field] = 0.0


@inline
def _close_block(detector: Vector, regression: bool) -> None:
    loss = detector[BLOCK_LOSS] / BLOCK
    if detector[SAMPLES] >= _WARM_UP and regression and detector[USUAL_LOSS]:
        loss = min(loss, 4 * detector[USUAL_LOSS])
    detector[SAMPLES] = min(detector[SAMPLES] + BLOCK, _HORIZON)
    part = BLOCK / detector[SAMPLES]
    detector[MISS_RATE] += part * (detector[BLOCK_MISSES] / BLOCK - detector[MISS_RATE])
    detector[USUAL_LOSS] += part * (loss - detector[USUAL_LOSS])
    detector[BLOCK_MISSES] = detector[BLOCK_LOSS] = 0.0
    if regression:
        detector[MISS_ABOVE] = _MISS_FACTOR * detector[USUAL_LOSS]
    if detector[SAMPLES] >= _WARM_UP:
        usual = min(max(detector[MISS_RATE], 0.01), 0.85)
        worse = max(_WORSE_ODDS * usual / (1 + (_WORSE_ODDS - 1) * usual), usual + _WORSE_AT_LEAST)
        detector[ON_MISS], detector[ON_HIT] = math.log(worse / usual), math.log((1 - worse) / (1 - usual))
        if detector[MISS_RATE] > usual:
            detector[ON_MISS] = 0.0
