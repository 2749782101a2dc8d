"""The kernels of `effects.py`: a small Bayesian regression for each key, on what the shared learners leave over.

A key keeps sums rather than coefficients, so a better prior improves every key at once. Its coefficients drift as a
random walk, which makes this a Kalman filter in information form.
"""

import math
from typing import NamedTuple

from tricklefit.core.features.scaler import FAR_OUT
from tricklefit.core.jit.compiled import (
    Bytes,
    Indices,
    InputMatrix,
    InputVector,
    Kernel,
    Matrix,
    Vector,
    inline,
)
from tricklefit.core.magnitude import clipped
from tricklefit.core.odds import curvature, sigmoid
from tricklefit.core.panel.keys import NO_KEY
from tricklefit.core.state import mark

# A key's row: these, then its coefficients when the round began, its sums of x·(y - shared score) and of x·y, and a
# triangle of its sums of x·x.
# NOISE is a standard deviation that WITNESSES samples bear out. RUN counts outliers on one side in a row,
# and OUTLIERS those on either side, less half the samples between them.
# TRACE is how much higher its level would be, had it followed its errors faster.
# SIZE is that of its largest recent label, and NOISE_THEN the fleet's noise that its sums are weighed by.
ROUND, NOISE, WITNESSES, RUN, OUTLIERS, TRACE, FROZEN_TRACE, SIZE, NOISE_THEN, FROZEN_SPREAD = range(10)
SCALARS = FROZEN_SPREAD + 1
# The fleet's noise is a variance, and is worth so many witnesses. A level's drift is a share of the noise a sample.
# The last two are this round's sums of errors times traces, and of squared traces.
FLEET_NOISE, FLEET_WITNESSES, DRIFT, TRACE_GAIN, TRACE_SQUARES = range(5)
MEAN, VARIANCE = range(2)
# What is written for each row. OWN is what its key adds to the score, and LEVEL the constant part of that.
OWN, LEVEL, SPREAD, FROZEN_OWN, AHEAD_SPREAD, SHARED_TARGET, SHARED_WEIGHT = range(7)

LARGEST = 1e100
MEAN_ERROR = 0.8
"""The mean absolute error of normal noise, in standard deviations."""
_NOISE_SAMPLES = 300.0
_OUTLIER, _LONGEST_RUN, _MOST_OUTLIERS = 3.5, 3, 5
_SLOPE_DRIFT, _SIZE_KEPT, _NOISE_FALL = 0.02, 0.99, 4.0
# The prior takes about so many samples to find the size of the labels.
_SETTLING = 8


class Fleet(NamedTuple):
    table: Matrix
    marks: Bytes
    prior: Matrix
    facts: Vector
    scratch: Matrix
    """(terms + 4, terms): a Cholesky factor, the row, the coefficients, and two spares."""
    binary: bool


@inline
def _place(first: int, second: int) -> int:
    high, low = max(first, second), min(first, second)
    return high * (high + 1) // 2 + low


@inline
def noise_of(fleet: Fleet, key: int) -> float:
    """Drawn towards the fleet's by ratio, since keys may differ in size by any factor."""
    usual: float = fleet.facts[FLEET_NOISE]
    if key == NO_KEY or fleet.binary or fleet.table[key, WITNESSES] == 0:
        return usual
    count = fleet.table[key, WITNESSES]
    ratio = max(fleet.table[key, NOISE] ** 2 / usual, 1e-12 if count > 8 else 1e-3)
    drawn = (count * math.log(min(ratio, LARGEST)) + min(count, 1.0)) / (count + fleet.facts[FLEET_WITNESSES])
    return min(max(usual * math.exp(drawn), 1e-250), LARGEST**2)


@inline
def _prior_weight(fleet: Fleet, noise: float, term: int) -> float:
    """In samples. A key that is noisier than the fleet is likely larger too, so it is held no tighter."""
    weight: float = min(noise, fleet.facts[FLEET_NOISE]) / fleet.prior[VARIANCE, term]
    return min(max(weight, 1e-9), 1e6)


@inline
def _solve_lower(factor: Matrix, values: Vector) -> float:
    """Returns the squared length of the solution."""
    squares = 0.0
    for first in range(len(values)):
        for second in range(first):
            values[first] -= factor[first, second] * values[second]
        values[first] /= factor[first, first]
        squares += values[first] ** 2
    return squares


