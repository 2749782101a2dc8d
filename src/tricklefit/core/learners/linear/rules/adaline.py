"""Adaline, the least-mean-squares rule (Widrow and Hoff 1960).

    w += a·(t - net)·x

A step with a·|x|² > 2 makes the error on that very sample larger, which is how the plain rule diverges.
Such a step uses 1/|x|² in place of a, unless `stabilize` is off.
"""

from pydantic import Field

from tricklefit.core.jit.compiled import Vector, inline
from tricklefit.core.learners.linear.params import (
    LARGEST_PARAM,
    LinearParams,
)
from tricklefit.core.learners.linear.table import (
    CAPPED_STEPS,
    UNCHANGED,
    Sample,
    Table,
    squared_norm,
    try_add,
)
from tricklefit.core.learners.linear.threshold import ThresholdRule

_DIVERGES_ABOVE = 2 + 1e-12
"""Not quite 2, so that rounding cannot shorten a step that is exactly at the limit."""


class Params(LinearParams):
    derived = ("boundary",)

    learning_rate: float = Field(0.01, gt=0, le=LARGEST_PARAM, description="The length of a step.")
    stabilize: bool = Field(True, description="Shorten the steps that would make the rule diverge.")
    normalize: bool = Field(False, description="Divide each step by |x|²; then try a rate of 0.1 to 1.")


@inline
def step(table: Table, sample: Sample, nets: Vector, target: float, weight: float, params: Params) -> int:
    norm, rate = squared_norm(table, sample), params.learning_rate * weight
    error = target - nets[0]
    if norm == 0:
        return UNCHANGED
    if params.normalize:
        rate /= norm
    if params.stabilize and rate * norm > _DIVERGES_ABOVE:
        rate = 1 / norm
        table.counters[CAPPED_STEPS] += 1
    return try_add(table, sample, rate * error, norm)


RULE = ThresholdRule(
    name="adaline",
    summary="Least mean squares: always moves to shrink the squared error.",
    params=Params,
    steps={"regression": step, "binary": step},
    classes=(-1, 1),
    scale=False,
    cheap=True,
)
