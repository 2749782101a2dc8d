"""The perceptron with 0/1 targets and a threshold.

The output is 1 if the net is above the threshold, else 0. For the target t:

    w += a·(t - output)·x
"""

from typing import Literal

from pydantic import Field

from tricklefit.core.jit.compiled import Vector, inline
from tricklefit.core.learners.linear.params import LARGEST_PARAM, InitialWeights, PerceptronParams
from tricklefit.core.learners.linear.table import UNCHANGED, Sample, Table, squared_norm, try_add
from tricklefit.core.learners.linear.threshold import ThresholdRule
from tricklefit.core.learners.protocol import NEGATIVE


class Params(PerceptronParams):
    derived = ("boundary",)

    learning_rate: float = Field(0.1, gt=0, le=LARGEST_PARAM, description="The length of a step.")
    threshold: float = Field(0.0, description="The net above which the output is 1.")
    init: Literal["zeros", "random"] | InitialWeights = Field(
        "random", description="The initial weights of the number features."
    )

    @property
    def boundary(self) -> float:
        return self.threshold


@inline
def step(table: Table, sample: Sample, nets: Vector, target: float, weight: float, params: Params) -> int:
    if (nets[0] > params.threshold) == (target > 0):
        return UNCHANGED
    # On a mistake, t - output is the bipolar target.
    return try_add(table, sample, params.learning_rate * weight * target, squared_norm(table, sample))


RULE = ThresholdRule(
    name="threshold_perceptron",
    summary="The perceptron with targets 0 and 1, firing above a threshold.",
    params=Params,
    steps={"binary": step},
    on_boundary=NEGATIVE,
    scale=False,
    cheap=True,
    stops_when_clean=True,
)
