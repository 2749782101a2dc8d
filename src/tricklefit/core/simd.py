"""The loops over a row of numbers, as vector instructions. NaN in `numbers` is a missing value, so 0.

The compiler's own vectoriser leaves rows of under 16 numbers scalar, is slow to compile, and may group a sum
differently in each kernel. Here the grouping depends on the length alone.
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tricklefit.core.compiled import InputVector, Vector

_WIDTHS = (16, 4, 1)
_AHEAD_BYTES, _CACHE_LINE = 4096, 64
_LANE = ir.IntType(32)


def _vector(width: int) -> Any:
    return ir.VectorType(ir.DoubleType(), width)


def _steps(
    context: Any, builder: Any, signature: Any, arguments: Any, read_ahead: bool = False
) -> Iterator[tuple[int, Any, Any]]:
    """Emits a loop for each width. Inside it, yields the width, the weights' address and the numbers."""
    arrays = [
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args[:2], arguments, strict=False)
    ]
    length = arrays[-1].nitems
    start = length.type(0)
    for width in _WIDTHS:
        end = builder.and_(length, length.type(-width))
        with cgutils.for_range_slice(builder, start, end, length.type(width)) as (place, _):
            pointer = _vector(width).as_pointer()
            addresses = [builder.bitcast(builder.gep(array.data, [place]), pointer) for array in arrays]
            numbers = builder.load(addresses[-1], align=8)
            if read_ahead and width > 1:
                _prefetch(builder, addresses[-1], 8 * width)
            present = builder.fcmp_ordered("ord", numbers, numbers)
            yield width, addresses[0], builder.select(present, numbers, numbers.type(None))
        start = end


def _prefetch(builder: Any, address: Any, size: int) -> None:
    """Asks for the rows that follow, which the processor would not while it is busy with this one."""
    start = builder.bitcast(address, ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [start.type, _LANE, _LANE, _LANE])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(_AHEAD_BYTES, _AHEAD_BYTES + size, _CACHE_LINE):
        builder.call(prefetch, [builder.gep(start, [_LANE(offset)]), _LANE(0), _LANE(3), _LANE(1)])


def _multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    kind, name = ir.FunctionType(total.type, [total.type] * 3), f"llvm.fmuladd.v{total.type.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [left, right, total])


def _lanes(builder: Any, vector: Any, chosen: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, len(chosen))(chosen))


def _folded(builder: Any, vector: Any, width: int) -> Any:
    while (half := vector.type.count // 2) >= width:
        low, high = (_lanes(builder, vector, list(range(start, start + half))) for start in (0, half))
        vector = builder.fadd(low, high)
    return vector


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    sums = {width: cgutils.alloca_once_value(builder, _vector(width)(None)) for width in _WIDTHS}
    for width, address, numbers in _steps(context, builder, signature, arguments, len(arguments) == 2):
        weights = builder.load(address, align=8) if len(arguments) == 2 else numbers
        builder.store(_multiply_add(builder, weights, numbers, builder.load(sums[width])), sums[width])
    # On a narrow row the middle sum is the last to be ready.
    wide, middle, single = (_folded(builder, builder.load(sums[width]), 1) for width in _WIDTHS)
    return builder.extract_element(builder.fadd(builder.fadd(wide, single), middle), _LANE(0))


def _emit_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    factor = builder.insert_element(_vector(1)(None), arguments[2], _LANE(0))
    for width, address, numbers in _steps(context, builder, signature, arguments):
        factors, weights = _lanes(builder, factor, [0] * width), builder.load(address, align=8)
        builder.store(_multiply_add(builder, factors, numbers, weights), address, align=8)
    return context.get_dummy_value()


def _dot(_: Any, weights: Any, numbers: Any) -> Any:
    return types.float64(weights, numbers), _emit_sum


def _sum_of_squares(_: Any, numbers: Any) -> Any:
    return types.float64(numbers), _emit_sum


def _add_scaled(_: Any, weights: Any, numbers: Any, factor: Any) -> Any:
    return types.none(weights, numbers, types.float64), _emit_add


# Each runs for the length of `numbers`; `weights` may be longer. Both are contiguous.
dot = cast(Callable[[InputVector, InputVector], float], intrinsic(_dot))
sum_of_squares = cast(Callable[[InputVector], float], intrinsic(_sum_of_squares))
add_scaled = cast(Callable[[Vector, InputVector, float], None], intrinsic(_add_scaled))
"""weights += factor·numbers"""
