"""Recursive least squares, as a Kalman filter whose state is the weights (Plackett 1950; Kalman 1960).

    Σ += drift·I
    v = x·Σx
    w += (t - net)·Σx / (v + 1)
    Σ -= Σx(Σx)ᵀ / (v + 1)

Without drift this is ridge regression with the penalty 1/prior_variance and a free bias. Drift is added rather
than multiplied in by a forgetting factor, so the covariance cannot wind up while the input stands still.
"""

import math

from pydantic import Field

from tricklefit.core import gaussian
from tricklefit.core.compiled import Vector, inline
from tricklefit.core.rule import GaussianParams, Rule
from tricklefit.core.table import OVERFLOW, UPDATED, Sample, Table, check_out

NOISE, NOISE_SAMPLES = range(2)
_NOISE_HORIZON = 200
_SAMPLES_TO_TRUST_NOISE = 10


class Params(GaussianParams):
    prior_variance: float = Field(100.0, gt=0, le=1e8, description="The inverse of the ridge penalty.")
    drift: float = Field(1e-6, ge=0, le=1e4, description="The variance that each weight gains in a step.")
    outlier_limit: float = Field(
        8.0, ge=0, le=1e6, description="An error counts as at most so many standard deviations; 0 for all."
    )

    @property
    def bias_variance(self) -> float:
        return 1e8


@inline
def step(table: Table, sample: Sample, nets: Vector, target: float, weight: float, params: Params) -> int:
    belief, notes = check_out(table, sample, 0, 0), table.notes
    variance = 1 / weight + gaussian.drift_and_measure(belief, sample, params)
    error = target - nets[0]
    if params.outlier_limit and notes[NOISE] and notes[NOISE_SAMPLES] >= _SAMPLES_TO_TRUST_NOISE:
        limit = params.outlier_limit * math.sqrt(notes[NOISE] * variance)
        error = min(max(error, -limit), limit)
    if gaussian.too_large(error, variance):
        return OVERFLOW
    gaussian.observe(table, sample, belief, error / variance, 1 / variance)
    notes[NOISE_SAMPLES] = min(notes[NOISE_SAMPLES] + 1, _NOISE_HORIZON)
    notes[NOISE] += (error * error / variance - notes[NOISE]) / notes[NOISE_SAMPLES]
    return UPDATED


RULE = Rule(
    name="rls",
    summary="Recursive least squares that can follow drift; gives prediction intervals.",
    params=Params,
    steps={"regression": step, "binary": step},
    intervals=True,
)
