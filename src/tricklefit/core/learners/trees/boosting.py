"""The kernels that grow the trees of `scoring.py`, and fit their leaves."""

import math
from typing import NamedTuple

import numpy as np

from tricklefit.core.jit.compiled import (
    ByteMatrix,
    Bytes,
    Indices,
    Kernel,
    Matrix,
    SingleCube,
    SingleMatrix,
    Vector,
    inline,
    unsigned_range,
)
from tricklefit.core.jit.histograms import LANES, LEAVES_AT_ONCE, add_gains, add_pair, take_sum
from tricklefit.core.learners.trees.scoring import BINS, DEPTH, MISSING_BIN, Trees, descend, find_leaves
from tricklefit.core.tasks import BINARY, MULTICLASS, REGRESSION

# So many inputs' histograms are filled together. Each has a spare bin, which keeps like cells apart in the cache.
AT_ONCE, HISTOGRAM_BINS, SPLIT_LEAVES = 4, BINS + 1, 1 << DEPTH - 1

_ONE = np.uint64(1)
_SURE = 1e-9
_LARGEST_STEP = 4.0


class Sample(NamedTuple):
    """Rows in a random order, so that any stretch of them is a random sample."""

    bins: ByteMatrix
    """(inputs, rows)"""
    truths: Matrix
    """(outputs, rows)"""
    fitted: Matrix
    """(outputs, rows): the value or probability that the trees so far give."""
    weights: Vector
    bin_counts: Indices
    middle_bins: Indices
    """For a number, the bin of its median; -1 for a category."""
    gaps: Bytes
    """Whether an input is ever missing."""


class Scratch(NamedTuple):
    leaf_of: Bytes
    slopes: SingleMatrix
    """(rows, 2): the gradient and the curvature."""
    histograms: SingleCube
    """(AT_ONCE * HISTOGRAM_BINS, SPLIT_LEAVES, 2), and all zeros between uses."""
    gains: SingleMatrix
    """(BINS, LANES), the same."""
    orders: ByteMatrix
    """(inputs, BINS): the order in which a tree may cut an input's bins."""
    totals: Matrix
    """(3, BINS)"""
    row_steps: Vector
    columns: Indices


def scratch_for(rows: int, inputs: int) -> Scratch:
    return Scratch(
        leaf_of=np.empty(rows, np.uint8),
        slopes=np.empty((rows, 2), np.float32),
        histograms=np.zeros((AT_ONCE * HISTOGRAM_BINS, SPLIT_LEAVES, 2), np.float32),
        gains=np.zeros((BINS, LANES), np.float32),
        orders=np.empty((inputs, BINS), np.uint8),
        totals=np.empty((3, BINS)),
        row_steps=np.empty(rows),
        columns=np.empty(inputs, np.int32),
    )


@inline
def _chance(seed: int, salt: int) -> float:
    """From 0 to 1, by the mixing step of SplitMix64."""
    mixed = np.uint64(seed) + np.uint64(salt) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(mixed >> np.uint64(11)) / 2.0**53


@inline
def _set_slopes(sample: Sample, task: int, output: int, start: int, end: int, slopes: SingleMatrix) -> None:
    truths, fitted = sample.truths[output], sample.fitted[output]
    for row in unsigned_range(start, end):
        curvature = 1.0 if task == REGRESSION else fitted[row] * (1 - fitted[row])
        slopes[row, 0] = sample.weights[row] * (truths[row] - fitted[row])
        slopes[row, 1] = sample.weights[row] * curvature


@inline
def _fill_histograms(bins: ByteMatrix, columns: Indices, scratch: Scratch, start: int, end: int) -> None:
    """For up to AT_ONCE inputs. One alone would often have to wait for its last addition to the same cell."""
    cells, slopes, last = scratch.histograms, scratch.slopes, len(columns) - 1
    first, second = bins[columns[0]], bins[columns[min(1, last)]]
    third, fourth = bins[columns[min(2, last)]], bins[columns[last]]
    for row in unsigned_range(start, end):
        leaf = scratch.leaf_of[row]
        add_pair(cells, slopes, leaf + SPLIT_LEAVES * first[row], row)
        if last > 0:
            add_pair(cells, slopes, leaf + SPLIT_LEAVES * (second[row] + HISTOGRAM_BINS), row)
        if last > 1:
            add_pair(cells, slopes, leaf + SPLIT_LEAVES * (third[row] + 2 * HISTOGRAM_BINS), row)
        if last > 2:
            add_pair(cells, slopes, leaf + SPLIT_LEAVES * (fourth[row] + 3 * HISTOGRAM_BINS), row)


