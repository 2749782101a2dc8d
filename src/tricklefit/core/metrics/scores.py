"""From counts and sums to the scores that replies hold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.metrics import tally
from tricklefit.core.tasks import BINARY, REGRESSION, Task
from tricklefit.replies import ClassScores, Scores

_BIN_CHANCES = 1 / (1 + np.exp(tally.AUC_RANGE * (1 - (2 * np.arange(tally.AUC_BINS) + 1) / tally.AUC_BINS)))


def losses(rows: Floats, regression: bool) -> NDArray[Any]:
    targets, chosen = rows[:, tally.TARGET], rows[:, tally.CHOSEN]
    found: NDArray[Any] = np.abs(targets - chosen) if regression else targets != chosen
    return found


def of_sums(sums: Sequence[float] | Floats, regression: bool) -> Scores:
    """From the count of samples, and the summed losses of the model and of its two baselines."""
    samples, *summed = (float(total) for total in sums)
    scores = Scores(samples=int(samples))
    if samples:
        model, naive, last_label = (
            loss / samples if regression else (samples - loss) / samples for loss in summed
        )
        scores.baselines = {"mean" if regression else "majority": naive, "last_label": last_label}
        scores.mae, scores.accuracy = (model, None) if regression else (None, model)
    return scores


def of_rows(rows: Floats, task: Task, *, by_class: bool = False, weights: Floats | None = None) -> Scores:
    """From rows with the columns of `tally`, and weights whose mean is 1."""
    regression, weights = task.kind == REGRESSION, np.ones(len(rows)) if weights is None else weights
    sums, own = weights @ rows, losses(rows, regression)
    scores = of_sums(
        [len(rows), weights @ own, sums[tally.NAIVE_LOSS], sums[tally.LAST_LABEL_LOSS]], regression
    )
    if not len(rows):
        return scores
    if regression:
        gaps = rows[:, tally.TARGET] - sums[tally.TARGET] / len(rows)
        add_squared(scores, weights @ own**2, weights @ gaps**2 if np.ptp(gaps) else 0)
        return scores
    targets, chosen = rows[:, : tally.CHOSEN + 1].T.astype(np.intp)
    probabilities, count = rows.shape[1] > tally.AUC_BIN, len(task.classes)
    if probabilities:
        add_log_loss(scores, sums[tally.SAMPLE_LOG_LOSS], np.bincount(targets, weights))
    add_classes(scores, _counts((count, count + 1), targets, chosen + 1, weights), task, by_class)
    if probabilities and task.kind == BINARY:
        bins = rows[:, tally.AUC_BIN].astype(np.intp)
        add_ranks(scores, _counts((2, tally.AUC_BINS), targets, bins, weights), binary=True)
    return scores


def _counts(
    shape: tuple[int, int], rows: NDArray[np.intp], columns: NDArray[np.intp], weights: Floats
) -> NDArray[Any]:
    return np.bincount(rows * shape[1] + columns, weights, math.prod(shape)).reshape(shape)


def add_squared(scores: Scores, squared_errors: float, spread: float) -> None:
    scores.rmse = math.sqrt(squared_errors / scores.samples)
    scores.r2 = max(1 - float(squared_errors) / float(spread), -1e300) if spread > 0 else None


def add_classes(scores: Scores, confusion: NDArray[Any], task: Task, by_class: bool) -> None:
    decided, support, classes = confusion[:, 1:], confusion.sum(axis=1), task.present
    if task.absorbed:
        decided, support = decided[np.ix_(list(classes), list(classes))], support[list(classes)]
    hits, predicted = decided.diagonal(), decided.sum(axis=0)
    precision, recall, f1 = (
        hits / np.maximum(total, 1e-300) for total in (predicted, support, (support + predicted) / 2)
    )
    scores.macro_f1 = float(f1.sum() / max(np.count_nonzero(support + predicted), 1))
    if by_class:
        scores.confusion = decided.round().astype(np.int64).tolist()
        scores.per_class = [
            ClassScores(
                label=label, support=round(support[k]), precision=precision[k], recall=recall[k], f1=f1[k]
            )
            for k, label in enumerate(classes.values())
        ]


def add_log_loss(scores: Scores, total: float, support: NDArray[Any]) -> None:
    rates = support[support > 0] / support.sum()
    scores.log_loss, scores.baseline_log_loss = total / scores.samples, float(rates @ np.log(1 / rates))


def add_ranks(scores: Scores, ranks: NDArray[Any], *, binary: bool) -> None:
    negatives, positives = ranks.astype(np.float64)
    if pairs := negatives.sum() * positives.sum():
        scores.auc = float((positives * (negatives.cumsum() - negatives / 2)).sum() / pairs)
    if binary:
        scores.predicted_rate = float((negatives + positives) @ _BIN_CHANCES / scores.samples)
        scores.actual_rate = float(positives.sum() / scores.samples)