@inline
def _solve(fleet: Fleet, key: int, noise: float, alone: bool) -> None:
    """Leaves the key's factor and coefficients in the scratch. `alone`: as if there were no shared learners."""
    factor, terms = fleet.scratch, fleet.scratch.shape[1]
    coefficients, sums = factor[terms + 1], SCALARS + terms
    for first in range(terms):
        prior = _prior_weight(fleet, noise, first)
        coefficients[first] = prior * fleet.prior[MEAN, first]
        coefficients[first] += fleet.table[key, sums + terms * alone + first] if key != NO_KEY else 0.0
        for second in range(first + 1):
            value = fleet.table[key, sums + 2 * terms + _place(first, second)] if key != NO_KEY else 0.0
            for earlier in range(second):
                value -= factor[first, earlier] * factor[second, earlier]
            if first == second:
                factor[first, first] = math.sqrt(max(value, 0.0) + prior)
            else:
                factor[first, second] = value / factor[second, second]
    _solve_lower(factor, coefficients)
    for first in range(terms - 1, -1, -1):
        for second in range(first + 1, terms):
            coefficients[first] -= factor[second, first] * coefficients[second]
        coefficients[first] = clipped(coefficients[first] / factor[first, first], 1e3 * LARGEST)


@inline
def _predict(fleet: Fleet, key: int, numbers: InputVector, noise: float) -> tuple[float, float]:
    """What the key adds to the row's score, and the variance of that as a multiple of the noise."""
    terms, own = fleet.scratch.shape[1], 0.0
    x, coefficients, spare = fleet.scratch[terms], fleet.scratch[terms + 1], fleet.scratch[terms + 2]
    _solve(fleet, key, noise, False)
    for term in range(terms):
        x[term] = spare[term] = clipped(numbers[term - 1], FAR_OUT) if term else 1.0
        own += x[term] * coefficients[term]
    return own, min(_solve_lower(fleet.scratch, spare), 1e12)


@inline
def _alone(fleet: Fleet, key: int, noise: float) -> float:
    """Follows `_predict`: what the key's regression would say if there were no shared learners."""
    terms, total = fleet.scratch.shape[1], 0.0
    solved, sums = fleet.scratch[terms + 2], fleet.scratch[terms + 3]
    for term in range(terms):
        sums[term] = _prior_weight(fleet, noise, term) * fleet.prior[MEAN, term]
        sums[term] += fleet.table[key, SCALARS + 2 * terms + term] if key != NO_KEY else 0.0
    _solve_lower(fleet.scratch, sums)
    for term in range(terms):
        total += sums[term] * solved[term]
    return total


@inline
def _kept(fleet: Fleet, key: int) -> float:
    """The share of the shared score that a key takes. It is less where its labels are below the others' noise."""
    if key == NO_KEY or fleet.binary or fleet.table[key, ROUND] == 0:
        return 1.0
    size: float = fleet.table[key, SIZE] / math.sqrt(fleet.facts[FLEET_NOISE])
    return min(size, 1.0) ** 2


@Kernel
def predict_rows(
    fleet: Fleet, keys: Indices, numbers: InputMatrix, shared: InputVector, out: Matrix, parts: Matrix
) -> None:
    """`parts` gets each term's part in each row's score."""
    terms = fleet.scratch.shape[1]
    for row in range(len(keys)):
        noise = noise_of(fleet, keys[row])
        out[OWN, row], doubt = _predict(fleet, keys[row], numbers[row], noise)
        out[OWN, row] -= (1 - _kept(fleet, keys[row])) * clipped(shared[row], LARGEST)
        out[LEVEL, row], out[SPREAD, row] = fleet.scratch[terms + 1, 0], math.sqrt(noise * (1 + doubt))
        for term in range(parts.shape[1]):
            parts[row, term] = fleet.scratch[terms, term] * fleet.scratch[terms + 1, term]


@Kernel
def guess_rows(fleet: Fleet, keys: Indices, this_round: int, numbers: InputMatrix, guesses: Vector) -> None:
    """Adds what each key would have added when the round began."""
    terms = fleet.scratch.shape[1]
    for row in range(len(keys)):
        key, coefficients = keys[row], fleet.scratch[terms + 1]
        if key != NO_KEY and fleet.table[key, ROUND] == this_round:
            coefficients = fleet.table[key, SCALARS:]
        else:
            _solve(fleet, key, noise_of(fleet, key), False)
        for term in range(terms):
            guesses[row] += coefficients[term] * (clipped(numbers[row, term - 1], FAR_OUT) if term else 1.0)


