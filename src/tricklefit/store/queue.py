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
from tricklefit.errors import Invalid, Overloaded, TooLarge, TricklefitError
from tricklefit.schema import ModelChange
from tricklefit.store import payloads
from tricklefit.store.budgets import Budgets, budgets_of
from tricklefit.store.key_names import ModelRef
from tricklefit.store.payloads import Payload
from tricklefit.store.redis.commands import raise_first_error
from tricklefit.store.redis.connection import Connection
from tricklefit.store.redis.failures import storage_full
from tricklefit.store.revisions import Outdated, Revision
from tricklefit.store.scripts import Job, run_for_each, run_script
from tricklefit.store.sources import Claim
from tricklefit.values import Label

# A large batch becomes several entries, so that a turn stays short and progress shows.
_ENTRY_BYTES = 2 << 20
# Small writes that are queued together travel in the script, which is slow with large values.
_INLINE_ENTRY_BYTES = 48 << 10
_TEXT_COST, _BYTES_AN_ARGUMENT = 8, 100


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
        self.columns, self._acknowledged, late = plan.columns, acknowledged, plan.spec.late_labels
        # The worker must always have room for the class of the default label.
        self.class_limit = plan.class_limit - (acknowledged and late is not None and late.default is not None)
        self.correction_seconds = max(late.wait_seconds if late else 0, limits.CORRECTION_LEAST_SECONDS)

    async def append(self, write: Write, claim: Claim | None = None) -> Receipt:
        async def as_it_is(writes: list[Write]) -> Prepared:
            return writes, write.entry

        receipt: Receipt = raise_first_error(await self.append_together([write], as_it_is, claim=claim))[0]
        return receipt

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
        append = _Append(self, group, entry, _ENTRY_BYTES, claim)
        encoding = map(entries.encode, append.parts)
        slow = len(append.parts) > 1 or isinstance(entry, Fit | Restore)
        packed: list[bytes] = await asyncio.to_thread(list, encoding) if slow else list(encoding)

        async def script(staged: list[Payload]) -> Any:
            args = append.arguments(staged, await budgets_of(self.connection, self.ref))
            return await run_script(
                self.connection, "append", self.ref, *args,
                frees_memory=frees_memory, acknowledged=self._acknowledged,
                **payloads.travel(staged, _BYTES_AN_ARGUMENT * len(args)),
            )  # fmt: skip

        reply = await payloads.deliver(self.connection, self.ref, packed, script, frees_memory=frees_memory)
        if reply == b"no room":
            (await budgets_of(self.connection, self.ref)).check_write(sum(map(len, packed)))
        return append.results(reply)


async def append_to_each(lots: Sequence[tuple[Queue, list[Write]]]) -> list[dict[int, Receipt | Exception]]:
    """One call for small writes of samples to several models of one group, each of which takes all or none.

    The results are by each write's place in its lot. One that has none was not queued, and must be tried alone.
    """
    connection, appends, jobs = lots[0][0].connection, [], []
    budgets = await budgets_of(connection, lots[0][0].ref)
    for queue, writes in lots:
        if len(writes) == 1:
            group, entry = {0: writes[0]}, writes[0].entry
        else:
            group = {number: writes[number] for number in _unanswered(writes, ())}
            entry = concatenate([write.entry for write in group.values() if isinstance(write.entry, Batch)])
        appends.append(append := _Append(queue, group, entry, _INLINE_ENTRY_BYTES))
        inline = [payloads.inline(entries.encode(part)) for part in append.parts]
        jobs.append(
            Job(queue.ref, append.arguments(inline, budgets), (), sum([part.size for part in inline]))
        )

    results = []
    for append, reply in zip(
        appends, await run_for_each(connection, "append", jobs, acknowledged=True), strict=True
    ):
        try:
            results.append(append.results(raise_first_error([reply])[0]))
        except TricklefitError as error:
            results.append(dict.fromkeys(append.group, error))
    return results


