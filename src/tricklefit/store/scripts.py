"""Runs the scripts in lua/. Each checks first and writes last, since a failed script keeps its writes."""

import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from tricklefit import limits
from tricklefit.errors import NotFound
from tricklefit.store.key_names import ModelRef
from tricklefit.store.redis.connection import Connection
from tricklefit.store.redis.failures import UnknownScript


class ModelGone(NotFound):
    code = "model_not_found"

    def __init__(self, detail: str = "the model has been deleted", model_id: str = "") -> None:
        super().__init__(detail)
        self.model_id = model_id


@cache
def read_lua(name: str) -> str:
    return (files("tricklefit.store") / "lua" / f"{name}.lua").read_text(encoding="utf-8")


def script_call(name: str, key: str, *args: Any) -> tuple[Any, ...]:
    """The command for a script that belongs to no model. Each is short enough to be sent whole."""
    return "EVAL", read_lua(name), 1, key, *args


@cache
def _script(name: str, frees_memory: bool = False) -> tuple[str, str]:
    flags, _, body = read_lua(name).partition("\n")
    constants = (
        f"local MOST_KEYS, KEY_MILLISECONDS, KEY_LEAST_MILLISECONDS = {limits.IDEMPOTENCY_KEYS}, "
        f"{1000 * limits.IDEMPOTENCY_SECONDS}, {1000 * limits.IDEMPOTENCY_LEAST_SECONDS}"
    )
    source = f"{flags}{' flags=allow-oom' * frees_memory}\n{constants}\n{read_lua('prelude')}\n{body}"
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


async def run_script(
    connection: Connection,
    name: str,
    ref: ModelRef,
    *args: Any,
    blobs: Sequence[str] = (),
    more_keys: Sequence[str] = (),
    frees_memory: bool = False,
    **options: Any,
) -> Any:
    """`blobs` and `more_keys` are the further keys that it may touch, and `options` are those of `Connection.run`.

    With `frees_memory`, a script that Redis would refuse at its memory limit runs all the same.
    """
    source, sha = _script(name, frees_memory)
    keys = (*ref.script_keys, *blobs, *more_keys)
    rest = (len(keys), *keys, ref.id, connection.channel_prefix, *args)
    try:
        reply = await connection.run("EVALSHA", sha, *rest, **options)
    except UnknownScript:
        reply = await connection.run("EVAL", source, *rest, **options)
    if reply == b"gone":
        raise ModelGone(model_id=ref.id)
    return reply


def as_dict(flat: list[bytes]) -> dict[str, bytes]:
    return dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
