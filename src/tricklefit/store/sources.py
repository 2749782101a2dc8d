"""Sources: logs outside the service, such as a Kafka partition, whose rows are taken once however they are batched.

A model keeps each source's next offset. A write claims that none of its rows lies before that offset, and the append
checks the claim and moves the offset in one step. If the claim is wrong, the write is made again without those rows.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Batch
from tricklefit.errors import Conflict, Invalid, shown
from tricklefit.schema import SourceOptions
from tricklefit.store.key_names import ModelRef
from tricklefit.store.redis.connection import Connection

Result = TypeVar("Result")

MOST_SOURCES = 4096
"""A model's. Offsets are never dropped, so this is what bounds their memory."""


class Claim(NamedTuple):
    """A write covers the offsets from `start` up to, but without, `end`."""

    source: str
    start: int
    end: int
    contiguous: bool

    @property
    def script_args(self) -> tuple[str | int, ...]:
        return self.source, self.start, self.end, int(self.contiguous), MOST_SOURCES

    def refusal(self, reason: bytes, next_offset: int) -> Exception:
        if reason == b"taken":
            return _AlreadyTaken(next_offset)
        if reason == b"ahead":
            detail = f"the next offset of the source {shown(self.source)} is {next_offset}, not {self.start}"
            return Conflict(detail, code="offset_ahead", field="offset")
        detail = f"a model has at most {MOST_SOURCES} sources, and {shown(self.source)} would be one more"
        return Invalid(detail, code="too_many_sources", field="source")


class _AlreadyTaken(Exception):
    def __init__(self, next_offset: int) -> None:
        self.next_offset = next_offset


async def take_once(
    options: SourceOptions,
    rows: int,
    left_out: Sequence[int] | NDArray[np.intp],
    append: Callable[[int, Claim], Awaitable[Result]],
) -> tuple[Result, dict[str, int]]:
    """Calls `append` with the number of `rows` to pass over. Gives its result, and the fields for the reply.

    `left_out` are the places of the body's other rows, which were bad or had no label, but still use an offset.
    """
    assert options.source is not None and options.offset is not None
    gaps, places = options.gap_ranges, rows + len(left_out)
    end = options.offset + places + sum(map(len, gaps))
    if gaps and gaps[-1].stop > end:
        raise Invalid(f"the body's {places} rows end before the last gap begins").at(field="gaps")
    claim, repeated = Claim(options.source, options.offset, end, options.contiguous), 0
    while True:
        try:
            result = await append(repeated, claim)
        except _AlreadyTaken as taken:
            claim = claim._replace(start=taken.next_offset)
            stop = min(claim.start, end)
            before = stop - options.offset - sum(len(range(gap.start, min(gap.stop, stop))) for gap in gaps)
            repeated = before - int(np.searchsorted(left_out, before))
        else:
            return result, {"repeated": repeated, "next_offset": max(claim.start, end)}


def rows_from(batch: Batch, first: int) -> Batch:
    """The rows from this one on, with only their own labels: the others must not count towards the classes."""
    if not first:
        return batch
    rest = batch.cut([first])[1]
    if not rest.labels or rest.targets is None:
        return rest
    used, codes = np.unique(rest.targets, return_inverse=True)
    return replace(rest, targets=codes.astype(np.float64), labels=[rest.labels[int(code)] for code in used])


async def next_offsets(connection: Connection, ref: ModelRef) -> dict[str, int]:
    found = await connection.run("HGETALL", ref.key("sources"))
    return {name.decode(): int(offset) for name, offset in sorted(found.items())}
