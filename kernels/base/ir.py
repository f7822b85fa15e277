"""Shorthands for emitting portable LLVM vector code from Numba intrinsics."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from xpusim.kernels.base.numba_internals import cgutils

INT8, INT16, INT32, INT64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
FLOAT32, FLOAT64 = ir.FloatType(), ir.DoubleType()


def lane_constants(values: Iterable[int]) -> Any:
    lanes = list(values)
    return ir.Constant(ir.VectorType(INT32, len(lanes)), lanes)


def type_suffix(vector_type: Any) -> str:
    """How LLVM spells a vector type in an intrinsic's name, such as `v8f32`."""
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"


def call_llvm(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    undefined = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(undefined, scalar, INT32(0)), undefined, lane_constants([0] * lanes)
    )


def array_data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def pointer_at(builder: Any, data: Any, index: Any, pointee: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    """A mask of the first `count` lanes; `count` is an int64 of any size or sign."""
    at_most_all = call_llvm(builder, "llvm.smin.i64", INT64, count, INT64(lanes))
    clamped = call_llvm(builder, "llvm.smax.i64", INT64, at_most_all, INT64(0))
    limit = broadcast(builder, builder.trunc(clamped, INT32), lanes)
    return builder.icmp_signed("<", lane_constants(range(lanes)), limit)


def load_masked(builder: Any, pointer: Any, mask: Any, rest: Any) -> Any:
    """Read only the mask's lanes, and take the others from the vector `rest`."""
    return call_llvm(builder, f"llvm.masked.load.{type_suffix(rest.type)}.p0", rest.type, pointer, INT32(1), mask, rest)


def compare(builder: Any, symbol: str, left: Any, right: Any, *, signed: bool = True) -> Any:
    """Of scalars or vectors. As in Python, only != holds for a NaN."""
    if isinstance(getattr(left.type, "element", left.type), ir.IntType):
        return (builder.icmp_signed if signed else builder.icmp_unsigned)(symbol, left, right)
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)


def prefetch_line(builder: Any, byte_pointer: Any, cache_level: int) -> None:
    for_reading, locality, data_cache = INT32(0), INT32(4 - cache_level), INT32(1)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), byte_pointer, for_reading, locality, data_cache)
