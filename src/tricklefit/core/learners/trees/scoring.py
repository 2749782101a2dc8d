"""The kernels that score oblivious trees (Kohavi 1994; Prokhorenkova and others 2018).

All nodes of a level share one split, so a row's leaf is a number with a bit for each level, and many rows are
scored at once with no branch. Every input has at most 64 bins, and a split is the set of bins that go right.
"""

from typing import NamedTuple

import numpy as np

from tricklefit.core.features.binning import COLUMN, GROUP, Categories, place_of
from tricklefit.core.features.encoding import Encoded
from tricklefit.core.jit.compiled import (
    ByteMatrix,
    Bytes,
    Counts,
    Cube,
    HashMatrix,
    IndexMatrix,
    InputMatrix,
    Kernel,
    Matrix,
    SingleCube,
    SingleMatrix,
    Vector,
    inline,
)
from tricklefit.core.jit.simd import count_ones

DEPTH, BINS = 6, 64
MISSING_BIN = 0
BLOCK_ROWS = 512
# For so few, going down a level with all rows at once costs more than it saves.
_FEW_ROWS = 16
_ONE = np.uint64(1)


class Trees(NamedTuple):
    inputs: IndexMatrix
    """(trees, DEPTH): what each level splits on."""
    masks: HashMatrix
    """(trees, DEPTH): a bit for each bin that goes right; 0 for a level that is not used."""
    leaves: SingleCube
    """(trees, outputs + 1, leaves): the values, and last the weight of the rows that reached each leaf."""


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
def descend(bins: Bytes, mask: np.uint64, level: int, leaf_of: Bytes) -> None:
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
def find_leaves(trees: Trees, tree: int, bins: ByteMatrix, start: int, leaf_of: Bytes) -> None:
    for row in range(len(leaf_of)):
        leaf_of[row] = 0
    for level in range(DEPTH):
        if trees.masks[tree, level]:
            descend(bins[trees.inputs[tree, level], start:], trees.masks[tree, level], level, leaf_of)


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
            find_leaves(trees, tree, bins, start, block)
            for output in range(len(sums)):
                values, out = trees.leaves[tree, output], sums[output, start:]
                for row in range(len(block)):
                    out[row] += values[block[row]]


@Kernel
def credit_splits(
    trees: Trees, means: Cube, bins: ByteMatrix, outputs: Counts, bias: Vector, parts: Matrix
) -> None:
    """Adds each root's mean to a row's `bias`, and each step on its way down to the part of the split's input."""
    for tree in range(len(trees.inputs)):
        for row in range(len(outputs)):
            if outputs[row] < means.shape[1]:
                own, leaf = means[tree, outputs[row]], np.int64(_leaf_of(trees, tree, bins, row))
                above, nodes, level = own[0], 2, 0
                bias[row] += above
                while nodes <= trees.leaves.shape[2]:
                    here = own[nodes - 1 + (leaf & nodes - 1)]
                    parts[row, trees.inputs[tree, level]] += here - above
                    above, nodes, level = here, 2 * nodes, level + 1
