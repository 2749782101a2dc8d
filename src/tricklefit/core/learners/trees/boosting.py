"""The kernels that grow and score oblivious trees (Kohavi 1994; Prokhorenkova and others 2018).

All nodes of a level share one split, so a row's leaf is a number with a bit for each level, and many rows are
scored at once with no branch. Every input has at most 64 bins, and a split is the set of bins that go right.
"""

import math
from typing import NamedTuple

import numpy as np

from tricklefit.core.features.binning import COLUMN, GROUP, Categories, place_of
from tricklefit.core.features.encoding import Encoded
from tricklefit.core.jit.compiled import (
    ByteMatrix,
    Bytes,
    HashMatrix,
    IndexMatrix,
    Indices,
    InputMatrix,
    Kernel,
    Matrix,
    SingleCube,
    SingleMatrix,
    Vector,
    inline,
    unsigned_range,
)
from tricklefit.core.jit.histograms import LEAVES_AT_ONCE, add_gains, add_pair, take_sum
from tricklefit.core.jit.simd import count_ones
from tricklefit.core.tasks import BINARY, MULTICLASS, REGRESSION

DEPTH, BINS = 6, 64
MISSING_BIN = 0
BLOCK_ROWS = 512

# For so few, going down a level with all rows at once costs more than it saves.
_FEW_ROWS = 16
_ONE = np.uint64(1)
_SURE = 1e-9
_LARGEST_STEP = 4.0


class Trees(NamedTuple):
    inputs: IndexMatrix
    """(trees, DEPTH): what each level splits on."""
    masks: HashMatrix
    """(trees, DEPTH): a bit for each bin that goes right; 0 for a level that is not used."""
    leaves: SingleCube
    """(trees, outputs + 1, leaves): the values, and last the weight of the rows that reached each leaf."""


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
    histogram: SingleCube
    """(BINS, BINS // 2, 2): by bin and leaf, and all zeros between uses."""
    gains: SingleMatrix
    """(BINS, LANES), the same."""
    orders: ByteMatrix
    """(inputs, BINS): the order in which a tree may cut an input's bins."""
    totals: Matrix
    """(3, BINS)"""
    row_steps: Vector


@Kernel
def bin_rows(
    edges: Matrix, categories: Categories, raw: InputMatrix, sparse: Encoded, bins: ByteMatrix
) -> None:
    """`edges` has BINS - 1 for each number, of which the last is beyond all values. `bins` comes as zeros."""
    for column in range(len(edges)):
        own = edges[column]
        for row in range(len(raw)):
            value, place, step = raw[row, column], 0, BINS // 2
            while step:
                place += step * (own[np.uint64(place + step - 1)] < value)
                step //= 2
            bins[column, row] = place + 1 if value == value else MISSING_BIN
    for row in range(len(sparse.starts) - 1):
        for entry in range(sparse.starts[row], sparse.starts[row + 1]):
            place = place_of(categories, sparse.ids[entry])
            if place >= 0:
                bins[len(edges) + categories.known[place, COLUMN], row] = categories.known[place, GROUP] + 1


@inline
def _descend(bins: Bytes, mask: np.uint64, level: int, leaf_of: Bytes) -> None:
    present = mask >> _ONE << _ONE
    lowest = present & (~present + _ONE)
    if (present + lowest) & present:
        for row in range(len(leaf_of)):
            leaf_of[row] |= ((mask >> np.uint64(bins[row])) & _ONE) << np.uint64(level)
        return
    # A number's split is one run of bins. That takes only a comparison of bytes, so many more rows go at once.
    start, length, bit = (
        np.uint8(count_ones(lowest - _ONE)),
        np.uint8(count_ones(present)),
        np.uint8(1 << level),
    )
    if_missing = np.uint8(bit * (mask & _ONE))
    for row in range(len(leaf_of)):
        if_present = bit if np.uint8(bins[row] - start) < length else np.uint8(0)
        leaf_of[row] |= if_missing if bins[row] == MISSING_BIN else if_present


@inline
def _find_leaves(trees: Trees, tree: int, bins: ByteMatrix, start: int, leaf_of: Bytes) -> None:
    for row in range(len(leaf_of)):
        leaf_of[row] = 0
    for level in range(DEPTH):
        if trees.masks[tree, level]:
            _descend(bins[trees.inputs[tree, level], start:], trees.masks[tree, level], level, leaf_of)


@inline
def _leaf_of(trees: Trees, tree: int, bins: ByteMatrix, row: int) -> np.uint64:
    leaf = np.uint64(0)
    for level in range(DEPTH):
        own_bin = np.uint64(bins[np.uint64(trees.inputs[tree, level]), row])
        leaf |= ((trees.masks[tree, level] >> own_bin) & _ONE) << np.uint64(level)
    return leaf


