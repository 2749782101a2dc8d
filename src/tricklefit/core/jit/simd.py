"""The innermost arithmetic, written as instructions. NaN in `numbers` is a missing value, so 0.

The compiler's own vectoriser leaves rows of under 16 numbers scalar, is slow to compile, and may group a sum
differently in each kernel. Here the grouping depends on the length alone.
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tricklefit.core.jit.compiled import InputVector, Vector

_WIDEST, _REMAINDERS = 16, (1, 2, 4, 8)
# A narrow row's next net waits on its last update, and pairs have the least delay.
_PAIR = 2
_AHEAD_BYTES, _CACHE_LINE = 4096, 64
_LANE = ir.IntType(32)


def _vector(width: int) -> Any:
    return ir.VectorType(ir.DoubleType(), width)


def _steps(context: Any, builder: Any, kinds: Any, values: Any) -> Iterator[tuple[int, list[list[Any]]]]:
    """Emits a loop over the widest vectors, then a branch for each remainder that the length may have.

    Inside each, yields its size and its vectors, each as its address in every array.
    """
    arrays = [
        context.make_array(kind)(context, builder, value) for kind, value in zip(kinds, values, strict=True)
    ]
    length, constant = arrays[-1].nitems, arrays[-1].nitems.type

    def addresses(place: Any, offset: int, width: int) -> list[Any]:
        place, pointer = builder.add(place, constant(offset)), _vector(width).as_pointer()
        return [builder.bitcast(builder.gep(array.data, [place]), pointer) for array in arrays]

    end = builder.and_(length, constant(-_WIDEST))
    with cgutils.for_range_slice(builder, constant(0), end, constant(_WIDEST)) as (place, _):
        yield _WIDEST, [addresses(place, 0, _WIDEST)]
    for size in _REMAINDERS:
        with builder.if_then(cgutils.is_true(builder, builder.and_(length, constant(size)))):
            place = builder.and_(length, constant(-2 * size))
            yield size, [addresses(place, offset, min(size, _PAIR)) for offset in range(0, size, _PAIR)]


def _load_numbers(builder: Any, address: Any) -> Any:
    numbers = builder.load(address, align=8)
    return builder.select(builder.fcmp_ordered("ord", numbers, numbers), numbers, numbers.type(None))


def _prefetch(builder: Any, address: Any, offsets: range) -> None:
    start = builder.bitcast(address, ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [start.type, _LANE, _LANE, _LANE])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in offsets:
        builder.call(prefetch, [builder.gep(start, [_LANE(offset)]), _LANE(0), _LANE(3), _LANE(1)])


def emit_multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    lanes = f"v{total.type.count}" if isinstance(total.type, ir.VectorType) else ""
    kind = ir.FunctionType(total.type, [total.type] * 3)
    name = f"llvm.fmuladd.{lanes}{getattr(total.type, 'element', total.type).intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [left, right, total])


def emit_lanes(builder: Any, vector: Any, chosen: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, len(chosen))(chosen))


def emit_spread(builder: Any, number: Any, width: int) -> Any:
    return emit_lanes(
        builder, builder.insert_element(ir.VectorType(number.type, 1)(None), number, _LANE(0)), [0] * width
    )


def emit_sum_of_lanes(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        low, high = (emit_lanes(builder, vector, list(range(start, start + half))) for start in (0, half))
        vector = builder.fadd(low, high)
    return builder.extract_element(vector, _LANE(0))


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Adds to a start the products of weights and numbers, or of numbers alone with themselves."""
    kinds, (*arrays, start) = signature.args[:-1], arguments
    wide = cgutils.alloca_once_value(builder, _vector(_WIDEST)(None))
    total = cgutils.alloca_once_value(builder, start)

    def factors(addresses: list[Any]) -> tuple[Any, Any]:
        numbers = _load_numbers(builder, addresses[-1])
        return builder.load(addresses[0], align=8) if len(arrays) == 2 else numbers, numbers

    def add_up(vectors: list[Any]) -> None:
        while len(vectors) > 1:
            vectors = [*vectors[2:], builder.fadd(*vectors[:2])]
        builder.store(builder.fadd(builder.load(total), emit_sum_of_lanes(builder, vectors[0])), total)

    for size, vectors in _steps(context, builder, kinds, arrays):
        if len(arrays) == 2 and size > 1:
            # The rows that follow, which the processor would not ask for while it is busy with this one.
            _prefetch(builder, vectors[0][-1], range(_AHEAD_BYTES, _AHEAD_BYTES + 8 * size, _CACHE_LINE))
        if size == _WIDEST:
            builder.store(emit_multiply_add(builder, *factors(vectors[0]), builder.load(wide)), wide)
        else:
            add_up([builder.fmul(*factors(addresses)) for addresses in vectors])
    length = context.make_array(kinds[-1])(context, builder, arrays[-1]).nitems
    with builder.if_then(builder.icmp_signed(">=", length, length.type(_WIDEST))):
        add_up([builder.load(wide)])
    return builder.load(total)


