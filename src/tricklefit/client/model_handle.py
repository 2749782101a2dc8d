"""Learning and predicting."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from typing import Any, Literal, TypeVar

from tricklefit import limits, replies
from tricklefit.client import waiting
from tricklefit.client.inputs import as_body, batches, prepared
from tricklefit.client.json_writing import json_body
from tricklefit.client.labelled_inputs import Labels, Sample, is_batch, is_stream, samples_body
from tricklefit.client.managed_model import ManagedModel
from tricklefit.client.ordering import SHUFFLED, day_order, needs_shuffle, needs_sort, sending_order
from tricklefit.client.pacing import StreamSender
from tricklefit.client.shapes import HeldRows, LazySpec, given
from tricklefit.client.splitting import Part, uncut
from tricklefit.client.totals import add_accepted, add_prediction, counting
from tricklefit.client.transport import new_key
from tricklefit.errors import Invalid, TricklefitError
from tricklefit.ingest import cutting
from tricklefit.ingest.cutting import Body, Rows
from tricklefit.ingest.places import locate_rejected, located, rows_after, rows_at
from tricklefit.schema import DateOrder, Task
from tricklefit.values import Label

Taken = TypeVar("Taken", bound=replies.Accepted)
OnError = Literal["refuse", "skip"]
# Few enough to fit in a request even with the longest ids and labels.
_LABELS_PER_REQUEST = limits.CONTROL_BODY_BYTES // (8 * (limits.ID_CHARS + limits.LABEL_CHARS))
_ROWS_FOR_ANY_MODEL = limits.REPLY_NUMBERS // limits.CLASSES


def prediction_batch(options: Mapping[str, Any], task: Task | None) -> tuple[int, int]:
    """The bytes and the most rows of a request that stays within the service's limits."""
    rows = limits.IDS_PER_REQUEST if task in ("binary", "regression") else _ROWS_FOR_ANY_MODEL
    if top_k := options.get("top_k"):
        rows = max(1, min(rows, limits.WEIGHTS_PAGE_NUMBERS // top_k))
    # An explanation is limited by the values and characters sent, and a batch may be twice its planned size.
    return limits.WEIGHTS_PAGE_NUMBERS // 4 if options.get("explain") else cutting.BATCH_BYTES, rows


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
        shuffle: bool | None = None,
        date_order: DateOrder | None = None,
        source: str | None = None,
        offset: int | None = None,
    ) -> replies.Accepted:
        """Queues samples in order, each exactly once, and by default returns once they are learned.

        `x` is a row, rows, an array or a frame, with labels in `y` or in the column `target`. Without labels
        it is whole samples: `(x, y)` pairs, or dicts with `x` and `y`. It may be an endless iterator of
        samples or of batches. Large inputs go in batches; an error's `where["accepted"]` counts the samples
        that were queued before it.

        A frame or an array whose order is tied to its labels, and to no column of times, is shuffled for
        `auto`. A model with `time` is never shuffled, and gets a frame in order of that time. `shuffle=False`
        keeps the order, and `shuffle=True` shuffles anything but an iterator.

        `date_order` says how to read a table's dates such as 03/05/24, where none of them tells.

        `offset` is the first row's place in the log `source`. Rows already taken from it are passed over.
        """
        if source is not None and shuffle:
            raise Invalid("a source's rows are taken in its order", field="shuffle")
        shuffle = shuffle if source is None else False
        labels, spec = Labels(y, target, weight), self._lazy_spec()
        total = replies.Accepted(accepted=0, position=0)

        def send(body: Body, rows: Rows, wait: bool = False, places: Any = None, **query: Any) -> None:
            sent = total.accepted + (total.rejected or 0) + (total.unlabelled or 0) + (total.repeated or 0)
            query |= given(source=source, offset=None if offset is None else offset + sent)
            key = f"{idempotency_key}:{sent}" if idempotency_key and sent else idempotency_key
            locate = rows_after(sent) if places is None else rows_at(places)
            with located(locate):
                for reply in self._write_rows(
                    replies.Accepted, "samples", body, rows, wait, key, on_error=on_error, **query
                ):
                    locate_rejected(reply, locate)
                    add_accepted(total, reply)

        def send_all(data: Body | HeldRows, wait: bool = False, shuffle: bool | None = False) -> None:
            dates = date_order or day_order(data, spec)
            if isinstance(data, Body):
                send(data, uncut(data), wait, shuffle=shuffle or None, date_order=dates)
            elif data.count:
                order, remark = sending_order(data, shuffle, spec, dates)
                total.order = remark or total.order
                ordered = data if order is None else data.reordered(order)
                for rows, body in self._batches(ordered, cutting.BATCH_BYTES):
                    places = None if order is None else order[rows.start : rows.stop]
                    send(body, ordered[rows], wait and rows.stop == data.count, places, date_order=dates)

        waiter = waiting.current.get()
        x = waiter.stream(x) or x
        with counting(total):
            if not is_stream(x):
                send_all(labels.join(x, spec), wait, shuffle)
                return total
            if shuffle:
                raise Invalid("an iterator keeps its order; make a list of it to shuffle it", field="shuffle")
            rest = iter(x)
            draw = partial(waiter.blocking, lambda: list(islice(rest, 1)), rest)
            if (drawn := draw()) and is_batch(drawn[0]):
                while drawn:
                    send_all(labels.join_batch(drawn[0], spec))
                    drawn = draw()
            elif idempotency_key:
                raise Invalid("an iterator is cut into batches by time, so it takes no idempotency_key")
            else:
                self._stream(labels.drawn(chain(drawn, rest)), rest, lambda rows: send(as_body(rows), rows))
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
        shuffle: bool | None = None,
        wait: bool = True,
        on_error: OnError = "refuse",
        date_order: DateOrder | None = None,
    ) -> replies.FitResult:
        """Runs epochs over one set, which goes in one request. `shuffle` and `date_order` are as for `learn`."""
        options: dict[str, Any] = {"max_epochs": max_epochs, "tolerance": tolerance, "trace": trace}
        spec = self._lazy_spec()
        data = Labels(y, target, weight).join(x, spec)
        # A trace is for following the rows by hand.
        is_shuffled_unasked = shuffle is None and not trace and needs_shuffle(data, spec)
        options |= {"shuffle": shuffle or is_shuffled_unasked, "on_error": on_error, "date_order": date_order}
        options["sort"] = (shuffle is None and needs_sort(data, spec)) or None
        queued = self._write(replies.FitResult, "fit", as_body(data), False, **options)
        if is_shuffled_unasked:
            queued.order = SHUFFLED
        if not wait:
            return queued
        interruptions: tuple[type[BaseException], ...] = (
            KeyboardInterrupt,
            *waiting.current.get().cancellations,
        )
        try:
            self.wait(queued.position, patient=True)
        except interruptions:
            with suppress(TricklefitError):
                # Not retried: the caller wants to stop now.
                self._transport.request("DELETE", f"{self._path}/fits/{queued.position:d}", retry=False)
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
        rows: bool = False,
        date_order: DateOrder | None = None,
        min_position: int | None = None,
    ) -> replies.Evaluation:
        """Scores labelled samples, which go in one request, without learning them.

        With `rows`, the reply's `rows.y` has each prediction, and `rows.tail` the chance of a label so far off.
        """
        query = given(on_error=on_error, rows=rows or None, date_order=date_order)
        query |= self._reading(min_position)
        body = as_body(Labels(y, target, weight).join(x, self._lazy_spec()))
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
        min_probability: float | None = None,
        explain: bool = False,
        interval: float | None = None,
        date_order: DateOrder | None = None,
        min_position: int | None = None,
    ) -> replies.Prediction:
        """For one row the reply holds values, and for several rows lists. `id` keeps rows for `label`."""
        query = given(
            output=output, top_k=top_k, threshold=threshold, explain=explain or None, interval=interval
        )
        query |= given(min_probability=min_probability) | self._reading(min_position)

        def attempt(part: Part) -> replies.Prediction:
            path = f"{self._path}/predict"
            with located(part.locate):
                return self._transport.call(
                    replies.Prediction, "POST", path, part.body, query=query, repeatable=True
                )

        def ask(body: Body, rows: Rows | None = None) -> replies.Prediction:
            first, *others = self._transport.splitter.send(body, attempt, rows)
            for reply in others:
                add_prediction(first, reply)
            return first

        spec = self._lazy_spec()
        data = prepared(x, given(id=id), spec)
        query |= given(date_order=date_order or day_order(data, spec))
        if isinstance(data, Body):
            return ask(data)
        task = spec().task if data.count > _ROWS_FOR_ANY_MODEL else None
        cut = self._batches(data, *prediction_batch(query, task))
        rows, body = next(cut)
        total = ask(body, data[rows])
        for rows, body in cut:
            with located(rows_after(rows.start)):
                add_prediction(total, ask(body, data[rows]))
        return total

    def label(
        self,
        labels: Mapping[Any, Label] | Iterable[tuple[Any, Label]],
        *,
        wait: bool = True,
        correct: bool = False,
        source: str | None = None,
        offset: int | None = None,
    ) -> replies.LabelsAccepted:
        """Joins late labels, given by id, to the predictions that were made with those ids.

        With `correct`, a label is learned even if its id has another. `source` and `offset` are as for `learn`.
        """
        total = replies.LabelsAccepted(accepted=0, position=0, results=[])
        pairs = list(labels.items() if hasattr(labels, "items") else labels)
        if not pairs:
            return total
        data = Rows(len(pairs), lambda rows: json_body([{"id": id_, "y": y} for id_, y in pairs[rows]]))
        with counting(total):
            for rows, body in data.batches(limits.CONTROL_BODY_BYTES // 2, _LABELS_PER_REQUEST):
                with located(rows_after(rows.start)):
                    waits = wait and rows.stop == data.count
                    start = None if offset is None else offset + rows.start
                    query = given(correct=correct or None, source=source, offset=start)
                    for reply in self._write_rows(
                        replies.LabelsAccepted, "labels", body, data[rows], waits, **query
                    ):
                        add_accepted(total, reply)
                        total.results += reply.results
        return total

    def _batches(self, data: Rows, size: int, most_rows: int | None = None) -> Iterator[tuple[range, Body]]:
        return batches(data, size, most_rows)

    def _stream(self, samples: Iterator[Sample], source: Iterator[Any], send: Callable[[Rows], None]) -> None:
        """Sends the samples as they are drawn from the caller's iterator, `source`."""
        StreamSender(samples_body, send, cutting.BATCH_BYTES).run(samples, source)

    def _write_rows(
        self,
        shape: type[Taken],
        route: str,
        body: Body,
        rows: Rows,
        wait: bool,
        key: str | None = None,
        **query: Any,
    ) -> Iterator[Taken]:
        """The reply to `body`, which holds `rows`; or one to each of its parts, if a proxy refuses it whole."""
        whole_key = key or new_key()

        def attempt(part: Part) -> Taken:
            own = query | {"offset": query["offset"] + part.start} if "offset" in query else query
            with located(part.locate):
                reply = self._write(
                    shape, route, part.body, wait and part.is_last, part.key(whole_key), **own
                )
            locate_rejected(reply, part.locate)
            return reply

        return self._transport.splitter.send(body, attempt, rows)

    def _lazy_spec(self) -> LazySpec:
        """For one call, which asks the service once at most."""
        return cache(self.info)
