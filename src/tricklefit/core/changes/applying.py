"""Commands that make one model of another. Each returns a new model, and may use up the old one."""

from dataclasses import replace
from itertools import count

from tricklefit.core import fitting
from tricklefit.core.changes import revising
from tricklefit.core.changes.reshaping import reshaped_arrays
from tricklefit.core.learners.linear.params import GaussianParams
from tricklefit.core.learners.protocol import Candidate
from tricklefit.core.metrics.tally import TARGET
from tricklefit.core.model import Model
from tricklefit.core.persistence import patches
from tricklefit.core.persistence.entries import Fit, Restore
from tricklefit.core.specs import Blueprint, plan_for
from tricklefit.replies import RestoreMark
from tricklefit.schema import ModelChange, ModelSpec

_MOST_MARKS = 100


def changed(model: Model, change: ModelChange) -> Model:
    challenger, spec = model.challenger, revising.revised(model.spec, change)
    blueprint, arrays = model.plan.blueprint, model.state.arrays(own=True)
    if change.add_features or change.drop_features:
        taken, dropped = set(blueprint.input_ids.values()), set(change.drop_features)
        ids = {name: id_ for name, id_ in blueprint.input_ids.items() if name not in dropped}
        ids |= dict(zip(change.add_features, (id_ for id_ in count() if id_ not in taken), strict=False))
        crosses = zip(blueprint.cross_ids, model.spec.crosses, strict=True)
        cross_ids = [id_ for id_, cross in crosses if dropped.isdisjoint(cross)]
        blueprint = Blueprint(_within_budget(blueprint.learners, spec), ids, cross_ids)
        arrays = reshaped_arrays(model, Model(spec, blueprint))
    labels = iter(
        revising.renamed(model.spec, change, [one for one in model.task.classes if one is not None])
    )
    classes = [None if one is None else next(labels) for one in model.task.classes]

    result = Model.from_arrays(spec, blueprint, classes, arrays)
    result.lineage, result.restores = model.lineage, model.restores
    result.scoreboard.merge_classes()
    if change.add_features or change.drop_features:
        _with_held_labels(result, model, counted=True)
    if result.ensemble and change.retire_classes:
        result.ensemble.memory.keep((result.task.leaders(result.ensemble.memory.targets) >= 0).nonzero()[0])
    if result.ensemble and change.drop_features:
        # Trees and a network must learn to do without what they relied on.
        result.trainer.end_round(last=True)
    if challenger:
        own = changed(challenger.model, revising.for_challenger(challenger.model.spec, change))
        result.set_challenger(own, challenger.comparison.state.arrays())
    return result


def _within_budget(learners: dict[str, Candidate], spec: ModelSpec) -> dict[str, Candidate]:
    """A full covariance grows with the square of the width, so it is kept only where a new model would get one."""
    new = {name: one.params.model_dump() for name, one in plan_for(spec).blueprint.learners.items()}
    return {
        name: one._replace(params=one.params.model_copy(update={"covariance": "diagonal"}))
        if isinstance(one.params, GaussianParams)
        and new.get(name, {}).get("covariance", "diagonal") == "diagonal"
        else one
        for name, one in learners.items()
    }


def challenged(model: Model, spec: ModelSpec | None) -> Model:
    """With an untrained challenger of this spec in place of any other, or with none."""
    result = model.copy()
    result.lineage, result.restores = model.lineage, model.restores
    if spec:
        result.set_challenger(Model(spec))
    return result


def promoted(model: Model, position: int) -> Model:
    if model.challenger is None:
        raise revising.no_challenger()
    result = _in_place_of(model.challenger.model, model.spec)
    result.lineage, result.restores = position, model.restores
    late, early_rate = result.spec.late_labels, result.ensemble and result.ensemble.early_rate
    if early_rate and late and late.default is not None:
        # A challenger gets its samples from its model, past the step that counts their labels.
        support, latest = result.state.arrays()["metrics.support"], result.scoreboard.latest_rows()[:, TARGET]
        early_rate.take_over(result.scoreboard.samples, support, latest, late.default)
    return _with_held_labels(result, model)


def restored(model: Model, restore: Restore) -> Model:
    spec, challenger = model.spec, model.challenger.model.spec if model.challenger else None
    if restore.spec:
        spec, challenger = revising.with_latest_params(restore.spec, spec), restore.challenger
    result = (
        untrained(spec, challenger) if restore.checkpoint is None else from_snapshot(restore.checkpoint, spec)
    )
    return _with_held_labels(result, model)


def _with_held_labels(result: Model, replaced: Model, *, counted: bool = False) -> Model:
    if replaced.trainer.held is not None:
        result.trainer.take_over_held(replaced.trainer.held, counted=counted)
    return result


def from_snapshot(checkpoint: bytes, present: ModelSpec) -> Model:
    """With its own challenger, if it had one."""
    snapshot = patches.from_checkpoint(checkpoint)
    result = _in_place_of(snapshot, present)
    result.restores = snapshot.restores
    if challenger := snapshot.challenger:
        own = challenger.model.copy(**{name: getattr(result.spec, name) for name in revising.FOR_CALLERS})
        result.set_challenger(own, challenger.comparison.state.arrays())
    return result


def mark_restore(model: Model, restore: Restore, position: int) -> None:
    mark = RestoreMark(
        samples=model.scoreboard.samples,
        position=position,
        undid_after=restore.taken_at,
        reset=not restore.checkpoint,
    )
    model.lineage, model.restores = position, [*model.restores, mark][-_MOST_MARKS:]


def fit_both(model: Model, job: Fit, slices: fitting.Slices) -> fitting.Steps:
    """`fitting.fit` for the model and its challenger, each with the epochs that its own rule takes."""
    if model.challenger:
        yield from fitting.fit(model.challenger.model, replace(job, trace=False), slices)
    # A change that was queued meanwhile may have left no weights to trace.
    traceable = model.plan.linear and not model.plan.columns.strings
    return (yield from fitting.fit(model, replace(job, trace=job.trace and traceable), slices))


def _in_place_of(model: Model, present: ModelSpec) -> Model:
    return model.copy(**dict(revising.in_place_of(model.spec, present, model.classes)))


def untrained(spec: ModelSpec, challenger: ModelSpec | None) -> Model:
    model = Model(spec)
    if challenger:
        model.set_challenger(Model(challenger))
    return model