class _Append:
    """One model's part in a call of append.lua: its arguments, and what its reply means."""

    __slots__ = ("_claim", "_entry", "_queue", "group", "parts")

    def __init__(
        self,
        queue: Queue,
        group: dict[int, Write],
        entry: Entry | None,
        entry_bytes: int,
        claim: Claim | None = None,
    ) -> None:
        """`entry` holds the rows of all writes in the `group`."""
        self._queue, self.group, self._entry, self._claim = queue, group, entry, claim
        self.parts = _split(entry, entry_bytes)

    def arguments(self, staged: list[Payload], budgets: Budgets) -> list[Any]:
        """In the order in which the script takes them. Those that plain samples lack come last, and are left out."""
        queue, (backlog, *other_budgets) = self._queue, budgets.for_appending
        args: list[Any] = [min(queue.backlog_limit, backlog), *other_budgets, len(staged)]
        for part, payload in zip(self.parts, staged, strict=True):
            args += (*payload, *((len(part),) * 2 if isinstance(part, Batch) else (1, 0)))
        conditions, first = self._conditions(), next(iter(self.group.values()))
        if not (conditions[0] or first.checked_against or self._claim or isinstance(self._entry, Restore)):
            return args

        revising: list[Any] = [first.checked_against.number] if first.checked_against else []
        if first.revision and first.revision is not first.checked_against:
            revising += (first.revision.packed(), *first.former_classes)
        brief = []
        if any(write.settles or write.amends for write in self.group.values()):
            brief = [
                1000 * limits.EARLY_LABEL_SECONDS,
                round(1000 * queue.correction_seconds),
                budgets.brief_labels,
            ]
        args += (*conditions, limits.SETTLED_IDS, queue.class_limit, int(isinstance(self._entry, Restore)))
        args += (
            len(revising),
            *revising,
            len(brief),
            *brief,
            *(self._claim.script_args if self._claim else ()),
        )
        return args

    def _conditions(self) -> list[Any]:
        """For the writes that have any.

        Samples count under their classes' present names. A change or a restore gives the names after it.
        """
        args: list[Any] = [0]
        columns, last = self._queue.columns, 0
        for number, write in self.group.items():
            last += write.positions
            if labels := write.labels:
                renaming = isinstance(self._entry, ModelChange | Restore)
                labels = list(map(columns.key_of, labels)) if renaming else columns.class_keys(labels)
            if write.key or labels or write.settles or write.amends:
                args[0] += 1
                args += (number, last, write.key, write.previous, write.digest, write.statuses)
                args += (len(labels), *labels, len(write.settles), *chain.from_iterable(write.settles))
                args += (len(write.amends), *chain.from_iterable(write.amends))
        return args

    def results(self, reply: Any) -> dict[int, Receipt | Exception]:
        """For every write; or, if nothing was queued, only for those that can never be made."""
        if isinstance(reply, bytes):
            raise _refusal(reply)
        if self._claim and isinstance(reply[0], bytes):
            raise self._claim.refusal(*reply)
        verdicts, position, halted = reply[0], reply[1], reply[2].decode()
        if verdicts:
            return {
                number: self._verdict(reason.decode(), halted)
                for number, reason in verdicts
                if reason != b"settled"
            }
        results: dict[int, Receipt | Exception] = {}
        for number, write in self.group.items():
            position += write.positions
            results[number] = Receipt(position, halted, write.statuses)
        return results

    def _verdict(self, reason: str, halted: str) -> Receipt | Exception:
        if reason == "classes":
            detail = (
                f"the new labels would take the model past its limit of {self._queue.class_limit} classes"
            )
            return Invalid(detail, code="too_many_classes", field="y")
        digest, position, statuses = reason.split(" ", 2)
        return Receipt(int(position), halted, statuses, digest)


def _refusal(reply: bytes) -> Exception:
    if reply == b"outdated":
        return Outdated()
    if reply == b"full":
        return Overloaded("the model's backlog is full; nothing was queued", code="backlog_full")
    if reply == b"keys full":
        detail = "the model's recent idempotency keys fill their share of Redis's memory; nothing was queued"
        return Overloaded(detail, code="keys_full")
    return storage_full()


def _unanswered(requests: Sequence[Keyed], results: Container[int]) -> list[int]:
    """A second use of a key waits for the next round, where it meets the first."""
    seen: dict[str, int] = {}
    return [
        number
        for number, request in enumerate(requests)
        if number not in results and (not request.key or seen.setdefault(request.key, number) == number)
    ]


def _split(entry: Entry | None, entry_bytes: int) -> Sequence[Entry]:
    if not isinstance(entry, Batch):
        return [] if entry is None else [entry]
    rows, cost = len(entry), entry.nbytes
    if entry.chars.size:
        cost += _TEXT_COST * max(entry.chars.size - 16 * entry.lengths.size, 0)
    if cost >= entry_bytes:
        # Each part repeats the header.
        entry_bytes = max(entry_bytes, 4 * entries.header_bytes(entry))
    return entry.split(-(-rows // (cost // entry_bytes + 1))) if rows else []
