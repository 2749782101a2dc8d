"""Epochs over one set of samples, in steps short enough to pause between."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tricklefit import limits
from tricklefit.batch import Batch, Floats
from tricklefit.core.learners.linear import table as layout
from tricklefit.core.learners.linear.learner import LinearLearner
from tricklefit.core.model import Model
from tricklefit.core.persistence.entries import Fit
from tricklefit.core.weights import by_class, dense_reply, dense_weights

Slices = Callable[[Batch], Iterable[Batch]]
Steps = Generator[None, None, dict[str, Any]]


def fit(model: Model, job: Fit, slices: Slices = lambda batch: [batch]) -> Steps:
    """Yields after each of an epoch's `slices`, and returns the fields of a `FitResult`."""
    job = replace(job, batch=model.adapted(job.batch))
    if model.ensemble and (model.ensemble.remembers or model.panel):
        result = yield from _fit_from_memory(model, slices(job.batch))
    else:
        result = yield from _fit_in_epochs(model, job, slices)
    # With `time` or `per`, a row that was learned is not predicted as a new one would be.
    return result if model.panel else result | (yield from _misses(model, slices(job.batch)))


def _fit_in_epochs(model: Model, job: Fit, slices: Slices) -> Steps:
    batch = job.batch
    trace: list[dict[str, Any]] = []
    traced_steps = _traced_steps(model, batch) if job.trace else 0
    settled = _no_updates(model) if model.plan.rule.stops_when_clean else _no_movement(model, job.tolerance)
    epoch, skipped, converged = 0, 0, False
    while epoch < job.max_epochs and not converged:
        epoch, skipped_before = epoch + 1, skipped
        for part in slices(batch):
            if len(trace) < traced_steps:
                for row in part.split(1):
                    skipped += _traced_step(model, row, epoch, trace, traced_steps)
            else:
                skipped += model.learn(part, scored=False, again=epoch > 1)
            yield
        converged = settled() and skipped == skipped_before
    result = _result(model, converged, epoch, skipped)
    if job.trace:
        result |= {"trace": trace, "trace_truncated": len(trace) < epoch * len(batch)}
    return result


def _fit_from_memory(model: Model, parts: Iterable[Batch]) -> Steps:
    """Such a model keeps its rows or labels. A second epoch would judge it on rows that it has seen."""
    skipped = 0
    for part in parts:
        skipped += model.learn(part, scored=False)
        yield
    model.trainer.end_round(last=True)
    return _result(model, True, 1, skipped)


def _misses(model: Model, parts: Iterable[Batch]) -> Steps:
    """How the fitted model does on its rows. Weights can settle and still get them wrong, as Adaline's do on XOR."""
    total, rows = 0.0, 0
    for part in parts:
        for chunk in model.chunks(model.counted_rows(part)):
            total, rows = total + sum(misses(model, chunk).tolist()), rows + len(chunk)
        yield
    return {"mae": _finite(total / max(rows, 1))} if model.regression else {"mistakes": int(total)}


def misses(model: Model, batch: Batch) -> Floats:
    """For each row the size of its error or, with classes, 1 if it gets a wrong one."""
    assert batch.targets is not None
    with np.errstate(all="ignore"):
        scores = model.tempered(batch, np.nan_to_num(model.unchecked_scores(batch)[0]))
        chosen = model.task.choose(model.task.fold(scores))
        if model.regression:
            return np.abs(batch.targets - chosen)
    task = model.task
    numbers = [task.class_numbers.get(task.key_of(label), np.nan) for label in batch.labels or model.classes]
    return np.asarray(chosen != np.array(numbers)[batch.targets.astype(np.intp)], np.float64)


def _finite(value: float) -> float:
    return float(np.nan_to_num(value))


def _result(model: Model, converged: bool, epochs: int, skipped: int) -> dict[str, Any]:
    result = {"status": "done", "converged": converged, "epochs": epochs, "skipped_steps": skipped}
    return result | ({"classes": model.classes} if model.multiclass else {})


