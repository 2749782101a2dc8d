"""Predictions that wait by id for their labels, with the statuses that docs/late-labels.md describes."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

from tricklefit import limits
from tricklefit.replies import IdStatus, LabelStatus
from tricklefit.schema import LateLabels
from tricklefit.values import KeyOf, Label


class Joined(NamedTuple):
    id: str
    record: bytes
    """As `pending_rows.records` made it."""
    label: Label | None
    """None for a prediction that expired without a default."""


class PendingIds:
    """Each table is in the order of its deadlines, so only its first items need a look."""

    def __init__(self) -> None:
        self.expired = 0
        self.waiting: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
        self._outcomes: OrderedDict[str, str | None] = OrderedDict()
        """The identity of each settled id's label, or None if it expired."""
        self._correctable: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
        self._early: OrderedDict[str, tuple[float, Label]] = OrderedDict()

    def keep(self, ids: Sequence[str], records: Sequence[bytes], deadline: float) -> list[IdStatus]:
        statuses: list[IdStatus] = []
        fresh: dict[str, tuple[float, bytes]] = {}
        for id_, record in zip(ids, records, strict=True):
            if first := fresh.get(id_) or self.waiting.get(id_):
                statuses.append("repeated" if _row_of(first[1]) == _row_of(record) else "conflict")
            elif id_ in self._outcomes:
                statuses.append("conflict")
            else:
                fresh[id_] = deadline, record
                statuses.append("kept")
        # A service lets ids with one deadline expire in the order of their names.
        self.waiting.update(sorted(fresh.items()))
        return statuses

    def early_labels(self, ids: Sequence[str], now: float) -> list[Joined]:
        """Takes out the labels that came before these predictions."""
        _drop_due(self._early, now)
        found = sorted(id_ for id_ in set(ids) if id_ in self._early and id_ in self.waiting)
        return [Joined(id_, self.waiting[id_][1], self._early.pop(id_)[1]) for id_ in found]

    def match(
        self, ids: Sequence[str], labels: Sequence[Label], key_of: KeyOf, now: float, *, correct: bool
    ) -> tuple[list[LabelStatus], list[Joined]]:
        """Settles nothing, since the model may still refuse the labels."""
        _drop_due(self._correctable, now)
        statuses: list[LabelStatus] = []
        joined, outcomes = [], dict[str, str | None]()
        for id_, label in zip(ids, labels, strict=True):
            kept, key = self.waiting.get(id_) or self._correctable.get(id_), key_of(label)
            status: LabelStatus
            if id_ not in outcomes and id_ not in self._outcomes:
                status = "accepted" if id_ in self.waiting else "unknown"
            elif (outcome := outcomes.get(id_, self._outcomes.get(id_))) and key_of(outcome) == key:
                status = "repeated"
            else:
                status = "corrected" if correct and kept else "expired" if outcome is None else "conflict"
            if kept and status in ("accepted", "corrected"):
                outcomes[id_] = key
                joined.append(Joined(id_, kept[1], label))
            statuses.append(status)
        return statuses, joined

    def hold(self, id_: str, label: Label, now: float) -> None:
        _drop_due(self._early, now)
        self._early.pop(id_, None)
        self._early[id_] = now + limits.EARLY_LABEL_SECONDS, label

    def settle(self, id_: str, outcome: str | None, late: LateLabels, now: float) -> None:
        self._outcomes[id_] = outcome
        if kept := self.waiting.pop(id_, None):
            self._correctable[id_] = now + max(late.wait_seconds, limits.CORRECTION_LEAST_SECONDS), kept[1]
        if len(self._outcomes) > limits.SETTLED_IDS:
            self._outcomes.popitem(last=False)

    def expire(self, late: LateLabels, now: float) -> list[Joined]:
        _drop_due(self._correctable, now)
        due = []
        while self.waiting:
            id_, (deadline, record) = next(iter(self.waiting.items()))
            if deadline > now:
                break
            due.append(Joined(id_, record, late.default))
            self.settle(id_, None, late, now)
        self.expired += len(due)
        return due


def _drop_due(table: OrderedDict[str, tuple[float, Any]], now: float) -> None:
    while table and next(iter(table.values()))[0] <= now:
        table.popitem(last=False)


def _row_of(record: bytes) -> bytes:
    return record[: 4 + int.from_bytes(record[:4])]
