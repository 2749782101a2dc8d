"""Late labels: predictions that wait by id, and their joining with labels or with their expiry.

An id's value in Redis is P and the kept record, L and its label's identity, or E. Whoever joins reads first, and the
append then checks that the id is still pending, so a label that races its own expiry is learned once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tricklefit.batch import Batch
from tricklefit.core.persistence import pending_rows
from tricklefit.errors import Overloaded
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.replies import IdStatus, LabelStatus
from tricklefit.schema import LateLabels
from tricklefit.settings import Settings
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
    "a": "accepted", "r": "repeated", "c": "conflict", "u": "unknown", "e": "expired",
}  # fmt: skip
_BYTES_AN_ID = 256


@dataclass(slots=True)
class Labels:
    ids: list[str]
    labels: list[Label]
    """Already checked against the model."""
    key: str = ""
    digest: str = ""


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

    async def join(self, labels: Labels, claim: Claim | None = None) -> tuple[Receipt, list[LabelStatus]]:
        if claim:
            joining = self._queue.append_together(
                [labels], self._prepare_joins, frees_memory=True, claim=claim
            )
            receipt: Receipt = raise_first_error(await joining)[0]
        else:
            receipt = await self._joining.submit(labels, len(labels.ids) * _BYTES_AN_ID)
        return receipt, [_LABEL_STATUS[letter] for letter in receipt.statuses]

    async def expire(self, ids: list[str]) -> None:
        raise_first_error(
            await self._queue.append_together([Labels(ids, [])], self._prepare_expiry, frees_memory=True)
        )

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
        known = await self._read([id_ for labels in requests for id_ in labels.ids])
        joins = [self._match(labels, known) for labels in requests]
        records = [record for join in joins for record in join.records]
        return joins, self._batch(records, [label for join in joins for label in join.targets])

    async def _prepare_expiry(self, requests: list[Labels]) -> Prepared:
        default, known = self._late_labels.default, await self._read(requests[0].ids)
        kept = {id_: value[1:] for id_, value in known.items() if value[:1] == _PENDING}
        batch = None if default is None else self._batch(list(kept.values()), [default] * len(kept))
        return [Write(batch, settles=[(id_, _EXPIRED) for id_ in kept])], batch

    def _match(self, labels: Labels, known: dict[str, bytes]) -> _Join:
        """Marks in `known` what this request settles, for the requests behind it."""
        statuses, settles, records, targets = [], [], [], []
        key_of = self._columns.key_of
        for id_, label in zip(labels.ids, labels.labels, strict=True):
            value, outcome = known.get(id_, b""), _LABELLED + key_of(label).encode()
            if value[:1] == _PENDING:
                known[id_] = outcome
                settles.append((id_, outcome))
                records.append(value[1:])
                targets.append(label)
                statuses.append("a")
            else:
                statuses.append({b"": "u", _EXPIRED: "e", outcome: "r"}.get(value, "c"))
        classes = list({key_of(label): label for label in targets}.values()) if self._grows_classes else []
        return _Join(
            None, labels.key, labels.digest, "", "".join(statuses), classes, settles, records, targets
        )

    async def _read(self, ids: list[str]) -> dict[str, bytes]:
        if not ids:
            return {}
        key = self._queue.ref.key("ids")
        values = await self._queue.connection.run("HMGET", key, *ids, size=4 * _BYTES_AN_ID * len(ids))
        return {id_: value for id_, value in zip(ids, values, strict=True) if value is not None}

    def _batch(self, records: list[bytes], labels: list[Label]) -> Batch | None:
        if not records:
            return None
        batch = pending_rows.join(self._columns, records)
        # These are the labels of many requests, and the append refuses only those that bring too many classes.
        Targets(self._columns, most_labels=len(labels)).fill(batch, labels)
        return batch
