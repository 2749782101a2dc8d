"""Late labels: predictions that wait by id, and their joining with labels or with their expiry.

An id's value in Redis is P and the kept record, L and its label's identity, or E. Whoever joins reads first, and the
append then checks that the id is still pending, so a label that races its own expiry is learned once.

A label that comes before its prediction is held for a while, and the prediction is then due at once, as if it had
expired with that label. A settled id's record is also kept for a while, in case its label is corrected.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from tricklefit.batch import Batch
from tricklefit.core.persistence import pending_rows
from tricklefit.errors import Invalid, Overloaded
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.replies import IdStatus, LabelStatus
from tricklefit.schema import LateLabels
from tricklefit.settings import Settings
from tricklefit.store import catalog, revisions
from tricklefit.store.budgets import budgets_of
from tricklefit.store.grouping import SHARED_BYTES, Grouper
from tricklefit.store.queue import Prepared, Queue, Receipt, Write
from tricklefit.store.redis.commands import raise_first_error
from tricklefit.store.redis.failures import storage_full
from tricklefit.store.scripts import run_script
from tricklefit.store.sources import Claim
from tricklefit.values import Label

_PENDING, _LABELLED, _EXPIRED = b"P", b"L", b"E"
_ID_STATUS: dict[str, IdStatus] = {"k": "kept", "r": "repeated", "c": "conflict"}
_LABEL_STATUS: dict[str, LabelStatus] = {
    "a": "accepted", "k": "corrected", "r": "repeated", "c": "conflict", "u": "unknown", "h": "unknown", "e": "expired",
}  # fmt: skip
_HELD: dict[str, Any] = {"held": True}
_BYTES_AN_ID = 256


@dataclass(slots=True)
class Labels:
    ids: list[str]
    labels: list[Label]
    """Already checked against the model."""
    key: str = ""
    digest: str = ""
    correct: bool = False


@dataclass(slots=True)
class _Join(Write):
    """A write whose rows are not packed yet."""

    records: Sequence[bytes] = ()
    targets: Sequence[Label] = ()

    @property
    def positions(self) -> int:
        return len(self.records)


def _too_many() -> Overloaded:
    return Overloaded("too many predictions wait for a label; these were not kept", code="pending_full")


class Pending:
    def __init__(self, queue: Queue, columns: Columns, late_labels: LateLabels, settings: Settings) -> None:
        self._queue, self._columns, self._late_labels, self._settings = queue, columns, late_labels, settings
        self._grows_classes = not (columns.regression or columns.classes)
        self._layouts = {columns.layout.revision: columns.layout}
        self._keeping = Grouper(self._keep_group)
        self._joining = Grouper(
            partial(queue.append_together, prepare=self._prepare_joins, frees_memory=True)
        )

    async def keep(self, ids: list[str], records: list[bytes]) -> list[IdStatus]:
        size = sum(map(len, records))
        if size > SHARED_BYTES and size > (await budgets_of(self._queue.connection, self._queue.ref)).pending:
            # The request would take several times its size in Redis before the script could refuse it.
            raise _too_many()
        args: list[Any] = [len(ids)]
        for id_, record in zip(ids, records, strict=True):
            args += (id_, _PENDING + record)
        statuses = await self._keeping.submit(args, len(ids) * _BYTES_AN_ID + size)
        return [_ID_STATUS[letter] for letter in statuses]

    async def join(self, labels: Labels, claim: Claim | None = None) -> tuple[Receipt, list[dict[str, Any]]]:
        """Also gives the fields of each id's `LabelResult`."""
        if claim:
            joining = self._queue.append_together(
                [labels], self._prepare_joins, frees_memory=True, claim=claim
            )
            receipt: Receipt = raise_first_error(await joining)[0]
        else:
            receipt = await self._joining.submit(labels, len(labels.ids) * _BYTES_AN_ID)
        # A repeat of a key with another body has statuses of its own, and is refused by the caller.
        pairs = zip(labels.ids, receipt.statuses, strict=False)
        return receipt, [
            {"id": id_, "status": _LABEL_STATUS[letter]} | (_HELD if letter == "h" else {})
            for id_, letter in pairs
        ]

    async def expire(self, ids: list[str]) -> None:
        async def attempt(new_classes: bool) -> list[Receipt | Exception]:
            prepare = partial(self._prepare_expiry, new_classes=new_classes)
            return await self._queue.append_together([Labels(ids, [])], prepare, frees_memory=True)

        # An early label may bring a class for which there is no room. Its prediction then just expires.
        results = await attempt(new_classes=True)
        raise_first_error(await attempt(new_classes=False) if isinstance(results[0], Invalid) else results)

    async def _keep_group(self, requests: list[list[Any]]) -> list[str | Exception]:
        args = [arg for request in requests for arg in request]
        budgets = await budgets_of(self._queue.connection, self._queue.ref)
        replies = await run_script(
            self._queue.connection, "keep", self._queue.ref,
            math.ceil(1000 * self._late_labels.wait_seconds),
            self._settings.max_pending, self._settings.max_pending_bytes, budgets.pending,
            min(self._queue.backlog_limit, budgets.backlog), budgets.idempotency_keys, len(requests), *args,
            size=_BYTES_AN_ID * len(args), acknowledged=True,
        )  # fmt: skip
        full = _too_many() if budgets.free else storage_full()
        return [full if reply == b"full" else reply.decode() for reply in replies]

    async def _prepare_joins(self, requests: list[Labels]) -> Prepared:
        known = await self._read("ids", [id_ for labels in requests for id_ in labels.ids])
        corrected = [id_ for labels in requests if labels.correct for id_ in labels.ids]
        rows = await self._read("labelled:older", corrected) | await self._read("labelled", corrected)
        unknown = sum(len(labels.ids) for labels in requests) - len(known)
        can_hold = (
            unknown * _BYTES_AN_ID <= (await budgets_of(self._queue.connection, self._queue.ref)).brief_labels
        )
        stored = dict(known)
        joins = [self._match(labels, stored, known, rows, can_hold) for labels in requests]
        records = [record for join in joins for record in join.records]
        return joins, await self._batch(records, [label for join in joins for label in join.targets])

    async def _prepare_expiry(self, requests: list[Labels], *, new_classes: bool) -> Prepared:
        known, early = await self._read("ids", requests[0].ids), await self._read("matched", requests[0].ids)
        if not new_classes:
            classes = await catalog.seen_labels(self._queue.connection, self._queue.ref)
            early = {
                id_: label
                for id_, label in early.items()
                if self._columns.class_key(orjson.loads(label)) in classes
            }
        settles, records, targets = [], [], []
        for id_, value in known.items():
            if value[:1] == _PENDING:
                label = self._usable(orjson.loads(early[id_])) if id_ in early else None
                settles.append((id_, _EXPIRED if label is None else self._outcome(label)))
                if (label := self._late_labels.default if label is None else label) is not None:
                    records.append(value[1:])
                    targets.append(label)
        batch = await self._batch(records, targets)
        return [Write(batch, settles=settles)], batch

    def _usable(self, label: Label) -> Label | None:
        """A restore may have taken an early label's class away since."""
        try:
            Targets(self._columns).code(label)
        except Invalid:
            return None
        return label

    def _outcome(self, label: Label) -> bytes:
        return _LABELLED + self._columns.class_key(label).encode()

    def _match(
        self,
        labels: Labels,
        stored: dict[str, bytes],
        known: dict[str, bytes],
        rows: dict[str, bytes],
        can_hold: bool,
    ) -> _Join:
        """Marks in `known` and `rows` what this request settles, for the requests behind it."""
        statuses, settles, amends, records, targets = [], [], [], [], []
        for id_, label in zip(labels.ids, labels.labels, strict=True):
            value, outcome = known.get(id_, b""), self._outcome(label)
            if value[:1] == _LABELLED:
                value = self._outcome(value[1:].decode())
            if value[:1] == _PENDING:
                status, rows[id_] = "a", value
                settles.append((id_, outcome))
            elif not value and can_hold:
                status = "h"
                amends.append((id_, b"", orjson.dumps(label)))
            elif labels.correct and value not in (b"", outcome) and id_ in rows:
                status = "k"
                amends.append((id_, stored[id_], outcome))
            else:
                status = {b"": "u", _EXPIRED: "e", outcome: "r"}.get(value, "c")
            statuses.append(status)
            if status in "ak":
                known[id_] = outcome
                records.append(rows[id_][1:])
                targets.append(label)
        key_of = self._columns.key_of
        classes = list({key_of(label): label for label in targets}.values()) if self._grows_classes else []
        return _Join(
            None, labels.key, labels.digest, statuses="".join(statuses), classes=classes, settles=settles,
            amends=amends, records=records, targets=targets,
        )  # fmt: skip

    async def _read(self, part: str, ids: list[str]) -> dict[str, bytes]:
        if not ids:
            return {}
        key = self._queue.ref.key(part)
        values = await self._queue.connection.run("HMGET", key, *ids, size=4 * _BYTES_AN_ID * len(ids))
        return {id_: value for id_, value in zip(ids, values, strict=True) if value is not None}

    async def _batch(self, records: list[bytes], labels: list[Label]) -> Batch | None:
        if not records:
            return None
        own = self._columns.layout
        numbers = {own.revision, *map(pending_rows.revision_of, records)}
        for number in numbers - self._layouts.keys():
            revision = await revisions.read(self._queue.connection, self._queue.ref, number)
            self._layouts[number] = Columns(revision.spec, number).layout._replace(classes=own.classes)
        batch = pending_rows.join({number: self._layouts[number] for number in numbers}, records)
        # These are the labels of many requests, and the append refuses only those that bring too many classes.
        Targets(self._columns, most_labels=len(labels)).fill(batch, labels)
        return batch
