"""A Gaussian belief over an output's weights, which `arow` and `rls` both update.

The covariance is full over the dense weights where the table has room for it, and diagonal (plane 1) for the rest.
"""

from tricklefit.core.compiled import InputMatrix, Kernel, Vector, inline, vectorised
from tricklefit.core.encoding import Encoded
from tricklefit.core.rule import GaussianParams
from tricklefit.core.table import Output, Sample, Table, add_scaled, check_in, check_out, dot, sample_at

VARIANCE = 1
_LARGEST_ERROR, _LARGEST_VARIANCE = 1e130, 1e140


@inline
def _drift(belief: Output, bias: int, params: GaussianParams) -> None:
    """Let the weights take a random step. Variances stop at the prior, however long a feature is idle."""
    full = len(belief.covariance)
    for feature in range(len(belief.x)):
        variance = belief.covariance[feature, feature] if feature < full else belief.planes[VARIANCE, feature]
        if variance < params.prior_variance:
            variance += params.drift + (params.bias_drift if feature == bias else 0.0)
        if feature < full:
            belief.covariance[feature, feature] = variance
        else:
            belief.planes[VARIANCE, feature] = variance


@vectorised
def _net_variance(belief: Output) -> float:
    """x·Σx. Leaves Σx in `spare`."""
    full = len(belief.covariance)
    for feature in range(full):
        belief.spare[feature] = dot(belief.covariance[feature], belief.x[:full])
    variances, gain, rest = belief.planes[VARIANCE, full:], belief.spare[full:], belief.x[full:]
    for feature in range(len(rest)):
        gain[feature] = variances[feature] * rest[feature]
    return dot(belief.spare, belief.x)


@inline
def drift_and_measure(belief: Output, sample: Sample, params: GaussianParams) -> float:
    """The variance of the net after this step's drift."""
    if params.drift or params.bias_drift:
        _drift(belief, len(sample.numbers), params)
    variance = 0.0
    for _ in range(2):
        variance = _net_variance(belief)
        if not variance < 0:
            break
        # Rounding has left the covariance indefinite, so it starts afresh.
        for feature in range(len(belief.covariance)):
            for other in range(len(belief.covariance)):
                belief.covariance[feature, other] = params.prior_variance if feature == other else 0.0
    return variance


@inline
def too_large(error: float, variance: float) -> bool:
    return not (abs(error) < _LARGEST_ERROR and variance < _LARGEST_VARIANCE)


@inline
def observe(table: Table, sample: Sample, belief: Output, move: float, precision: float) -> None:
    """After `drift_and_measure`: w += move·Σx and Σ -= precision·Σx(Σx)ᵀ"""
    full, gain = len(belief.covariance), belief.spare
    add_scaled(belief.planes[0], gain, move)
    for feature in range(full):
        row, own = belief.covariance[feature], gain[feature]
        for other in range(full):
            # Grouped so that rounding keeps the matrix symmetric.
            row[other] -= precision * (own * gain[other])
    variances, rest = belief.planes[VARIANCE, full:], gain[full:]
    for feature in range(len(rest)):
        variances[feature] = abs(variances[feature] - precision * rest[feature] * rest[feature])
    check_in(table, sample, belief)


@Kernel
def net_variances(table: Table, numbers: InputMatrix, sparse: Encoded, out: Vector) -> None:
    for row in range(len(numbers)):
        out[row] = max(_net_variance(check_out(table, sample_at(numbers, sparse, row), 0, 0)), 0.0)
