"""The kernels that count each prediction against its label."""

import math
from typing import NamedTuple

import numpy as np

from tricklefit.core.compiled import Bytes, CountMatrix, Counts, InputVector, Kernel, Matrix, Vector, inline
from tricklefit.core.metrics import curve, drift
from tricklefit.core.odds import best_class, log_sum_exp, softplus
from tricklefit.core.state import mark

WINDOW = 1000
AUC_BINS, AUC_RANGE = 512, 10.0
LARGEST_LOG_LOSS = -math.log(1e-15)
LARGEST_VALUE = 1e140
_ROUNDING = 1e-11

# NAIVE is the majority class or the mean; SPREAD sums the squared distances from the mean.
SAMPLES, LAST_LABEL, NAIVE, SPREAD, SQUARED_ERRORS, LOG_LOSS = range(6)
# The columns of `recent`, a ring of the latest samples.
TARGET, CHOSEN, NAIVE_LOSS, LAST_LABEL_LOSS, SAMPLE_LOG_LOSS, AUC_BIN = range(6)


class Books(NamedTuple):
    totals: Vector
    recent: Matrix
    curve: Matrix
    detector: Vector
    events: Matrix
    regression: bool
    watching: bool
    """For drift."""


# The model's loss and its two baselines' in the open stretch; the misses and loss in the open block.
Sums = tuple[float, float, float, float, float]


@inline
def _open_sums(books: Books, samples: int) -> tuple[Sums, int]:
    """Sums are carried in registers until a stretch or a block ends. Also returns the rows till then."""
    points, detector = books.curve, books.detector
    room = min(
        curve.stretch_length(points) - int(points[0, curve.SAMPLES]), drift.BLOCK - samples % drift.BLOCK
    )
    sums = (
        points[0, curve.MODEL], points[0, curve.NAIVE], points[0, curve.LAST_LABEL],
        detector[drift.BLOCK_MISSES], detector[drift.BLOCK_LOSS],
    )  # fmt: skip
    return sums, room


@inline
def _store_sums(books: Books, sums: Sums, rows: int, samples: int) -> None:
    """`samples` counts these rows."""
    points, detector = books.curve, books.detector
    points[0, curve.SAMPLES] += rows
    points[0, curve.MODEL], points[0, curve.NAIVE], points[0, curve.LAST_LABEL] = sums[:3]
    if points[0, curve.SAMPLES] >= curve.stretch_length(points):
        curve.close_stretch(points)
    if books.watching:
        detector[drift.BLOCK_MISSES], detector[drift.BLOCK_LOSS] = sums[3:]
        if samples % drift.BLOCK == 0:
            drift.close_block(detector, books.events, samples, books.regression)


@inline
def _keep(books: Books, sample: int, target: float, chosen: float, naive: float, last: float) -> None:
    entry = books.recent[sample % WINDOW]
    entry[TARGET], entry[CHOSEN], entry[NAIVE_LOSS], entry[LAST_LABEL_LOSS] = target, chosen, naive, last


@Kernel
def tally_values(books: Books, targets: Vector, predictions: Vector) -> None:
    totals, start = books.totals, 0
    first, last, mean = int(totals[SAMPLES]), totals[LAST_LABEL], totals[NAIVE]
    spread, squares = totals[SPREAD], totals[SQUARED_ERRORS]
    while start < len(targets):
        sums, room = _open_sums(books, first + start)
        end = min(start + room, len(targets))
        miss_above = books.detector[drift.MISS_ABOVE]
        for row in range(max(start, 0), end):
            target, predicted = _bounded(targets[row]), _bounded(predictions[row])
            error, gap, step = abs(target - predicted), target - mean, abs(target - last)
            missed = error > miss_above + _ROUNDING * abs(target)
            sums = (sums[0] + error, sums[1] + abs(gap), sums[2] + step, sums[3] + missed, sums[4] + error)
            if len(targets) - row <= WINDOW:
                _keep(books, first + row, target, predicted, abs(gap), step)
            mean, last = mean + gap * (1 / (first + row + 1)), target
            spread, squares = spread + gap * (target - mean), squares + error * error
        _store_sums(books, sums, end - start, first + end)
        start = end
    totals[SAMPLES], totals[LAST_LABEL], totals[NAIVE] = first + len(targets), last, mean
    totals[SPREAD], totals[SQUARED_ERRORS] = spread, squares