def to_the_end(steps: Steps) -> dict[str, Any]:
    """Takes all the steps of a fit without a pause, and returns its result."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return dict(end.value)


def fit_at_once(model: Model, job: Fit) -> dict[str, Any]:
    return to_the_end(fit(model, job))


def _no_updates(model: Model) -> Callable[[], bool]:
    """A test of whether the model has stayed the same since the last test."""
    updates = model.total(layout.UPDATES)

    def settled() -> bool:
        nonlocal updates
        before, updates = updates, model.total(layout.UPDATES)
        return updates == before

    return settled


def _no_movement(model: Model, tolerance: float) -> Callable[[], bool]:
    weights = _all_weights(model)

    def settled() -> bool:
        nonlocal weights
        before, weights = weights, _all_weights(model)
        return len(weights) == len(before) and bool(np.abs(weights - before).max(initial=0) <= tolerance)

    return settled


def _all_weights(model: Model) -> np.ndarray:
    features = np.arange(len(model.features.vocabulary))
    sparse = [
        learner.sparse_weights(features)[2]
        for learner in model.learners
        if isinstance(learner, LinearLearner)
    ]
    return np.concatenate([*dense_weights(model), *sparse], axis=None)


def _traced_steps(model: Model, batch: Batch) -> int:
    numbers_a_step = (model.features.width + 2) * (model.outputs + len(batch.labels) + 1)
    return min(limits.TRACE_STEPS, limits.TRACE_NUMBERS // numbers_a_step)


def _traced_step(model: Model, row: Batch, epoch: int, trace: list[dict[str, Any]], most: int) -> int:
    assert row.targets is not None
    if len(trace) >= most:
        return model.learn(row, scored=False)
    scores = np.nan_to_num(model.unchecked_scores(row)[0])
    chosen = float(model.task.choose(model.task.fold(scores.copy()))[0])
    undecided = 0 if model.classes == [-1, 1] else None
    output = chosen if model.regression else [*model.task.classes, undecided][int(chosen)]
    target, capped_steps = float(row.targets[0]), model.total(layout.CAPPED_STEPS)
    capped_rate = _capped_rate(model, row)
    skipped = model.learn(row, scored=False)

    # A class that joins with this sample had zero weights.
    nets = np.append(scores, np.zeros(model.outputs - scores.size))
    step = {
        "epoch": epoch,
        "x": [None if np.isnan(value) else value for value in row.numbers[0].tolist()],
        "target": target if model.regression else (row.labels or model.classes)[int(target)],
        "net": by_class(model, nets),
        "output": output,
        **dense_reply(model),
    }
    if (error := _error(model, target, float(nets[0]), chosen)) is not None:
        step["error"] = _finite(error)
    if model.total(layout.CAPPED_STEPS) > capped_steps:
        step["rate"] = capped_rate()
    trace.append(step)
    return skipped


def _error(model: Model, target: float, net: float, chosen: float) -> float | None:
    """For the rules whose formula has one. A binary `target` is 0 or 1."""
    if model.regression:
        return target - net
    by_rule = {
        "adaline": 2 * target - 1 - net,
        "rls": 2 * target - 1 - net,
        "threshold_perceptron": target - chosen,
    }
    return by_rule.get(model.spec.rule)


def _capped_rate(model: Model, row: Batch) -> Callable[[], float]:
    """Adaline's 1/|x|², to be asked for after the step."""
    scaler, numbers = model.features.scaler, model.features.transform(row).numbers
    scaled = np.count_nonzero(scaler.inverse_scales) if scaler else 0

    def rate() -> float:
        # The value that gives a feature its first scale is one such scale from the centre.
        firsts = np.count_nonzero(scaler.inverse_scales) - scaled if scaler else 0
        with np.errstate(all="ignore"):
            return _finite(1 / (np.nansum(numbers**2) + firsts + model.spec.params["learn_bias"]))

    return rate