def _emit_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    for _, vectors in _steps(context, builder, signature.args[:2], arguments[:2]):
        for weights_address, numbers_address in vectors:
            weights, numbers = builder.load(weights_address, align=8), _load_numbers(builder, numbers_address)
            factors = emit_spread(builder, arguments[2], weights.type.count)
            builder.store(emit_multiply_add(builder, factors, numbers, weights), weights_address, align=8)
    return context.get_dummy_value()


def _emit_one_number(context: Any, builder: Any, signature: Any, _: Any) -> Any:
    array = context.make_array(signature.return_type)(context, builder)
    one, size = (context.get_constant(types.intp, value) for value in (1, 8))
    data = cgutils.alloca_once(builder, ir.DoubleType())
    context.populate_array(array, data=data, shape=[one], strides=[size], itemsize=size, meminfo=None)
    return array._getvalue()


def _one_number(_: Any) -> Any:
    return types.float64[::1](), _emit_one_number


def _fused(_: Any, left: Any, right: Any, total: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_multiply_add(builder, *arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


def _fetch_soon(_: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        _prefetch(builder, builder.gep(data, [arguments[1]]), range(1))
        return context.get_dummy_value()

    return types.none(array, types.intp), emit


def _count_ones(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), emit


def _dot(_: Any, weights: Any, numbers: Any, start: Any) -> Any:
    return types.float64(weights, numbers, types.float64), _emit_sum


def _sum_of_squares(_: Any, numbers: Any, start: Any) -> Any:
    return types.float64(numbers, types.float64), _emit_sum


def _add_scaled(_: Any, weights: Any, numbers: Any, factor: Any) -> Any:
    return types.none(weights, numbers, types.float64), _emit_add


# Each runs for the length of `numbers`; `weights` may be longer. Both are contiguous.
dot = cast(Callable[[InputVector, InputVector, float], float], intrinsic(_dot))
"""start + weights·numbers"""
sum_of_squares = cast(Callable[[InputVector, float], float], intrinsic(_sum_of_squares))
"""start + numbers·numbers"""
add_scaled = cast(Callable[[Vector, InputVector, float], None], intrinsic(_add_scaled))
"""weights += factor·numbers"""
multiply_add = cast(Callable[[float, float, float], float], intrinsic(_fused))
"""left·right + total, in one instruction where the processor has it."""
fetch_soon = cast(Callable[[Any, int], None], intrinsic(_fetch_soon))
"""Starts to bring an item of a vector into the cache. Any place is safe."""
count_ones = cast(Callable[[Any], int], intrinsic(_count_ones))
"""In the bits of a 64-bit number."""
one_number = cast(Callable[[], Vector], intrinsic(_one_number))
"""A vector that the compiler can keep in a register. It lasts until the calling function returns."""
