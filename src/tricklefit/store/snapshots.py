"""Whole copies of a model's state, kept beside it."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from tricklefit import limits
from tricklefit.errors import Conflict, NotFound, shown
from tricklefit.replies import Snapshot
from tricklefit.store import payloads
from tricklefit.store.budgets import budgets_of
from tricklefit.store.key_names import ModelRef
from tricklefit.store.payloads import Payload
from tricklefit.store.redis.connection import Connection
from tricklefit.store.redis.failures import storage_full
from tricklefit.store.scripts import run_script


class StoredSnapshot(Snapshot):
    blob: str


def describe(checkpoint: bytes, position: int, samples: int, note: str, *, automatic: bool) -> Snapshot:
    return Snapshot(
        id=f"{position}-{secrets.token_hex(3)}",
        position=position,
        samples=samples,
        created=time.time(),
        bytes=len(checkpoint),
        automatic=automatic,
        note=note,
    )


class Snapshots:
    def __init__(self, connection: Connection, ref: ModelRef) -> None:
        self._connection, self._ref = connection, ref

    async def all(self) -> list[StoredSnapshot]:
        """The oldest first."""
        found = await self._connection.run("HVALS", self._ref.key("snapshots"))
        return sorted(
            map(StoredSnapshot.model_validate_json, found), key=lambda one: (one.position, one.created)
        )

    async def find(self, snapshot_id: str) -> StoredSnapshot:
        found = await self._connection.run(
            "HGET", self._ref.key("snapshots"), snapshot_id.encode(errors="replace")
        )
        if found is None:
            raise NotFound(f"the model has no snapshot {shown(snapshot_id)}", code="snapshot_not_found")
        return StoredSnapshot.model_validate_json(found)

    async def checkpoint(self, snapshot: StoredSnapshot) -> bytes:
        return await payloads.fetch(self._connection, Payload(snapshot.bytes, "blob", snapshot.blob.encode()))

    async def add(
        self, snapshot: Snapshot, checkpoint: bytes, replacing: Sequence[StoredSnapshot] = ()
    ) -> None:
        async def script(staged: list[Payload]) -> Any:
            stored = StoredSnapshot(**dict(snapshot), blob=staged[0].value.decode())
            return await self._change(
                replacing,
                stored.id,
                stored.model_dump_json(exclude={"undone"}),
                snapshot.automatic,
                staged[0],
            )

        reply = await payloads.deliver(self._connection, self._ref, [checkpoint], script, as_blobs=True)
        if reply == b"no room":
            raise storage_full()
        if reply != b"ok":
            room = (
                f"{limits.MANUAL_SNAPSHOTS} snapshots"
                if reply == b"too many"
                else "a share of Redis's memory in snapshots"
            )
            raise Conflict(f"a model keeps {room} on request: delete one first", code="too_many_snapshots")

    async def remove(self, snapshots: Sequence[StoredSnapshot], *, automatic: bool = False) -> None:
        """With `automatic`, this stands in for the automatic snapshot that was due."""
        await self._change(snapshots, "", "", automatic, payloads.inline(b""))

    async def _change(
        self, removed: Sequence[StoredSnapshot], added_id: str, info: str, automatic: bool, payload: Payload
    ) -> Any:
        pairs = [part for one in removed for part in (one.id, one.blob)]
        budgets = await budgets_of(self._connection, self._ref)
        return await run_script(
            self._connection, "snapshots", self._ref,
            len(removed), *pairs, added_id, info, int(automatic), *payload,
            limits.MANUAL_SNAPSHOTS, budgets.manual_snapshots,
            blobs=pairs[1::2] + payloads.blob_keys([payload]), acknowledged=not automatic, staged=payload.size,
        )  # fmt: skip