@inline
def _bounded(value: float) -> float:
    """Keeps sums of squares finite."""
    return max(value, -LARGEST_VALUE) if value < LARGEST_VALUE else LARGEST_VALUE


@inline
def _class_of(target: float) -> np.uint32:
    """Unsigned, so that indexing need not allow for negative numbers."""
    return np.uint32(max(int(target), 0))


@Kernel
def tally_classes(
    books: Books, confusion: CountMatrix, changed: Bytes, support: Counts, targets: Vector, chosen: Vector
) -> None:
    """Column 0 of `confusion` counts the undecided. A binary target of -1 is class 0."""
    totals = books.totals
    first, last, majority = int(totals[SAMPLES]), int(totals[LAST_LABEL]), int(totals[NAIVE])
    start, most = 0, support[majority]
    while start < len(targets):
        sums, room = _open_sums(books, first + start)
        end = min(start + room, len(targets))
        # Counted as integers, which the compiler keeps free of branches. Two small loops fit in the registers.
        misses = naive = steps = 0
        block, block_chosen = targets[start:end], chosen[start:end]
        for row in range(len(block)):
            true, column = _class_of(block[row]), np.uint32(int(block_chosen[row]) + 1)
            confusion[true, column] += 1
            misses += true + 1 != column
        for row in range(len(block)):
            true = _class_of(block[row])
            naive, steps = naive + (true != majority), steps + (true != last)
            if len(targets) - end < WINDOW:
                baselines = 1.0 * (true != majority), 1.0 * (true != last)
                _keep(books, first + start + row, 1.0 * true, block_chosen[row], *baselines)
            count = support[true] + 1
            support[true] = count
            majority = int(true) if count > most else majority
            last, most = int(true), max(most, count)
        sums = (sums[0] + misses, sums[1] + naive, sums[2] + steps, sums[3] + misses, sums[4] + misses)
        _store_sums(books, sums, end - start, first + end)
        start = end
    for row in range(len(targets) if len(support) > 2 else 0):
        mark(changed, int(targets[row]))
    changed[0] |= 3 * (len(support) <= 2)
    totals[SAMPLES], totals[LAST_LABEL], totals[NAIVE] = first + len(targets), last, majority


@inline
def _bin(log_odds: float) -> int:
    place = (log_odds + AUC_RANGE) * (AUC_BINS / (2 * AUC_RANGE))
    return int(min(place, AUC_BINS - 1)) if place > 0 else 0


@inline
def _tally_softmax(ranks: CountMatrix, scores: InputVector, true: int) -> float:
    """Ranks every class against the rest, and returns the log loss."""
    best = best_class(scores)
    total = log_sum_exp(scores, scores[best]) if best >= 0 else 0.0
    for output in range(len(scores)):
        log_probability = min(scores[output] - total, 0.0)
        if log_probability > -AUC_RANGE:
            ranks[int(output == true), _bin(log_probability - math.log1p(-math.exp(log_probability)))] += 1
        elif output == true or scores[output] > -math.inf:
            ranks[int(output == true), 0] += 1
    loss: float = total - scores[true]
    return loss


@Kernel
def tally_odds(books: Books, ranks: CountMatrix, targets: Vector, scores: Matrix, multiclass: bool) -> None:
    """Log loss, and a histogram of log-odds by truth for the AUC. Follows `tally_classes`."""
    first = int(books.totals[SAMPLES]) - len(targets)
    for row in range(len(targets)):
        place = 0
        if multiclass:
            loss = _tally_softmax(ranks, scores[row], int(targets[row]))
        else:
            loss, place = softplus(-targets[row] * scores[row, 0]), _bin(scores[row, 0])
            ranks[int(targets[row] > 0), place] += 1
        loss = loss if loss < LARGEST_LOG_LOSS else LARGEST_LOG_LOSS
        books.totals[LOG_LOSS] += loss
        entry = books.recent[(first + row) % WINDOW]
        entry[SAMPLE_LOG_LOSS], entry[AUC_BIN] = loss, place
