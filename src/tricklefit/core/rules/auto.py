"""Runs a few learners on the same stream and serves a blend that favours the lowest recent loss."""

from tricklefit.core.rule import BaseParams, Params, Rule
from tricklefit.core.rules import arow, logistic, rls
from tricklefit.schema import ModelSpec


def candidates(spec: ModelSpec) -> dict[str, tuple[Rule, Params]]:
    has_text = "text" in spec.feature_types.values()
    # Late labels come in runs (the clicks, then the defaults). A quick learner would win by following the
    # runs, which says nothing about the next prediction.
    steady = spec.late_labels is not None
    if spec.task == "regression":
        chosen: dict[str, tuple[Rule, Params]] = {
            "steady": (rls.RULE, rls.Params(drift=0)),
            "slow": (rls.RULE, rls.Params(drift=1e-5, prior_variance=1)),
        }
        if not steady:
            chosen["quick"] = (rls.RULE, rls.Params(drift=1e-3, bias_drift=0.1, prior_variance=1))
            chosen["level"] = (rls.RULE, rls.Params(drift=1e-3, bias_drift=100, prior_variance=1))
        return chosen
    if has_text:
        return {"steady": (arow.RULE, arow.Params())}
    chosen = {"steady": (arow.RULE, arow.Params()), "gradient": (logistic.RULE, logistic.Params())}
    if not steady:
        chosen["slow"] = (arow.RULE, arow.Params(drift=1e-3))
        chosen["quick"] = (arow.RULE, arow.Params(drift=0.1, bias_drift=1))
    return chosen


RULE = Rule(
    name="auto",
    summary="Runs a few learners side by side and serves those that did best lately.",
    params=BaseParams,
    candidates=candidates,
    probabilities=True,
    intervals=True,
)
