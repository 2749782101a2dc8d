"""Learning and predicting."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from typing import Any, Literal

from tricklefit import limits, replies
from tricklefit.client import inputs
from tricklefit.client.bodies import Body, Rows, json_body, to_json
from tricklefit.client.managed import ManagedModel
from tricklefit.client.pacing import Trickle, prefetched
from tricklefit.client.totals import (
    add_accepted,
    add_prediction,
    counting,
    errors_in,
    moved_down,
    rejected_row,
    rows_from,
)
from tricklefit.errors import Invalid, TricklefitError
from tricklefit.values import Label

OnError = Literal["refuse", "skip"]
# Few enough to fit in a request even with the longest ids and labels.
_LABELS_PER_REQUEST = limits.CONTROL_BODY_BYTES // (8 * (limits.ID_CHARS + limits.LABEL_CHARS))


def rows_per_prediction(detailed: bool) -> int:
    """The most rows for one request. `detailed`: each row's reply holds many numbers."""
    detailed_rows = min(limits.EXPLAINED_ROWS, limits.REPLY_NUMBERS // (3 * limits.CLASSES))
    return detailed_rows if detailed else limits.IDS_PER_REQUEST


class Model(ManagedModel):
    """A handle on one model. It holds no state, and threads may share it."""

    def learn(
        self,
        x: Any,
        y: Any = None,
        *,
        target: str | None = None,
        weight: Any = None,
        wait: bool = True,
        on_error: OnError = "refuse",
        idempotency_key: str | None = None,
    ) -> replies.Accepted:
        """Queues samples in order, each exactly once, and by default returns once they are learned.

        `x` is a row, rows, an array or a frame, with labels in `y` or in the column `target`. Without labels
        it is whole samples: `(x, y)` pairs, or dicts with `x` and `y`. It may be an endless iterator of
        samples or of frames. Large inputs go in batches; an error's `where["accepted"]` counts the samples
        that were queued before it.
        """
        total = replies.Accepted(accepted=0, position=0)
        labels = target if y is None else y
        names = cache(self._feature_names)

        def send(first_row: int, body: Body, wait: bool = False) -> None:
            key = f"{idempotency_key}:{first_row}" if idempotency_key and first_row else idempotency_key
            with rows_from(first_row):
                reply = self._write(replies.Accepted, "samples", body, wait, key, on_error=on_error)
            reply.errors = [rejected_row(moved_down(error, first_row)) for error in errors_in(reply)]
            add_accepted(total, reply)

        def send_lines(lines: list[bytes]) -> None:
            send(total.accepted + (total.rejected or 0), Body(b"[%s]" % b",".join(lines)))

        with counting(total):
            parts: Iterable[Any] = [x]
            if inputs.is_stream(x):
                rest = iter(x)
                first = list(islice(rest, 1))
                parts = chain(first, rest)
                if not first or not inputs.is_frame(first[0]):
                    if idempotency_key:
                        raise Invalid(
                            "an iterator is cut into batches by time, so it takes no idempotency_key"
                        )
                    beside = _given(y=labels, weight=weight)
                    Trickle(send_lines).run(_lines(inputs.zipped(parts, beside) if beside else parts))
                    parts = []
            for part in parts:
                data = _labelled(part, labels, weight, names)
                if isinstance(data, Body):
                    send(0, data, wait)
                    return total
                rows_before = total.accepted + (total.rejected or 0)
                for first_row, body in prefetched(data.batches() if data.count else ()):
                    send(rows_before + first_row, body)
            if wait and total.position:
                self.wait(total.position)
                total.warning = None
        return total

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        target: str | None = None,
        weight: Any = None,
        max_epochs: int | None = None,
        tolerance: float | None = None,
        trace: bool = False,
        shuffle: bool = False,
        wait: bool = True,
        on_error: OnError = "refuse",
    ) -> replies.FitResult:
        """Runs epochs over one set, which goes in one request."""
        options: dict[str, Any] = {"max_epochs": max_epochs, "tolerance": tolerance, "trace": trace}
        body = self._whole(x, target if y is None else y, weight)
        queued = self._write(
            replies.FitResult, "fit", body, False, shuffle=shuffle, on_error=on_error, **options
        )
        if not wait:
            return queued
        try:
            self.wait(queued.position, patient=True)
        except KeyboardInterrupt:
            with suppress(TricklefitError):
                self.cancel_fit(queued.position)
            raise
        notes = {name: getattr(queued, name) for name in replies.BodyNotes.model_fields}
        return self.fit_result(queued.position).model_copy(update=notes)

    def fit_result(self, position: int) -> replies.FitResult:
        return self._transport.call(replies.FitResult, "GET", f"{self._path}/fits/{position:d}")

    def cancel_fit(self, position: int) -> None:
        """Calls off a fit that waits or runs. Ctrl-C during `fit` does this too."""
        self._transport.request("DELETE", f"{self._path}/fits/{position:d}")

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        *,
        target: str | None = None,
        weight: Any = None,
        on_error: OnError = "refuse",
        min_position: int | None = None,
    ) -> replies.Evaluation:
        """Scores labelled samples, which go in one request, without learning them."""
        query = {"on_error": on_error, **self._reading(min_position)}
        body = self._whole(x, target if y is None else y, weight)
        path = f"{self._path}/evaluate"
        return self._transport.call(replies.Evaluation, "POST", path, body, query=query, repeatable=True)

    def predict(
        self,
        x: Any,
        *,
        id: Any = None,
        output: Literal["threshold", "identity"] | None = None,
        top_k: int | None = None,
        threshold: float | None = None,
        explain: bool = False,
        interval: float | None = None,
        min_position: int | None = None,
    ) -> replies.Prediction:
        """For one row the reply holds values, and for several rows lists. `id` keeps rows for `label`."""
        query = _given(
            output=output, top_k=top_k, threshold=threshold, explain=explain or None, interval=interval
        )
        query |= self._reading(min_position)

        def ask(first_row: int, body: Body) -> replies.Prediction:
            with rows_from(first_row):
                path = f"{self._path}/predict"
                return self._transport.call(
                    replies.Prediction, "POST", path, body, query=query, repeatable=True
                )

        data = inputs.prepared(x, _given(id=id), self._feature_names)
        if isinstance(data, Body):
            return ask(0, data)
        batches = prefetched(data.batches(rows_per_prediction(bool(explain or top_k or output))))
        total = ask(*next(batches))
        for batch in batches:
            add_prediction(total, ask(*batch))
        return total

    def label(
        self, labels: Mapping[Any, Label] | Iterable[tuple[Any, Label]], *, wait: bool = True
    ) -> replies.LabelsAccepted:
        """Joins late labels, given by id, to the predictions that were made with those ids."""
        total = replies.LabelsAccepted(accepted=0, position=0, results=[])
        pairs = list(labels.items() if isinstance(labels, Mapping) else labels)
        with counting(total):
            for start in range(0, len(pairs), _LABELS_PER_REQUEST):
                part = pairs[start : start + _LABELS_PER_REQUEST]
                body = json_body([{"id": identity, "y": label} for identity, label in part])
                with rows_from(start):
                    is_last = start + len(part) == len(pairs)
                    reply = self._write(replies.LabelsAccepted, "labels", body, wait and is_last)
                add_accepted(total, reply)
                total.results += reply.results
        return total

    def _feature_names(self) -> list[str]:
        return list(self.info().feature_types)

    def _whole(self, x: Any, labels: Any, weight: Any) -> Body:
        data = _labelled(x, labels, weight, self._feature_names)
        return data if isinstance(data, Body) else data.body(0, data.count)


def _labelled(x: Any, labels: Any, weight: Any, names: inputs.FeatureNames) -> Body | Rows:
    if labels is not None or isinstance(x, Body) or inputs.is_frame(x):
        return inputs.prepared(x, _given(y=labels, weight=weight), names)
    if weight is not None:
        raise Invalid("whole samples carry their own weights: (x, y, weight)", field="weight")
    return inputs.samples(x)


def _lines(samples: Iterable[Any]) -> Iterator[bytes]:
    """Each sample is written at once, since a generator may go on to change it."""
    for row, item in enumerate(samples):
        try:
            line = to_json(inputs.sample(item))
        except Invalid as error:
            raise error.at(row=row) from None
        yield line


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
