"""Tricklefit: models that keep learning from a stream of labelled samples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tricklefit.errors import (
    Conflict,
    Forbidden,
    Invalid,
    Malformed,
    NotFound,
    Overloaded,
    TimedOut,
    TooLarge,
    TricklefitError,
    Unauthenticated,
    Unavailable,
    UnsupportedFormat,
)

if TYPE_CHECKING:
    from tricklefit.client import Body, Client, Model, QueueWarning
    from tricklefit.client.async_handles import AsyncClient, AsyncModel
    from tricklefit.in_process import LocalModel, import_local, local

__all__ = [
    "AsyncClient",
    "AsyncModel",
    "Body",
    "Client",
    "Conflict",
    "Forbidden",
    "Invalid",
    "LocalModel",
    "Malformed",
    "Model",
    "NotFound",
    "Overloaded",
    "QueueWarning",
    "TimedOut",
    "TooLarge",
    "TricklefitError",
    "Unauthenticated",
    "Unavailable",
    "UnsupportedFormat",
    "import_local",
    "local",
]


def __getattr__(name: str) -> Any:
    """The client is imported on first use, so that the command line and the servers start without it."""
    if name in ("AsyncClient", "AsyncModel"):
        return getattr(import_module("tricklefit.client.async_handles"), name)
    if name in ("LocalModel", "import_local", "local"):
        return getattr(import_module("tricklefit.in_process"), name)
    if name in __all__:
        return getattr(import_module("tricklefit.client"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
