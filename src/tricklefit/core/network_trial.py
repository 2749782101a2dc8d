"""A network that gets the same few rows again and again, watched after each epoch."""

from typing import Any

import numpy as np

from tricklefit.batch import NO_CHARS, Batch
from tricklefit.core import fitting, predicting
from tricklefit.core.model import Model

# When every row is first classified right, the boundary still touches one. So training goes on to this log loss.
_SURE_LOSS = 0.1


def train(
    model: Model, batch: Batch, probes: list[list[float]], max_epochs: int, tolerance: float
) -> dict[str, Any]:
    """The fields of a `TrialResult`. The model learns as it would from `/samples`."""
    numbers = np.array(probes, np.float64).reshape(-1, model.features.width)
    probe_rows = Batch(numbers, np.empty((len(numbers), 0), np.int32), NO_CHARS)
    history: list[dict[str, Any]] = []
    converged = False
    while len(history) < max_epochs and not converged:
        model.learn(batch, scored=False)
        quality, scores = predicting.evaluate(model, batch), model.scores(probe_rows)
        if quality.mae is not None:
            misses, converged = {"mae": quality.mae}, quality.mae <= tolerance
        else:
            misses = {"mistakes": int(fitting.misses(model, batch).sum())}
            converged = not misses["mistakes"] and (quality.log_loss or 0) < _SURE_LOSS
        history.append(
            {
                "epoch": len(history) + 1,
                **misses,
                "scores": scores if model.multiclass else scores.reshape(-1),
            }
            | quality.model_dump(include={"log_loss"}, exclude_none=True)
        )
    classes = {"classes": model.classes} if model.multiclass else {}
    return {"converged": converged, "epochs": len(history), **misses, **classes, "history": history}
