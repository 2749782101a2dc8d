"""The bipolar perceptron (Rosenblatt 1958).

Targets are -1 and 1. The output is the sign of the net, and undecided at 0. Unless it is the target t:

    w += a·t·x
"""

from tricklefit.core.jit.compiled import Vector, inline
from tricklefit.core.learners.linear.params import PerceptronParams
from tricklefit.core.learners.linear.table import UNCHANGED, Sample, Table, squared_norm, try_add
from tricklefit.core.learners.linear.threshold import ThresholdRule
from tricklefit.core.learners.protocol import UNDECIDED


class Params(PerceptronParams):
    derived = ("boundary",)


@inline
def step(table: Table, sample: Sample, nets: Vector, target: float, weight: float, params: Params) -> int:
    if target * nets[0] > 0:
        return UNCHANGED
    return try_add(table, sample, params.learning_rate * weight * target, squared_norm(table, sample))


RULE = ThresholdRule(
    name="perceptron",
    summary="Moves towards each sample that it gets wrong; targets are -1 and 1.",
    params=Params,
    steps={"binary": step},
    classes=(-1, 1),
    on_boundary=UNDECIDED,
    scale=False,
    cheap=True,
    stops_when_clean=True,
)
