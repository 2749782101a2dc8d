"""Epochs over one set of samples, in steps short enough to pause between."""

from collections.abc import Generator
from typing import Any

import numpy as np

from tricklefit import limits
from tricklefit.batch import Batch
from tricklefit.core import table as layout
from tricklefit.core.entries import Fit
from tricklefit.core.model import Model
from tricklefit.core.weights import dense_weights

_ROWS_A_STEP = 2048


def fit(model: Model, job: Fit) -> Generator[None, None, dict[str, Any]]:
    """Yields between steps, and returns the fields of a `FitResult`."""
    batch = job.batch
    trace: list[dict[str, Any]] = []
    traced_steps = _traced_steps(model, batch) if job.trace else 0
    epoch, skipped, converged = 0, 0, False
    while epoch < job.max_epochs and not converged:
        epoch += 1
        updates, skipped_before = model.total(layout.UPDATES), skipped
        before = None if model.plan.rule.stops_when_clean else _all_weights(model)
        for part in batch.split(_ROWS_A_STEP):
            if len(trace) < traced_steps:
                for row in part.split(1):
                    skipped += _traced_step(model, row, epoch, trace, traced_steps)
            else:
                skipped += model.learn(part, scored=False)
            yield
        if before is None:
            converged = model.total(layout.UPDATES) == updates
        else:
            after = _all_weights(model)
            converged = len(after) == len(before) and np.abs(after - before).max(initial=0) <= job.tolerance
        converged = bool(converged) and skipped == skipped_before
    result = {"status": "done", "converged": converged, "epochs": epoch, "skipped_steps": skipped}
    if model.multiclass:
        result["classes"] = model.classes
    if job.trace:
        result |= {"trace": trace, "trace_truncated": len(trace) < epoch * len(batch)}
    return result


def _all_weights(model: Model) -> np.ndarray:
    features = np.arange(len(model.vocabulary))
    sparse = [learner.sparse_weights(features)[2] for learner in model.learners if len(features)]
    return np.concatenate([*(part.reshape(-1) for part in dense_weights(model)), *sparse])


def _traced_steps(model: Model, batch: Batch) -> int:
    numbers_a_step = (batch.numbers.shape[1] + 2) * (model.outputs + len(batch.labels) + 1)
    return min(limits.TRACE_STEPS, limits.TRACE_NUMBERS // numbers_a_step)


def _traced_step(model: Model, row: Batch, epoch: int, trace: list[dict[str, Any]], most: int) -> int:
    assert row.targets is not None
    if len(trace) >= most:
        return model.learn(row, scored=False)
    scores = np.full((1, model.outputs), model.offset)
    for learner, factor in model.serving():
        learner.add_scores(*model.features(row), factor, scores)
    scores = np.nan_to_num(scores)
    chosen = float(model.choose(scores)[0])
    undecided = 0 if model.classes == [-1, 1] else None
    output = chosen if model.regression else [*model.classes, undecided][int(chosen)]
    target = float(row.targets[0])
    skipped = model.learn(row, scored=False)

    weights, bias = (part.tolist() for part in dense_weights(model))
    # A class that joins with this sample had zero weights.
    nets = scores[0].tolist() + [0.0] * (model.outputs - scores.size)
    trace.append(
        {
            "epoch": epoch,
            "x": [None if np.isnan(value) else value for value in row.numbers[0].tolist()],
            "target": target if model.regression else (row.labels or model.classes)[int(target)],
            "net": nets if model.multiclass else nets[0],
            "output": output,
            "weights": weights if model.multiclass else weights[0],
            "bias": bias if model.multiclass else bias[0],
        }
    )
    return skipped
