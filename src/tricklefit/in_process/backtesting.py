"""Replays a table's history, so that no prediction knows a label that had not come yet."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricklefit import limits
from tricklefit.batch import Batch, Floats
from tricklefit.client.labelled_inputs import Labels
from tricklefit.core import predicting
from tricklefit.core.metrics.tally import WINDOW
from tricklefit.core.model import Model
from tricklefit.core.persistence import pending_rows
from tricklefit.errors import Invalid
from tricklefit.in_process.calls import Call
from tricklefit.in_process.history import History
from tricklefit.in_process.host import Host
from tricklefit.in_process.learning import brought_classes
from tricklefit.in_process.reading import as_items
from tricklefit.in_process.timing import Timing
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.replies import Backtest, Scores
from tricklefit.schema import DateOrder, LateLabels, PredictOptions
from tricklefit.values import Label

Places = NDArray[np.intp]

# Few enough for one prediction, however many classes there are.
_MOST_ROWS = limits.REPLY_NUMBERS // limits.CLASSES


class Outcomes(NamedTuple):
    """An item for each row."""

    labels: list[Label | None]
    """What its prediction is scored against."""
    settled_at: Floats
    """When its label comes, or its wait ends."""
    learned: NDArray[np.bool]
    expired: NDArray[np.bool]


def backtest(
    host: Host, x: Any, labels: Labels, timing: Timing, interval: float | None, date_order: DateOrder | None
) -> Backtest:
    model = host.for_command()
    options = Call(query={"interval": interval}).options(PredictOptions)
    history = History(x, labels, model.spec, host.columns, date_order)
    if not len(history.rows):
        raise Invalid("a back-test needs at least one row", code="no_samples")
    timing = replace(timing, time=timing.time or model.spec.time)
    times, arrivals = timing.times(len(history.rows), history.times)
    outcomes = _outcomes(history, host.columns, times, arrivals, model.spec.late_labels)
    # An option that the model cannot meet is refused before anything is learned.
    predicting.predict(model, history.rows.take(np.arange(1)), options)
    host.admit(brought_classes(history.samples))

    order = np.argsort(times, kind="stable")
    # Rows of one time are all predicted before any of them is learned.
    due = np.maximum(outcomes.settled_at, np.nextafter(times, np.inf))
    settling = order[np.argsort(due[order], kind="stable")]
    settled = np.searchsorted(due[settling], times[order], side="right")
    replay = _Replay(host, history, outcomes, options, order, settling)
    for start, stop in _runs(settled, one_by_one=_counts_pending(model)):
        replay.learn_until(int(settled[start]))
        replay.predict(start, stop)
    replay.learn_until(len(order))

    places = np.argsort(order).tolist()
    return Backtest(
        **{name: [values[place] for place in places] for name, values in replay.fields.items()},
        label=outcomes.labels,
        metrics=replay.scores(),
        expired=int(outcomes.expired.sum()),
    )


def _outcomes(
    history: History, columns: Columns, times: Floats, arrivals: Floats, late: LateLabels | None
) -> Outcomes:
    samples, labels = history.samples, np.full(len(times), None, object)
    assert samples.targets is not None
    names = np.array(samples.labels or columns.layout.classes, object)
    labels[history.labelled] = (
        samples.targets if columns.regression else names[samples.targets.astype(np.intp)]
    )
    comes = np.zeros(len(times), bool)
    comes[history.labelled] = ~np.isnan(arrivals[history.labelled])
    if late is None:
        return Outcomes(labels.tolist(), np.where(comes, arrivals, np.inf), comes, np.zeros_like(comes))
    expired = ~(comes & (arrivals <= times + late.wait_seconds))
    if late.default is not None:
        labels[expired] = late.default
    settled_at = np.where(expired, times + late.wait_seconds, arrivals)
    return Outcomes(labels.tolist(), settled_at, ~expired | (late.default is not None), expired)


def _counts_pending(model: Model) -> bool:
    """Whether each prediction that waits for its label changes the next."""
    late = model.spec.late_labels
    return model.plan.rule.blended and late is not None and late.default is not None


def _runs(settled: Places, *, one_by_one: bool) -> Iterator[tuple[int, int]]:
    """Stretches of rows between which no label comes, so that they can be predicted together."""
    cuts = set(range(0, len(settled), 1 if one_by_one else _MOST_ROWS))
    return pairwise(sorted(cuts.union((np.flatnonzero(np.diff(settled)) + 1).tolist(), [len(settled)])))


class _Rows:
    """Gives any stretch of a batch, in a time that does not grow with the rows before it."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._starts = batch, np.append(0, np.cumsum(batch.lengths.sum(axis=1))).tolist()

    def between(self, start: int, stop: int) -> Batch:
        whole, rows = self._batch, slice(start, stop)
        chars = whole.chars[self._starts[start] : self._starts[stop]]
        return Batch(whole.numbers[rows], whole.lengths[rows], chars, layout=whole.layout)


