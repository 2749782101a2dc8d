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

# In the order in which lua/prelude.lua names them, after the partition's two.
_MODEL_KEYS = (
    "meta", "spec", "queue", "state", "blobs", "classes", "replays", "replay_times", "fits", "snapshots",
    "ids", "deadlines", "settled", "params", "sources",
)  # fmt: skip
LATE_LABEL_KEYS = ("matched", "early", "early:older", "labelled", "labelled:older")
"""Like "revisions", these are passed only to the scripts that may touch them."""


def partition_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace")) % PARTITIONS


def names_key(partition: int) -> str:
    return f"tricklefit:{{{partition}}}:names"


def work_key(partition: int) -> str:
    return f"tricklefit:{{{partition}}}:work"


@dataclass(frozen=True)
class ModelRef:
    id: str
    """The partition and a random part, so that a name that is used again inherits nothing."""

    @classmethod
    def new(cls, name: str) -> Self:
        return cls(f"{partition_of(name)}-{secrets.token_hex(8)}")

    @property
    def partition(self) -> int:
        return int(self.id.partition("-")[0])

    def key(self, part: str) -> str:
        return f"tricklefit:{{{self.partition}}}:{self.id}:{part}"

    @cached_property
    def late_label_keys(self) -> list[str]:
        return list(map(self.key, LATE_LABEL_KEYS))

    def new_blob_key(self) -> str:
        return self.key(f"blob:{secrets.token_hex(8)}")

    @cached_property
    def script_keys(self) -> tuple[bytes, ...]:
        keys = (work_key(self.partition), names_key(self.partition), *map(self.key, _MODEL_KEYS))
        return tuple(key.encode() for key in keys)
