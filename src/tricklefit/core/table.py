"""The weights as kernels see them, and the operations that rules are written in.

A model has one output, or one for each class. Plane 0 holds the weights, and further planes whatever a rule
keeps beside each weight. Number features and the bias (last) are dense. A sparse feature has a run of cells,
one for each output that ever moved it.
"""

from typing import NamedTuple

from tricklefit.core.compiled import (
    Bytes,
    Counts,
    Cube,
    IndexMatrix,
    Indices,
    InputMatrix,
    InputVector,
    Matrix,
    Vector,
    inline,
)
from tricklefit.core.encoding import Encoded
from tricklefit.core.simd import add_scaled, dot, sum_of_squares
from tricklefit.core.state import mark

START, LENGTH = range(2)
CELLS, SAMPLES, OUTPUTS, UPDATES, CAPPED_STEPS, FULL = range(6)
UNCHANGED, UPDATED, OVERFLOW = range(3)
RIVALS = 8
SERIOUS_RIVAL = 0.2
"""The probability from which a rival's step is large enough to make cells."""
_NEGLIGIBLE_GAP = 6.0
_LARGEST_SQUARED_MOVE = 1e300


class Weights(NamedTuple):
    dense: Cube
    """(outputs, planes, number features + 1)"""
    runs: IndexMatrix
    """For each sparse feature, the START and LENGTH of its cells."""
    owners: Indices
    """The output of each cell."""
    cells: Matrix
    """(cells, planes)"""


class Table(NamedTuple):
    weights: Weights
    covariance: Cube
    """(outputs, n, n) over the dense weights, where the rule keeps a full covariance; else n is 0."""
    notes: Vector
    """Numbers that a rule keeps for the whole model."""
    counters: Counts
    blank: Vector
    """A new cell's planes."""
    changed_outputs: Bytes
    changed_runs: Bytes
    changed_cells: Bytes
    cell_budget: int
    averaged: bool
    """Plane 1 sums each change times the samples before it, from which the average weight follows."""
    bias_input: float
    """1, or 0 to hold the bias still."""
    nets: Vector
    scratch: Cube
    """For `check_out`: 1 + RIVALS slots of (planes + 3, widest sample)."""
    involved: Indices
    """For `close_rivals`: the output in each slot."""
    by_slot: Vector
    """Room for a number about each of them."""
    factors: Vector
    places: Indices
    """For `add_to_each`: room for a number about each output, in both."""


class Sample(NamedTuple):
    numbers: InputVector
    ids: Indices
    values: Vector


@inline
def sample_at(numbers: InputMatrix, sparse: Encoded, row: int) -> Sample:
    start, end = (sparse.starts[row], sparse.starts[row + 1]) if len(sparse.starts) else (0, 0)
    return Sample(numbers[row], sparse.ids[start:end], sparse.values[start:end])


@inline
def add_nets(weights: Weights, sample: Sample, plane: int, factor: float, nets: Vector) -> None:
    """The one scoring function: adds `factor * (w·x + b)` for each output in `nets`."""
    for output in range(len(nets)):
        dense = weights.dense[output, plane]
        nets[output] += factor * (dot(dense, sample.numbers) + dense[len(sample.numbers)])
    for place in range(len(sample.ids)):
        feature, value = sample.ids[place], factor * sample.values[place]
        start = weights.runs[feature, START]
        for cell in range(start, start + weights.runs[feature, LENGTH]):
            nets[weights.owners[cell]] += value * weights.cells[cell, plane]


@inline
def squared_norm(table: Table, sample: Sample) -> float:
    norm = table.bias_input + sum_of_squares(sample.numbers)
    return norm + sum_of_squares(sample.values) if len(sample.ids) else norm


@inline
def overflows(factor: float, squared_length: float) -> bool:
    """Whether a move is too long to make. Moves under 1e150 can never add up to infinity."""
    return not factor * squared_length * factor < _LARGEST_SQUARED_MOVE


@inline
def best_rival(nets: Vector, target: int) -> int:
    """The highest other output, the earliest on a tie; -1 if there is none."""
    rival = -1
    for output in range(len(nets)):
        if output != target and (rival < 0 or nets[output] > nets[rival]):
            rival = output
    return rival


@inline
def close_rivals(table: Table, nets: Vector, true: int, softening: float) -> int:
    """Lists in `involved` the true output, then the highest others, and returns how many.

    Those whose odds are negligible, once the nets are multiplied by `softening`, are left out.
    """
    involved, count = table.involved, 1
    involved[0], floor = true, nets[true] - _NEGLIGIBLE_GAP / softening
    for output in range(len(nets)):
        if nets[output] > floor and output != true:
            place, count = min(count, RIVALS), min(count + 1, RIVALS + 1)
            while place > 1 and nets[involved[place - 1]] < nets[output]:
                involved[place] = involved[place - 1]
                place -= 1
            involved[place] = output
            if count > RIVALS:
                floor = nets[involved[RIVALS]]
    return count


@inline
def _place_in_run(weights: Weights, feature: int, output: int) -> int:
    """-1 if the feature has no cell for the output. A place stays the same when its run moves."""
    start = weights.runs[feature, START]
    for place in range(weights.runs[feature, LENGTH]):
        if weights.owners[start + place] == output:
            return place
    return -1


