"""How far off a label may be: prediction intervals, and their converse, how surprising a given label is."""

from collections.abc import Callable
from copy import copy

import numpy as np

from tricklefit.batch import Batch, Floats
from tricklefit.core import odds
from tricklefit.core.learners.linear.learner import LinearLearner
from tricklefit.core.model import Model
from tricklefit.errors import Invalid

# The tails at which a model's errors are looked up; those between are interpolated.
_TAILS = np.concatenate([np.linspace(1 - 1e-6, 0.1, 46), np.geomspace(0.09, 1e-9, 100)])


def intervals(model: Model, batch: Batch, values: Floats, coverage: float) -> Floats:
    """(rows, 2): the lower and upper end of each row's interval."""
    if not (reach := _reach_of(model)):
        raise Invalid(
            "intervals need a regression model with the rule auto, linear, mlp, trees or rls",
            field="interval",
        )
    with np.errstate(all="ignore"):
        ends = values[:, None] + reach(coverage) * _spreads(model, batch, values)[:, None] * [-1, 1]
    if _always_holds_zero(model):
        ends = ends.clip([-np.inf, 0], [0, np.inf])
    return np.maximum(np.nan_to_num(ends), model.top_layer.floor if model.top_layer else -np.inf)


def tails(model: Model, batch: Batch, scores: Floats) -> Floats | None:
    """For each row, the chance of a label at least this far off. None if the rule gives no chances."""
    assert batch.targets is not None
    if not model.regression:
        return _class_tails(model, batch, scores) if model.plan.rule.probabilities else None
    if not (reach := _reach_of(model)):
        return None
    values = scores.reshape(-1)
    with np.errstate(all="ignore"):
        errors = np.abs(batch.targets - values) / _spreads(model, batch, values)
    errors[(batch.targets == 0) & _always_holds_zero(model)] = 0
    reaches = np.maximum.accumulate([reach(1 - tail) for tail in _TAILS])
    return np.asarray(np.exp(np.interp(np.nan_to_num(errors), reaches, np.log(_TAILS), left=0)))


def _class_tails(model: Model, batch: Batch, scores: Floats) -> Floats:
    """The chance of a class that is no likelier than the label; 0 for one that the model has not met."""
    chances, task = np.empty(scores.shape), copy(model.task)
    odds.probabilities(scores, model.multiclass, chances)
    task.set_classes(model.task.classes)
    labels = task.targets(batch).clip(0).astype(np.intp)
    chances = np.pad(chances, ((0, 0), (0, 1))) if model.multiclass else np.hstack([1 - chances, chances])
    own = np.take_along_axis(chances, np.minimum(labels, np.size(chances, 1) - 1)[:, None], axis=1)
    return np.asarray(np.minimum((chances * (chances <= own)).sum(axis=1), 1))


def _reach_of(model: Model) -> Callable[[float], float] | None:
    learner = model.learners[0]
    if model.ensemble:
        return model.ensemble.intervals.reach if model.ensemble.intervals else None
    return (
        learner.reach
        if model.regression and isinstance(learner, LinearLearner) and learner.rule.reach
        else None
    )


def _always_holds_zero(model: Model) -> bool:
    return bool(model.ensemble and model.ensemble.intervals and model.ensemble.intervals.always_holds_zero)


def _spreads(model: Model, batch: Batch, values: Floats) -> Floats:
    blended, learner = model.ensemble.intervals if model.ensemble else None, model.learners[0]
    spreads, start = np.empty(len(batch)), 0
    for chunk in model.chunks(batch):
        part = slice(start, start := start + len(chunk))
        if blended and model.top_layer:
            served = model.top_layer.serve(chunk)
            assert served.conversion
            own = blended.spreads(served.frozen_rows, served.conversion.back(values[part]), served.spreads)
            spreads[part] = own * served.conversion.factors
        elif blended:
            rows = model.features.as_frozen(model.features.transform(chunk))
            spreads[part] = blended.spreads(rows, values[part], None)
        elif isinstance(learner, LinearLearner):
            spreads[part] = learner.spreads(model.features.transform(chunk))
    return spreads
