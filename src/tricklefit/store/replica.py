"""A copy of a model in this process, brought up to date from the stored checkpoint and patches."""

import asyncio
from typing import Any, NamedTuple

from tricklefit import limits
from tricklefit.core.model import Model
from tricklefit.core.persistence import patches
from tricklefit.errors import Damaged
from tricklefit.store import payloads
from tricklefit.store.key_names import ModelRef
from tricklefit.store.model_record import Record
from tricklefit.store.payloads import Payload
from tricklefit.store.redis.connection import Connection
from tricklefit.store.scripts import as_dict, run_script

PYTHON_BYTES_A_MODEL = 32 << 10
"""About what a copy takes beside its arrays."""
_LOAD_IN_THREAD_BYTES = 512 << 10
_PATCH_IN_THREAD_BYTES = limits.MIB


class StoredPatch(NamedTuple):
    parent: str
    """The stamp of the patch before it; empty for a checkpoint."""
    stamp: str
    position: int
    payload: Payload


def parse_patches(entries: list[Any]) -> list[StoredPatch]:
    parsed = []
    for _, flat in entries:
        fields = as_dict(flat)
        parent, stamp = (fields.get(name, b"?").decode(errors="replace") for name in ("parent", "stamp"))
        parsed.append(StoredPatch(parent, stamp, int(fields.get("position", 0)), payloads.stored(fields)))
    return parsed


class Replica:
    def __init__(self, connection: Connection, ref: ModelRef, *, serving: bool = True) -> None:
        self.connection, self.ref, self._serving = connection, ref, serving
        self.model: Model | None = None
        self.version, self.stamp, self.position = 0, "", 0
        self.nbytes = 0
        """Of the model's arrays, as of that version."""
        self.blobs: list[str] = []
        """Those of the stored state, which the next checkpoint replaces."""
        self.lock = asyncio.Lock()
        """Held by whoever reads the model in a thread, since patches change it in place."""

    @property
    def expected_bytes(self) -> int:
        """A generous guess at the patches that this copy lacks."""
        return (self.nbytes if self.model else limits.STATE_BYTES) // 16

    async def read(self) -> tuple[Record, list[StoredPatch]]:
        meta, entries = await run_script(
            self.connection, "read", self.ref, self.version, self.stamp, size=self.expected_bytes
        )
        return Record.parse(as_dict(meta)), parse_patches(entries)

    async def catch_up(self, record: Record, stored: list[StoredPatch]) -> None:
        """Raises `Damaged` rather than apply a part of the patches."""
        anew = bool(stored) and not stored[0].parent
        stamps = ["" if anew else self.stamp, *(patch.stamp for patch in stored)]
        if stamps != [*(patch.parent for patch in stored), record.stamp]:
            raise Damaged("a part of the stored state is missing")
        if stored:
            await self._apply(stored, anew)
            self.advance(record.version, stored)
        # A worker's copy does without: the count would change when a fit stops, and what it reports.
        if self.model and self._serving:
            self.model.pending = record.pending

    async def _apply(self, stored: list[StoredPatch], anew: bool) -> None:
        parts = [await payloads.fetch(self.connection, patch.payload) for patch in stored]
        size = sum(map(len, parts))
        if size > (_LOAD_IN_THREAD_BYTES if anew else _PATCH_IN_THREAD_BYTES):
            self.model = await asyncio.to_thread(patches.load if anew else self._patched, parts)
            return
        async with self.lock:
            if anew:
                self.model = patches.load(parts, self.model)
            else:
                assert self.model is not None
                self.model = patches.apply_patches(self.model, parts)

    def _patched(self, parts: list[bytes]) -> Model:
        """A model that serves requests meanwhile is left as it is, and a copy is patched."""
        assert self.model is not None
        if self._serving and not self.model.old_form:
            return patches.load([patches.checkpoint(self.model), *parts])
        return patches.apply_patches(self.model, parts)

    def advance(self, version: int, stored: list[StoredPatch]) -> None:
        if not stored[0].parent:
            self.blobs = []
        self.blobs += payloads.blob_keys([patch.payload for patch in stored])
        self.nbytes = self.model.state.nbytes if self.model else 0
        self.version, self.stamp, self.position = version, stored[-1].stamp, stored[-1].position

    async def report_damage(self, reason: str) -> None:
        """A worker that holds a good copy then stores it anew."""
        await run_script(self.connection, "report_damage", self.ref, reason)