class _Replay:
    """Rows are predicted in `order`, and get their labels or expire in the order of `settling`."""

    def __init__(
        self,
        host: Host,
        history: History,
        outcomes: Outcomes,
        options: PredictOptions,
        order: Places,
        settling: Places,
    ) -> None:
        self._host, self._outcomes, self._options, self._order = host, outcomes, options, order
        self._rows, self._settling = history.rows, settling
        self._to_predict = _Rows(history.rows.take(order))
        self._to_learn = _Rows(history.rows.take(settling[outcomes.learned[settling]]))
        self._weights = None
        if history.samples.weights is not None:
            self._weights = np.ones(len(order))
            self._weights[history.labelled] = history.samples.weights
        self._settled = self._learned = 0
        self._records: dict[int, bytes] = {}
        self._scores: list[Floats] = []
        self.fields: dict[str, list[Any]] = defaultdict(list)
        """Those of the reply, in the order of prediction."""

    def predict(self, start: int, stop: int) -> None:
        model, batch = self._host.current(), self._to_predict.between(start, stop)
        model.pending += start - self._settled
        predicted = predicting.predict(model, batch, self._options)
        if model.spec.late_labels:
            records = predicting.kept_records(model, batch, predicted)
            self._records.update(zip(self._order[start:stop].tolist(), records, strict=True))
        self._scores.append(predicted.scores)
        for name, values in predicted.fields.items():
            self.fields[name] += as_items(values)
        self.fields["labels_known"] += [self._learned] * len(batch)

    def learn_until(self, settled: int) -> None:
        places, self._settled = self._settling[self._settled : settled], settled
        places, layout = places[self._outcomes.learned[places]], self._host.columns.layout
        if not len(places):
            return
        if self._host.model.spec.late_labels:
            batch = pending_rows.join(
                {layout.revision: layout}, list(map(self._records.pop, places.tolist()))
            )
        else:
            batch = self._to_learn.between(self._learned, self._learned + len(places))
        self._host.append(self._labelled(batch, places))
        self._learned += len(places)

    def _labelled(self, batch: Batch, places: Places) -> Batch:
        Targets(self._host.columns).fill(batch, [self._outcomes.labels[place] for place in places.tolist()])
        batch.weights = None if self._weights is None else self._weights[places]
        return batch

    def scores(self) -> Scores:
        """Of the predictions as they were served, as `evaluate` would score them."""
        model = self._host.current()
        counts = np.array([label is not None for label in self._outcomes.labels])
        if self._weights is not None:
            counts &= self._weights > 0
        parts, start = [], 0
        # Scores become wider as classes join.
        for _, run in groupby(self._scores, lambda scores: scores.shape[1]):
            scores = np.concatenate(list(run))
            places, start = self._order[start : start + len(scores)], start + len(scores)
            places, scores = places[counts[places]], scores[counts[places]]
            for first in range(0, len(places), WINDOW):
                own = places[first : first + WINDOW]
                batch = self._labelled(self._rows.take(own), own)
                parts.append((model.adapted(batch), scores[first : first + WINDOW]))
        weights = None if self._weights is None else self._weights[self._order[counts[self._order]]]
        result = predicting.scored(model, parts, weights)
        # The previous row's label may not have come in time, so that baseline would be unfair.
        result.baselines.pop("last_label", None)
        return result if model.spec.per else self._with_last_label(result, counts)

    def _with_last_label(self, result: Scores, counts: NDArray[np.bool]) -> Scores:
        """The baseline that repeats the latest label that had come."""
        known, labels = np.array(self.fields["labels_known"]), np.array(self._outcomes.labels, object)
        if (scored := counts[self._order] & (known > 0)).any():
            places, arrived = self._order[scored], self._settling[self._outcomes.learned[self._settling]]
            truths, guesses = labels[places], labels[arrived[known[scored] - 1]]
            results = abs(truths - guesses) if self._host.model.regression else truths == guesses
            weights = None if self._weights is None else self._weights[places]
            result.baselines["last_label"] = float(np.average(results.astype(np.float64), weights=weights))
        return result
