"""Models by name: create, find, list, pause and delete."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

import orjson

from tricklefit import limits
from tricklefit.core.changes import revising
from tricklefit.core.model import Model
from tricklefit.core.persistence import entries, patches
from tricklefit.errors import Conflict, Damaged, Invalid, Unavailable, shown
from tricklefit.schema import ModelChange, ModelSpec
from tricklefit.store import erasure, key_names, payloads
from tricklefit.store.budgets import budgets_of
from tricklefit.store.key_names import ModelRef
from tricklefit.store.model_record import Record, pack_summary
from tricklefit.store.payloads import Payload
from tricklefit.store.redis.commands import Command, raise_first_error
from tricklefit.store.redis.connection import Connection
from tricklefit.store.redis.failures import storage_full
from tricklefit.store.scripts import ModelGone, run_script
from tricklefit.values import Label

_DEFLATED_BYTES = 128 << 10
_NO_CLASS = "\0"


async def with_state_budget(connection: Connection, spec: ModelSpec) -> ModelSpec:
    """The budget is settled once, at creation, so that what a model learns never depends on Redis's memory."""
    budgets = await budgets_of(connection, ModelRef.new(spec.name))
    budget = spec.max_state_bytes or budgets.default_state
    budgets.check_state_budget(budget)
    return spec.model_copy(update={"max_state_bytes": budget})


async def create(connection: Connection, model: Model) -> ModelRef:
    spec = model.spec
    ref = ModelRef.new(spec.name)
    labels = list(map(spec.key_of, counted_labels(model)))
    recent = model.scoreboard.headline()
    checkpoint = await asyncio.to_thread(patches.checkpoint, model)
    if len(checkpoint) <= _DEFLATED_BYTES:
        checkpoint = patches.deflated(checkpoint)
    budgets = await budgets_of(connection, ref)
    if not budgets.fits_state(model.state.nbytes):
        detail = (
            f"the model's state of {model.state.nbytes / limits.MIB:.3g} MiB needs a Redis with more memory"
        )
        raise Invalid(detail, code="state_too_large")

    async def script(staged: list[Payload]) -> Any:
        return await run_script(
            connection, "create", ref,
            spec.name, spec.rule, spec.task, spec.model_dump_json(), secrets.token_hex(8),
            "" if recent is None else recent, pack_summary(model.scoreboard.summary()),
            len(labels), *labels, *staged[0], int(len(checkpoint) <= budgets.one_write),
            acknowledged=True, **payloads.travel(staged),
        )  # fmt: skip

    reply = await payloads.deliver(connection, ref, [checkpoint], script)
    if reply == b"no room":
        raise storage_full()
    if reply == b"taken":
        raise Conflict(f"there is already a model named {shown(spec.name)}", code="name_taken", field="name")
    return ref


async def find(connection: Connection, name: str) -> ModelRef:
    found = await connection.run(
        "HGET", key_names.names_key(key_names.partition_of(name)), name.encode(errors="replace")
    )
    if found is None:
        raise ModelGone(f"there is no model named {shown(name)}")
    return ModelRef(found.decode())


def counted_labels(model: Model) -> list[Label]:
    """Those that count towards the limit on classes. An output that was merged or retired still takes its room."""
    if model.spec.classes:
        return []
    return [*model.classes, *(f"{_NO_CLASS}{output}" for output in model.task.absorbed)]


def recounted(spec: ModelSpec, change: ModelChange, seen: list[str]) -> tuple[list[Label], list[str]]:
    """The labels that a change adds to the counted ones, and those that it takes away."""
    present, added = set(seen), list[Label]()
    former = sorted(present & set(map(spec.key_of, [*change.rename_classes, *change.retire_classes])))
    present.difference_update(former)
    for new in revising.renamed(spec, change, former):
        is_class = new is not None and spec.key_of(new) not in present
        added.append(new if new is not None and is_class else f"{_NO_CLASS}{secrets.token_hex(8)}")
        present.add(spec.key_of(added[-1]))
    return added, former


async def seen_labels(connection: Connection, ref: ModelRef) -> list[str]:
    """Where classes can grow: those of all samples so far, also the ones that wait."""
    labels = map(bytes.decode, await connection.run("SMEMBERS", ref.key("classes")))
    return [label for label in labels if not label.startswith(_NO_CLASS)]


async def committed_params(connection: Connection, ref: ModelRef) -> dict[str, Any] | None:
    """Kept apart from the state, so that they outlast its damage. None until a worker has stored them."""
    found = await connection.run("GET", ref.key("params"))
    return None if found is None else dict(orjson.loads(found))


async def all_names(connection: Connection) -> tuple[dict[str, ModelRef], bool]:
    """The models, and whether every partition answered."""
    replies = await connection.run_each(
        [Command("HGETALL", key_names.names_key(part)) for part in range(key_names.PARTITIONS)]
    )
    answers = [reply for reply in replies if not isinstance(reply, Exception)] or raise_first_error(replies)
    found = {name.decode(): ModelRef(id_.decode()) for answer in answers for name, id_ in answer.items()}
    return found, len(answers) == len(replies)


async def records(connection: Connection, refs: list[ModelRef]) -> list[Record]:
    """Leaves out the models that have been deleted, or whose shard is down."""
    replies = await connection.run_each([Command("HGETALL", ref.key("meta")) for ref in refs])
    return [
        Record.parse({field.decode(): value for field, value in reply.items()})
        for reply in replies
        if reply and not isinstance(reply, Exception)
    ]


async def set_paused(connection: Connection, ref: ModelRef, paused: bool) -> None:
    await run_script(connection, "pause", ref, int(paused), acknowledged=True)


async def delete(connection: Connection, ref: ModelRef) -> None:
    # Before, in case this process dies; after, in case a rewrite of the log has begun in between.
    with suppress(Unavailable):
        await erasure.note_deletion(connection)
    await run_script(connection, "delete", ref, len(ref.own_keys), *ref.own_keys, acknowledged=True)
    with suppress(Unavailable):
        await erasure.note_deletion(connection)


async def fit_result(connection: Connection, ref: ModelRef, position: int) -> bytes | None:
    result: bytes | None = await connection.run("HGET", ref.key("fits"), position, size=1 << 24)
    return result


async def cancel_fit(connection: Connection, ref: ModelRef, position: int) -> None:
    result = '{"status": "cancelled"}'
    if (
        not await _is_fit(connection, ref, position)
        or await run_script(connection, "cancel_fit", ref, position, result, acknowledged=True) != b"ok"
    ):
        raise Conflict(f"no fit waits or runs at position {position}", code="fit_not_queued")


async def _is_fit(connection: Connection, ref: ModelRef, position: int) -> bool:
    for _, fields in await connection.run("XRANGE", ref.key("queue"), position, position):
        payload = payloads.stored({name.decode(): value for name, value in fields.items()})
        with suppress(Damaged):
            packed = await payloads.fetch(connection, payload)
            return isinstance(await asyncio.to_thread(entries.decode, packed), entries.Fit)
    return False
