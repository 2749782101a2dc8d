"""Takes the client's requests to a `Host`, where they would have gone over HTTP."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import unquote

import httpx2
import orjson
from pydantic import BaseModel

from tricklefit.client.splitting import Splitter
from tricklefit.client.transport import Reply, Transport, warn
from tricklefit.errors import NotFound, shown
from tricklefit.in_process import learning, life_cycle, reading
from tricklefit.in_process.calls import NO_BODY, Call
from tricklefit.in_process.host import Host
from tricklefit.ingest.cutting import Body
from tricklefit.replies import Prediction

Result = TypeVar("Result")

# By the method and what follows the model's name in the path.
ROUTES: dict[tuple[str, str], Callable[[Host, Call], Any]] = {
    ("GET", ""): reading.info,
    ("GET", "metrics"): reading.metrics,
    ("GET", "metrics/keys"): reading.key_metrics,
    ("GET", "weights"): reading.weights_page,
    ("GET", "weights/strongest"): reading.strongest,
    ("GET", "importance"): reading.importance,
    ("GET", "export"): reading.export,
    ("POST", "predict"): reading.predict,
    ("POST", "evaluate"): reading.evaluate,
    ("POST", "samples"): learning.samples,
    ("POST", "labels"): learning.labels,
    ("POST", "fit"): learning.fit,
    ("GET", "fits/*"): learning.fit_result,
    ("DELETE", "fits/*"): learning.cancel_fit,
    ("PATCH", ""): life_cycle.change,
    ("DELETE", ""): life_cycle.delete,
    ("POST", "challenger"): life_cycle.set_challenger,
    ("DELETE", "challenger"): life_cycle.delete_challenger,
    ("POST", "promote"): life_cycle.promote,
    ("POST", "restore"): life_cycle.restore,
    ("POST", "reset"): life_cycle.reset,
    ("POST", "pause"): life_cycle.pause,
    ("POST", "resume"): life_cycle.resume,
    ("GET", "snapshots"): life_cycle.list_snapshots,
    ("POST", "snapshots"): life_cycle.take_snapshot,
    ("DELETE", "snapshots/*"): life_cycle.delete_snapshot,
}


class LocalTransport(Transport):
    def __init__(self, host: Host) -> None:
        self.host, self.splitter = host, Splitter()
        self.timeout, self.on_warning = 0, warn

    def use(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Calls `work` with the host and these arguments, alone and after any expiry that is due."""
        host = self.host
        with host.lock:
            if host.deleted:
                name = shown(host.model.spec.name)
                raise NotFound(f"there is no model named {name}", code="model_not_found")
            host.expire()
            return work(host, *arguments)

    def call(self, shape: type[Reply], method: str, path: str, body: Body | None = None, **how: Any) -> Reply:
        answer = self._answer(method, path, body, how.get("query", {}), how.get("key"))
        if shape is Prediction:
            return answer  # type: ignore[no-any-return]
        # Through JSON, so that a reply has the same types as a service's, and shares nothing with the model.
        fields = answer.model_dump(exclude_none=True) if isinstance(answer, BaseModel) else answer
        return shape.model_validate_json(orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY))

    def request(
        self, method: str, path: str, body: Body | None = None, *, query: Mapping[str, Any] = {}, **_: Any
    ) -> httpx2.Response:
        """For the calls whose reply is a file, or is not read."""
        answer = self._answer(method, path, body, query, None)
        return httpx2.Response(200, content=answer if isinstance(answer, bytes) else b"")

    def _answer(
        self, method: str, path: str, body: Body | None, query: Mapping[str, Any], key: str | None
    ) -> Any:
        route, item = "".join(path.split("/", 4)[4:]), ""
        if route.startswith(("fits/", "snapshots/")):
            folder, item = route.split("/")
            route = f"{folder}/*"
        return self.use(ROUTES[method, route], Call(body or NO_BODY, query, key, unquote(item)))
