"""The stored counts, and the metrics that are read from them."""

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.metrics import curve, drift, tally
from tricklefit.core.metrics import scores as read
from tricklefit.core.metrics.next_sample import NextSampleScores
from tricklefit.core.metrics.verdict import verdict_on
from tricklefit.core.state import State, require, within
from tricklefit.core.tasks import MULTICLASS, REGRESSION, Task
from tricklefit.replies import CurvePoint, DriftEvent, Metrics, Scores, ScoreSummary

NO_KEYS = np.empty(0)


class Scoreboard:
    def __init__(
        self, state: State, task: Task, probabilities: bool, *, watching: bool = False, ahead: bool = False
    ) -> None:
        """`watching` looks out for drift. With `ahead`, it counts predictions from the start of their round."""
        self._task, self._watching = task, watching
        self._regression, self._multiclass = task.kind == REGRESSION, task.kind == MULTICLASS
        self._next_sample = NextSampleScores(state, self._regression) if ahead else None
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
        self.grow()

    @property
    def samples(self) -> int:
        return int(self._totals.data[tally.SAMPLES])

    def grow(self) -> None:
        classes = len(self._task.classes)
        if new := classes - self._confusion.size:
            self._confusion.replace(np.pad(self._confusion.used, (0, new)))
            self._support.grow(classes)

    def merge_classes(self) -> None:
        """What was counted for a class that has merged goes to its leader."""
        confusion, support, recent = self._confusion.used, self._support.used, self._recent.used
        for output, leader in self._task.absorbed.items():
            if leader >= 0:
                for counts in (support, confusion, confusion[:, 1:].T):
                    counts[leader] += counts[output]
                    counts[output] = 0
                labels = recent[:, : tally.CHOSEN + 1]
                labels[labels == output] = leader

    @property
    def labels_repeat(self) -> bool:
        """Whether the last label has lately been a clearly better guess than the mean or the commonest class."""
        leads = self._recent.used[:, tally.NAIVE_LOSS] - self._recent.used[:, tally.LAST_LABEL_LOSS]
        return len(leads) > 1 and bool(leads.mean() > 2 * leads.std() / np.sqrt(len(leads)))

    def count(self, targets: Floats, chosen: Floats, scores: Floats, own_last: Floats = NO_KEYS) -> None:
        """There is at least one row. `own_last` is the last label of each one's key."""
        if self._recent.size < tally.WINDOW:
            self._recent.grow(min(self.samples + len(targets), tally.WINDOW))
        tallies = tally.Tallies(
            self._totals.data, self._recent.data, self._curve.data, self._detector.data, self._events.data,
            self._regression, self._watching, self._next_sample is not None, own_last,
        )  # fmt: skip
        if self._regression:
            tally.tally_values(tallies, targets, chosen)
        else:
            confusion = self._confusion
            tally.tally_classes(tallies, confusion.data, confusion.marks, self._support.data, targets, chosen)
        if self._probabilities:
            tally.tally_odds(tallies, self._ranks.data, targets, scores, self._multiclass)

    def count_next_sample(
        self, targets: Floats, chosen: Floats, held: Floats | None, own_last: Floats
    ) -> None:
        assert self._next_sample is not None
        self._next_sample.count(targets, chosen, held, own_last)

    def freeze(self) -> None:
        assert self._next_sample is not None
        self._totals.data[tally.LAST_LABEL] = self._next_sample.last_label

    def headline(self) -> float | None:
        """Recent accuracy or MAE."""
        losses = read.losses(self._recent.used, self._regression)
        return self._quality(float(losses.sum()) / len(losses)) if len(losses) else None

    def summary(self) -> ScoreSummary:
        if not self.samples:
            return ScoreSummary()
        recent = self._recent_scores()
        verdict, next_sample = verdict_on(self._recent.used, recent, self.lifetime), recent.next_sample
        return ScoreSummary(
            baseline=verdict.baseline,
            beats_baseline=verdict.beats_baseline,
            next_sample=next_sample and (next_sample.mae if self._regression else next_sample.accuracy),
            interval_coverage=recent.interval_coverage,
            **verdict.for_rare_events.model_dump(
                include={"log_loss", "auc", "predicted_rate", "actual_rate"}
            ),
        )

    def _recent_scores(self, *, by_class: bool = False) -> Scores:
        recent = read.of_rows(self._recent.used, self._task, by_class=by_class)
        if self._next_sample:
            self._next_sample.add_to(recent, lifetime=False)
        return recent

    def metrics(self, *, by_class: bool = False) -> Metrics:
        """With `by_class`, also the scores of each and the confusion matrix."""
        recent, lifetime = self._recent_scores(by_class=by_class), self.lifetime(by_class=by_class)
        verdict = verdict_on(self._recent.used, recent, lambda: lifetime) if self.samples else None
        metrics = Metrics(
            **dict(lifetime),
            recent=recent,
            scored_on="rows_ahead" if self._next_sample else "next_sample",
            beats_baseline=verdict and verdict.beats_baseline,
            verdict=verdict and verdict.words,
        )
        if self._next_sample:
            self._next_sample.add_to(metrics, lifetime=True)
        return metrics

    def lifetime(self, *, by_class: bool = False) -> Scores:
        totals = self._totals.data
        scores = read.of_sums(self._curve.data.sum(axis=0), self._regression)
        if scores.samples and self._regression:
            read.add_squared(scores, totals[tally.SQUARED_ERRORS], totals[tally.SPREAD])
        elif scores.samples:
            read.add_classes(scores, self._confusion.used, self._task, by_class)
            if self._probabilities:
                read.add_log_loss(scores, totals[tally.LOG_LOSS], self._support.used)
                read.add_ranks(scores, self._ranks.data, binary=not self._multiclass)
        return scores

    def latest_rows(self) -> Floats:
        """In order, with the columns of `tally`."""
        return np.roll(self._recent.used, -self.samples, axis=0)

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
        return [(entry[tally.TARGET], entry[tally.CHOSEN]) for entry in self.latest_rows().tolist()]

    def check(self) -> None:
        classes = len(self._task.classes)
        if self._next_sample:
            self._next_sample.check(classes)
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
