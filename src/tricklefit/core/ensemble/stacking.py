"""Stacking (Wolpert 1992; Breiman 1996): one non-negative factor on each learner's scores, fitted as labels come.

    score = centre + offset + Σ factor·(learner's score - its score on no evidence)

The factors are fitted to the scores that the learners gave as they were when the round began, so a learner gains
nothing from copying the last few labels. For values they add up to 1. For classes they are free, which calibrates
the probabilities, and the centre is the log-odds of each class in the long run.

Past losses are kept as a fading quadratic in the factors, whose minimum is found every few samples.
"""

import math
from typing import NamedTuple

from tricklefit.core import magnitude
from tricklefit.core.jit.compiled import Cube, InputVector, Kernel, Matrix, Vector, inline
from tricklefit.core.odds import sigmoid
from tricklefit.core.tasks import BINARY, MULTICLASS, REGRESSION

# `facts` starts with the usual size of the errors. AGE counts the samples since the last drift, and KNOWN the
# outputs. INFORMATION sums p(1 - p) since the last solve: it is small where the labels are nearly all the same.
SAMPLES, AGE, KNOWN, FROZEN_KNOWN, INFORMATION = range(magnitude.FIELDS, magnitude.FIELDS + 5)
# The rows of `factors`, whose last column is the offset. SERVED is FITTED without its negligible factors.
FITTED, SERVED, FROZEN, SLOPES = range(4)
# The rows of `losses`: a running mean, and the sum in this round.
RECENT, IN_ROUND = range(2)
# The columns of `classes`. COUNT is the class's fading count, and CENTRE the log-odds that follow from it. ZERO is the
# score that learners give the class on no evidence.
COUNT, CENTRE, ZERO = range(3)

LARGEST_ERROR = 1e140
_LARGEST_SCORE, LARGEST_FACTOR = 30.0, 20.0
_SMALLEST_FACTOR = 0.005
_SOLVE_EVERY = 16
_REPORTED_SAMPLES = 1000
# Errors beyond this many usual ones count less than their square; a learner's beyond the second cancel nothing.
_HEAVY_TAIL, _WILD = 6.0, 10.0
LONG_RUN = 200_000
NEW_CLASS_ODDS = math.log(100)
"""A class that has appeared at all is likely to come again, so it starts at most this far below the usual ones."""
# The fit looks back over this many samples, or over half of a young model's life: longer is steadier, but slower
# to notice that another learner has become the best. Rare events need more, until they hold this much information.
_SPAN, _SPANS_A_LIFE, _INFORMATION_A_SPAN = 4000, 2.0, 400.0
_PRIOR_SAMPLES = 8.0
# The first errors are those of learners that know nothing yet, and are soon forgotten.
_FIRST_SAMPLES = 12


class Fit(NamedTuple):
    factors: Matrix
    curvature: Matrix
    facts: Vector
    losses: Matrix
    classes: Matrix
    """A row for each output; binary has a second, for its COUNT."""
    scratch: Matrix
    """(3, learners + outputs + 1)"""


@inline
def _bounded(value: float, limit: float) -> float:
    """NaN gives the lower bound."""
    return min(value, limit) if value > -limit else -limit


@inline
def _mix(factors: Vector, classes: Matrix, scores: Cube, row: int, known: int, out: Vector) -> None:
    summed = 0.0
    for learner in range(len(scores)):
        summed += factors[learner]
    for output in range(len(out)):
        own = classes[output]
        total = factors[-1] + own[CENTRE] - summed * own[ZERO]
        for learner in range(len(scores)):
            if factors[learner]:
                total += factors[learner] * scores[learner, row, output]
        out[output] = total if output < known else -math.inf


@inline
def _note_loss(fit: Fit, learner: int, loss: float) -> None:
    fit.losses[RECENT, learner] += (loss - fit.losses[RECENT, learner]) / min(
        fit.facts[SAMPLES], _REPORTED_SAMPLES
    )
    fit.losses[IN_ROUND, learner] += loss


@inline
def _add_curvature(fit: Fit, direction: Vector, amount: float) -> None:
    for first in range(len(fit.curvature)):
        for second in range(len(fit.curvature)):
            fit.curvature[first, second] += amount * direction[first] * direction[second]


