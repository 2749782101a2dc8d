"""From a model's scores to what `/predict` and `/evaluate` answer."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from tricklefit import limits
from tricklefit.batch import Batch, Floats, Parsed
from tricklefit.core import odds, uncertainty
from tricklefit.core.explaining import explain
from tricklefit.core.metrics import scores as read
from tricklefit.core.metrics.scoreboard import Scoreboard
from tricklefit.core.metrics.tally import WINDOW
from tricklefit.core.model import Model
from tricklefit.core.persistence import pending_rows
from tricklefit.core.state import State
from tricklefit.errors import Invalid, TooLarge
from tricklefit.ingest.bodies import body_notes
from tricklefit.replies import Scores
from tricklefit.schema import PredictOptions


@dataclass(slots=True)
class Predicted:
    fields: dict[str, Any]
    """For each field of the reply, a list or array with an item a row."""
    chosen: Floats
    scores: Floats
    """Tempered, as the probabilities and values are."""
    chances: Floats | None


def predict(model: Model, batch: Batch, options: PredictOptions) -> Predicted:
    if len(batch) * model.outputs > limits.REPLY_NUMBERS:
        raise TooLarge(f"rows times classes is at most {limits.REPLY_NUMBERS}: send smaller batches")
    batch, chances = model.adapted(batch), None
    by_output = model.scores(batch)
    scores = model.task.fold(by_output.copy()) if model.task.absorbed else by_output
    tempered = model.task.fold(model.tempered(batch, by_output.copy() if model.task.absorbed else by_output))
    if model.plan.rule.probabilities and not model.regression:
        chances = np.empty(scores.shape)
        odds.probabilities(tempered, model.multiclass, chances)
    chosen = model.task.choose(tempered)
    if options.threshold is not None and not model.regression:
        chosen = _above_threshold(model, scores, chances, options.threshold)

    if model.multiclass:
        fields = _multiclass_fields(model, scores, chances, chosen, options)
    else:
        fields = {"y": chosen if model.regression else scores.reshape(-1), "score": scores.reshape(-1)}
        if model.regression and (options.output == "threshold" or options.threshold is not None):
            fields["y"] = np.where(chosen >= (options.threshold or 0), 1, -1)
        elif not model.regression and options.output != "identity":
            fields["y"] = _labels(model, chosen)
        if chances is not None:
            fields["probability"] = chances.reshape(-1)

    if options.min_probability is not None:
        fields["y"] = _abstaining(model, chances, chosen, options.min_probability, options.output)
    if options.top_k:
        fields["top"] = _top(model, scores, chances, options.top_k)
    if options.explain:
        outputs = model.task.best_outputs(chosen, by_output) if model.multiclass else np.zeros(len(batch))
        fields["explanation"] = _explanations(model, batch, outputs)
    if options.interval:
        fields["interval"] = uncertainty.intervals(model, batch, chosen, options.interval)
    return Predicted(fields, chosen, tempered, chances)


def class_probabilities(model: Model, batch: Batch) -> Floats:
    """(rows, classes), in the order of `model.classes`."""
    if (chances := predict(model, batch, PredictOptions()).chances) is None:
        what = "a regression model" if model.regression else model.spec.rule
        raise Invalid(f"{what} gives no probabilities of classes", code="no_probabilities")
    return _of_classes(model, chances) if model.multiclass else np.hstack([1 - chances, chances])


def shared_fields(model: Model, position: int, parsed: Parsed, options: PredictOptions) -> dict[str, Any]:
    """The fields of a `Prediction` that are the same for all its rows."""
    shared: dict[str, Any] = {"position": position}
    if model.multiclass and options.output == "identity":
        shared["classes"] = list(model.classes)
    if parsed.ignored_columns:
        shared["ignored_columns"] = parsed.ignored_columns
    if parsed.absent_columns:
        shared["absent_columns"] = parsed.absent_columns
    return shared


def kept_records(model: Model, batch: Batch, predicted: Predicted, first_row: int = 0) -> list[bytes]:
    """What each row keeps until its label comes. A slice of a request starts at `first_row`."""
    scores = kept_scores(model, batch, predicted, first_row)
    return pending_rows.records(batch, predicted.chosen, model.lineage, scores)


def kept_scores(model: Model, batch: Batch, predicted: Predicted, first_row: int = 0) -> Floats:
    """What `Batch.served` holds from `SCORES` on."""
    # While the model is stored in an older format, the worker may be one that would take a place for a score.
    if (held := model.trainer.held) is not None and not model.old_form:
        return held.with_places(predicted.scores, model.pending + first_row)
    if not (batch.layout or model.plan.columns.layout).time:
        return predicted.scores
    origins = [np.full(len(batch), np.inf)]
    if model.top_layer and model.spec.time:
        origins = [model.top_layer.serve(chunk).origins for chunk in model.chunks(model.adapted(batch))]
    return np.column_stack([np.concatenate(origins), predicted.scores])


def _labels(model: Model, chosen: Floats) -> list[Any]:
    labels = [*model.task.classes, None]
    if len(chosen) == 1:
        return [labels[int(chosen[0])]]
    return list(np.array(labels, object)[chosen.astype(np.intp)].tolist())


def _abstaining(
    model: Model, chances: Floats | None, chosen: Floats, least: float, output: str | None
) -> list[Any]:
    if chances is None:
        rules = (
            "a regression model has none; ask for an interval"
            if model.regression
            else f"{model.spec.rule} gives none"
        )
        raise Invalid(f"this needs probabilities of classes, and {rules}", field="min_probability")
    if output == "identity":
        raise Invalid("with output=identity, y is a score and not a class", field="min_probability")
    chances = np.pad(chances, ((0, 0), (0, 1))) if model.multiclass else np.hstack([1 - chances, chances])
    likely = chances[np.arange(len(chosen)), chosen.astype(np.intp)] >= least
    return _labels(model, np.where(likely, chosen, -1))


def _of_classes(model: Model, by_output: Floats) -> Floats:
    return by_output.take(list(model.task.present), axis=1) if model.task.absorbed else by_output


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
            fields[name] = (
                values[np.arange(len(values)), chosen.astype(np.intp)]
                if model.outputs
                else [None] * len(scores)
            )
    if options.output == "identity" and model.outputs:
        fields["y"] = _of_classes(model, scores)
    return fields


def _top(model: Model, scores: Floats, chances: Floats | None, count: int) -> list[list[dict[str, Any]]]:
    if model.regression:
        raise Invalid("a regression model has no classes to rank", field="top_k")
    if len(scores) * min(count, len(model.classes)) > limits.WEIGHTS_PAGE_NUMBERS:
        raise TooLarge(f"rows times top_k is at most {limits.WEIGHTS_PAGE_NUMBERS}: send smaller batches")
    if not model.multiclass:
        scores = np.hstack([2 * model.plan.params.boundary - scores, scores])
        chances = None if chances is None else np.hstack([1 - chances, chances])
    classes, scores = model.classes, _of_classes(model, scores)
    chances = None if chances is None else _of_classes(model, chances)
    order = np.lexsort((-scores,) if chances is None else (-scores, -chances))[:, :count]
    top = [[{"y": classes[number]} for number in row] for row in order.tolist()]
    for name, values in (("score", scores), ("probability", chances)):
        if values is not None:
            for ranked, row in zip(top, np.take_along_axis(values, order, axis=1).tolist(), strict=True):
                for item, value in zip(ranked, row, strict=True):
                    item[name] = value
    return top


def _explanations(model: Model, batch: Batch, outputs: Floats) -> list[dict[str, Any]]:
    if (
        len(batch) > limits.EXPLAINED_ROWS
        or batch.numbers.size + batch.chars.size > limits.WEIGHTS_PAGE_NUMBERS
    ):
        raise TooLarge("too many rows or values to explain at once: send smaller batches")
    return explain(model, batch, outputs.astype(np.intp))


def evaluation(model: Model, parsed: Parsed, position: int, *, rows: bool) -> dict[str, Any]:
    """The fields of an `Evaluation`."""
    metrics = evaluate(model, parsed.batch).model_dump(exclude_none=True)
    by_row = {"rows": evaluate_rows(model, parsed.batch)} if rows else {}
    return {"metrics": metrics, **by_row, "position": position, **body_notes(parsed)}


def evaluate_rows(model: Model, batch: Batch) -> dict[str, Any]:
    """The fields of `EvaluatedRows`."""
    if len(batch) * model.outputs > limits.REPLY_NUMBERS:
        raise TooLarge(f"rows times classes is at most {limits.REPLY_NUMBERS}: send smaller batches")
    batch = model.adapted(batch)
    scores = model.task.fold(model.tempered(batch, model.scores(batch)))
    chosen, tails = model.task.choose(scores), uncertainty.tails(model, batch, scores)
    fields = {"y": chosen if model.regression else _labels(model, chosen)}
    return fields if tails is None else fields | {"tail": tails}


def evaluate(model: Model, batch: Batch) -> Scores:
    """A class that the model has not met is listed too, and counts as missed. Each row counts by its weight."""
    batch = model.counted_rows(batch)
    chunks = model.chunks(batch)
    if batch.weights is not None:
        chunks = [chunk for whole in chunks for chunk in whole.split(WINDOW)]
    scores = (model.task.fold(model.tempered(chunk, model.scores(chunk))) for chunk in chunks)
    return scored(model, zip(chunks, scores, strict=True), batch.weights)


def scored(model: Model, predicted: Iterable[tuple[Batch, Floats]], weights: Floats | None = None) -> Scores:
    """For labelled rows with their tempered scores. With `weights`, a batch has at most `WINDOW` rows."""
    task = copy(model.task)
    task.set_classes(model.task.classes)
    scoreboard, counted = Scoreboard(State(), task, model.plan.rule.probabilities), []
    for chunk, scores in predicted:
        chosen, targets = task.choose(scores), task.targets(chunk)
        scoreboard.grow()
        scores = np.pad(scores, ((0, 0), (0, task.outputs - scores.shape[1])), constant_values=-np.inf)
        scoreboard.count(targets, chosen, scores)
        if weights is not None:
            counted.append(scoreboard.latest_rows()[-len(chunk) :])
    if weights is None or not counted:
        return scoreboard.lifetime(by_class=True)
    weights = weights / weights.max()
    return read.of_rows(np.concatenate(counted), task, by_class=True, weights=weights / weights.mean())
