"""Appending to a model's queue."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeVar

from tricklefit import limits
from tricklefit.batch import Batch, concatenate
from tricklefit.core.persistence import entries
from tricklefit.core.persistence.entries import Entry, Fit, Restore
from tricklefit.core.specs import Plan
from tricklefit.errors import Invalid, Overloaded, TooLarge
from tricklefit.ingest.columns import Columns
from tricklefit.schema import ModelChange
from tricklefit.store import payloads
from tricklefit.store.budgets import budgets_of
from tricklefit.store.key_names import ModelRef
from tricklefit.store.payloads import Payload
from tricklefit.store.redis.commands import raise_first_error
from tricklefit.store.redis.connection import Connection
from tricklefit.store.redis.failures import storage_full
from tricklefit.store.revisions import Outdated, Revision
from tricklefit.store.scripts import run_script
from tricklefit.store.sources import Claim
from tricklefit.values import Label

# A large batch becomes several entries, so that a turn stays short and progress shows.
_ENTRY_BYTES = 2 << 20
_TEXT_COST = 8


@dataclass(slots=True)
class Write:
    entry: Entry | None
    key: str = ""
    """The idempotency key. The write is made only if the key is new, or still has the `previous` digest."""
    digest: str = ""
    previous: str = ""
    statuses: str = ""
    """For late labels: each one's status, as a letter. Kept with the key, for the reply to a repeat."""
    classes: Sequence[Label] = ()
    """Where classes can grow and the entry is no batch: those that it brings. A restore's replace all others."""
    former_classes: Sequence[str] = ()
    """For a change: the names that stop counting as classes."""
    settles: Sequence[tuple[str, bytes]] = ()
    """Pending ids with their outcomes. If one is no longer pending, the write is prepared anew."""
    amends: Sequence[tuple[str, bytes, bytes]] = ()
    """Other ids, each with the outcome that it must still have and its new one; or with none and a label to hold."""
    checked_against: Revision | None = None
    """For a command. It is refused with `Outdated` unless this is still the latest."""
    revision: Revision | None = None
    """What the command makes of that."""

    @property
    def positions(self) -> int:
        return len(self.entry.numbers) if isinstance(self.entry, Batch) else self.entry is not None

    @property
    def labels(self) -> Sequence[Label]:
        entry = self.entry.batch if isinstance(self.entry, Fit) else self.entry
        if not isinstance(entry, Batch):
            return self.classes
        if not entry.labels or entry.weights is None or entry.targets is None:
            return entry.labels
        # A row that weighs nothing brings no class.
        return [entry.labels[int(code)] for code in set(entry.targets[entry.weights > 0].tolist())]


class Receipt(NamedTuple):
    position: int
    halted: str
    """"paused", "damaged" or empty."""
    statuses: str = ""
    first_digest: str | None = None
    """Set if nothing was queued because the key had been used: then all but `halted` is that first use's."""


class Keyed(Protocol):
    key: str


Request = TypeVar("Request", bound=Keyed)
Prepared = tuple[Sequence[Write], Entry | None]
"""A write for each request, and all their entries as one."""


