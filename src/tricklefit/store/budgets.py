"""How much of Redis's memory one model may take. docs/limits.md has the table.

What can be refused is limited to a part of the memory that is still free. So a greedy model stops while there is room
left, however many others there are, and a small one goes on. What cannot be refused has a fixed part of the whole.
"""

from dataclasses import dataclass
from functools import cached_property

from tricklefit import limits
from tricklefit.errors import Invalid, TooLarge
from tricklefit.store.key_names import ModelRef
from tricklefit.store.redis.connection import Connection
from tricklefit.store.redis.node import Memory

# The rest is headroom for commits, labels and Redis's own buffers.
_USABLE_SHARE = 0.9
# Keys and settled ids protect retries, so a few thousand are kept however short memory is.
_LEAST_HISTORY_BYTES = limits.MIB // 2


@dataclass(frozen=True)
class Budgets:
    """In bytes of Redis's memory."""

    memory: Memory

    @property
    def free(self) -> int:
        capacity, used, exhausted = self.memory
        return 0 if exhausted else max(int(_USABLE_SHARE * capacity) - used, 0)

    @property
    def one_write(self) -> int:
        return min(self.free // 2, self._largest_write)

    @property
    def _largest_write(self) -> int:
        return max(self.memory.capacity // 3, limits.MIB)

    @property
    def backlog(self) -> int:
        return self.free // 4

    @property
    def pending(self) -> int:
        return self.free // 6

    @property
    def manual_snapshots(self) -> int:
        return self.free // 3

    @property
    def automatic_snapshots(self) -> int:
        return self.memory.capacity // 16

    @property
    def idempotency_keys(self) -> int:
        return max(min(self.memory.capacity // 8, self.free // 2), _LEAST_HISTORY_BYTES)

    @property
    def settled_ids(self) -> int:
        return max(self.memory.capacity // 32, _LEAST_HISTORY_BYTES)

    @property
    def brief_labels(self) -> int:
        """For early labels, and again for the rows that a label may yet be corrected for."""
        return min(self.settled_ids, self.free // 16)

    @cached_property
    def for_appending(self) -> tuple[int, int, int, int]:
        """Worked out once for all the models that share an append."""
        return self.backlog, self.one_write, self.idempotency_keys, self.settled_ids

    @property
    def default_state(self) -> int:
        """Redis holds up to three times the state: a checkpoint, its patches, and the next checkpoint."""
        return min(max(self.memory.capacity // 16 // limits.MIB, 1) * limits.MIB, limits.STATE_BYTES)

    @property
    def largest_state(self) -> int:
        return max(self.memory.capacity // 8, limits.MIB)

    def fits_state(self, state_bytes: int, stored_bytes: int = 0) -> bool:
        """A budget chosen on a larger Redis is honoured while the state leaves a quarter of this one free."""
        capacity, used, _ = self.memory
        return state_bytes <= self.largest_state or used - stored_bytes + 3 * state_bytes <= 0.75 * capacity

    def check_state_budget(self, asked: int) -> None:
        if asked > self.largest_state:
            detail = (
                f"this Redis has room for a budget of {self.largest_state} bytes, an eighth of its memory"
            )
            raise Invalid(detail, code="state_too_large").at(field="max_state_bytes")

    def check_write(self, size: int) -> None:
        """For a write that is refused now: waiting would not help one of this size."""
        if size > self._largest_write:
            raise TooLarge(
                f"these rows take {size / limits.MIB:.3g} MiB, over a third of Redis's memory; send fewer at a time"
            )


def is_full(connection: Connection) -> bool:
    """Whether any shard has nothing left to give out."""
    return any(not Budgets(memory).free for memory in connection.memories)


async def budgets_of(connection: Connection, ref: ModelRef) -> Budgets:
    return Budgets(await connection.memory(ref.prefix.encode()))
