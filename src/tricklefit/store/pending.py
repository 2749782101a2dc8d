"""Late labels: predictions that wait by id, and their joining with labels or with their expiry.

An id's value in Redis is P and the kept record, L and its label's identity, or E. Whoever joins reads first, and the
append then checks that the id is still pending, so a label that races its own expiry is learned once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tricklefit.batch import Batch
from tricklefit.columns import Columns, Targets
from tricklefit.core import served
from tricklefit.errors import Overloaded
from tricklefit.replies import IdStatus, LabelStatus
from tricklefit.schema import LateLabels
from tricklefit.settings import Settings
from tricklefit.store.grouping import Grouper
from tricklefit.store.queue import AlreadySettled, Queue, Receipt, Write
from tricklefit.store.scripts import run_script
from tricklefit.values import Label, key_of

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


class Pending:
    def __init__(self, queue: Queue, columns: Columns, late_labels: LateLabels, settings: Settings) -> None:
        self._queue, self._columns, self._late_labels, self._settings = queue, columns, late_labels, settings
        self._grows_classes = not (columns.regression or columns.classes)
        self._keeping = Grouper(self._keep_group)
        self._joining = Grouper(self._join_group)

    async def keep(self, ids: list[str], records: list[bytes]) -> list[IdStatus]:
        args: list[Any] = [len(ids)]
        for id_, record in zip(ids, records, strict=True):
            args += (id_, _PENDING + record)
        statuses = await self._keeping.submit(args, len(ids) * (_BYTES_AN_ID + len(records[0])))
        return [_ID_STATUS[letter] for letter in statuses]

    async def join(self, labels: Labels) -> tuple[Receipt, list[LabelStatus]]:
        receipt, statuses = await self._joining.submit(labels, len(labels.ids) * _BYTES_AN_ID)
        return receipt, [_LABEL_STATUS[letter] for letter in statuses]

    async def expire(self, ids: list[str]) -> None:
        default = self._late_labels.default
        while True:
            kept = {id_: value[1:] for id_, value in (await self._read(ids)).items() if value[:1] == _PENDING}
            if not kept:
                return
            batch = None if default is None else self._batch(list(kept.values()), [default] * len(kept))
            try:
                await self._queue.append(Write(batch, settles=[(id_, _EXPIRED) for id_ in kept]))
            except AlreadySettled:
                continue
            return

    async def _keep_group(self, requests: list[list[Any]]) -> list[str | Exception]:
        args = [arg for request in requests for arg in request]
        replies = await run_script(
            self._queue.connection, "keep", self._queue.ref,
            math.ceil(1000 * self._late_labels.wait_seconds),
            self._settings.max_pending, self._settings.max_pending_bytes, len(requests), *args,
            size=_BYTES_AN_ID * len(args),
        )  # fmt: skip
        full = Overloaded("too many predictions wait for a label; these were not kept", code="pending_full")
        return [full if reply == b"full" else reply.decode() for reply in replies]

    async def _join_group(self, requests: list[Labels]) -> list[tuple[Receipt, str] | Exception]:
        results: dict[int, tuple[Receipt, str] | Exception] = {}
        while left := {number: labels for number, labels in enumerate(requests) if number not in results}:
            known = await self._read([id_ for labels in left.values() for id_ in labels.ids])
            group: dict[int, Write] = {}
            records: list[bytes] = []
            targets: list[Label] = []
            keys = set()
            for number, labels in left.items():
                if labels.key in keys:
                    continue
                if labels.key:
                    keys.add(labels.key)
                group[number] = join = self._match(labels, known)
                records += join.records
                targets += join.targets
            try:
                answers = await self._queue.try_append(
                    group, self._batch(records, targets) if records else None
                )
            except Overloaded as error:
                answers = dict.fromkeys(group, error)
            for number, answer in answers.items():
                if isinstance(answer, Receipt):
                    results[number] = answer, answer.first_note if answer.first_digest else group[number].note
                elif not isinstance(answer, AlreadySettled):
                    results[number] = answer
        return [results[number] for number in range(len(requests))]

    def _match(self, labels: Labels, known: dict[str, bytes]) -> _Join:
        """Marks in `known` what this request settles, for the requests behind it."""
        statuses, settles, records, targets = [], [], [], []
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

    def _batch(self, records: list[bytes], labels: list[Label]) -> Batch:
        batch = served.join(self._columns, records)
        Targets(self._columns).fill(batch, labels)
        return batch
