"""A model's bookkeeping in Redis, which a restore never rewinds."""

import math
import struct
from dataclasses import dataclass
from typing import Self

from tricklefit.replies import ScoreSummary

# Redis stores a hash compactly while no value is longer than these 64 bytes. NaN stands for no score.
_SUMMARY = struct.Struct("<8d")


def pack_summary(summary: ScoreSummary) -> bytes:
    return _SUMMARY.pack(*(math.nan if score is None else score for _, score in summary))


@dataclass(slots=True)
class Record:
    name: str
    rule: str
    task: str
    created: int
    tail: int
    """The last position that is queued."""
    cursor: int
    """The last position that is learned."""
    waiting_since: int
    """When the oldest entry that waits was queued, in milliseconds."""
    restore_at: int
    revision: int
    revised_at: int
    """The position of the change that made the latest revision."""
    accepted: int
    learned: int
    skip_reasons: dict[str, int]
    backlog_bytes: int
    pending: int
    expired: int
    paused: bool
    damage: str
    recent: float | None
    packed_summary: bytes
    version: int
    stamp: str
    checkpoint_bytes: int
    patch_bytes: int
    snapshot_at: int

    @classmethod
    def parse(cls, meta: dict[str, bytes]) -> Self:
        return cls(
            **{name: meta.get(name, b"").decode() for name in _TEXTS},  # type: ignore[arg-type]
            **{name: int(meta.get(name, 0)) for name in _NUMBERS},  # type: ignore[arg-type]
            skip_reasons={name[5:]: int(count) for name, count in meta.items() if name.startswith("skip:")},
            paused="paused" in meta,
            recent=float(meta["recent"]) if meta.get("recent") else None,
            packed_summary=meta.get("summary", b""),
        )

    @property
    def summary(self) -> ScoreSummary:
        scores = _SUMMARY.unpack(self.packed_summary) if len(self.packed_summary) == _SUMMARY.size else ()
        named = zip(ScoreSummary.model_fields, scores, strict=False)
        return ScoreSummary.model_validate({name: score for name, score in named if not math.isnan(score)})

    @property
    def skipped(self) -> int:
        return sum(self.skip_reasons.values())


_TEXTS = [name for name, kind in Record.__annotations__.items() if kind is str]
_NUMBERS = [name for name, kind in Record.__annotations__.items() if kind is int]
