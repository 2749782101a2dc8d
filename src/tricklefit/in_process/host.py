"""One model, with all that a service's queue would know about it."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tricklefit.batch import Batch, Layout
from tricklefit.core.model import Model
from tricklefit.core.persistence import patches, pending_rows
from tricklefit.errors import Conflict, Invalid, TimedOut
from tricklefit.in_process.backlog import Backlog
from tricklefit.in_process.pending import Joined, PendingIds
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.replies import Snapshot
from tricklefit.schema import LateLabels
from tricklefit.values import Label

PAUSED = "the model is paused: samples wait in its queue until it is resumed"


class Host:
    """Whoever uses it holds its `lock`: kernels run outside Python's own lock, and trust their arrays' sizes."""

    def __init__(self, model: Model) -> None:
        self.lock, self.id = threading.RLock(), secrets.token_hex(8)
        self.paused = self.deleted = False
        self.tail = self.accepted = self.learned = 0
        self.skips = Counter[str]()
        self.pending = PendingIds()
        self.sources: dict[str, int] = {}
        self.replays: dict[str, tuple[str, dict[str, Any]]] = {}
        """By idempotency key: the call's digest, and its reply."""
        self.fits: dict[int, dict[str, Any]] = {}
        self.snapshots: dict[str, tuple[Snapshot, bytes]] = {}
        self._layouts: list[Layout] = []
        """By revision. A prediction that waits for its label was read with one of them."""
        self.install(model)
        self.recount_classes()

    def install(self, model: Model) -> None:
        """In place of the present model, once nothing waits."""
        self.model, self.columns = model, Columns(model.spec, len(self._layouts))
        self._layouts.append(self.columns.layout)
        self.backlog = Backlog(self.columns)

    def recount_classes(self) -> None:
        model = self.model
        self.classes = set(map(model.spec.key_of, model.classes if model.task.classes_grow else ()))
        """Where classes can grow: those of all accepted samples."""
        self._absorbed = len(model.task.absorbed) if model.task.classes_grow else 0

    @property
    def position(self) -> int:
        return self.tail - self.backlog.rows

    @property
    def late_labels(self) -> LateLabels:
        if self.model.spec.late_labels is None:
            raise Invalid('ids need a model created with "late_labels"', code="no_late_labels").at(field="id")
        return self.model.spec.late_labels

    def current(self, min_position: int = 0) -> Model:
        """The model, once it has learned all that it may."""
        if self.backlog.rows and not self.paused:
            for batch in self.backlog.take():
                skipped, retired = self.model.learn(batch), self.model.retired_rows(batch)
                self.learned += len(batch) - skipped - retired
                if skipped or retired:
                    self.skips.update(overflow=skipped, retired_class=retired)
        if min_position > self.position:
            why = f": {PAUSED}" if self.paused else ""
            raise TimedOut(
                f"position {min_position} is not learned yet; the queue stands at {self.position}{why}"
            )
        self.model.pending = len(self.pending.waiting)
        return self.model

    def for_command(self) -> Model:
        if self.paused:
            raise Conflict("a local model takes only samples while it is paused: resume it", code="paused")
        return self.current()

    def admit(self, labels: Iterable[Label]) -> None:
        """Counts new classes, unless there is no room for them."""
        model, late = self.model, self.model.spec.late_labels
        if model.task.classes_grow and (new := set(self.columns.class_keys(labels)) - self.classes):
            # The class of the default label must always have room.
            limit = min(model.plan.class_limit, (model.challenger or self).model.plan.class_limit) - (
                late is not None and late.default is not None
            )
            if len(self.classes) + self._absorbed + len(new) > limit:
                detail = f"the new labels would take the model past its limit of {limit} classes"
                raise Invalid(detail, code="too_many_classes", field="y")
            self.classes |= new

    def append(self, batch: Batch) -> None:
        """For a batch whose labels were admitted."""
        self.backlog.add(batch)
        self.count(len(batch))

    def count(self, rows: int) -> None:
        """For rows that have just joined the backlog."""
        self.tail += rows
        self.accepted += rows
        if self.backlog.is_full:
            self.current()

    def settle(self, joined: Sequence[Joined], now: float) -> None:
        """For predictions that have got their labels."""
        for id_, _, label in joined:
            assert label is not None
            self.pending.settle(id_, self.columns.class_key(label), self.late_labels, now)
        self._append_joined(joined)

    def _append_joined(self, joined: Sequence[Joined]) -> None:
        if labelled := [one for one in joined if one.label is not None]:
            records, own = [one.record for one in labelled], self.columns.layout
            revisions = {own.revision, *map(pending_rows.revision_of, records)}
            layouts = {number: self._layouts[number]._replace(classes=own.classes) for number in revisions}
            batch = pending_rows.join(layouts | {own.revision: own}, records)
            Targets(self.columns, most_labels=len(labelled)).fill(batch, [one.label for one in labelled])
            self.classes.update(self.columns.class_keys(batch.labels))
            self.append(batch)

    def expire(self) -> None:
        """No thread watches the clock, so every call begins with this."""
        if self.pending.waiting:
            self._append_joined(self.pending.expire(self.late_labels, time.time()))

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as a checkpoint, which later releases can read."""
        with self.lock:
            checkpoint = patches.checkpoint(self.current())
            state = {name: value for name, value in vars(self).items() if name not in ("lock", "columns")}
            return state | {"model": checkpoint, "backlog": self.backlog.batches()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock(), _layouts=state["_layouts"][:-1])
        self.install(patches.from_checkpoint(state["model"]))
        for batch in state["backlog"]:
            self.backlog.add(batch)