@inline
def _order_by_slope(histogram: SingleCube, order: Bytes, keys: Vector, l2: float) -> None:
    """From a histogram of the root, which is left as zeros."""
    for new in range(len(order)):
        cell, place = histogram[new, 0], new
        keys[new], cell[0], cell[1] = cell[0] / (cell[1] + l2), 0.0, 0.0
        while place and keys[order[place - 1]] > keys[new]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = new


@inline
def _order_bins(sample: Sample, scratch: Scratch, rows: int, l2: float, seed: int) -> None:
    """A number's bins stay in order, with the missing one at an end or in the middle. A category's are sorted."""
    categories = 0
    for column in range(len(sample.bins)):
        order, count, chance = scratch.orders[column], sample.bin_counts[column], _chance(seed, 1 + column)
        if sample.middle_bins[column] < 0:
            scratch.columns[categories], categories = column, categories + 1
            continue
        at_an_end = sample.gaps[column] and chance >= 1 / 3
        missing_at = (count - 1) * (chance < 2 / 3) if at_an_end else sample.middle_bins[column]
        for place in range(count):
            order[place] = place + (place < missing_at)
        order[missing_at] = MISSING_BIN
    for first in range(0, categories, AT_ONCE):
        columns = scratch.columns[first : min(first + AT_ONCE, categories)]
        _fill_histograms(sample.bins, columns, scratch, 0, rows)
        for slot in range(len(columns)):
            order = scratch.orders[columns[slot], : sample.bin_counts[columns[slot]]]
            _order_by_slope(scratch.histograms[slot * HISTOGRAM_BINS :], order, scratch.totals[0], l2)


@inline
def _best_cut(
    histogram: SingleCube, order: Bytes, gains: SingleMatrix, leaves: int, l2: float
) -> tuple[float, int]:
    """The gain, and how many of the ordered bins stay left."""
    for leaf in range(0, leaves, LEAVES_AT_ONCE):
        add_gains(histogram, order, gains, leaf, l2)
    best, most = len(order) - 1, take_sum(gains[len(order) - 1])
    for place in range(len(order) - 1):
        gain = take_sum(gains[place])
        # A cut that gains nothing by itself may still lead to one that does, as for XOR.
        if gain > most or gain == most == 0:
            best, most = place, gain
    return most, best + 1


@inline
def _best_split(
    sample: Sample, scratch: Scratch, count: int, start: int, end: int, leaves: int, l2: float
) -> tuple[int, int]:
    """Among the first `count` of `scratch.columns`: the input, and how many of its ordered bins stay left."""
    most, best, kept = -1.0, 0, BINS
    for first in range(0, count, AT_ONCE):
        columns = scratch.columns[first : min(first + AT_ONCE, count)]
        _fill_histograms(sample.bins, columns, scratch, start, end)
        for slot in range(len(columns)):
            order = scratch.orders[columns[slot], : sample.bin_counts[columns[slot]]]
            gain, cut = _best_cut(
                scratch.histograms[slot * HISTOGRAM_BINS :], order, scratch.gains, leaves, l2
            )
            if gain > most:
                most, best, kept = gain, columns[slot], cut
    return best, kept


@inline
def _split(
    trees: Trees,
    tree: int,
    sample: Sample,
    scratch: Scratch,
    task: int,
    rows: int,
    bag: int,
    share: float,
    l2: float,
    seed: int,
) -> None:
    """Chooses each level's split on a random stretch of the rows, among a random share of the inputs."""
    start = int(_chance(seed, 0) * (rows - bag + 1))
    # Categories, which come last, are put in order by all rows.
    first, end = (0, rows) if sample.middle_bins[-1] < 0 else (start, start + bag)
    _set_slopes(sample, task, _neediest_output(sample, rows, seed), first, end, scratch.slopes)
    for row in unsigned_range(first, end):
        scratch.leaf_of[row] = 0
    _order_bins(sample, scratch, rows, 10 * l2, seed)
    leaf_of, level = scratch.leaf_of[start : start + bag], 0
    while 1 << level < trees.leaves.shape[2]:
        count = 0
        for column in range(len(sample.bins)):
            scratch.columns[count] = column
            count += _chance(seed + level + 1, column) < share
        best, kept = _best_split(sample, scratch, count, start, start + bag, 1 << level, l2)
        mask = np.uint64(0)
        for place in range(kept, sample.bin_counts[best]):
            mask |= _ONE << np.uint64(scratch.orders[best, place])
        trees.inputs[tree, level], trees.masks[tree, level] = best, mask
        descend(sample.bins[best, start:], mask, level, leaf_of)
        level += 1