@Kernel
def sum_leaves(trees: Trees, bins: ByteMatrix, leaf_of: Bytes, sums: SingleMatrix) -> None:
    """Adds every tree's leaf to `sums`, which is (outputs, rows). `leaf_of` has room for a block of rows."""
    if bins.shape[1] <= _FEW_ROWS:
        for row in range(bins.shape[1]):
            for tree in range(len(trees.inputs)):
                leaf = _leaf_of(trees, tree, bins, row)
                for output in range(len(sums)):
                    sums[output, row] += trees.leaves[tree, output, leaf]
        return
    for start in range(0, bins.shape[1], BLOCK_ROWS):
        block = leaf_of[: min(bins.shape[1] - start, BLOCK_ROWS)]
        for tree in range(len(trees.inputs)):
            _find_leaves(trees, tree, bins, start, block)
            for output in range(len(sums)):
                values, out = trees.leaves[tree, output], sums[output, start:]
                for row in range(len(block)):
                    out[row] += values[block[row]]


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
def _order_bins(sample: Sample, scratch: Scratch, column: int, rows: int, chance: float, l2: float) -> None:
    """A number's bins stay in order, with the missing one at an end or in the middle. A category's are sorted."""
    order, count, keys = scratch.orders[column], sample.bin_counts[column], scratch.totals
    if sample.middle_bins[column] >= 0:
        at_an_end = sample.gaps[column] and chance >= 1 / 3
        missing_at = (count - 1) * (chance < 2 / 3) if at_an_end else sample.middle_bins[column]
        for place in range(count):
            order[place] = place + (place < missing_at)
        order[missing_at] = MISSING_BIN
        return
    for place in range(count):
        keys[0, place], keys[1, place] = 0.0, l2
    for row in unsigned_range(0, rows):
        keys[0, sample.bins[column, row]] += scratch.slopes[row, 0]
        keys[1, sample.bins[column, row]] += scratch.slopes[row, 1]
    for new in range(count):
        keys[2, new], place = keys[0, new] / keys[1, new], new
        while place and keys[2, order[place - 1]] > keys[2, new]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = new


@inline
def _best_cut(
    bins: Bytes, order: Bytes, scratch: Scratch, start: int, end: int, leaves: int, l2: float
) -> tuple[float, int]:
    """The gain, and how many of the ordered bins stay left."""
    histogram, slopes, leaf_of, gains = scratch.histogram, scratch.slopes, scratch.leaf_of, scratch.gains
    for row in unsigned_range(start, end):
        add_pair(histogram, slopes, BINS // 2 * bins[row] + leaf_of[row], row)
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
    leaf_of = scratch.leaf_of[start : start + bag]
    for row in range(bag):
        leaf_of[row] = 0
    for column in range(len(sample.bins)):
        _order_bins(sample, scratch, column, rows, _chance(seed, 1 + column), 10 * l2)
    level = 0
    while 1 << level < trees.leaves.shape[2]:
        most, best, kept = -1.0, 0, BINS
        for column in range(len(sample.bins)):
            if _chance(seed + level + 1, column) < share:
                order = scratch.orders[column, : sample.bin_counts[column]]
                gain, cut = _best_cut(sample.bins[column], order, scratch, start, start + bag, 1 << level, l2)
                if gain > most:
                    most, best, kept = gain, column, cut
        mask = np.uint64(0)
        for place in range(kept, sample.bin_counts[best]):
            mask |= _ONE << np.uint64(scratch.orders[best, place])
        trees.inputs[tree, level], trees.masks[tree, level] = best, mask
        _descend(sample.bins[best, start:], mask, level, leaf_of)
        level += 1


@inline
def _fit_leaves(
    leaves: SingleMatrix, sample: Sample, scratch: Scratch, task: int, rows: int, rate: float, l2: float
) -> None:
    """A shortened Newton step in each leaf, from the first `rows`. All rows' fitted values follow."""
    leaf_of = scratch.leaf_of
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
            steps[leaf] = rate * step if task == REGRESSION else math.exp(rate * step)
        # Probabilities are multiplied by the leaf's odds, which spares an exponential for each row.
        for row in range(len(fitted)):
            scratch.row_steps[row] = steps[leaf_of[row]]
        # Apart from the look-ups, this loop can take several rows at once.
        for row in range(len(fitted)):
            fitted[row] = _moved(fitted[row], scratch.row_steps[row], task)
    if task == MULTICLASS:
        for row in range(len(leaf_of)):
            total = 0.0
            for output in range(len(sample.fitted)):
                total += sample.fitted[output, row]
            for output in range(len(sample.fitted)):
                sample.fitted[output, row] = max(sample.fitted[output, row] / total, _SURE)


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
        _find_leaves(trees, tree, sample.bins, 0, scratch.leaf_of)
        _fit_leaves(trees.leaves[tree], sample, scratch, task, rows, rate, l2)
        error = 0.0
        for output in range(len(sample.fitted)):
            error += _squared_error(sample, output, rows, len(sample.weights))
        if error <= least:
            least, best = error, tree + 1
        elif tree >= best + patience:
            break
    return best
