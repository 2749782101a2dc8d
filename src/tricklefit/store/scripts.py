"""Runs the scripts in lua/. Each checks first and writes last, since a failed script keeps its writes."""

import hashlib
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Any, NamedTuple

from tricklefit import limits
from tricklefit.errors import NotFound
from tricklefit.store.grouping import SHARED_BYTES, Grouper
from tricklefit.store.key_names import ModelRef
from tricklefit.store.redis.commands import raise_first_error
from tricklefit.store.redis.connection import Connection
from tricklefit.store.redis.failures import UnknownScript, translated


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
    source = "\n".join(
        [
            flags + " flags=allow-oom" * frees_memory,
            constants,
            read_lua("prelude"),
            f"return for_each_model(function()\n{body}\nend)",
        ]
    )
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


class Job(NamedTuple):
    """One model's part in a call of a script."""

    ref: ModelRef
    args: Sequence[Any]
    blobs: Sequence[str] = ()
    size: int = 0
    """About how many bytes may travel for it."""


def group_of(connection: Connection, ref: ModelRef) -> int:
    """Models of one group can share a call. On a cluster a script reaches only one partition."""
    return ref.partition if connection.may_be_cluster else -1


async def run_script(
    connection: Connection,
    name: str,
    ref: ModelRef,
    *args: Any,
    blobs: Sequence[str] = (),
    size: int = 0,
    frees_memory: bool = False,
    acknowledged: bool = False,
    staged: int = 0,
) -> Any:
    """Small jobs that come together share one call. The options are those of `run_for_each`."""
    job = Job(ref, args, blobs, size)
    run = partial(run_for_each, connection, name, frees_memory=frees_memory, acknowledged=acknowledged)
    if staged or size >= SHARED_BYTES:
        return raise_first_error(await run([job], staged=staged))[0]
    kind = name, frees_memory, acknowledged, group_of(connection, ref)
    if kind not in connection.script_calls:
        connection.script_calls[kind] = Grouper(run)
    return await connection.script_calls[kind].submit(job, size)


async def run_for_each(
    connection: Connection, name: str, jobs: Sequence[Job], *, frees_memory: bool = False, **options: Any
) -> list[Any]:
    """One call for models of one group. In place of the reply for a model that failed stands its error.

    With `frees_memory`, a script that Redis would refuse at its memory limit runs all the same. `options` are those
    of `Connection.run`.
    """
    source, sha = _script(name, frees_memory)
    # A cluster must be told every key, to tell whether a move has split them. Elsewhere that would only cost time.
    keys = (
        list(dict.fromkeys(key for job in jobs for key in (*job.ref.script_keys, *job.blobs)))
        if connection.may_be_cluster
        else [jobs[0].ref.key("meta")]
    )
    words, size = [len(keys), *keys, connection.channel_prefix], 0
    for ref, args, _, own_size in jobs:
        words += (ref.prefix, ref.id, len(args), *args)
        size += own_size
    try:
        replies: list[Any] = await connection.run("EVALSHA", sha, *words, size=size, **options)
    except UnknownScript:
        replies = await connection.run("EVAL", source, *words, size=size, **options)
    for place, reply in enumerate(replies):
        if reply == b"gone":
            replies[place] = ModelGone(model_id=jobs[place].ref.id)
        elif isinstance(reply, Exception):
            replies[place] = translated(reply)
    return replies


def as_dict(flat: list[bytes]) -> dict[str, bytes]:
    return dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
