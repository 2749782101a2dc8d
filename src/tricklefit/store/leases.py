"""A worker's turn on a model: claim it, keep it, and end it with a commit or a release."""

import secrets
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from tricklefit import limits
from tricklefit.replies import ScoreSummary
from tricklefit.store import key_names, payloads
from tricklefit.store.key_names import ModelRef
from tricklefit.store.model_record import Record, pack_summary
from tricklefit.store.payloads import Payload
from tricklefit.store.redis.commands import Command
from tricklefit.store.redis.connection import Connection
from tricklefit.store.replica import Replica, StoredPatch, parse_patches
from tricklefit.store.scripts import as_dict, run_script, script_call

_ENTRIES_A_TURN = 64
_EXPIRIES_A_TURN = 4096
# Bounds how many patches a fresh copy must apply, however small they are.
_MOST_PATCHES, _SMALLEST_PATCH_COST = 2000, 1024


class LeaseLost(Exception):
    """The model has another owner, or was paused or deleted. Nothing of this turn was stored."""


class QueuedEntry(NamedTuple):
    position: int
    accepted: int
    """The model's count of accepted samples, this entry's included. It shows if any entry is missing."""
    payload: Payload


@dataclass
class Progress:
    """What a turn has done so far."""

    cursor: int
    learned: int = 0
    skips: Counter[str] = field(default_factory=Counter)
    consumed: list[Payload] = field(default_factory=list)
    fit_result: bytes = b""


@dataclass
class Lease:
    replica: Replica
    token: str
    milliseconds: int
    record: Record
    patches: list[StoredPatch]
    entries: list[QueuedEntry]
    expired_ids: list[str]
    claimed_at: int
    """By the clock of Redis, in milliseconds."""

    @property
    def checkpoint_due(self) -> bool:
        """Patches never add up to more than a checkpoint, so checkpoints at most double what is written."""
        return bool(self.record.damage) or self.record.patch_bytes > self.record.checkpoint_bytes

    async def renew(self) -> list[str]:
        """Returns the pending ids that have expired by now."""
        reply = await self._run("renew", self.milliseconds, _EXPIRIES_A_TURN)
        return [id_.decode() for id_ in reply]

    async def entries_until(self, position: int) -> list[QueuedEntry]:
        entries = [entry for entry in self.entries if entry.position <= position]
        while more := await self._run(
            "entries", entries[-1].position if entries else 0, position, _ENTRIES_A_TURN
        ):
            entries += _entries(more)
        return entries

    async def release(self, pause: float = 0, damage: str = "") -> None:
        await self._run("release", round(1000 * pause), damage)

    async def commit(
        self,
        progress: Progress,
        state: bytes,
        is_checkpoint: bool,
        recent: float | None,
        summary: ScoreSummary | None,
        pause: float,
        params: dict[str, Any] | None = None,
    ) -> None:
        """`pause` is how long the model then rests, if it has more work. `summary` and `params` come if new."""
        replica = self.replica
        spent = payloads.blob_keys(progress.consumed) + (replica.blobs if is_checkpoint else [])
        cost = max(len(state), self.record.checkpoint_bytes // _MOST_PATCHES, _SMALLEST_PATCH_COST)
        skips = [part for reason, count in progress.skips.items() if count for part in (reason, count)]

        async def script(staged: list[Payload]) -> Any:
            reply = await self._run(
                "commit", self.record.cursor, progress.cursor, progress.learned,
                sum(entry.size for entry in progress.consumed), "" if recent is None else recent,
                round(1000 * pause), int(is_checkpoint), cost, *staged[0], len(skips) // 2, *skips,
                len(spent), *spent, progress.fit_result, limits.FIT_RESULTS,
                "" if params is None else orjson.dumps(params), pack_summary(summary) if summary else "",
                replica.model.spec.rule if replica.model else self.record.rule,
                blobs=spent + payloads.blob_keys(staged), size=len(state) + len(progress.fit_result),
            )  # fmt: skip
            return staged[0] if reply == b"ok" else reply

        payload = await payloads.deliver(replica.connection, replica.ref, [state], script, frees_memory=True)
        stored = StoredPatch("" if is_checkpoint else replica.stamp, self.token, progress.cursor, payload)
        replica.advance(self.record.version + 1, [stored])

    async def _run(self, script: str, *args: Any, **options: Any) -> Any:
        reply = await run_script(
            self.replica.connection, script, self.replica.ref, self.token, *args, **options
        )
        if reply == b"lost":
            raise LeaseLost
        return reply


def _entries(stream: list[Any]) -> list[QueuedEntry]:
    entries = []
    for entry_id, flat in stream:
        fields = as_dict(flat)
        position = int(entry_id.partition(b"-")[0])
        entries.append(QueuedEntry(position, int(fields.get("accepted", 0)), payloads.stored(fields)))
    return entries


async def claim(replica: Replica, lease_seconds: float) -> Lease | None:
    """None if the model has an owner, or nothing to do."""
    token, milliseconds = secrets.token_hex(8), round(1000 * lease_seconds)
    reply = await run_script(
        replica.connection, "claim", replica.ref,
        token, milliseconds, replica.version, replica.stamp, _ENTRIES_A_TURN, _EXPIRIES_A_TURN,
        size=replica.expected_bytes,
    )  # fmt: skip
    if isinstance(reply, bytes):
        return None
    meta, patches, queued, expired, time = reply
    record, expired_ids = Record.parse(as_dict(meta)), [id_.decode() for id_ in expired]
    return Lease(
        replica, token, milliseconds, record, parse_patches(patches), _entries(queued), expired_ids, time
    )


async def due_models(connection: Connection, within: float) -> list[tuple[float, ModelRef]]:
    """Models with the seconds until each is due, the longest overdue first. Shards that are down are passed over."""
    horizon = round(1000 * within)
    replies = await connection.run_each(
        [
            Command(*script_call("due", key_names.work_key(partition), horizon))
            for partition in range(key_names.PARTITIONS)
        ]
    )
    due = [
        (milliseconds / 1000, ModelRef(id_.decode()))
        for reply in replies
        if not isinstance(reply, Exception)
        for id_, milliseconds in zip(reply[::2], reply[1::2], strict=True)
    ]
    return sorted(due, key=lambda pair: pair[0])
