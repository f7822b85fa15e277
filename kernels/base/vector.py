"""A SIMD value for Numba kernels, one register wide.

Vectors of one type support `+ - * /` (division for floats only) and comparisons, which give masks with `& | ~`.
Positions are flat element offsets into a C-contiguous array of any rank, and nothing checks them.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from xpusim.kernels.base.compiler import helper
from xpusim.kernels.base.ir import (
    INT32,
    array_data,
    broadcast,
    call_llvm,
    compare,
    first_lanes,
    lane_constants,
    load_masked,
    pointer_at,
    prefetch_line,
    type_suffix,
)
from xpusim.kernels.base.target import instruction_set

REGISTER_BYTES = {"avx512": 64, "avx2": 32, "portable": 16}
CACHE_LINE_BYTES = 64


def lane_count(itemsize: int) -> int:
    """How many elements of `itemsize` bytes a vector holds. Inside a kernel, use `lanes`."""
    return REGISTER_BYTES[instruction_set()] // itemsize


@helper
def aligned_empty(count: int, dtype: Any) -> np.ndarray:
    """It starts on a cache line. Numba aligns to 32 bytes, and a vector that straddles lines costs twice as much."""
    memory = np.empty(count + CACHE_LINE_BYTES, dtype)
    skipped = -np.int64(memory.ctypes.data) % CACHE_LINE_BYTES // memory.itemsize
    return memory[skipped : skipped + count]


class Vector(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Vector({element}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.count))


def _vector_of(element: Any) -> Vector:
    return Vector(element, lane_count(element.bitwidth // 8))


def _address(context: Any, builder: Any, array: Any, values: Any, pointee: Any) -> Any:
    """The pointer for an intrinsic whose first two arguments are an array and a position."""
    return pointer_at(builder, array_data(context, builder, array, values[0]), values[1], pointee)


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's elements a vector holds, as a compile-time constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, _vector_of(array.dtype).count)


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """A vector of the scalar's own type, with that value in every lane."""
    vector = _vector_of(types.unliteral(scalar))
    return vector(vector.element), lambda _, builder, __, values: broadcast(builder, values[0], vector.count)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    vector = _vector_of(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, context.get_value_type(vector)), align=1)

    return vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, position: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, values[2].type), align=1)

    return types.void(array, types.intp, _vector_of(array.dtype)), emit


@intrinsic
def load_first(_: Any, array: Any, position: Any, count: Any, rest: Any) -> Any:
    """Read only the first `count` lanes (any integer), and take the others from the vector `rest`."""
    vector = _vector_of(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = _address(context, builder, array, values, values[3].type)
        return load_masked(builder, pointer, first_lanes(builder, values[2], vector.count), values[3])

    return vector(array, types.intp, types.intp, vector), emit


@intrinsic
def store_first(_: Any, array: Any, position: Any, value: Any, count: Any) -> Any:
    """Write only the first `count` lanes (any integer). Keep it out of hot loops: AMD's AVX2 form is very slow."""
    vector = _vector_of(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        pointer = _address(context, builder, array, values, values[2].type)
        mask = first_lanes(builder, values[3], vector.count)
        name = f"llvm.masked.store.{type_suffix(values[2].type)}.p0"
        call_llvm(builder, name, ir.VoidType(), values[2], pointer, INT32(1), mask)

    return types.void(array, types.intp, vector, types.intp), emit


def prefetcher(cache_level: int) -> Any:
    @intrinsic
    def prefetch(_: Any, array: Any, position: Any) -> Any:
        """Start fetching a cache line. The position may lie outside the array."""

        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            prefetch_line(builder, _address(context, builder, array, values, ir.IntType(8)), cache_level)

        return types.void(array, types.intp), emit

    return prefetch


prefetch = prefetcher(cache_level=1)


@intrinsic
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen(mask, chosen, chosen), lambda _, builder, __, values: builder.select(*values)


@intrinsic
def keep_bits(_: Any, value: Any, bits: Any) -> Any:
    """The bitwise AND of two float vectors. In a loop this beats `select`, whose mask LLVM repacks at every use."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(value.element.bitwidth), value.count)
        return builder.bitcast(builder.and_(*(builder.bitcast(each, integers) for each in values)), values[0].type)

    return value(value, value), emit


def shuffler(order: Callable[[int], Iterable[int]]) -> Any:
    """An intrinsic that picks the lanes `order(count)` from two vectors laid end to end."""

    @intrinsic
    def shuffle(_: Any, first: Any, second: Any) -> Any:
        picks = lane_constants(order(first.count))
        return first(first, first), lambda _, builder, __, values: builder.shuffle_vector(*values, picks)

    return shuffle


even_lanes = shuffler(lambda count: range(0, 2 * count, 2))
odd_lanes = shuffler(lambda count: range(1, 2 * count, 2))
interleave_low = shuffler(lambda count: (lane // 2 + lane % 2 * count for lane in range(count)))
interleave_high = shuffler(lambda count: (lane // 2 + lane % 2 * count for lane in range(count, 2 * count)))


def _define_operator(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Give `function` to pairs of like vectors; `emit(builder, element_type, left, right)` builds it."""

    def result_type(left: Any, right: Any) -> Vector | None:
        if not isinstance(left, Vector) or left != right:
            return None
        return Vector(types.boolean, left.count) if gives_mask else left

    type_callable(function)(lambda _: result_type)
    lower_builtin(function, Vector, Vector)(
        lambda _, builder, signature, values: emit(builder, signature.args[0].element, *values)
    )


def _arithmetic(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, element: Any, left: Any, right: Any) -> Any:
        return getattr(builder, f"f{instruction}" if isinstance(element, types.Float) else instruction)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, element: Any, left: Any, right: Any) -> Any:
        return compare(builder, symbol, left, right, signed=isinstance(element, types.Float) or element.signed)

    return emit


for _name in ("add", "sub", "mul", "and_", "or_"):
    _define_operator(getattr(operator, _name), _arithmetic(_name))
_define_operator(operator.truediv, _arithmetic("div"))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), gives_mask=True)

type_callable(operator.invert)(lambda _: lambda mask: mask if isinstance(mask, Vector) else None)
lower_builtin(operator.invert, Vector)(lambda _, builder, __, values: builder.not_(values[0]))


@intrinsic
def read(_: Any, array: Any, position: Any) -> Any:
    """One element, without the test for a negative index that keeps LLVM from vectorising."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, context.get_data_type(array.dtype)), align=1)

    return array.dtype(array, types.intp), emit


@intrinsic
def write(_: Any, array: Any, position: Any, value: Any) -> Any:
    """The counterpart of `read`; the value is converted to the array's type."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, values[2].type), align=1)

    return types.void(array, types.intp, array.dtype), emit