@inline
def _observe_value(fit: Fit, scores: Cube, row: int, target: float, weight: float) -> None:
    """Adds the products of the learners' errors, in units of the usual error."""
    errors, learners, blended = fit.scratch[0], len(scores), 0.0
    for learner in range(learners):
        errors[learner] = _bounded(target - scores[learner, row, 0], LARGEST_ERROR)
        blended += fit.factors[SERVED, learner] * errors[learner]
        _note_loss(fit, learner, abs(errors[learner]))
    magnitude.follow(fit.facts, abs(blended))
    unit = max(fit.facts[magnitude.SIZE], abs(blended) / _HEAVY_TAIL, 1e-300)
    for learner in range(learners):
        errors[learner] /= unit
        if abs(errors[learner]) > _WILD:
            errors[learner] = 0.0
            fit.curvature[learner, learner] += weight * _WILD**2
    errors[learners] = 1.0  # Values have no offset, so its place counts the samples.
    _add_curvature(fit, errors, weight)


@inline
def _observe_class(fit: Fit, scores: Cube, row: int, true: int, known: int, weight: float) -> None:
    """Adds the log loss, expanded about the present factors.

    `known` is the number of classes, or 0 for binary, which is a softmax over 0 and the score.
    """
    learners, binary, factors = len(scores), known == 0, fit.factors[FITTED]
    chances, direction, mean = fit.scratch[0, : known + 2 * binary], fit.scratch[1], fit.scratch[2]
    highest, total = -math.inf, 0.0
    for output in range(len(chances)):
        _direction(fit, scores, row, output, binary, direction)
        chances[output] = fit.classes[output - binary, CENTRE] * (output >= binary)
        for place in range(learners + 1):
            chances[output] += factors[place] * direction[place]
        highest = max(highest, chances[output])
    for output in range(len(chances)):
        chances[output] = math.exp(chances[output] - highest)
        total += chances[output]
    for place in range(learners + 1):
        mean[place] = 0.0
    for output in range(len(chances)):
        _direction(fit, scores, row, output, binary, direction)
        for place in range(learners + 1):
            mean[place] += chances[output] / total * direction[place]
    for output in range(len(chances)):
        chance = chances[output] / total
        # A sure and wrong score has next to no curvature, so its step would be far too long without this term.
        curvature = chance + (output == true) * (1 - chance) ** 4 / 16
        if curvature > 1e-4:
            _direction(fit, scores, row, output, binary, direction)
            along = 0.0
            for place in range(learners + 1):
                direction[place] -= mean[place]
                along += direction[place] * factors[place]
            _add_curvature(fit, direction, weight * curvature)
            for place in range(learners + 1):
                fit.factors[SLOPES, place] += (
                    weight * (curvature * along + (output == true)) * direction[place]
                )
    information = weight * (1 - 1 / total) / total
    fit.facts[INFORMATION] += information
    for learner in range(learners):
        own = scores[learner, row]
        if binary:
            miss = sigmoid(_bounded(own[0], _LARGEST_SCORE) * (1 - 2 * true))
        else:
            others = 0.0
            for output in range(known):
                gap = _bounded(own[output] - own[true], _LARGEST_SCORE)
                others += math.exp(gap) if gap > -12 else 0.0
            miss = 1 - 1 / max(others, 1.0)
        _note_loss(fit, learner, miss * miss)


@inline
def _direction(fit: Fit, scores: Cube, row: int, output: int, binary: bool, direction: Vector) -> None:
    """How a class's score changes with each factor, and with the offset."""
    scored = output >= binary
    for learner in range(len(scores)):
        gap = scores[learner, row, output - binary] - fit.classes[output - binary, ZERO] if scored else 0.0
        direction[learner] = _bounded(gap, _LARGEST_SCORE * (3 - 2 * binary))
    direction[len(scores)] = 1.0 * (binary and scored)


@inline
def _solve_for_values(factors: Vector, curvature: Matrix) -> None:
    """Moves share from one learner to another at a time, which keeps the sum.

    The prior pulls towards equal shares, as hard as a few of the blend's own errors. So an exact learner gets all.
    """
    learners, squared_errors = len(factors) - 1, 0.0
    for first in range(learners):
        for second in range(learners):
            squared_errors += factors[first] * curvature[first, second] * factors[second]
    prior = _PRIOR_SAMPLES * min(max(squared_errors / max(curvature[-1, -1], 1.0), 1e-6), 1.0)
    for first in range(learners):
        for second in range(first):
            slope = prior * (factors[first] - factors[second])
            for other in range(learners):
                slope += (curvature[first, other] - curvature[second, other]) * factors[other]
            bend = abs(curvature[first, first] + curvature[second, second] - 2 * curvature[first, second])
            move = min(max(-slope / (bend + 2 * prior), -factors[first]), factors[second])
            factors[first], factors[second] = factors[first] + move, factors[second] - move


