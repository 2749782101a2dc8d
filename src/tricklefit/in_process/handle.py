"""The client's `Model`, on a model in this process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tricklefit import replies
from tricklefit.batch import Floats
from tricklefit.client.inputs import bodies, prepared
from tricklefit.client.json_writing import json_body, spec_body
from tricklefit.client.labelled_inputs import Labels, Sample, samples_body
from tricklefit.client.managed_model import Write
from tricklefit.client.model_handle import Model, Taken, prediction_batch
from tricklefit.client.ordering import day_order
from tricklefit.client.shapes import LazySpec
from tricklefit.core.model import Model as CoreModel
from tricklefit.core.persistence import exporting
from tricklefit.in_process import backtesting, life_cycle, reading, single_rows
from tricklefit.in_process.calls import Call, validated
from tricklefit.in_process.host import PAUSED, Host
from tricklefit.in_process.timing import Timing
from tricklefit.in_process.transport import LocalTransport
from tricklefit.ingest.cutting import Body, Rows
from tricklefit.ingest.places import located, rows_after
from tricklefit.schema import CloneRequest, DateOrder, FeatureType, ModelSpec

_NAME = "local"
_SCALARS = (int, float, str, np.generic)


def local(features: int | Sequence[str] | Mapping[str, FeatureType], **spec: Any) -> "LocalModel":
    """A new model in this process. The arguments are those of `Client.create`; `name` may be left out."""
    body = spec_body({"name": _NAME, "features": features, **spec})
    return LocalModel(Host(CoreModel(Call(body).document(ModelSpec))))


def import_local(file: bytes | str | Path, name: str = _NAME) -> "LocalModel":
    """A model in this process from what any model's `export` gave, or from a file that holds it."""
    content = file if isinstance(file, bytes) else Path(file).read_bytes()
    return LocalModel(Host(exporting.import_model(content, validated(CloneRequest, {"name": name}).name)))


class LocalModel(Model):
    """It has the methods, replies and errors of a service's model. Threads may share it, and it can be pickled."""

    _transport: LocalTransport

    def __init__(self, host: Host) -> None:
        super().__init__(LocalTransport(host), host.model.spec.name)

    def __repr__(self) -> str:
        spec = self._transport.host.model.spec
        return f"<LocalModel {self.name!r}: {spec.task}, {spec.rule}>"

    def __reduce__(self) -> tuple[type[Self], tuple[Host]]:
        return type(self), (self._transport.host,)

    # These only add a short cut, so type checkers and `help` are shown the client's signatures.
    if not TYPE_CHECKING:

        @wraps(Model.learn)
        def learn(self, x, y=None, **options):
            if not options and isinstance(y, _SCALARS) and _may_be_row(x):
                return self._transport.use(single_rows.learn, x, y) or super().learn(x, y)
            return super().learn(x, y, **options)

        @wraps(Model.predict)
        def predict(self, x, **options):
            if not options and _may_be_row(x):
                return self._transport.use(single_rows.predict, x) or super().predict(x)
            return super().predict(x, **options)

    def probabilities(self, x: Any, *, date_order: DateOrder | None = None) -> Floats:
        """Every class's probability, with a row for each row of `x`, and the classes in the order of `info`."""
        spec = self._lazy_spec()
        data, parts = prepared(x, {}, spec), []
        query = {"date_order": date_order or day_order(data, spec)}
        for start, body in bodies(data, *prediction_batch({}, spec().task)):
            with located(rows_after(start)):
                parts.append(self._transport.use(reading.probabilities, Call(body, query)))
        return np.concatenate(parts)

    def backtest(
        self,
        x: Any,
        y: Any = None,
        *,
        target: str | None = None,
        weight: Any = None,
        time: str | None = None,
        delay: float | timedelta | None = None,
        label_time: str | None = None,
        interval: float | None = None,
        date_order: DateOrder | None = None,
    ) -> replies.Backtest:
        """Replays history: each row is predicted at its time, and learned when its label would have come.

        `time` names the column of the rows' times; by default it is the model's `time`, or else rows are counted.
        A label comes `delay` after its row (in seconds, or in the unit of a time that is a number), or at the
        time in the column `label_time`. The model keeps what it learns; to leave it alone, use a `clone`.
        """
        timing, labels = Timing(time, delay, label_time), Labels(y, target, weight)
        return self._transport.use(backtesting.backtest, x, labels, timing, interval, date_order)

    def wait(self, position: int | None = None, *, patient: bool = False) -> None:
        """Every read sees all earlier writes, so there is no need for this. It raises if the model is paused."""
        self._transport.use(lambda host: host.current(host.tail if position is None else position))

    def clone(self, name: str, *, snapshot: str | None = None) -> Self:
        call = Call(json_body({"name": name, "snapshot": snapshot}))
        return type(self)(Host(self._transport.use(life_cycle.clone, call)))

    def _write(
        self,
        shape: type[Write],
        route: str,
        body: Body | None,
        wait: bool,
        key: str | None = None,
        **query: Any,
    ) -> Write:
        reply = self._transport.call(shape, "POST", f"{self._path}/{route}", body, query=query, key=key)
        if self._transport.host.paused:
            self._transport.on_warning(PAUSED)
            reply.warning = PAUSED
            if wait:
                self.wait(reply.position)
        return reply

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
        """Nothing is retried or split here, so only the user's own keys are kept."""
        yield self._write(shape, route, body, wait, key, **query)

    def _batches(self, data: Rows, size: int, most_rows: int | None = None) -> Iterator[tuple[range, Body]]:
        return data.batches(size, most_rows)

    def _stream(self, samples: Iterator[Sample], source: Iterator[Any], send: Callable[[Rows], None]) -> None:
        """Each sample is taken before the next is drawn, since the iterator may itself ask the model."""
        for x, rest in samples:
            body = samples_body(b"[%s]" % x, [rest])
            send(Rows(1, lambda _: body))  # noqa: B023 (it is used at once)

    def _lazy_spec(self) -> LazySpec:
        host = self._transport.host
        return lambda: host.model.spec


def _may_be_row(x: Any) -> bool:
    """By its first value alone, so that a large input is not written out in vain."""
    if type(x) is dict:
        first = next(iter(x.values()), None)
    elif type(x) in (list, tuple) or (type(x) is np.ndarray and x.ndim == 1):
        first = x[0] if len(x) else ()
    else:
        return False
    return first is None or isinstance(first, _SCALARS)
