"""The stored counts, and the metrics that are read from them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.metrics import curve, drift, tally
from tricklefit.core.state import State, require, within
from tricklefit.replies import ClassScores, CurvePoint, DriftEvent, Metrics, Scores
from tricklefit.schema import Task
from tricklefit.values import Label


class Scoreboard:
    def __init__(self, state: State, task: Task, probabilities: bool, watching: bool = False) -> None:
        """`watching` looks out for drift."""
        self._watching = watching
        self._regression, self._multiclass = task == "regression", task == "multiclass"
        self._probabilities = probabilities and not self._regression
        columns = (tally.AUC_BIN if self._probabilities else tally.LAST_LABEL_LOSS) + 1
        detector, events = drift.blank()
        self._totals = state.add("metrics.totals", np.zeros(tally.LOG_LOSS + 1))
        self._recent = state.add("metrics.recent", np.zeros((0, columns)))
        self._curve = state.add("metrics.curve", curve.blank())
        self._detector = state.add("metrics.detector", detector)
        self._events = state.add("metrics.events", events)
        self._confusion = state.add("metrics.confusion", np.zeros((0, 1), np.int64), "mark")
        self._support = state.add("metrics.support", np.zeros(0, np.int64))
        self._ranks = state.add(
            "metrics.ranks", np.zeros((2, tally.AUC_BINS * self._probabilities), np.int64)
        )

    @property
    def samples(self) -> int:
        return int(self._totals.data[tally.SAMPLES])

    def grow(self, classes: int) -> None:
        if new := classes - self._confusion.size:
            self._confusion.replace(np.pad(self._confusion.used, (0, new)))
            self._support.grow(classes)

    def count(self, targets: Floats, chosen: Floats, scores: Floats) -> None:
        """There is at least one row."""
        if self._recent.size < tally.WINDOW:
            self._recent.grow(min(self.samples + len(targets), tally.WINDOW))
        books = tally.Books(
            self._totals.data, self._recent.data, self._curve.data, self._detector.data, self._events.data,
            self._regression, self._watching,
        )  # fmt: skip
        if self._regression:
            tally.tally_values(books, targets, chosen)
        else:
            confusion = self._confusion
            tally.tally_classes(books, confusion.data, confusion.marks, self._support.data, targets, chosen)
        if self._probabilities:
            tally.tally_odds(books, self._ranks.data, targets, scores, self._multiclass)

    def headline(self) -> float | None:
        """Recent accuracy or MAE."""
        return self._quality(float(self._recent_losses().sum()) / self._recent.size) if self.samples else None

    def metrics(self, classes: Sequence[Label] | None = None) -> Metrics:
        """With `classes`, also the scores of each and the confusion matrix."""
        return Metrics(**dict(self.lifetime(classes)), recent=self._recent_scores(classes))

    def lifetime(self, classes: Sequence[Label] | None = None) -> Scores:
        totals = self._totals.data
        scores = self._scores(self._curve.data.sum(axis=0))
        if scores.samples and self._regression:
            _add_squared(scores, totals[tally.SQUARED_ERRORS], totals[tally.SPREAD])
        elif scores.samples:
            _add_classes(scores, self._confusion.used, classes)
            if self._probabilities:
                scores.log_loss, scores.auc = totals[tally.LOG_LOSS] / scores.samples, _auc(self._ranks.data)
        return scores

    def history(self) -> list[CurvePoint]:
        points, samples = [], 0
        for count, *losses in curve.stretches(self._curve.data).tolist():
            samples += int(count)
            model, naive, last_label = (self._quality(loss / count) for loss in losses)
            points.append(CurvePoint(samples=samples, model=model, naive=naive, last_label=last_label))
        return points

    def drift_events(self) -> list[DriftEvent]:
        return [
            DriftEvent(samples=int(samples), before=self._quality(before), after=self._quality(after))
            for samples, before, after in self._events.data[::-1].tolist()
            if samples
        ]

    def recent_predictions(self) -> list[tuple[float, float]]:
        ordered = np.roll(self._recent.used, -self.samples, axis=0)
        return [(entry[tally.TARGET], entry[tally.CHOSEN]) for entry in ordered.tolist()]

    def check(self, classes: int) -> None:
        totals, recent = self._totals.used, self._recent.used
        require((len(totals), self._ranks.size) == (tally.LOG_LOSS + 1, 2), "the size of the metrics")
        require(self._confusion.size == self._support.size == classes, "the confusion matrix")
        require(within(totals[tally.SAMPLES], 0, 2**53), "the count of samples")
        require(within(totals[tally.SPREAD :], 0, 1e300), "a sum of losses")
        require(within(recent, -2 * tally.LARGEST_VALUE, 8 * tally.LARGEST_VALUE), "a recent sample")
        require(len(recent) == min(self.samples, tally.WINDOW), "the recent window")
        drift.check(self._detector.used, self._events.used)
        for counts in (self._confusion, self._support, self._ranks):
            require(within(counts.used, 0, 2**53), "a count")
        curve.check(self._curve.used)
        require(self._curve.data[:, curve.SAMPLES].sum() == self.samples, "the learning curve")
        if self._regression:
            baselines = totals[[tally.LAST_LABEL, tally.ORIGIN]]
            require(within(baselines, -tally.LARGEST_VALUE, tally.LARGEST_VALUE), "a baseline")
            require(abs(totals[tally.TOTAL]) <= 4 * tally.LARGEST_VALUE * self.samples, "the sum of targets")
        else:
            require(within(totals[[tally.LAST_LABEL, tally.MAJORITY]], 0, max(classes - 1, 0)), "a baseline")
            require(within(recent[:, tally.TARGET], 0, classes - 1), "a recent label")
            require(within(recent[:, tally.CHOSEN], -1, classes - 1), "a recent prediction")
        if self._probabilities:
            require(within(recent[:, tally.AUC_BIN], 0, tally.AUC_BINS - 1), "a recent score")

    def _quality(self, loss: float) -> float:
        return loss if self._regression else 1 - loss

    def _recent_losses(self) -> NDArray[Any]:
        targets, chosen = self._recent.used[:, tally.TARGET], self._recent.used[:, tally.CHOSEN]
        losses: NDArray[Any] = np.abs(targets - chosen) if self._regression else targets != chosen
        return losses

    def _scores(self, sums: Sequence[float] | Floats) -> Scores:
        samples, *losses = (float(total) for total in sums)
        scores = Scores(samples=int(samples))
        if samples:
            means = (loss / samples if self._regression else (samples - loss) / samples for loss in losses)
            model, naive, last_label = means
            scores.baselines = {"mean" if self._regression else "majority": naive, "last_label": last_label}
            scores.mae, scores.accuracy = (model, None) if self._regression else (None, model)
        return scores

    def _recent_scores(self, classes: Sequence[Label] | None) -> Scores:
        recent, losses = self._recent.used, self._recent_losses()
        sums = recent.sum(axis=0)
        scores = self._scores(
            [len(recent), losses.sum(), sums[tally.NAIVE_LOSS], sums[tally.LAST_LABEL_LOSS]]
        )
        if not len(recent):
            return scores
        if self._regression:
            _add_squared(scores, (losses**2).sum(), recent[:, tally.TARGET].var() * len(recent))
            return scores
        targets, chosen = recent[:, : tally.CHOSEN + 1].T.astype(np.intp)
        _add_classes(scores, _counts(self._confusion.used.shape, targets, chosen + 1), classes)
        if self._probabilities:
            scores.log_loss = sums[tally.SAMPLE_LOG_LOSS] / len(recent)
            if not self._multiclass:
                bins = recent[:, tally.AUC_BIN].astype(np.intp)
                scores.auc = _auc(_counts(self._ranks.data.shape, targets, bins))
        return scores


def _counts(shape: tuple[int, ...], rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[np.int64]:
    counts = np.zeros(shape, np.int64)
    np.add.at(counts, (rows, columns), 1)
    return counts


def _add_squared(scores: Scores, squared_errors: float, spread: float) -> None:
    scores.rmse = math.sqrt(squared_errors / scores.samples)
    scores.r2 = max(1 - float(squared_errors) / float(spread), -1e300) if spread > 0 else None


def _add_classes(scores: Scores, confusion: NDArray[np.int64], classes: Sequence[Label] | None) -> None:
    decided = confusion[:, 1:]
    hits, support, predicted = decided.diagonal(), confusion.sum(axis=1), decided.sum(axis=0)
    precision, recall = hits / np.maximum(predicted, 1), hits / np.maximum(support, 1)
    f1 = 2 * hits / np.maximum(support + predicted, 1)
    scores.macro_f1 = float(f1.sum() / max(np.count_nonzero(support + predicted), 1))
    if classes is not None:
        scores.confusion = decided.tolist()
        scores.per_class = [
            ClassScores(label=label, support=support[k], precision=precision[k], recall=recall[k], f1=f1[k])
            for k, label in enumerate(classes)
        ]


def _auc(ranks: NDArray[np.int64]) -> float | None:
    negatives, positives = ranks.astype(np.float64)
    pairs = negatives.sum() * positives.sum()
    return float((positives * (negatives.cumsum() - negatives / 2)).sum() / pairs) if pairs else None