@inline
def _fit_leaves(
    leaves: SingleMatrix, sample: Sample, scratch: Scratch, task: int, rows: int, rate: float, l2: float
) -> None:
    """A shortened Newton step in each leaf, from the first `rows`. All rows' fitted values follow."""
    leaf_of, row_steps = scratch.leaf_of, scratch.row_steps
    gradients, curvatures, steps = scratch.totals[0], scratch.totals[1], scratch.totals[2]
    for output in range(len(sample.fitted)):
        truths, fitted = sample.truths[output], sample.fitted[output]
        for leaf in range(leaves.shape[1]):
            gradients[leaf] = curvatures[leaf] = 0.0
        for row in unsigned_range(0, rows):
            weight, value = sample.weights[row], fitted[row]
            gradients[leaf_of[row]] += weight * (truths[row] - value)
            curvatures[leaf_of[row]] += weight if task == REGRESSION else weight * value * (1 - value)
        for leaf in range(leaves.shape[1]):
            step = gradients[leaf] / (curvatures[leaf] + l2)
            step = step if task == REGRESSION else min(max(step, -_LARGEST_STEP), _LARGEST_STEP)
            leaves[output, leaf] = rate * step
            leaves[-1, leaf] = curvatures[leaf] + (leaves[-1, leaf] if output else 0.0)
            # Probabilities are multiplied by the leaf's odds, which spares an exponential for each row.
            steps[leaf] = rate * step if task == REGRESSION else math.exp(rate * step)
        for row in range(len(fitted)):
            row_steps[row] = steps[leaf_of[row]]
        # Apart from the look-ups, this loop can take several rows at once.
        for row in range(len(fitted)):
            fitted[row] = _moved(fitted[row], row_steps[row], task)
    if task == MULTICLASS:
        _normalise(sample.fitted, row_steps)


@inline
def _normalise(chances: Matrix, totals: Vector) -> None:
    for row in range(len(totals)):
        totals[row] = 0.0
    for output in range(len(chances)):
        own = chances[output]
        for row in range(len(totals)):
            totals[row] += own[row]
    for output in range(len(chances)):
        own = chances[output]
        for row in range(len(totals)):
            own[row] = max(own[row] / totals[row], _SURE)


@inline
def _moved(value: float, step: float, task: int) -> float:
    if task == BINARY:
        return min(max(value * step / (value * step + 1 - value), _SURE), 1 - _SURE)
    return value + step if task == REGRESSION else value * step


@inline
def _neediest_output(sample: Sample, rows: int, seed: int) -> int:
    """A class drawn by its squared error on some of the rows."""
    chosen, total = 0, 0.0
    for output in range(len(sample.fitted) if len(sample.fitted) > 1 else 0):
        error = _squared_error(sample, output, 0, min(rows, 1024))
        total += error
        chosen = output if _chance(seed - 1, output) * total < error else chosen
    return chosen


@inline
def _squared_error(sample: Sample, output: int, start: int, end: int) -> float:
    total = 0.0
    for row in unsigned_range(start, end):
        total += sample.weights[row] * (sample.truths[output, row] - sample.fitted[output, row]) ** 2
    return total


@Kernel
def boost(
    trees: Trees,
    sample: Sample,
    scratch: Scratch,
    task: int,
    grown: int,
    rows: int,
    bag: int,
    share: float,
    rate: float,
    l2: float,
    patience: int,
    seed: int,
) -> int:
    """Fits the trees in turn to the first `rows`. The first `grown` keep their splits.

    The other rows are held out: returns the count of trees with which their squared error was least, and stops
    `patience` trees after that.
    """
    least, best = math.inf, 0
    for tree in range(len(trees.inputs)):
        if tree >= grown:
            own_seed = seed + 2 * DEPTH * tree
            _split(trees, tree, sample, scratch, task, rows, bag, share, l2, own_seed)
        find_leaves(trees, tree, sample.bins, 0, scratch.leaf_of)
        _fit_leaves(trees.leaves[tree], sample, scratch, task, rows, rate, l2)
        error = 0.0
        for output in range(len(sample.fitted)):
            error += _squared_error(sample, output, rows, len(sample.weights))
        if error <= least:
            least, best = error, tree + 1
        elif tree >= best + patience:
            break
    return best
