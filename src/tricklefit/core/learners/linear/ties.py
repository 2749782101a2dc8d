"""Ties as exact arithmetic has them.

By hand 0.1 + 0.1 + 0.1 is on a threshold of 0.3, and in floats it is above. So a net that only rounding keeps
from the threshold, or from another class's net, is set to it before anything is decided.
"""

import math
from typing import Any, NamedTuple

from tricklefit.core.jit.compiled import Vector, inline
from tricklefit.core.jit.simd import sum_of_squares
from tricklefit.core.learners.linear.table import Sample, Weights

# As a share of a net's terms: room for the rounding of many thousand updates, yet far below any real margin.
_ROUNDING = 1e-12
# A gap above this share of the learning rate is no tie, which spares nearly every sample the sum of its terms.
_NEAR = 1e-6


class Ties(NamedTuple):
    boundary: float
    near: float
    learning_rate: float
    learn_bias: float


@inline
def ties_of(params: Any) -> Ties:
    return Ties(params.boundary, _NEAR * params.learning_rate, params.learning_rate, params.learn_bias)


@inline
def no_ties(params: Any) -> Ties:
    """For the other rules. Nothing is near, so the compiler drops the search."""
    return Ties(0.0, 0.0, 0.0, 0.0)


@inline
def _rounding(weights: Weights, sample: Sample, output: int, ties: Ties) -> float:
    """The most that rounding may have moved a net. A step's size counts, since steps that cancel leave a trace."""
    dense, numbers = weights.dense[output, 0], sample.numbers
    step = ties.learning_rate * sum_of_squares(sample.values, sum_of_squares(numbers, ties.learn_bias))
    terms: float = step + abs(dense[len(numbers)])
    for feature in range(len(numbers)):
        if numbers[feature] == numbers[feature]:
            terms += abs(dense[feature] * numbers[feature])
    return _ROUNDING * terms


@inline
def settle_on(value: float, weights: Weights, sample: Sample, nets: Vector, output: int, ties: Ties) -> None:
    """Sets an output's net to the value if only rounding parts them."""
    gap = abs(nets[output] - value)
    if gap < ties.near and gap and gap <= _rounding(weights, sample, output, ties):
        nets[output] = value


@inline
def settle(weights: Weights, sample: Sample, nets: Vector, multiclass: bool, ties: Ties) -> None:
    """Settles the ties that decide a prediction."""
    if not multiclass:
        settle_on(ties.boundary, weights, sample, nets, 0, ties)
    elif ties.near:
        highest = second = -math.inf
        for output in range(len(nets)):
            # Not `min` and `max`, whose care for NaN takes longer than all the rest.
            net = nets[output]
            lower = net if net < highest else highest
            highest, second = net if net > highest else highest, lower if lower > second else second
        if highest - second < ties.near:
            for output in range(len(nets)):
                settle_on(highest, weights, sample, nets, output, ties)
