"""The arithmetic of a network's layer, written as instructions that keep a whole layer in registers."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tricklefit.core.jit.compiled import SingleMatrix, Singles
from tricklefit.core.jit.simd import emit_multiply_add, emit_spread, emit_sum_of_lanes

WIDTH, _BITS, _CACHE_LINE = 64, 64, 64
_LAYER = ir.VectorType(ir.FloatType(), WIDTH)


def aligned_layers(*counts: int) -> list[SingleMatrix]:
    """Zeros, for so many layers each. Loads are slower from an array that starts within a line of the cache."""
    room = np.zeros((sum(counts) + 1) * WIDTH, np.float32)
    start = -room.__array_interface__["data"][0] % _CACHE_LINE // room.itemsize
    layers = room[start : start - WIDTH].reshape(-1, WIDTH)
    return [layers[end - count : end] for count, end in zip(counts, accumulate(counts), strict=True)]


def _layer_at(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return builder.bitcast(context.make_array(kind)(context, builder, value).data, _LAYER.as_pointer())


def _nonzero_places(builder: Any, factor_at: Callable[[Any], Any], start: Any, end: Any) -> Iterator[Any]:
    """Emits a loop over the places from `start`, at most 64, whose factor is not 0. A bit for each avoids branches."""
    one, bits = start.type(1), cgutils.alloca_once_value(builder, start.type(0))
    with cgutils.for_range_slice(builder, start, end, one) as (place, _):
        factor = factor_at(place)
        bit = builder.zext(builder.fcmp_unordered("!=", factor, factor.type(0)), start.type)
        builder.store(builder.or_(builder.load(bits), builder.shl(bit, builder.sub(place, start))), bits)
    with cgutils.for_range(builder, builder.ctpop(builder.load(bits))):
        left = builder.load(bits)
        builder.store(builder.and_(left, builder.sub(left, one)), bits)
        yield builder.add(start, builder.cttz(left, cgutils.true_bit))


def _emit_combination(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Most factors are 0, as half of the rectified units are, and most of a number's ramps."""
    units, rows = (_layer_at(context, builder, signature.args[at], arguments[at]) for at in (0, 2))
    factors = context.make_array(signature.args[1])(context, builder, arguments[1])
    total, count = cgutils.alloca_once_value(builder, builder.load(units, align=4)), factors.nitems

    def factor_at(place: Any) -> Any:
        return builder.load(cgutils.get_item_pointer(context, builder, signature.args[1], factors, [place]))

    with cgutils.for_range_slice(builder, count.type(0), count, count.type(_BITS)) as (start, _):
        end = builder.add(start, count.type(_BITS))
        end = builder.select(builder.icmp_signed("<", end, count), end, count)
        for place in _nonzero_places(builder, factor_at, start, end):
            row = builder.load(builder.gep(rows, [place]), align=4)
            spread = emit_spread(builder, factor_at(place), WIDTH)
            builder.store(emit_multiply_add(builder, spread, row, builder.load(total)), total)
    builder.store(builder.load(total), units, align=4)
    return context.get_dummy_value()


def _emit_dot(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    layers = (_layer_at(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True))
    return emit_sum_of_lanes(builder, builder.fmul(*(builder.load(layer, align=4) for layer in layers)))


def _add_combination(_: Any, units: Any, factors: Any, rows: Any) -> Any:
    return types.none(units, factors, rows), _emit_combination


def _dot_of_units(_: Any, left: Any, right: Any) -> Any:
    return types.float32(left, right), _emit_dot


add_combination = cast(Callable[[Singles, Singles, SingleMatrix], None], intrinsic(_add_combination))
"""units += factors @ rows[: len(factors)]. Only `factors` may be strided."""
dot_of_units = cast(Callable[[Singles, Singles], float], intrinsic(_dot_of_units))