class Queue:
    def __init__(
        self,
        connection: Connection,
        ref: ModelRef,
        plan: Plan,
        backlog_limit: int,
        *,
        acknowledged: bool = True,
    ) -> None:
        """`acknowledged` is for the writes of users; a worker would simply make its own again."""
        self.connection, self.ref, self.backlog_limit = connection, ref, backlog_limit
        self._columns, self._acknowledged, late = plan.columns, acknowledged, plan.spec.late_labels
        # The worker must always have room for the class of the default label.
        self._class_limit = plan.class_limit - (
            acknowledged and late is not None and late.default is not None
        )
        self._correction_seconds = max(late.wait_seconds if late else 0, limits.CORRECTION_LEAST_SECONDS)

    async def append(self, write: Write, claim: Claim | None = None) -> Receipt:
        receipt: Receipt = raise_first_error(await self.append_together([write], _merged, claim=claim))[0]
        return receipt

    async def append_each(self, writes: Sequence[Write]) -> list[Receipt | Exception]:
        """Several writes must all be samples. They share one entry."""
        return await self.append_together(writes, _merged)

    async def is_used(self, key: str) -> bool:
        return bool(key and await self.connection.run("HEXISTS", self.ref.key("replays"), key))

    async def append_together(
        self,
        requests: Sequence[Request],
        prepare: Callable[[list[Request]], Awaitable[Prepared]],
        *,
        frees_memory: bool = False,
        claim: Claim | None = None,
    ) -> list[Receipt | Exception]:
        """An append is all or none. So if some requests cannot be met, the others are prepared anew.

        A request with a `claim` on a source's offsets comes alone.
        """
        results: dict[int, Receipt | Exception] = {}
        while numbers := _unanswered(requests, results):
            writes, entry = await prepare([requests[number] for number in numbers])
            try:
                group = dict(zip(numbers, writes, strict=True))
                results |= await self._try_append(
                    group, entry, frees_memory or isinstance(entry, Restore), claim
                )
            except (Overloaded, TooLarge) as error:
                # Writes of an earlier round are in the queue, and must not be told otherwise.
                results |= dict.fromkeys(numbers, error)
        return [results[number] for number in range(len(requests))]

    async def _try_append(
        self, group: dict[int, Write], entry: Entry | None, frees_memory: bool, claim: Claim | None
    ) -> dict[int, Receipt | Exception]:
        """Answers every write; or queues nothing, and answers only those that can never be made."""
        parts = _split(entry)
        encoding = map(entries.encode, parts)
        slow = len(parts) > 1 or isinstance(entry, Fit | Restore)
        packed: list[bytes] = await asyncio.to_thread(list, encoding) if slow else list(encoding)
        conditions, lasts = _conditions(
            group, self._columns, renaming=isinstance(entry, ModelChange | Restore)
        )

        first, more_keys = next(iter(group.values())), list[str]()
        revising: list[Any] = [first.checked_against.number] if first.checked_against else []
        if first.revision and first.revision is not first.checked_against:
            revising, more_keys = (
                [*revising, first.revision.packed(), *first.former_classes],
                [self.ref.key("revisions")],
            )
        if joins := any(write.settles or write.amends for write in group.values()):
            more_keys = self.ref.late_label_keys

        async def script(staged: list[Payload]) -> Any:
            budgets = await budgets_of(self.connection, self.ref)
            entry_args: list[Any] = [len(parts)]
            for part, payload in zip(parts, staged, strict=True):
                entry_args += (*payload, *((len(part), len(part)) if isinstance(part, Batch) else (1, 0)))
            brief = [
                1000 * limits.EARLY_LABEL_SECONDS,
                round(1000 * self._correction_seconds),
                budgets.brief_labels,
            ]
            entry_args += (len(revising), *revising, *([len(brief), *brief] if joins else [0]))
            reply = await run_script(
                self.connection, "append", self.ref,
                min(self.backlog_limit, budgets.backlog), budgets.one_write, budgets.idempotency_keys,
                budgets.settled_ids, limits.SETTLED_IDS, self._class_limit, int(isinstance(entry, Restore)),
                *conditions, *entry_args, *(claim.script_args if claim else ()),
                frees_memory=frees_memory, acknowledged=self._acknowledged, more_keys=more_keys,
                **payloads.travel(staged, 100 * len(conditions)),
            )  # fmt: skip
            if reply == b"no room":
                budgets.check_write(sum(map(len, packed)))
                raise storage_full()
            return reply

        reply = await payloads.deliver(self.connection, self.ref, packed, script, frees_memory=frees_memory)
        if reply == b"outdated":
            raise Outdated
        if reply == b"full":
            raise Overloaded("the model's backlog is full; nothing was queued", code="backlog_full")
        if reply == b"keys full":
            detail = (
                "the model's recent idempotency keys fill their share of Redis's memory; nothing was queued"
            )
            raise Overloaded(detail, code="keys_full")
        if claim and isinstance(reply[0], bytes):
            raise claim.refusal(*reply)
        verdicts, start, halted = reply[0], reply[1], reply[2].decode()
        if verdicts:
            return {
                number: self._verdict(reason.decode(), halted)
                for number, reason in verdicts
                if reason != b"settled"
            }
        return {
            number: Receipt(start + last, halted, write.statuses)
            for (number, write), last in zip(group.items(), lasts, strict=True)
        }

    def _verdict(self, reason: str, halted: str) -> Receipt | Exception:
        if reason == "classes":
            detail = f"the new labels would take the model past its limit of {self._class_limit} classes"
            return Invalid(detail, code="too_many_classes", field="y")
        digest, position, statuses = reason.split(" ", 2)
        return Receipt(int(position), halted, statuses, digest)


async def _merged(writes: list[Write]) -> Prepared:
    if len(writes) == 1:
        return writes, writes[0].entry
    return writes, concatenate([write.entry for write in writes if isinstance(write.entry, Batch)])


def _unanswered(requests: Sequence[Keyed], results: Container[int]) -> list[int]:
    """A second use of a key waits for the next round, where it meets the first."""
    seen: dict[str, int] = {}
    return [
        number
        for number, request in enumerate(requests)
        if number not in results and (not request.key or seen.setdefault(request.key, number) == number)
    ]


def _split(entry: Entry | None) -> Sequence[Entry]:
    if not isinstance(entry, Batch):
        return [] if entry is None else [entry]
    cost = entry.nbytes + _TEXT_COST * max(entry.chars.size - 16 * entry.lengths.size, 0)
    return entry.split(-(-len(entry) // (cost // _ENTRY_BYTES + 1))) if len(entry) else []


def _conditions(group: dict[int, Write], columns: Columns, *, renaming: bool) -> tuple[list[Any], list[int]]:
    """The script's arguments for the writes that have conditions, and each write's last position.

    Samples count under their classes' present names. A command that is `renaming` gives the names after it.
    """
    args: list[Any] = [0]
    lasts, last = [], 0
    for number, write in group.items():
        last += write.positions
        lasts.append(last)
        labels = list(map(columns.key_of, write.labels)) if renaming else columns.class_keys(write.labels)
        if write.key or labels or write.settles or write.amends:
            args[0] += 1
            args += (number, last, write.key, write.previous, write.digest, write.statuses)
            args += (len(labels), *labels, len(write.settles))
            for settled in write.settles:
                args += settled
            args += (len(write.amends), *chain.from_iterable(write.amends))
    return args, lasts
