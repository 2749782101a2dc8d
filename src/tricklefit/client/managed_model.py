"""A model's state and life cycle."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

from tricklefit import media, replies
from tricklefit.client import waiting
from tricklefit.client.json_writing import json_body
from tricklefit.client.shapes import as_list, is_many
from tricklefit.client.transport import Transport, new_key, parsed
from tricklefit.errors import Conflict, NotFound, TimedOut, shown
from tricklefit.ingest.cutting import Body
from tricklefit.schema import FeatureType
from tricklefit.values import Label

Write = TypeVar("Write", bound=replies.Queued)

WAIT_SLICE_SECONDS = 2.0


def segment(name: str) -> str:
    """A name as one part of a path, whatever it holds."""
    if not name.strip(".") or "/" in name:
        raise NotFound(f"nothing is called {shown(name)}")
    return quote(name, safe="")


class ManagedModel:
    def __init__(self, transport: Transport, name: str) -> None:
        self.name = name
        self._transport = transport
        self._path = f"/v1/models/{segment(name)}"

    def __repr__(self) -> str:
        return f"<Model {self.name!r} at {self._transport.url}>"

    def info(self) -> replies.ModelInfo:
        """The spec, counts, state and headline metrics."""
        return self._transport.call(replies.ModelInfo, "GET", self._path)

    def metrics(self, *, min_position: int | None = None) -> replies.MetricsReport:
        query = self._reading(min_position)
        return self._transport.call(replies.MetricsReport, "GET", f"{self._path}/metrics", query=query)

    def key_metrics(
        self, key: Label | None = None, *, limit: int | None = None, min_position: int | None = None
    ) -> replies.KeyMetrics:
        """For a model with `per`: the keys that it predicts worst, or one key."""
        query = {"key": key, "limit": limit, **self._reading(min_position)}
        return self._transport.call(replies.KeyMetrics, "GET", f"{self._path}/metrics/keys", query=query)

    def weights(
        self, *, offset: int | None = None, limit: int | None = None, min_position: int | None = None
    ) -> replies.Weights:
        query = {"offset": offset, "limit": limit, **self._reading(min_position)}
        return self._transport.call(replies.Weights, "GET", f"{self._path}/weights", query=query)

    def strongest(
        self, limit: int = 20, *, label: Label | None = None
    ) -> replies.Listing[replies.StrongWeight]:
        path, query = f"{self._path}/weights/strongest", {"limit": limit, "label": label}
        return replies.Listing(
            self._transport.call(replies.StrongestWeights, "GET", path, query=query).weights
        )

    def importance(self) -> replies.Listing[replies.InputImportance]:
        """How much each input moves the score, the largest first."""
        path, query = f"{self._path}/importance", self._reading(None)
        return replies.Listing(self._transport.call(replies.Importance, "GET", path, query=query).inputs)

    def wait(self, position: int | None = None, *, patient: bool = False) -> None:
        """Returns once `position`, by default all that is queued now, is learned.

        Raises `TimedOut` only when the queue has stood still for the client's timeout. If `patient`, as
        a long fit needs, only the time without a worker or paused counts.
        """
        if position is None:
            info = self.info()
            position = info.position + info.backlog
        reached, since, warned = 0, time.monotonic(), None
        while True:
            with suppress(TimedOut):
                query = {"min_position": position, "timeout": self._slice}
                self._transport.request("GET", self._path, query=query)
                return
            info = self.info()
            if info.state == "damaged":
                raise Conflict(info.warning or "the model is damaged", code="model_damaged")
            if info.warning and info.warning != warned:
                self._transport.on_warning(warned := info.warning)
            if info.position > reached or (patient and not info.warning):
                reached, since = info.position, time.monotonic()
            elif time.monotonic() - since > self._transport.timeout:
                why = f": {info.warning}" if info.warning else ""
                raise TimedOut(f"position {position} is not learned yet; the queue stands at {reached}{why}")

    def set_params(self, /, **params: Any) -> None:
        """Changes the rule's params, in turn with the queue."""
        self._change("PATCH", "", {"params": params})

    def add_features(self, features: Mapping[str, FeatureType]) -> None:
        """Each starts with no effect, and callers may leave it out."""
        self._change("PATCH", "", {"add_features": dict(features)})

    def drop_features(self, names: str | Iterable[str]) -> None:
        """Values that callers still send for them are ignored."""
        self._change("PATCH", "", {"drop_features": as_list(names) if is_many(names) else [names]})

    def rename_classes(self, names: Mapping[Any, Label]) -> None:
        """From old to new; if the new one exists, the two merge. Samples may still carry the old name."""
        self._change("PATCH", "", {"rename_classes": {str(old): new for old, new in names.items()}})

    def retire_classes(self, labels: Label | Iterable[Label]) -> None:
        """They are never predicted again, and their samples are skipped."""
        self._change("PATCH", "", {"retire_classes": as_list(labels) if is_many(labels) else [labels]})

    def challenger(self, /, **spec: Any) -> None:
        """Starts a second model on the same samples, with these fields changed. `info().challenger` compares them."""
        self._change("POST", "/challenger", spec)

    def delete_challenger(self) -> None:
        self._change("DELETE", "/challenger", None)

    def promote(self, *, wait: bool = True) -> replies.Queued:
        """Makes the challenger the model, in turn with the queue."""
        return self._write(replies.Queued, "promote", None, wait)

    def _change(self, method: str, route: str, fields: dict[str, Any] | None) -> None:
        body, query = None if fields is None else json_body(fields), {"timeout": self._slice}
        response = self._transport.request(method, self._path + route, body, query=query, key=new_key())
        if response.status_code == 202:
            self.wait(parsed(replies.ModelInfo, response).queued_at)

    def delete(self, *, id: str | None = None) -> None:
        """With the `id` from `info`, a newer model of the same name is left alone."""
        self._transport.request("DELETE", self._path, query={"id": id})

    def pause(self) -> replies.ModelInfo:
        """Stops learning. Samples keep queueing, and predictions go on."""
        return self._transport.call(replies.ModelInfo, "POST", f"{self._path}/pause", repeatable=True)

    def resume(self) -> replies.ModelInfo:
        return self._transport.call(replies.ModelInfo, "POST", f"{self._path}/resume", repeatable=True)

    def snapshot(self, note: str = "") -> replies.Snapshot:
        body = json_body({"note": note})
        return self._transport.call(replies.Snapshot, "POST", f"{self._path}/snapshots", body)

    def snapshots(self) -> replies.Listing[replies.Snapshot]:
        path = f"{self._path}/snapshots"
        return replies.Listing(self._transport.call(replies.SnapshotList, "GET", path).snapshots)

    def delete_snapshot(self, snapshot: str) -> None:
        self._transport.request("DELETE", f"{self._path}/snapshots/{segment(snapshot)}")

    def restore(self, snapshot: str, *, wait: bool = True) -> replies.Queued:
        """Goes back to what was learned at a snapshot, in turn with the queue."""
        return self._write(replies.Queued, "restore", json_body({"snapshot": snapshot}), wait)

    def reset(self, *, wait: bool = True) -> replies.Queued:
        """Forgets all that was learned, in turn with the queue."""
        return self._write(replies.Queued, "reset", None, wait)

    def clone(self, name: str, *, snapshot: str | None = None) -> Self:
        body = json_body({"name": name, "snapshot": snapshot})
        self._transport.request("POST", f"{self._path}/clone", body)
        return type(self)(self._transport, name)

    def export(self) -> bytes:
        """The whole model as one file, for `Client.import_model`."""
        return self._transport.request("GET", f"{self._path}/export").content

    def _import(self, file: bytes | str | Path) -> Self:
        content = file if isinstance(file, bytes) else waiting.current.get().blocking(Path(file).read_bytes)
        self._transport.request("POST", f"{self._path}/import", Body(content, media.BINARY))
        return self

    @property
    def _slice(self) -> float:
        return min(WAIT_SLICE_SECONDS, self._transport.timeout)

    def _reading(self, min_position: int | None) -> dict[str, Any]:
        return (
            {"min_position": min_position, "timeout": min(self._transport.timeout, 600)}
            if min_position
            else {}
        )

    def _write(
        self,
        shape: type[Write],
        route: str,
        body: Body | None,
        wait: bool,
        key: str | None = None,
        **query: Any,
    ) -> Write:
        """Queues under an idempotency key, which makes retries safe."""
        if wait:
            query |= {"wait": True, "timeout": self._slice}
        response = self._transport.request(
            "POST", f"{self._path}/{route}", body, query=query, key=key or new_key()
        )
        reply = parsed(shape, response)
        if wait and response.status_code == 202:
            self.wait(reply.position)
            reply.warning = None
        elif reply.warning:
            self._transport.on_warning(reply.warning)
        return reply
