"""Products of very few rows, for which packing the other operand would take longer than multiplying it.

A float sum is dealt out over a fixed number of lanes, whatever the instruction set, and those are then added in pairs.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.ir import (
    INT32,
    INT64,
    array_data,
    call_llvm,
    first_lanes,
    lane_constants,
    load_masked,
    pointer_at,
    prefetch_line,
    type_suffix,
)
from xpusim.kernels.base.numba_internals import cgutils
from xpusim.kernels.matrix.tile import multiply_pairs

MOST_THIN_ROWS = 3
_LANES = 32
_PREFETCHED_AHEAD = 1024
"""Elements of the second operand, whose next row follows in memory."""
_PAIRS = _LANES // 2
_PAIR_BIAS = 2**31 - 1
"""With this added, the sum of any two int16 products is an unsigned 32-bit number."""


def _add_float_products(builder: Any, factors: list[Any], total: Any) -> Any:
    return call_llvm(builder, f"llvm.fma.{type_suffix(total.type)}", total.type, *factors, total)


def _add_integer_products(builder: Any, factors: list[Any], total: Any) -> Any:
    """Each int64 lane gains two biased pairs. Masking and shifting them apart is quicker than extending each."""
    words = ir.VectorType(INT32, _PAIRS)
    sums = multiply_pairs(builder, *(builder.bitcast(factor, words) for factor in factors))
    pairs = builder.bitcast(builder.add(sums, words(_PAIR_BIAS)), total.type)
    low, high = builder.and_(pairs, total.type(2**32 - 1)), builder.lshr(pairs, total.type(32))
    return builder.add(total, builder.add(low, high))


@intrinsic
def _dot(_: Any, left: Any, right: Any) -> Any:
    """Of two float32 or two int16 vectors."""
    is_float = left.dtype == types.float32
    result = types.float32 if is_float else types.int64

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        factors = ir.VectorType(context.get_value_type(left.dtype), _LANES)
        sums = factors if is_float else ir.VectorType(INT64, _PAIRS // 2)
        data = [array_data(context, builder, *array) for array in zip((left, right), arguments)]
        depth = context.make_array(left)(context, builder, arguments[0]).nitems
        total = cgutils.alloca_once_value(builder, sums(None))

        def add_products(pair: list[Any]) -> None:
            add = _add_float_products if is_float else _add_integer_products
            builder.store(add(builder, pair, builder.load(total)), total)

        whole = builder.and_(depth, INT64(-_LANES))
        with cgutils.for_range_slice(builder, INT64(0), whole, INT64(_LANES)) as (at, _):
            if not is_float:  # Floats keep up with memory as it is.
                ahead = builder.add(at, INT64(_PREFETCHED_AHEAD))
                prefetch_line(builder, pointer_at(builder, data[1], ahead, factors), cache_level=1)
            add_products([builder.load(pointer_at(builder, each, at, factors), align=1) for each in data])
        with builder.if_then(builder.icmp_signed("<", whole, depth)):
            mask = first_lanes(builder, builder.sub(depth, whole), _LANES)
            rests = (pointer_at(builder, each, whole, factors) for each in data)
            add_products([load_masked(builder, rest, mask, factors(None)) for rest in rests])

        lanes = builder.load(total)
        while (half := lanes.type.count // 2) > 0:
            halves = (builder.shuffle_vector(lanes, lanes, lane_constants(range(at, at + half))) for at in (0, half))
            lanes = (builder.fadd if is_float else builder.add)(*halves)
        dot = builder.extract_element(lanes, INT32(0))
        if is_float:
            return dot
        steps = builder.udiv(builder.add(depth, INT64(_LANES - 1)), INT64(_LANES))
        return builder.sub(dot, builder.mul(steps, INT64(_PAIRS * _PAIR_BIAS)))

    return result(left, right), generate


@kernel
def multiply_thin(part: int, parts: int, a: np.ndarray, b: np.ndarray, scale: np.float32, out: np.ndarray) -> None:
    """`out = a @ b.T`"""
    columns = len(b)
    for column in range(columns * part // parts, columns * (part + 1) // parts):
        for row in range(len(a)):
            out[row, column] = np.float32(_dot(a[row], b[column])) * scale
