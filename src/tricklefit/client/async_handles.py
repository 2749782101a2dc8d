"""`Client` and `Model`, awaited. A method that is added to either takes one line here."""

from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from tricklefit import replies
from tricklefit.client.async_transport import AsyncTransport
from tricklefit.client.awaiting import resumable
from tricklefit.client.model_handle import Model
from tricklefit.client.service_handle import Client
from tricklefit.client.transport import warn

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def awaited(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]:
    @wraps(method)
    async def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await resumable(partial(method, self._handle, *args, **kwargs))

    return call


def awaited_model(
    method: Callable[Concatenate[Any, Arguments], Model],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, "AsyncModel"]]:
    """For a method that returns a model."""
    inner = awaited(method)

    @wraps(method)
    async def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> "AsyncModel":
        return AsyncModel(await inner(self, *args, **kwargs))

    return call


class AsyncModel:
    """`Model`, awaited. `learn` also takes async iterators. Tasks may share it."""

    def __init__(self, handle: Model) -> None:
        self.name, self._handle = handle.name, handle

    def __repr__(self) -> str:
        return repr(self._handle).replace("Model", "AsyncModel", 1)

    learn = awaited(Model.learn)
    fit = awaited(Model.fit)
    fit_result = awaited(Model.fit_result)
    cancel_fit = awaited(Model.cancel_fit)
    evaluate = awaited(Model.evaluate)
    predict = awaited(Model.predict)
    label = awaited(Model.label)
    info = awaited(Model.info)
    metrics = awaited(Model.metrics)
    key_metrics = awaited(Model.key_metrics)
    weights = awaited(Model.weights)
    strongest = awaited(Model.strongest)
    importance = awaited(Model.importance)
    wait = awaited(Model.wait)
    set_params = awaited(Model.set_params)
    add_features = awaited(Model.add_features)
    drop_features = awaited(Model.drop_features)
    rename_classes = awaited(Model.rename_classes)
    retire_classes = awaited(Model.retire_classes)
    challenger = awaited(Model.challenger)
    delete_challenger = awaited(Model.delete_challenger)
    promote = awaited(Model.promote)
    delete = awaited(Model.delete)
    pause = awaited(Model.pause)
    resume = awaited(Model.resume)
    snapshot = awaited(Model.snapshot)
    snapshots = awaited(Model.snapshots)
    delete_snapshot = awaited(Model.delete_snapshot)
    restore = awaited(Model.restore)
    reset = awaited(Model.reset)
    clone = awaited_model(Model.clone)
    export = awaited(Model.export)


class _PausingClient(Client):
    _transport_type = AsyncTransport


class AsyncClient:
    """`Client`, awaited, with the same arguments. It serves the tasks of one asyncio event loop."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 120,
        on_warning: Callable[[str], None] = warn,
    ) -> None:
        self._handle = _PausingClient(url, api_key, timeout=timeout, on_warning=on_warning)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def model(self, name: str) -> AsyncModel:
        """A handle on an existing model. It makes no request, so it is not awaited."""
        return AsyncModel(self._handle.model(name))

    async def models(self, search: str = "") -> AsyncIterator[replies.ModelSummary]:
        """Every model whose name holds `search`, by name."""
        listed = self._handle.models(search)
        while summary := await resumable(lambda: next(listed, None)):
            yield summary

    close = awaited(Client.close)
    create = awaited_model(Client.create)
    import_model = awaited_model(Client.import_model)
    rules = awaited(Client.rules)
    inspect = awaited(Client.inspect)
    create_key = awaited(Client.create_key)
    keys = awaited(Client.keys)
    revoke_key = awaited(Client.revoke_key)
    healthy = awaited(Client.healthy)
    readiness = awaited(Client.readiness)
    prometheus = awaited(Client.prometheus)
