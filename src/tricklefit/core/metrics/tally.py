"""The kernels that count each prediction against its label."""

import math
from typing import NamedTuple

from tricklefit.core.compiled import CountMatrix, Counts, InputVector, Kernel, Matrix, Vector, inline
from tricklefit.core.metrics import curve, drift
from tricklefit.core.odds import best_class, log_sum_exp, softplus

WINDOW = 1000
AUC_BINS, AUC_RANGE = 512, 10.0
LARGEST_LOG_LOSS = -math.log(1e-15)
LARGEST_VALUE = 1e140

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


@inline
def _enter(
    books: Books, samples: int, rows_left: int, target: float, chosen: float, losses: tuple[float, float, float],
    regression: bool,
) -> None:  # fmt: skip
    """What both tasks keep. `losses` are the model's and its two baselines'."""
    points = books.curve
    points[0, curve.SAMPLES] += 1
    points[0, curve.MODEL] += losses[0]
    points[0, curve.NAIVE] += losses[1]
    points[0, curve.LAST_LABEL] += losses[2]
    if points[0, curve.SAMPLES] >= curve.stretch_length(points):
        curve.close_stretch(points)
    drift.watch(books.detector, books.events, losses[0], samples + 1, regression)
    if rows_left <= WINDOW:
        entry = books.recent[samples % WINDOW]
        entry[TARGET], entry[CHOSEN] = target, chosen
        entry[NAIVE_LOSS], entry[LAST_LABEL_LOSS] = losses[1], losses[2]


@Kernel
def tally_values(books: Books, targets: Vector, predictions: Vector) -> None:
    totals = books.totals
    first, last, mean = int(totals[SAMPLES]), totals[LAST_LABEL], totals[NAIVE]
    for row in range(len(targets)):
        target, predicted = _bounded(targets[row]), _bounded(predictions[row])
        losses = (abs(target - predicted), abs(target - mean), abs(target - last))
        _enter(books, first + row, len(targets) - row, target, predicted, losses, True)
        gap, last = target - mean, target
        mean += gap * (1 / (first + row + 1))
        totals[SPREAD] += gap * (target - mean)
        totals[SQUARED_ERRORS] += losses[0] * losses[0]
    totals[SAMPLES], totals[LAST_LABEL], totals[NAIVE] = first + len(targets), last, mean


@inline
def _bounded(value: float) -> float:
    """Keeps sums of squares finite."""
    return max(value, -LARGEST_VALUE) if value < LARGEST_VALUE else LARGEST_VALUE


@Kernel
def tally_classes(
    books: Books, confusion: CountMatrix, support: Counts, targets: Vector, chosen: Vector
) -> None:
    """Column 0 of `confusion` counts the undecided. A binary target of -1 is class 0."""
    totals = books.totals
    first, last, majority = int(totals[SAMPLES]), int(totals[LAST_LABEL]), int(totals[NAIVE])
    for row in range(len(targets)):
        true, predicted = max(int(targets[row]), 0), int(chosen[row])
        confusion[true, predicted + 1] += 1
        losses = (1.0 * (true != predicted), 1.0 * (true != majority), 1.0 * (true != last))
        _enter(books, first + row, len(targets) - row, true, predicted, losses, False)
        support[true] += 1
        if support[true] > support[majority]:
            majority = true
        last = true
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
    """Log loss, and a histogram of log-odds by truth for the AUC. Follows `tally_classes` on the same rows."""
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
