"""The calls that change a model other than by samples, and those that keep its snapshots."""

import secrets
import time

import orjson

from tricklefit import limits
from tricklefit.core import reports, specs
from tricklefit.core.changes import applying, revising
from tricklefit.core.model import Model
from tricklefit.core.persistence import patches
from tricklefit.core.persistence.entries import Restore
from tricklefit.errors import Conflict, NotFound, shown
from tricklefit.in_process import reading
from tricklefit.in_process.calls import Call
from tricklefit.in_process.host import Host
from tricklefit.replies import ModelInfo, Queued, Snapshot, SnapshotList
from tricklefit.schema import CloneRequest, DeleteOptions, ModelChange, RestoreRequest, SnapshotRequest

# Each holds a whole copy of the state in the user's memory.
_AUTOMATIC_SNAPSHOTS = 4


def change(host: Host, call: Call) -> None:
    asked, model = call.document(ModelChange), host.for_command()
    if asked.only_params:
        specs.plan_for(specs.with_params(model.spec, asked.params))
        model.change_params(asked.params)
        host.tail += 1
        return
    revising.checked(model.spec, asked, host.classes)
    if model.challenger:
        revising.checked_for_challenger(model.challenger.model.spec, asked, host.classes)
    _keep_for_undoing(host, "a change")
    _replace(host, applying.changed(model, asked))
    host.recount_classes()


def set_challenger(host: Host, call: Call) -> None:
    model = host.for_command()
    spec = revising.challenger_spec(model.spec, orjson.loads(call.body.content), len(host.classes))
    _keep_for_undoing(host, "a new challenger")
    _replace(host, applying.challenged(model, spec))


def delete_challenger(host: Host, _: Call) -> None:
    if (model := host.for_command()).challenger is None:
        raise NotFound("the model has no challenger", code="no_challenger")
    _keep_for_undoing(host, "the challenger's removal")
    _replace(host, applying.challenged(model, None))


def promote(host: Host, _: Call) -> Queued:
    if (model := host.for_command()).challenger is None:
        raise revising.no_challenger()
    _keep_for_undoing(host, "a promotion")
    return _replace(host, applying.promoted(model, host.tail + 1))


def restore(host: Host, call: Call) -> Queued:
    snapshot, checkpoint = _find(host, call.document(RestoreRequest).snapshot)
    return _go_back(host, Restore(checkpoint, snapshot.position), "a restore")


def reset(host: Host, _: Call) -> Queued:
    return _go_back(host, Restore(None), "a reset")


def _go_back(host: Host, command: Restore, what: str) -> Queued:
    model = host.for_command()
    _keep_for_undoing(host, what)
    applying.mark_restore(model := applying.restored(model, command), command, host.tail + 1)
    reply = _replace(host, model)
    host.recount_classes()
    return reply


def _replace(host: Host, model: Model) -> Queued:
    host.install(model)
    host.tail += 1
    return Queued(position=host.tail)


def pause(host: Host, call: Call) -> ModelInfo:
    host.current()
    host.paused = True
    return reading.info(host, call)


def resume(host: Host, call: Call) -> ModelInfo:
    host.paused = False
    return reading.info(host, call)


def delete(host: Host, call: Call) -> None:
    if call.options(DeleteOptions).id not in (None, host.id):
        name = shown(host.model.spec.name)
        raise Conflict(f"{name} is now the name of another model", code="other_model", field="id")
    host.deleted = True


def clone(host: Host, call: Call) -> Model:
    request = call.document(CloneRequest)
    if request.snapshot is None:
        return host.current().clone(request.name)
    return patches.from_checkpoint(_find(host, request.snapshot)[1]).clone(request.name)


def take_snapshot(host: Host, call: Call) -> Snapshot:
    note = call.document(SnapshotRequest).note
    if sum(not snapshot.automatic for snapshot, _ in host.snapshots.values()) >= limits.MANUAL_SNAPSHOTS:
        detail = f"a model keeps {limits.MANUAL_SNAPSHOTS} snapshots on request: delete one first"
        raise Conflict(detail, code="too_many_snapshots")
    return _take(host, note, automatic=False)


def list_snapshots(host: Host, _: Call) -> SnapshotList:
    model = host.current()
    return SnapshotList(
        snapshots=[
            snapshot.model_copy(update={"undone": reports.is_undone(model, snapshot.position)})
            for snapshot, _ in host.snapshots.values()
        ]
    )


def delete_snapshot(host: Host, call: Call) -> None:
    del host.snapshots[_find(host, call.item)[0].id]


def _find(host: Host, id_: str) -> tuple[Snapshot, bytes]:
    if id_ not in host.snapshots:
        raise NotFound(f"the model has no snapshot {shown(id_)}", code="snapshot_not_found")
    return host.snapshots[id_]


def _keep_for_undoing(host: Host, what: str) -> None:
    _take(host, f"before {what}", automatic=True)
    automatic = [id_ for id_, (snapshot, _) in host.snapshots.items() if snapshot.automatic]
    for id_ in automatic[:-_AUTOMATIC_SNAPSHOTS]:
        del host.snapshots[id_]


def _take(host: Host, note: str, *, automatic: bool) -> Snapshot:
    checkpoint = patches.checkpoint(model := host.current())
    snapshot = Snapshot(
        id=f"{host.position}-{secrets.token_hex(3)}",
        position=host.position,
        samples=model.scoreboard.samples,
        created=time.time(),
        bytes=len(checkpoint),
        automatic=automatic,
        note=note,
    )
    host.snapshots[snapshot.id] = snapshot, checkpoint
    return snapshot
