"""The multiclass perceptron, with one weight vector a class (Duda and Hart 1973).

Each competitor whose net is at least the true class's gets w -= a·x. If there was one, the true class gets
w += a·x. A tie counts as a mistake: otherwise zero weights would tie for ever.
"""

from typing import Literal

from pydantic import Field

from tricklefit.core.jit.compiled import Vector, inline
from tricklefit.core.learners.linear.competitors import best_competitor
from tricklefit.core.learners.linear.params import PerceptronParams
from tricklefit.core.learners.linear.table import (
    OVERFLOW,
    UNCHANGED,
    UPDATED,
    Sample,
    Table,
    add_to_each,
    overflows,
    squared_norm,
)
from tricklefit.core.learners.linear.threshold import ThresholdRule
from tricklefit.core.learners.linear.ties import settle_on, ties_of


class Params(PerceptronParams):
    derived = ("boundary", "lowers_all")

    update: Literal["all", "top"] = Field(
        "all", description="Lower every competitor that wins, or only the best."
    )

    @property
    def lowers_all(self) -> bool:
        return self.update == "all"


@inline
def step(table: Table, sample: Sample, nets: Vector, target: float, weight: float, params: Params) -> int:
    true, rate = int(target), params.learning_rate * weight
    competitor = best_competitor(nets, true)
    if competitor < 0 or nets[competitor] < nets[true]:
        return UNCHANGED
    if overflows(rate, squared_norm(table, sample)):
        return OVERFLOW
    factors, true_net, ties = nets, nets[true], ties_of(params)
    for output in range(len(nets)):
        # A tie for the lead is settled already, but the true class may tie further down.
        settle_on(true_net, table.weights, sample, nets, output, ties)
        lowered = output == competitor or (params.lowers_all and nets[output] >= true_net)
        factors[output] = -rate if lowered else 0.0
    factors[true] = rate
    add_to_each(table, sample, factors)
    return UPDATED


RULE = ThresholdRule(
    name="multiclass_perceptron",
    summary="On a mistake, raises the true class and lowers those that beat it.",
    params=Params,
    steps={"multiclass": step},
    scale=False,
    stops_when_clean=True,
)