@inline
def _solve_for_classes(factors: Vector, curvature: Matrix, slopes: Vector, prior: float) -> None:
    """One factor at a time. The prior pulls towards equal factors and no offset."""
    learners = len(factors) - 1
    for place in range(learners + 1):
        slope = slopes[place] + prior * ((place < learners) / learners - factors[place])
        for other in range(learners + 1):
            slope -= curvature[place, other] * factors[other]
        moved = _bounded(
            factors[place] + _bounded(slope / (curvature[place, place] + prior), 0.1), LARGEST_FACTOR
        )
        factors[place] = max(moved, 0.0) if place < learners else moved


@inline
def _refit(fit: Fit, task: int, rows: int) -> None:
    factors, facts = fit.factors, fit.facts
    # Rare events tell little, so it takes more samples to weigh the learners.
    fading = (
        1 / _SPAN if task == REGRESSION else min(1 / _SPAN, facts[INFORMATION] / rows / _INFORMATION_A_SPAN)
    )
    kept = (1 - max(fading, 1 / LONG_RUN, _SPANS_A_LIFE / (facts[AGE] + 5 * _SPANS_A_LIFE))) ** rows
    kept = 0.5 if facts[SAMPLES] < _FIRST_SAMPLES else kept
    facts[INFORMATION] = 0.0
    for _ in range(8):
        if task == REGRESSION:
            _solve_for_values(factors[FITTED], fit.curvature)
        else:
            _solve_for_classes(factors[FITTED], fit.curvature, factors[SLOPES], _PRIOR_SAMPLES)
    total = 0.0
    for first in range(len(fit.curvature)):
        for second in range(len(fit.curvature)):
            fit.curvature[first, second] *= kept
        factors[SLOPES, first] *= kept
    for first in range(len(fit.curvature)):
        # Errors count only up to a limit, so the fit may leave a small share to a learner whose every error is huge.
        wild = task == REGRESSION and fit.curvature[first, first] > _WILD**2 / 2 * fit.curvature[-1, -1]
        factor = factors[FITTED, first] * (not wild)
        factors[SERVED, first] = (
            factor if factor > _SMALLEST_FACTOR or first + 1 == len(fit.curvature) else 0.0
        )
        total += factors[SERVED, first] * (first + 1 < len(fit.curvature))
    for learner in range(len(fit.curvature) - 1 if task == REGRESSION else 0):
        factors[SERVED, learner] = factors[SERVED, learner] / total if total else 1 / (len(fit.curvature) - 1)


@inline
def _admit_class(classes: Matrix, new: int) -> None:
    """Learners start a class as if it were a usual one, so the blend makes it rare."""
    usual = 0.0
    for number in range(new):
        usual = max(usual, classes[number, CENTRE])
    classes[new, ZERO], classes[new, CENTRE] = usual, max(usual - NEW_CLASS_ODDS, min(usual, math.log(3)))


@Kernel
def mix_rows(factors: Vector, classes: Matrix, scores: Cube, known: int, out: Matrix) -> None:
    for row in range(len(out)):
        _mix(factors, classes, scores, row, known, out[row, :known])


@Kernel
def blend_rows(
    fit: Fit,
    scores: Cube,
    frozen_scores: Cube,
    targets: InputVector,
    weights: InputVector,
    task: int,
    served: Matrix,
    ahead: Matrix,
) -> None:
    """Writes what each row was served just before its label, and at the start of the round. Then learns from it."""
    facts, frozen_known = fit.facts, int(fit.facts[FROZEN_KNOWN])
    for row in range(len(targets)):
        target, weight = targets[row], weights[row]
        true = int(target) if task == MULTICLASS else int(target > 0)
        _mix(fit.factors[SERVED], fit.classes, scores, row, int(facts[KNOWN]), served[row])
        _mix(fit.factors[FROZEN], fit.classes, frozen_scores, row, frozen_known, ahead[row])
        facts[SAMPLES] += 1
        facts[AGE] += 1
        if task == REGRESSION:
            fit.classes[0, COUNT] += weight
            _observe_value(fit, frozen_scores, row, target, weight)
        else:
            fit.classes[true, COUNT] += weight
            if task == BINARY or true < frozen_known:
                _observe_class(fit, frozen_scores, row, true, frozen_known * (task == MULTICLASS), weight)
        if task == MULTICLASS and true >= facts[KNOWN]:
            _admit_class(fit.classes, true)
            facts[KNOWN] = true + 1
        if facts[SAMPLES] <= 4 * _SOLVE_EVERY or facts[SAMPLES] % _SOLVE_EVERY == 0:
            _refit(fit, task, 1 if facts[SAMPLES] <= 4 * _SOLVE_EVERY else _SOLVE_EVERY)
