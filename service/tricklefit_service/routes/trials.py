"""A small fit on a model that lasts for one request, so that a caller who vanishes leaves nothing behind."""

import json
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from tricklefit import limits
from tricklefit.batch import Batch
from tricklefit.core import fitting, network_trial
from tricklefit.core.model import Model
from tricklefit.core.persistence.entries import Fit
from tricklefit.core.weights import dense_reply
from tricklefit.errors import Invalid, TooLarge
from tricklefit.ingest.bodies import read_rows
from tricklefit.media import JSON
from tricklefit.replies import TrialResult
from tricklefit.schema import LabelledOptions, ModelSpec, Trial, TrialOptions
from tricklefit_service.http.messages import Reply
from tricklefit_service.routing import TheService, needs, new_router

router = new_router("learning")
# Any key may ask for a trial, so these keep one under a second and its reply under a few MiB.
_NETWORK_EPOCHS, _PROBE_SCORES = 200, 250_000


class ProbedTrial(Trial):
    probes: list[list[float]] = Field(
        [], description="`mlp`: rows to score after each epoch, such as a grid that shows the boundary."
    )


@router.post("/v1/fit", response_model=TrialResult, openapi_extra=needs("predict"))
async def try_fit(
    service: TheService, trial: ProbedTrial, options: Annotated[TrialOptions, Query()]
) -> Reply:
    """Run epochs over a small set of numbers, and store nothing. For `mlp` and the linear rules."""
    _check_spec(trial.model)
    return await service.lanes.light.run(_run, trial, options)


def _check_spec(spec: ModelSpec) -> None:
    types = spec.feature_types
    if set(types.values()) != {"number"}:
        raise Invalid("a fit without a model takes number features only").at(field="model.features")
    _check_size(len(types), limits.TRIAL_FEATURES, "features")
    _check_size(len(spec.classes or []), limits.TRIAL_CLASSES, "classes")


def _check_samples(batch: Batch, options: TrialOptions) -> None:
    if not len(batch):
        raise Invalid("a fit needs at least one sample", code="no_samples")
    _check_size(len(batch.labels), limits.TRIAL_CLASSES, "classes")
    _check_size(len(batch) * options.max_epochs, limits.TRIAL_STEPS, "steps (rows times max_epochs)")


def _check_size(count: int, most: int, what: str) -> None:
    if count > most:
        raise TooLarge(f"a fit without a model takes at most {most} {what}; create a model for more")


def _run(trial: ProbedTrial, options: TrialOptions) -> Reply:
    model = Model(trial.model)
    batch = read_rows(json.dumps(trial.samples).encode(), JSON, model.plan.columns, LabelledOptions()).batch
    _check_samples(batch, options)
    if model.spec.rule == "mlp" and not model.panel:
        return Reply(_train_network(model, batch, trial.probes, options))
    if trial.probes:
        raise Invalid("only the rule mlp takes probes; the weights describe the others").at(field="probes")
    job = Fit(batch, options.max_epochs, options.tolerance, options.trace)
    initial, outcome = dense_reply(model), fitting.fit_at_once(model, job)
    del outcome["status"]
    return Reply(outcome | {"initial": initial, "final": dense_reply(model)})


def _train_network(
    model: Model, batch: Batch, probes: list[list[float]], options: TrialOptions
) -> dict[str, Any]:
    if options.trace:
        raise Invalid("a network has no trace of weights; read its history").at(field="trace")
    if any(len(probe) != model.features.width for probe in probes):
        raise Invalid(f"each probe is a row of {model.features.width} numbers").at(field="probes")
    _check_size(options.max_epochs, _NETWORK_EPOCHS, "epochs of a network")
    scores = len(probes) * max(model.outputs, len(batch.labels)) * options.max_epochs
    _check_size(scores, _PROBE_SCORES, "scores (probes times classes times max_epochs)")
    return network_trial.train(model, batch, probes, options.max_epochs, options.tolerance)