@inline
def _writable_cell(table: Table, feature: int, output: int, place_in_run: int) -> int:
    """The cell, made if need be; -1 if the budget has no room for it."""
    weights = table.weights
    start, length = weights.runs[feature, START], weights.runs[feature, LENGTH]
    cell: int = start + place_in_run
    if place_in_run < 0:
        if length & (length - 1) == 0:
            # A run's room is a power of two, so this one is full and moves to the end.
            end, room = table.counters[CELLS], max(2 * length, 1)
            if end + room > table.cell_budget:
                table.counters[FULL] = 1
                return -1
            for place in range(length):
                weights.owners[end + place] = weights.owners[start + place]
                for plane in range(len(table.blank)):
                    weights.cells[end + place, plane] = weights.cells[start + place, plane]
            weights.runs[feature, START] = start = end
            table.counters[CELLS] += room
        cell = start + length
        weights.owners[cell] = output
        for plane in range(len(table.blank)):
            weights.cells[cell, plane] = table.blank[plane]
        weights.runs[feature, LENGTH] += 1
        mark(table.changed_runs, feature)
    mark(table.changed_cells, cell)
    return cell


@inline
def _add_dense(table: Table, sample: Sample, output: int, factor: float) -> None:
    mark(table.changed_outputs, output)
    for plane in range(1 + table.averaged):
        dense, move = (
            table.weights.dense[output, plane],
            factor * table.counters[SAMPLES] if plane else factor,
        )
        add_scaled(dense, sample.numbers, move)
        dense[len(sample.numbers)] += move * table.bias_input


@inline
def _add_to_cell(table: Table, cell: int, factor: float, value: float) -> None:
    if cell >= 0:
        table.weights.cells[cell, 0] += factor * value
        if table.averaged:
            table.weights.cells[cell, 1] += factor * table.counters[SAMPLES] * value


@inline
def add(table: Table, sample: Sample, output: int, factor: float) -> None:
    """w += factor·x, the bias included."""
    _add_dense(table, sample, output, factor)
    for place in range(len(sample.ids)):
        feature = sample.ids[place]
        cell = _writable_cell(table, feature, output, _place_in_run(table.weights, feature, output))
        _add_to_cell(table, cell, factor, sample.values[place])


@inline
def add_to_each(table: Table, sample: Sample, factors: Vector) -> None:
    """`add` for each output whose factor is not 0, reading a feature's run once rather than once an output."""
    for output in range(len(factors)):
        if factors[output]:
            _add_dense(table, sample, output, factors[output])
    weights, places = table.weights, table.places
    for place in range(len(sample.ids)):
        feature = sample.ids[place]
        for output in range(len(factors)):
            places[output] = -1
        for place_in_run in range(weights.runs[feature, LENGTH]):
            places[weights.owners[weights.runs[feature, START] + place_in_run]] = place_in_run
        for output in range(len(factors)):
            if factors[output]:
                cell = _writable_cell(table, feature, output, places[output])
                _add_to_cell(table, cell, factors[output], sample.values[place])


@inline
def try_add(table: Table, sample: Sample, factor: float, squared_length: float) -> int:
    """`add` for a model with one output, unless it would overflow. Returns the step's outcome."""
    if overflows(factor, squared_length):
        return OVERFLOW
    add(table, sample, 0, factor)
    return UPDATED


class Output(NamedTuple):
    """One output for one sample, feature by feature: the numbers, the bias, then the sparse features."""

    number: int
    x: Vector
    planes: Matrix
    covariance: Matrix
    spare: Vector
    places_in_runs: Vector


@inline
def checked_out(table: Table, sample: Sample, output: int, slot: int) -> Output:
    """What `check_out` last put in the slot. Without sparse features the planes are the table's own."""
    scratch, length = table.scratch[slot], len(sample.numbers) + 1 + len(sample.ids)
    planes = scratch if len(sample.ids) else table.weights.dense[output]
    x, spare = scratch[-1, :length], scratch[-2, :length]
    return Output(output, x, planes, table.covariance[output], spare, scratch[-3])


@inline
def check_out(table: Table, sample: Sample, output: int, slot: int) -> Output:
    """For rules that treat each weight apart: change the planes in place, then `check_in`."""
    mark(table.changed_outputs, output)
    opened, dense = checked_out(table, sample, output, slot), table.weights.dense[output]
    width = dense.shape[1]
    for feature in range(width - 1):
        value = sample.numbers[feature]
        opened.x[feature] = value if value == value else 0.0
    opened.x[width - 1] = table.bias_input
    for plane in range(len(dense) if len(sample.ids) else 0):
        for feature in range(width):
            opened.planes[plane, feature] = dense[plane, feature]
    for place in range(len(sample.ids)):
        opened.x[width + place] = sample.values[place]
        found = opened.places_in_runs[place] = _place_in_run(table.weights, sample.ids[place], output)
        cell = table.weights.runs[sample.ids[place], START] + found
        for plane in range(len(dense)):
            value = table.blank[plane] if found < 0 else table.weights.cells[cell, plane]
            opened.planes[plane, width + place] = value
    return opened


@inline
def check_in(table: Table, sample: Sample, opened: Output, large: bool) -> None:
    """Unless the step is `large`, it makes no new cells: most rivals never need one for most features."""
    dense = table.weights.dense[opened.number]
    width = dense.shape[1]
    for plane in range(len(dense) if len(sample.ids) else 0):
        for feature in range(width):
            dense[plane, feature] = opened.planes[plane, feature]
    for place in range(len(sample.ids)):
        found = int(opened.places_in_runs[place])
        cell = _writable_cell(table, sample.ids[place], opened.number, found) if large or found >= 0 else -1
        for plane in range(len(dense) if cell >= 0 else 0):
            table.weights.cells[cell, plane] = opened.planes[plane, width + place]
