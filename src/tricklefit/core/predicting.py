"""From a model's scores to what `/predict` and `/evaluate` answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tricklefit import limits
from tricklefit.batch import Batch, Floats
from tricklefit.core import odds
from tricklefit.core.metrics.scoreboard import Scoreboard
from tricklefit.core.model import Model
from tricklefit.core.state import State
from tricklefit.core.weights import explain
from tricklefit.errors import Invalid, TooLarge
from tricklefit.replies import Scores
from tricklefit.schema import PredictOptions
from tricklefit.values import key_of


@dataclass(slots=True)
class Predicted:
    fields: dict[str, Any]
    """For each field of the reply, a list or array with an item a row."""
    chosen: Floats
    scores: Floats


def predict(model: Model, batch: Batch, options: PredictOptions) -> Predicted:
    if len(batch) * model.outputs > limits.REPLY_NUMBERS:
        raise TooLarge(f"rows times classes is at most {limits.REPLY_NUMBERS}: send smaller batches")
    scores = model.scores(batch)
    chances = None
    if model.plan.rule.probabilities and not model.regression:
        chances = np.empty(scores.shape)
        odds.probabilities(scores, model.multiclass, chances)
    chosen = model.choose(scores)
    if options.threshold is not None and not model.regression:
        chosen = _above_threshold(model, scores, chances, options.threshold)

    if model.multiclass:
        fields = _multiclass_fields(model, scores, chances, chosen, options)
    else:
        nets = scores.reshape(-1)
        fields = {"y": nets, "score": nets}
        if model.regression and (options.output == "threshold" or options.threshold is not None):
            fields["y"] = np.where(nets >= (options.threshold or 0), 1, -1)
        elif not model.regression and options.output != "identity":
            fields["y"] = _labels(model, chosen)
        if chances is not None:
            fields["probability"] = chances.reshape(-1)

    if options.top_k:
        fields["top"] = _top(model, scores, chances, options.top_k)
    if options.explain:
        fields["explanation"] = _explanations(model, batch, chosen)
    if options.interval:
        fields["interval"] = _intervals(model, batch, scores, options.interval)
    return Predicted(fields, chosen, scores)


def _labels(model: Model, chosen: Floats) -> list[Any]:
    return list(np.array([*model.classes, None], object)[chosen.astype(np.intp)].tolist())


def _above_threshold(model: Model, scores: Floats, chances: Floats | None, threshold: float) -> Floats:
    if model.multiclass:
        raise Invalid("a threshold needs a binary model; try top_k", field="threshold")
    if chances is not None and not 0 <= threshold <= 1:
        raise Invalid("this model's threshold is a probability, from 0 to 1", field="threshold")
    return ((scores if chances is None else chances).reshape(-1) >= threshold).astype(np.float64)


def _multiclass_fields(
    model: Model, scores: Floats, chances: Floats | None, chosen: Floats, options: PredictOptions
) -> dict[str, Any]:
    fields: dict[str, Any] = {"y": _labels(model, chosen)}
    for name, values in (("score", scores), ("probability", chances)):
        if values is not None:
            fields[name] = values.max(axis=1) if model.classes else [None] * len(scores)
    if options.output == "identity" and model.classes:
        fields["y"] = scores
    return fields


def _top(model: Model, scores: Floats, chances: Floats | None, count: int) -> list[list[dict[str, Any]]]:
    if model.regression:
        raise Invalid("a regression model has no classes to rank", field="top_k")
    if len(scores) * min(count, len(model.classes)) > limits.WEIGHTS_PAGE_NUMBERS:
        raise TooLarge(f"rows times top_k is at most {limits.WEIGHTS_PAGE_NUMBERS}: send smaller batches")
    if not model.multiclass:
        scores = np.hstack([2 * model.plan.params.boundary - scores, scores])
        chances = None if chances is None else np.hstack([1 - chances, chances])
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    top = [[{"y": model.classes[number]} for number in row] for row in order.tolist()]
    for name, values in (("score", scores), ("probability", chances)):
        if values is not None:
            for ranked, row in zip(top, np.take_along_axis(values, order, axis=1).tolist(), strict=True):
                for item, value in zip(ranked, row, strict=True):
                    item[name] = value
    return top


def _explanations(model: Model, batch: Batch, chosen: Floats) -> list[dict[str, Any]]:
    if (
        len(batch) > limits.EXPLAINED_ROWS
        or batch.numbers.size + batch.chars.size > limits.WEIGHTS_PAGE_NUMBERS
    ):
        raise TooLarge("too many rows or values to explain at once: send smaller batches")
    outputs = chosen.astype(np.intp).tolist() if model.multiclass else [0] * len(batch)
    return [dict(explanation) for explanation in explain(model, batch, outputs)]


def _intervals(model: Model, batch: Batch, scores: Floats, coverage: float) -> Floats:
    leader = model.leader()
    if not (model.regression and leader.rule.reach):
        raise Invalid("intervals need a regression model with the rule rls or auto", field="interval")
    with np.errstate(all="ignore"):
        reaches = [leader.reaches(*model.features(chunk), coverage) for chunk in model.chunks(batch)]
        bounds: Floats = np.nan_to_num(scores + np.concatenate([np.empty(0), *reaches])[:, None] * [-1, 1])
    return bounds


def evaluate(model: Model, batch: Batch) -> Scores:
    """A class that the model has not met is listed too, and counts as missed."""
    assert batch.targets is not None
    numbers = {key_of(label): (number, label) for number, label in enumerate(model.classes)}
    codes = [numbers.setdefault(key_of(label), (len(numbers), label))[0] for label in batch.labels]
    classes = [label for _, label in numbers.values()]
    scoreboard = Scoreboard(State(), model.plan.task, model.plan.rule.probabilities)
    scoreboard.grow(len(classes))
    for chunk in model.chunks(batch):
        assert chunk.targets is not None
        scores = model.scores(chunk)
        chosen = model.choose(scores)
        if codes:
            targets = np.array(codes, np.float64)[chunk.targets.astype(np.intp)]
            scores = np.pad(scores, ((0, 0), (0, len(classes) - model.outputs)), constant_values=-np.inf)
        else:
            targets = model.targets(chunk)
        scoreboard.count(targets, chosen, scores)
    return scoreboard.lifetime(classes)
