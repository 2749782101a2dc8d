"""The loop that every rule runs in, and the loop that predicts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricklefit.core.features.encoding import Encoded
from tricklefit.core.jit.compiled import (
    Bytes,
    Cube,
    InputMatrix,
    InputVector,
    Kernel,
    Matrix,
    Vector,
    inline,
    unsigned_range,
)
from tricklefit.core.jit.simd import one_number
from tricklefit.core.learners.linear.table import (
    CELLS,
    OUTPUTS,
    OVERFLOW,
    SAMPLES,
    UPDATED,
    UPDATES,
    Sample,
    Table,
    Weights,
    add_nets,
    sample_at,
)
from tricklefit.core.learners.linear.ties import Ties, no_ties, settle, ties_of
from tricklefit.core.learners.protocol import Labels
from tricklefit.core.state import mark

Step = Callable[[Table, Sample, Vector, float, float, Any], int]
"""(table, sample, nets, target, weight, params) -> UNCHANGED, UPDATED or OVERFLOW.

The target is -1 or 1 for a binary task, the output's number for multiclass, and else the value. A step may
overwrite the nets.
"""


@Kernel
def add_scores(
    weights: Weights,
    numbers: InputMatrix,
    sparse: Encoded,
    field: int,
    averaged_over: int,
    factor: float,
    scores: Matrix,
) -> bool:
    """Adds a learner's part to each row's scores, and says whether all are finite."""
    finite = True
    for row in range(len(numbers)):
        sample = sample_at(numbers, sparse, row)
        for term in range(1 + (averaged_over > 0)):
            add_nets(weights, sample, field + term, -factor / averaged_over if term else factor, scores[row])
        finite &= _all_finite(scores[row])
    return finite


@Kernel
def add_settled_scores(
    weights: Weights,
    numbers: InputMatrix,
    sparse: Encoded,
    averaged_over: int,
    multiclass: bool,
    ties: Ties,
    scores: Matrix,
) -> bool:
    """The same for a rule with exact ties."""
    finite = True
    if not (multiclass or averaged_over or len(sparse.starts)):
        # As in learning, plain numbers get a loop of their own.
        for row in range(len(numbers)):
            sample, net = Sample(numbers[row], sparse.ids[:0], sparse.values[:0]), one_number()
            net[0] = scores[row, 0]
            add_nets(weights, sample, 0, 1.0, net)
            settle(weights, sample, net, False, ties)
            scores[row, 0] = net[0]
            finite &= _all_finite(net)
        return finite
    for row in range(len(numbers)):
        sample, nets = sample_at(numbers, sparse, row), scores[row]
        for field in range(1 + (averaged_over > 0)):
            add_nets(weights, sample, field, -1.0 / averaged_over if field else 1.0, nets)
        settle(weights, sample, nets, multiclass, ties)
        finite &= _all_finite(nets)
    return finite


@Kernel
def freeze(dense: Cube, changed_outputs: Bytes, cells: Matrix, changed_cells: Bytes) -> None:
    """Copies each weight to its last field, and marks those that had moved."""
    for output in range(len(dense)):
        weights, frozen = dense[output, 0], dense[output, -1]
        for feature in range(len(weights)):
            if _differ(weights[feature], frozen[feature]):
                frozen[feature] = weights[feature]
                mark(changed_outputs, output)
    for cell in range(len(cells)):
        if _differ(cells[cell, 0], cells[cell, -1]):
            cells[cell, -1] = cells[cell, 0]
            mark(changed_cells, cell)


@inline
def _differ(one: float, other: float) -> bool:
    """In their bits, as -0.0 and 0.0 do."""
    return one != other or math.copysign(1.0, one) != math.copysign(1.0, other)


@inline
def _all_finite(nets: InputVector) -> bool:
    finite = True
    for output in range(len(nets)):
        finite &= math.isfinite(nets[output])
    return finite


@inline
def _learn_row(
    step: Step,
    multiclass: bool,
    table: Table,
    params: Any,
    ties: Ties,
    sample: Sample,
    labels: Labels,
    row: int,
    scores: Vector,
) -> None:
    weights, counters, target = table.weights, table.counters, labels.targets[row]
    known = counters[OUTPUTS] if multiclass else 1
    # A class joins with its first sample, too late to be predicted for it.
    outputs = max(known, int(target) + 1) if multiclass else 1
    nets = table.nets[:outputs] if multiclass else one_number()
    for output in range(outputs):
        nets[output] = -0.0  # Adding to this zero is free.
    add_nets(weights, sample, 0, 1.0, nets)
    settle(weights, sample, nets, multiclass, ties)
    for output in range(outputs):
        scores[output] = nets[output]
    if table.averaged and counters[SAMPLES]:
        add_nets(weights, sample, 1, -1.0 / counters[SAMPLES], scores[:outputs])
        settle(weights, sample, scores[:outputs], multiclass, ties)
    if multiclass:
        for output in range(known, len(scores)):
            scores[output] = -math.inf
        counters[OUTPUTS] = outputs

    weight = labels.weights[row] if len(labels.weights) else 1.0
    outcome = step(table, sample, nets, target, weight, params) if _all_finite(nets) else OVERFLOW
    counters[SAMPLES] += 1
    if outcome == UPDATED:
        counters[UPDATES] += 1
    elif outcome == OVERFLOW:
        labels.skipped[row] = 1


def learning_kernel(
    name: str, step: Step, params_type: np.dtype[Any], multiclass: bool, cheap: bool, exact_ties: bool = False
) -> Kernel[..., int]:
    read_ties = ties_of if exact_ties else no_ties

    def learn_rows(
        table: Table,
        params: NDArray[Any],
        numbers: InputMatrix,
        sparse: Encoded,
        targets: InputVector,
        weights: InputVector,
        skipped: Bytes,
        first: int,
        end: int,
        row_cells: int,
        scores: Matrix,
    ) -> int:
        """Scores each row and then learns it. Returns the row at which more cells are needed, or `end`."""
        # Not passed as a tuple, in which numba would not take a writable array for a read-only one.
        labels, ties = Labels(targets, weights, skipped), read_ties(params[0])
        if cheap and not (len(sparse.starts) or table.averaged or len(weights)):
            # A second copy of the loop, from which the compiler drops all that plain numbers do not need.
            for row in unsigned_range(first, end):
                sample = Sample(numbers[row], sparse.ids[:0], sparse.values[:0])
                _learn_row(step, multiclass, table, params[0], ties, sample, labels, row, scores[row])
            return end
        for row in range(max(first, 0), end):
            cells = min(table.counters[CELLS] + row_cells, table.cell_budget)
            if row_cells and cells > len(table.weights.owners):
                return row
            sample = sample_at(numbers, sparse, row)
            _learn_row(step, multiclass, table, params[0], ties, sample, labels, row, scores[row])
        return end

    # numba names its cache files after the function.
    learn_rows.__qualname__ = f"learn_{name}"
    return Kernel(learn_rows, params=params_type)