@inline
def _loosen(own: Vector, spare: Vector, term: int, variance: float) -> None:
    """Lets one coefficient take a random step."""
    terms = len(spare)
    products = own[SCALARS + 3 * terms :]
    for other in range(terms):
        spare[other] = products[_place(term, other)]
    share = 1 / (1 / variance + abs(spare[term]))
    for start in (SCALARS + terms, SCALARS + 2 * terms):
        total = own[start + term]
        for first in range(terms):
            own[start + first] = clipped(own[start + first] - share * spare[first] * total, 1e20 * LARGEST)
    for first in range(terms):
        for second in range(first + 1):
            place = _place(first, second)
            products[place] = clipped(products[place] - share * spare[first] * spare[second], 1e20)


@inline
def _discount(sums: Vector, own: Vector, fleet_noise: float) -> None:
    """Samples from when the shared learners were young and far off count for less once the noise has fallen."""
    own[NOISE_THEN] = own[NOISE_THEN] or fleet_noise
    if own[NOISE_THEN] > _NOISE_FALL * fleet_noise:
        kept = _NOISE_FALL * fleet_noise / own[NOISE_THEN]
        for place in range(len(sums)):
            sums[place] *= kept
        own[WITNESSES], own[NOISE_THEN] = kept * own[WITNESSES], _NOISE_FALL * fleet_noise


@inline
def _follow_noise(fleet: Fleet, own: Vector, error: float, noise: float, doubt: float) -> float:
    """Returns the sample's weight, which is low for an outlier. A run of them is a new level; many, new slopes."""
    limit, side = _OUTLIER * math.sqrt(noise * (1 + doubt)), math.copysign(1.0, error)
    # Where the fleet's keys differ much in their noise, a young key's cannot be judged by it.
    limit *= 1 + (8 / (own[WITNESSES] + fleet.facts[FLEET_WITNESSES])) ** 2
    own[RUN] = (own[RUN] if own[RUN] * side > 0 else 0.0) + side if abs(error) > limit else 0.0
    own[OUTLIERS] = own[OUTLIERS] + 1 if abs(error) > limit else max(own[OUTLIERS] - 0.5, 0.0)
    # An error that the doubt explains says little about the noise.
    witness = 1 / (1 + doubt) ** 2
    own[WITNESSES] = min(
        own[WITNESSES] * (1 - witness / (1.6 * own[WITNESSES] + 4)) + witness, _NOISE_SAMPLES
    )
    size = min(abs(error), limit) / math.sqrt(1 + doubt) / MEAN_ERROR
    own[NOISE] += (size - own[NOISE]) * witness / own[WITNESSES]
    changed = own[OUTLIERS] >= _MOST_OUTLIERS
    if changed or abs(own[RUN]) >= _LONGEST_RUN:
        for term in range(fleet.scratch.shape[1] if changed else 1):
            _loosen(own, fleet.scratch[-1], term, 1e6)
        # The new level explains those of the run.
        own[RUN], own[OUTLIERS] = 0.0, max(own[OUTLIERS] - _LONGEST_RUN, 0.0)
        if changed:
            # Or it is the noise that has grown, as after a long run of zeros. That too is learned anew.
            own[OUTLIERS], own[WITNESSES] = 0.0, min(own[WITNESSES], 1.0)
        return 1.0
    return min(limit / max(abs(error), 1e-300), 1.0) ** 2


