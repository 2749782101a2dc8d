"""The rules `linear` and `auto`: which learners a new model blends.

The linear ones differ in what they expect: little signal or much, and a stream that stands still or moves. A model
stores its candidates, so a change here affects only models that are created or reset afterwards.
"""

from dataclasses import dataclass
from typing import Any

from tricklefit.core.features.calendar import dense_width
from tricklefit.core.learners.linear.params import GaussianParams
from tricklefit.core.learners.linear.rules import bayesian_logistic, logistic, rls
from tricklefit.core.learners.mlp import network
from tricklefit.core.learners.protocol import Candidate, Rule, RuleParams
from tricklefit.core.learners.trees import forest
from tricklefit.schema import ModelSpec

# A full covariance costs the square of the width, for each class.
_NARROW, _WIDE = 32, 128
_FULL_NUMBERS, _ASSUMED_CLASSES = 1 << 19, 50
# A row with this many categories or classes costs so much that fewer candidates run.
_MANY_CATEGORIES, _MANY_CLASSES = 12, 100
# A text's n-grams are each small, so their weights have to be large.
_TEXT_FACTOR = 10.0
# Beyond this, the memory holds too few rows for the trees and the network to learn from.
_MOST_INPUTS = 1000


@dataclass
class _Shape:
    inputs: int
    numbers: int
    categories: int
    text: bool
    outputs: int

    @classmethod
    def of(cls, spec: ModelSpec) -> "_Shape":
        kinds = list(spec.feature_types.values())
        return cls(
            inputs=len(kinds) + len(spec.crosses) + 1,
            numbers=dense_width(spec),
            categories=kinds.count("category") + len(spec.crosses),
            text="text" in kinds,
            outputs=len(spec.classes or range(_ASSUMED_CLASSES)) if spec.task == "multiclass" else 1,
        )

    @property
    def costly(self) -> bool:
        return self.text or self.categories >= _MANY_CATEGORIES

    def belief(
        self, *, prior: float, sparse: float, drift: float = 0, bias_drift: float = 0, widest: int = _WIDE
    ) -> dict[str, Any]:
        """The drift is shared out among the inputs, so that a score drifts as fast in a wide model as in a narrow."""
        full = self.numbers <= widest and self.outputs * (self.numbers + 1) ** 2 <= _FULL_NUMBERS
        return {
            "prior_variance": prior,
            "sparse_variance": sparse * (_TEXT_FACTOR if self.text else 1.0),
            "drift": drift / self.inputs,
            "bias_drift": bias_drift,
            "covariance": "full" if full else "diagonal",
        }


def labels_in_runs(spec: ModelSpec) -> bool:
    """Labels that are sent come early and defaults late. Only a blend puts them back in order."""
    return spec.late_labels is not None and spec.late_labels.default is not None


def linear_candidates(spec: ModelSpec) -> dict[str, Candidate]:
    shape = _Shape.of(spec)
    return _for_values(shape) if spec.task == "regression" else _for_classes(shape)


def all_candidates(spec: ModelSpec) -> dict[str, Candidate]:
    shape, chosen = _Shape.of(spec), linear_candidates(spec)
    if shape.text and spec.task != "regression":
        chosen["cautious"] = chosen["cautious"]._replace(replays=True)
    if 0 < shape.numbers + shape.categories <= _MOST_INPUTS:
        for rule in (network.RULE, forest.RULE):
            if len(spec.classes or ()) <= (rule.most_classes or 0):
                chosen[rule.name] = Candidate(rule, rule.params(), replays=True)
        if spec.task == "regression":
            # Trees cannot go beyond the labels that they were grown on, so a trend leaves them behind.
            belief = shape.belief(
                prior=1e-3 / shape.inputs, sparse=1 / shape.inputs, bias_drift=0.02, widest=0
            )
            chosen["tracking"] = Candidate(rls.RULE, rls.Params(outlier_limit=12, **belief), corrects="trees")
    return chosen


def _for_classes(shape: _Shape) -> dict[str, Candidate]:
    def bayesian(**belief: Any) -> Candidate:
        return Candidate(bayesian_logistic.RULE, GaussianParams(**shape.belief(**belief)))

    chosen = {
        "cautious": bayesian(prior=4 / shape.inputs, sparse=1 / shape.inputs),
        "steady": bayesian(prior=30.0, sparse=2.0),
        "slow": bayesian(prior=100.0, sparse=3.0, drift=1e-2, bias_drift=1e-3, widest=_NARROW),
    }
    if shape.text:
        chosen["cautious"] = Candidate(logistic.RULE, logistic.Params(learning_rate=0.3))
        if shape.outputs > 1 and not shape.numbers:
            del chosen["slow"]
    if shape.costly or shape.outputs > _MANY_CLASSES:
        del chosen["steady"]
    return chosen


def _for_values(shape: _Shape) -> dict[str, Candidate]:
    def least_squares(outlier_limit: float, **belief: Any) -> Candidate:
        return Candidate(rls.RULE, rls.Params(outlier_limit=outlier_limit, **shape.belief(**belief)))

    return {
        "cautious": least_squares(12.0, prior=0.7 / shape.inputs, sparse=0.7 / shape.inputs),
        "steady": least_squares(100.0, prior=1e4, sparse=3.0, widest=2 * _WIDE),
        "slow": least_squares(12.0, prior=0.5, sparse=0.5, drift=1e-4, bias_drift=1e-4),
    }


AUTO = Rule(
    name="auto",
    summary="Blends linear learners, a network and boosted trees, by how well each predicts rows to come.",
    params=RuleParams,
    candidates=all_candidates,
    probabilities=True,
)
LINEAR = Rule(
    name="linear",
    summary="The linear learners of `auto` alone: far faster, and its weights can be read.",
    params=RuleParams,
    candidates=linear_candidates,
    probabilities=True,
)
