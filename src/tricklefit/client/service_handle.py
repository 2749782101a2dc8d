"""The service as a whole: its models, rules and keys."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

from tricklefit import replies
from tricklefit.client.inputs import as_body, prepared
from tricklefit.client.json_writing import json_body, spec_body
from tricklefit.client.managed_model import segment
from tricklefit.client.model_handle import Model
from tricklefit.client.transport import Transport, warn
from tricklefit.errors import Conflict, Invalid, Unavailable
from tricklefit.schema import DateOrder, FeatureType, Scope, Task
from tricklefit.values import Label

DEFAULT_URL = "http://127.0.0.1:8000"


class Client:
    """`url` and `api_key` default to TRICKLEFIT_URL and TRICKLEFIT_API_KEY.

    `timeout` is how many seconds to keep retrying a request, or to wait for a queue that stands still.
    `on_warning` is told when samples are queued but not being learned; by default it issues a `QueueWarning`.
    """

    _transport_type = Transport

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 120,
        on_warning: Callable[[str], None] = warn,
    ) -> None:
        url = url or os.environ.get("TRICKLEFIT_URL") or DEFAULT_URL
        api_key = api_key or os.environ.get("TRICKLEFIT_API_KEY")
        self._transport = self._transport_type(url, api_key, timeout, on_warning)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def create(
        self,
        name: str,
        features: int | Sequence[str] | Mapping[str, FeatureType],
        *,
        task: Task | None = None,
        rule: str | None = None,
        classes: Sequence[Label] | None = None,
        params: Mapping[str, Any] | None = None,
        scale: bool | None = None,
        crosses: Sequence[Sequence[str]] | None = None,
        missing: Sequence[Label] | None = None,
        class_weights: Mapping[Any, float] | None = None,
        match_case: bool | None = None,
        time: str | None = None,
        per: str | None = None,
        late_labels: Mapping[str, Any] | None = None,
        private_text: bool | None = None,
        max_state_bytes: int | None = None,
        exist_ok: bool = False,
    ) -> Model:
        """With `exist_ok`, a model of that name is returned as it is, whatever its spec."""
        spec = {
            "name": name,
            "features": features,
            "task": task,
            "rule": rule,
            "classes": classes,
            "params": params,
            "scale": scale,
            "crosses": crosses,
            "missing": missing,
            "class_weights": class_weights,
            "match_case": match_case,
            "time": time,
            "per": per,
            "late_labels": late_labels,
            "private_text": private_text,
            "max_state_bytes": max_state_bytes,
        }
        try:
            self._transport.request("POST", "/v1/models", spec_body(spec), repeatable=exist_ok)
        except Conflict:
            if not exist_ok:
                raise
        return self.model(name)

    def model(self, name: str) -> Model:
        """A handle on an existing model. It makes no request."""
        return Model(self._transport, name)

    def models(self, search: str = "") -> Iterator[replies.ModelSummary]:
        """Every model whose name holds `search`, by name."""
        query: dict[str, Any] = {"search": search, "limit": 1000, "after": ""}
        while query["after"] is not None:
            page = self._transport.call(replies.ModelPage, "GET", "/v1/models", query=query)
            if page.incomplete:
                self._transport.on_warning("a shard did not answer, so its models are not listed")
            yield from page.models
            query["after"] = page.next

    def import_model(self, name: str, file: bytes | str | Path) -> Model:
        """Makes a new model from what `Model.export` gave, or from a file that holds it."""
        return self.model(name)._import(file)

    def rules(self) -> replies.Listing[replies.RuleInfo]:
        return replies.Listing(self._transport.call(replies.RuleList, "GET", "/v1/rules").rules)

    def inspect(
        self, table: Any, *, target: str | None = None, date_order: DateOrder | None = None
    ) -> replies.Inspection:
        """The model that a frame, or a `Body` with a table, calls for."""
        body = as_body(prepared(table, {}, _refuse_unnamed_columns))
        query = {"target": target, "date_order": date_order}
        return self._transport.call(
            replies.Inspection, "POST", "/v1/inspect", body, query=query, repeatable=True
        )

    def create_key(
        self, scope: Scope, *, models: Sequence[str] | None = None, note: str = ""
    ) -> replies.NewKey:
        body = json_body({"scope": scope, "models": models, "note": note})
        return self._transport.call(replies.NewKey, "POST", "/v1/keys", body)

    def keys(self) -> list[replies.KeyInfo]:
        return self._transport.call(replies.KeyList, "GET", "/v1/keys").keys

    def revoke_key(self, key_id: str) -> None:
        self._transport.request("DELETE", f"/v1/keys/{segment(key_id)}")

    def healthy(self) -> bool:
        """Whether the service's process answers."""
        try:
            self._transport.request("GET", "/healthz", retry=False)
        except Unavailable:
            return False
        return True

    def readiness(self) -> replies.Readiness:
        return self._transport.call(replies.Readiness, "GET", "/readyz", accept=503)

    def prometheus(self) -> str:
        return self._transport.request("GET", "/metrics").text


def _refuse_unnamed_columns() -> NoReturn:
    raise Invalid("the table's columns need names", code="no_header")