@Kernel
def learn_rows(
    fleet: Fleet,
    keys: Indices,
    this_round: int,
    numbers: InputMatrix,
    shared: InputVector,
    targets: InputVector,
    weights: InputVector,
    out: Matrix,
) -> None:
    terms, facts = fleet.scratch.shape[1], fleet.facts
    x, coefficients, spare = fleet.scratch[terms], fleet.scratch[terms + 1], fleet.scratch[terms + 2]
    for row in range(len(keys)):
        key = keys[row]
        noise = noise_of(fleet, key)
        added, doubt = _predict(fleet, key, numbers[row], noise)
        score, kept = clipped(shared[row], LARGEST), _kept(fleet, key)
        base, excess = kept * score, (1 - kept) * score
        error, information = clipped(clipped(targets[row], LARGEST) - base - added, LARGEST), 1.0
        out[OWN, row] = out[FROZEN_OWN, row] = added - excess
        out[SPREAD, row] = out[AHEAD_SPREAD, row] = math.sqrt(noise * (1 + doubt))
        out[LEVEL, row] = coefficients[0]
        # What the shared learners are taught must not depend on what they say, or the two would trade a slope back
        # and forth. Most of a new key's error is its own level, which they must not take for theirs.
        label, trust = clipped(targets[row], LARGEST), min(4 / (1 + doubt), 1.0) * (this_round > _SETTLING)
        # Nor may a far larger key's noise drown what the others have in common.
        trust *= min(4 * math.sqrt(facts[FLEET_NOISE] / noise), 1.0)
        out[SHARED_TARGET, row] = clipped(label - _alone(fleet, key, noise), LARGEST) * trust
        out[SHARED_WEIGHT, row] = min(max(facts[FLEET_NOISE] / noise / (1 + doubt), 1e-6), 10.0)
        if key == NO_KEY:
            continue

        own, frozen = fleet.table[key], 0.0
        mark(fleet.marks, key)
        if own[ROUND] != this_round:
            own[ROUND], own[FROZEN_TRACE], own[FROZEN_SPREAD] = this_round, own[TRACE], out[SPREAD, row]
            for term in range(terms):
                own[SCALARS + term] = coefficients[term]
        for term in range(terms):
            frozen += own[SCALARS + term] * x[term]
        out[FROZEN_OWN, row], out[AHEAD_SPREAD, row] = frozen - excess, own[FROZEN_SPREAD]

        _discount(own[SCALARS + terms :], own, facts[FLEET_NOISE])
        # A key's first label has just shown its size.
        own[SIZE] = max(_SIZE_KEPT * own[SIZE], abs(label))
        error = clipped(error + (kept - _kept(fleet, key)) * score, LARGEST)

        if fleet.binary:
            chance = sigmoid(clipped(base + added, 30.0))
            information = curvature(chance, targets[row] > 0)
            error, weight = ((targets[row] > 0) - chance) / information, weights[row] * information
            ahead = ((targets[row] > 0) - sigmoid(clipped(base + frozen, 30.0))) / information
        else:
            weight = weights[row] * _follow_noise(fleet, own, error, noise, doubt)
            ahead = clipped((error + added - frozen) / math.sqrt(noise), _OUTLIER)
        # Drift is judged by the predictions from the start of the round, so that it never pays to copy the last label.
        telling = information / (1 + doubt * information)
        facts[TRACE_GAIN] += telling * ahead * own[FROZEN_TRACE]
        facts[TRACE_SQUARES] += telling * own[FROZEN_TRACE] ** 2
        # A young key moves fast whatever the drift, so only this share of its step is owed to that.
        held = abs(own[SCALARS + 3 * terms]) + 1e-300
        gain, share = min(weight / (weight + held), 1.0), min(facts[DRIFT] * held**2 / information, 1.0)
        step = clipped(gain * error / math.sqrt(noise), _OUTLIER) / (1 + doubt * information)
        own[TRACE] = clipped((1 - gain) * own[TRACE] + share * step, 1e3)

        for first in range(terms):
            own[SCALARS + terms + first] += weight * x[first] * (added + error)
            own[SCALARS + 2 * terms + first] += weight * x[first] * label
            for second in range(first + 1):
                own[SCALARS + 3 * terms + _place(first, second)] += weight * x[first] * x[second]
        for term in range(terms):
            _loosen(own, spare, term, facts[DRIFT] * (_SLOPE_DRIFT if term else 1.0))


@Kernel
def survey_keys(
    fleet: Fleet, keys: Indices, alone: bool, coefficients: Matrix, settled: Matrix, noises: Vector
) -> None:
    """`settled` is the share of each coefficient that the key's own samples decide."""
    terms = fleet.scratch.shape[1]
    spare = fleet.scratch[terms + 2]
    for place in range(len(keys)):
        noise = noises[place] = noise_of(fleet, keys[place])
        _solve(fleet, keys[place], noise, alone)
        for term in range(terms):
            for other in range(terms):
                spare[other] = other == term
            coefficients[place, term] = fleet.scratch[terms + 1, term]
            variance = min(_solve_lower(fleet.scratch, spare), 1e12)
            settled[place, term] = max(1 - variance * _prior_weight(fleet, noise, term), 0.0)
