"""A blend's arrays in other units, so that all it has learned holds for the rows to come."""

from collections.abc import Sequence

import numpy as np

from tricklefit.core.ensemble.bounds import FROZEN_HIGH, FROZEN_LOW
from tricklefit.core.ensemble.unit_change import Change, Units
from tricklefit.core.features import scaler
from tricklefit.core.learners.linear.learner import LinearLearner
from tricklefit.core.learners.linear.rules import rls
from tricklefit.core.learners.mlp import network
from tricklefit.core.learners.protocol import Learner
from tricklefit.core.learners.trees import forest
from tricklefit.core.state import Arrays, State

# Well within what every stored label and scale may be.
_LARGEST = 1e120


def convert(state: State, learners: Sequence[Learner], change: Change) -> bool:
    """What this round has taught in mixed units is undone. False, with nothing changed, if a number would overflow."""
    with np.errstate(all="ignore"):
        arrays = _converted(state.arrays(own=True), learners, change)
    if any(np.isinf(array).any() for array in arrays.values()):
        return False
    sizes = [
        array for name, array in arrays.items() if name.endswith((".targets", ".base", ".facts", ".frozen"))
    ]
    if any(np.abs(array).max(initial=0) > _LARGEST for array in sizes):
        return False
    state.apply({f"{name}:whole": array for name, array in arrays.items()})
    return True


def _converted(stored: Arrays, learners: Sequence[Learner], change: Change) -> Arrays:
    units = change.units
    inputs = Units(units.factors[:-1], units.offsets[:-1])
    factor, offset = units.factors[-1], units.offsets[-1]
    numbers, targets = stored["memory.numbers"].copy(), stored["memory.targets"].copy()
    numbers[: -change.rows] = inputs.forward(numbers[: -change.rows])
    targets[: -change.rows] = factor * targets[: -change.rows] + offset
    ranges = stored["bounds.ranges"][[FROZEN_LOW, FROZEN_HIGH] * 2]
    arrays = {"memory.numbers": numbers, "memory.targets": targets, "bounds.ranges": units.forward(ranges)}
    if "scaler.stats" in stored:
        arrays |= _scaler(stored, inputs)
    for learner in learners:
        own = {name: array.copy() for name, array in stored.items() if name.startswith(f"{learner.name}.")}
        if isinstance(learner, LinearLearner):
            _linear(own, learner, factor, 0.0 if learner.corrects else offset)
        else:
            _replaying(own, learner, inputs, factor, offset)
        arrays |= own
    return arrays


def _scaler(stored: Arrays, inputs: Units) -> Arrays:
    centres, inverses = stored["scaler.frozen"]
    frozen = np.array([inputs.forward(centres), inverses / inputs.factors])
    stats = np.zeros_like(stored["scaler.stats"])
    stats[: len(frozen)], stats[scaler.VARIANCE] = frozen, 1.0
    stats[scaler.WEIGHT] = stored["scaler.stats"][scaler.WEIGHT].max() * (inverses > 0)
    return {"scaler.frozen": frozen, "scaler.stats": stats}


def _linear(arrays: Arrays, learner: LinearLearner, factor: float, offset: float) -> None:
    """Its first field is the weight, and its last the weight as it was when the round began."""
    dense, cells = arrays[f"{learner.name}.dense"], arrays[f"{learner.name}.cells"]
    dense[:, -1] *= factor
    dense[:, -1, -1] += offset
    cells[:, -1] *= factor
    dense[:, 0], cells[:, 0] = dense[:, -1], cells[:, -1]
    if isinstance(learner.params, rls.Params):
        arrays[f"{learner.name}.statistics"][:] = 0


def _replaying(arrays: Arrays, learner: Learner, inputs: Units, factor: float, offset: float) -> None:
    name = learner.name
    arrays[f"{name}.base"] = factor * arrays[f"{name}.base"] + offset
    if isinstance(learner, forest.Forest):
        arrays[f"{name}.facts"][forest.SCALE] *= factor
        edges = arrays[f"{name}.edges"].T
        if edges.size:
            used = edges < forest.BEYOND
            edges[used] = inputs.forward(edges * used)[used]
    else:
        arrays[f"{name}.facts"][network.SCALE] *= factor
        coding = arrays[f"{name}.coding"].T
        if coding.size:
            coding[0], coding[1] = inputs.forward(coding[0]), coding[1] / inputs.factors
