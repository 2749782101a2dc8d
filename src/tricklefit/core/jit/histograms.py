"""The arithmetic of a tree's histograms, written as instructions. A cell is a pair: a gradient and a curvature."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tricklefit.core.jit.compiled import Bytes, SingleCube, SingleMatrix, Singles
from tricklefit.core.jit.simd import emit_lanes, emit_multiply_add, emit_spread, emit_sum_of_lanes

LEAVES_AT_ONCE = 4
LANES = 2 * LEAVES_AT_ONCE
_CELLS = ir.VectorType(ir.FloatType(), LANES)


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> list[Any]:
    return [context.make_array(signature.args[at])(context, builder, arguments[at]) for at in range(count)]


def _emit_add_pair(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    cells, pairs = _arrays(context, builder, signature, arguments, 2)
    kind = ir.VectorType(ir.FloatType(), 2).as_pointer()
    cell = builder.gep(builder.bitcast(cells.data, kind), [arguments[2]])
    more = builder.gep(builder.bitcast(pairs.data, kind), [arguments[3]])
    builder.store(builder.fadd(builder.load(cell, align=4), builder.load(more, align=4)), cell, align=4)
    return context.get_dummy_value()


def _emit_gains(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    histogram, order, gains = _arrays(context, builder, signature, arguments, 3)
    first_leaf, penalty = arguments[3:]
    number, bin_bytes = first_leaf.type, builder.extract_value(histogram.strides, 0)
    first_cells = builder.gep(histogram.data, [builder.mul(first_leaf, number(2))])

    def cells_at(place: Any) -> Any:
        bin_ = builder.zext(builder.load(builder.gep(order.data, [place])), number)
        bytes_ = builder.bitcast(first_cells, ir.IntType(8).as_pointer())
        return builder.bitcast(builder.gep(bytes_, [builder.mul(bin_, bin_bytes)]), _CELLS.as_pointer())

    def added_up(sums: Any, place: Any) -> Any:
        builder.store(builder.fadd(builder.load(sums), builder.load(cells_at(place), align=4)), sums)
        return builder.load(sums)

    def twice(cells: Any, part: int) -> Any:
        return emit_lanes(builder, cells, [lane // 2 * 2 + part for lane in range(LANES)])

    totals, lefts = (cgutils.alloca_once_value(builder, _CELLS(None)) for _ in range(2))
    with cgutils.for_range(builder, order.nitems) as loop:
        added_up(totals, loop.index)
    # Even lanes are for the left side of a cut, and odd ones for the right, which is the total less the left.
    signs, odd = _CELLS([1.0, -1.0] * LEAVES_AT_ONCE), _CELLS([0.0, 1.0] * LEAVES_AT_ONCE)
    starts = [builder.fmul(odd, twice(builder.load(totals), part)) for part in range(2)]
    with cgutils.for_range(builder, order.nitems) as loop:
        left = added_up(lefts, loop.index)
        builder.store(_CELLS(None), cells_at(loop.index), align=4)
        gradients, curvatures = (
            emit_multiply_add(builder, signs, twice(left, part), starts[part]) for part in range(2)
        )
        curvatures = builder.fadd(curvatures, emit_spread(builder, penalty, LANES))
        own = builder.gep(builder.bitcast(gains.data, _CELLS.as_pointer()), [loop.index])
        gain = builder.fdiv(builder.fmul(gradients, gradients), curvatures)
        builder.store(builder.fadd(builder.load(own, align=4), gain), own, align=4)
    return context.get_dummy_value()


def _emit_take_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = builder.bitcast(_arrays(context, builder, signature, arguments, 1)[0].data, _CELLS.as_pointer())
    total = emit_sum_of_lanes(builder, builder.load(lanes, align=4))
    builder.store(_CELLS(None), lanes, align=4)
    return total


def _add_pair(_: Any, cells: Any, pairs: Any, cell: Any, pair: Any) -> Any:
    return types.none(cells, pairs, types.intp, types.intp), _emit_add_pair


def _add_gains(_: Any, histogram: Any, order: Any, gains: Any, first_leaf: Any, penalty: Any) -> Any:
    return types.none(histogram, order, gains, types.intp, types.float32), _emit_gains


def _take_sum(_: Any, lanes: Any) -> Any:
    return types.float32(lanes), _emit_take_sum


add_pair = cast(Callable[[SingleCube, SingleMatrix, int, int], None], intrinsic(_add_pair))
"""cells[cell] += pairs[pair], where both arrays count as a row of pairs."""
add_gains = cast(Callable[[SingleCube, Bytes, SingleMatrix, int, float], None], intrinsic(_add_gains))
"""For a cut after each bin in `order`, adds gradient² / (curvature + penalty) of both sides to its row of `gains`.

The histogram is (bins, leaves, 2). `LEAVES_AT_ONCE` of its leaves count, and are left as zeros.
"""
take_sum = cast(Callable[[Singles], float], intrinsic(_take_sum))
"""Of a row of `gains`, which is left as zeros."""
