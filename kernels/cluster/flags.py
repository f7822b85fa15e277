"""Reads and changes the flags of a range of bytes, in the widest chunks that fit.

Most ranges are short, and LLVM's own vector loops take longer to start and to end than such a range takes.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.ir import INT8, INT64, broadcast, call_llvm, compare, type_suffix
from xpusim.kernels.base.numba_internals import cgutils

_WIDTHS = (64, 16, 4, 1)


def _chunk_types(builder: Any, size: Any) -> Iterator[Any]:
    """Each width's type, with the builder in a branch that only the widest that fits `size` takes."""
    done = builder.append_basic_block()
    for width in _WIDTHS:
        with builder.if_then(compare(builder, ">=", size, INT64(width))):
            yield ir.VectorType(INT8, width)
            builder.branch(done)
    builder.branch(done)
    builder.position_at_end(done)


def _each_chunk(builder: Any, address: Any, size: Any, chunk_type: Any, visit: Callable[[Any], None]) -> None:
    """Visit a pointer to each. The last ends with the range, so it may overlap the one before."""
    width = INT64(chunk_type.count)
    last = builder.add(address, builder.sub(size, width))
    with cgutils.for_range_slice(builder, address, last, width) as (start, _):
        visit(builder.inttoptr(start, chunk_type.as_pointer()))
    visit(builder.inttoptr(last, chunk_type.as_pointer()))


def _summarise(builder: Any, address: Any, size: Any, summary: Callable[[Any], Any]) -> Any:
    """The word that `summary` makes of the union of all chunks, or 0 for no bytes."""

    def join(chunk: Any) -> None:
        builder.store(builder.or_(builder.load(union), builder.load(chunk, align=1)), union)

    result = cgutils.alloca_once_value(builder, INT64(0))
    for chunk_type in _chunk_types(builder, size):
        union = cgutils.alloca_once_value(builder, chunk_type(None))
        _each_chunk(builder, address, size, chunk_type, join)
        builder.store(builder.zext(summary(builder.load(union)), INT64), result)
    return builder.load(result)


@intrinsic
def flags_within(_: Any, address: Any, size: Any) -> Any:
    """Those that any of the bytes has."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def join_lanes(union: Any) -> Any:
            return call_llvm(builder, f"llvm.vector.reduce.or.{type_suffix(union.type)}", INT8, union)

        return _summarise(builder, values[0], values[1], join_lanes)

    return types.int64(types.int64, types.int64), emit


@intrinsic
def has_flags(_: Any, address: Any, size: Any, wanted: Any) -> Any:
    """1 if any byte has one of the `wanted` flags, or else 0. That is quicker to tell than which they have."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def is_any_set(union: Any) -> Any:
            found = builder.and_(union, broadcast(builder, builder.trunc(values[2], INT8), union.type.count))
            bits = ir.IntType(8 * union.type.count)
            return compare(builder, "!=", builder.bitcast(found, bits), bits(0))

        return _summarise(builder, values[0], values[1], is_any_set)

    return types.int64(types.int64, types.int64, types.int64), emit


@intrinsic
def change_flags(_: Any, address: Any, size: Any, kept: Any, added: Any) -> Any:
    """With a constant 0 for `kept` it reads nothing, and so fills any bytes."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        def change(chunk: Any) -> None:
            kept, added = (broadcast(builder, builder.trunc(each, INT8), chunk_type.count) for each in values[2:])
            builder.store(builder.or_(builder.and_(builder.load(chunk, align=1), kept), added), chunk, align=1)

        for chunk_type in _chunk_types(builder, values[1]):
            _each_chunk(builder, values[0], values[1], chunk_type, change)

    return types.void(*[types.int64] * 4), emit
