"""The name of every key. A model's keys share its partition's hash tag, so one script can reach them all."""

import secrets
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

PARTITIONS = 64
API_KEYS = "tricklefit:{system}:api_keys"
COUNTERS = "tricklefit:{system}:counters"
HEARTBEATS = "tricklefit:{system}:heartbeats"
DELETIONS = "tricklefit:{system}:deletions"
REPLICATION_MARKS = [f"tricklefit:{{{tag}}}:replicated" for tag in ("system", *range(PARTITIONS))]

_MODEL_KEYS = (
    "meta", "spec", "revisions", "queue", "state", "blobs", "classes", "replays", "replay_times", "fits", "snapshots",
    "params", "sources", "ids", "deadlines", "settled", "matched", "early", "early:older", "labelled", "labelled:older",
)  # fmt: skip


def partition_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace")) % PARTITIONS


def _prefix(partition: int) -> str:
    """lua/prelude.lua builds the same keys from it."""
    return f"tricklefit:{{{partition}}}:"


def names_key(partition: int) -> str:
    return _prefix(partition) + "names"


def work_key(partition: int) -> str:
    return _prefix(partition) + "work"


@dataclass(frozen=True)
class ModelRef:
    id: str
    """The partition and a random part, so that a name that is used again inherits nothing."""

    @classmethod
    def new(cls, name: str) -> Self:
        return cls(f"{partition_of(name)}-{secrets.token_hex(8)}")

    @cached_property
    def partition(self) -> int:
        return int(self.id.partition("-")[0])

    @cached_property
    def prefix(self) -> str:
        return _prefix(self.partition)

    def key(self, part: str) -> str:
        return f"{self.prefix}{self.id}:{part}"

    def new_blob_key(self) -> str:
        return self.key(f"blob:{secrets.token_hex(8)}")

    @property
    def own_keys(self) -> list[str]:
        """All but its blobs."""
        return list(map(self.key, _MODEL_KEYS))

    @cached_property
    def script_keys(self) -> tuple[str, ...]:
        return work_key(self.partition), names_key(self.partition), *self.own_keys
