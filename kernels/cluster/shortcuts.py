"""The shortcuts of the commonest services. Each takes its service's operands, and must do exactly what that would.

Plain Python takes none, so the tests that run a kernel both ways hold each shortcut to its service.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from xpusim.kernels.base.ir import INT32, INT64, broadcast
from xpusim.kernels.cluster import access, ranges, scheduler, vectors
from xpusim.kernels.cluster.addresses import BIAS, ID_SHIFT, TAG, TAG_SHIFT
from xpusim.kernels.cluster.inlining import Shortcut
from xpusim.kernels.cluster.layout import (
    ALL_LANES,
    BUFFER_MASK,
    BUFFER_SHIFT,
    ELEMENT_MASK,
    LANES,
    MACHINE,
    OFFSET_SHIFT,
    SCALAR_OPS,
    VECTOR_BYTES,
    VECTOR_OPS,
    Element,
    Space,
    Use,
)
from xpusim.kernels.cluster.raw import Service
from xpusim.kernels.cluster.wide import FLOATS, INTEGERS, Operation, apply_to_lanes


class Register(NamedTuple):
    lanes: Any
    unwritten: Any
    """A mask of the lanes."""


def _loop_pass(way: Shortcut, site: Any, scalar_ops: Any) -> Any:
    builder = way.builder
    way.require(way.get("passes_left"), ">", 0)
    way.set("passes_left", builder.sub(way.get("passes_left"), INT64(1)))
    lines = way.at(way.read(way.get("machine"), MACHINE, "site_lines"), INT32)
    way.tally(builder.sext(way.load("tables", builder.gep(lines, [site])), INT64), INT64(SCALAR_OPS), scalar_ops)
    way.count(INT64(SCALAR_OPS), scalar_ops)
    return INT64(0)


def _read_word(way: Shortcut, pointer: Any) -> Any:
    return way.builder.sext(way.load("data", way.at(way.touch(Use.READ, pointer, 4), INT32)), INT64)


def _write_word(way: Shortcut, pointer: Any, word: Any) -> Any:
    way.store("data", way.at(way.touch(Use.WRITE, pointer, 4), INT32), way.builder.trunc(word, INT32))
    return INT64(0)


def _load(way: Shortcut, site: Any, pointer: Any) -> Any:
    way.require_bits(pointer, ELEMENT_MASK & ~(Element.float32 ^ Element.int32), Element.float32)
    return _read_word(way, pointer)


def _store(way: Shortcut, site: Any, is_float: Any, word: Any, pointer: Any) -> Any:
    way.require_bits(pointer, ELEMENT_MASK, Element.float32 if is_float.constant else Element.int32)
    return _write_word(way, pointer, word)


def _touch_lanes(way: Shortcut, use: Use, space: Any, converts: Any, pointer: Any, mask: Any) -> Any:
    way.require(space, "==", Space.LOCAL)
    way.require_bits(mask, ALL_LANES, ALL_LANES)
    if converts.constant:
        way.require_bits(pointer, ELEMENT_MASK, Element.float32)
    address = way.touch(use, pointer, VECTOR_BYTES)
    way.count(INT64(VECTOR_OPS), INT64(1))
    return way.at(address, INTEGERS)


def _load_vector(way: Shortcut, site: Any, space: Any, converts: Any, pointer: Any, mask: Any) -> Register:
    return Register(way.load("data", _touch_lanes(way, Use.READ, space, converts, pointer, mask)), INT32(0))


def _store_vector(
    way: Shortcut, site: Any, space: Any, converts: Any, masking: Any, pointer: Any, mask: Any, stored: Register
) -> Any:
    way.require(stored.unwritten, "==", 0)
    way.store("data", _touch_lanes(way, Use.WRITE, space, converts, pointer, mask), stored.lanes)
    return INT64(0)


def _vector_with_vector(
    way: Shortcut, site: Any, element: Any, operation: Any, masking: Any, mask: Any, *inputs: Register
) -> Any:
    builder, operation = way.builder, Operation(operation.constant)
    way.require_bits(mask, ALL_LANES, ALL_LANES)
    way.count(INT64(VECTOR_OPS), INT64(1))
    lanes_type = FLOATS if element.constant == Element.float32 else INTEGERS
    result = apply_to_lanes(builder, operation, lambda index: builder.bitcast(inputs[index].lanes, lanes_type))
    if operation >= Operation.eq:
        return result
    marks = [each.unwritten for each in inputs[: 3 if operation is Operation.mac else 2]]
    return Register(builder.bitcast(result, INTEGERS), functools.reduce(builder.or_, marks))


def _scalar_with_vector(
    way: Shortcut,
    site: Any,
    element: Any,
    operation: Any,
    masking: Any,
    is_float: Any,
    word: Any,
    mask: Any,
    *others: Register,
) -> Any:
    way.require(is_float, "==", element.constant == Element.float32)
    first = Register(broadcast(way.builder, way.builder.trunc(word, INT32), LANES), INT32(0))
    return _vector_with_vector(way, site, element, operation, masking, mask, first, *others)


def _untagged(way: Shortcut, address: Any) -> Any:
    """As `addresses.untagged`, for an address that has to be tagged."""
    builder = way.builder
    way.require(builder.ashr(address, INT64(TAG_SHIFT)), "==", TAG >> TAG_SHIFT)
    offset = builder.sub(builder.and_(address, INT64(2 * BIAS - 1)), INT64(BIAS))
    buffer_id = builder.and_(builder.lshr(address, INT64(ID_SHIFT)), INT64(BUFFER_MASK))
    return builder.or_(builder.shl(offset, INT64(OFFSET_SHIFT)), builder.shl(buffer_id, INT64(BUFFER_SHIFT)))


def _touch_range(way: Shortcut, use: Use, address: Any, size: Any, alignment: Any) -> Any:
    way.require(alignment, "<=", size)
    pointer = _untagged(way, address)
    return way.choose(size, (1, 2, 4, 8, VECTOR_BYTES), lambda size: way.touch(use, pointer, size))


def _write_range(way: Shortcut, site: Any, address: Any, size: Any, alignment: Any, source: Any) -> Any:
    way.copy(_touch_range(way, Use.WRITE, address, size, alignment), source, size)
    return INT64(0)


def _load_marked(way: Shortcut, site: Any, address: Any, size: Any, alignment: Any, target: Any) -> Any:
    way.copy(target, _touch_range(way, Use.READ, address, size, alignment), size)
    return INT64(0)


def _store_marked(
    way: Shortcut, site: Any, address: Any, size: Any, alignment: Any, source: Any, unwritten: Any
) -> Any:
    way.require(unwritten, "==", 0)
    return _write_range(way, site, address, size, alignment, source)


def _move_vector_bytes(way: Shortcut, use: Use, space: Any, address: Any, mask: Any, own_copy: Any) -> Any:
    way.require(space, "<=", Space.LOCAL)
    way.require(mask, "==", -1)
    in_memory = way.touch(use, _untagged(way, address), VECTOR_BYTES)
    way.count(INT64(VECTOR_OPS), INT64(1))
    target, source = (own_copy, in_memory) if use == Use.READ else (in_memory, own_copy)
    way.copy(target, source, INT64(VECTOR_BYTES))
    return INT64(0)


def _store_vector_bytes(
    way: Shortcut, site: Any, space: Any, address: Any, stored: Any, source: Any, unwritten: Any
) -> Any:
    way.require(unwritten, "==", 0)
    return _move_vector_bytes(way, Use.WRITE, space, address, stored, source)


SHORTCUTS: dict[Service, Callable[..., Any]] = {
    scheduler.loop_pass: _loop_pass,
    access.load: _load,
    access.store: _store,
    vectors.load_vector: _load_vector,
    vectors.store_vector: _store_vector,
    vectors.vector_with_vector: _vector_with_vector,
    vectors.scalar_with_vector: _scalar_with_vector,
    ranges.read_word: lambda way, site, address: _read_word(way, _untagged(way, address)),
    ranges.write_word: lambda way, site, address, bits: _write_word(way, _untagged(way, address), bits),
    ranges.read_range: lambda way, site, *operands: _touch_range(way, Use.READ, *operands),
    ranges.write_range: _write_range,
    ranges.load_marked: _load_marked,
    ranges.store_marked: _store_marked,
    ranges.load_vector_bytes: lambda way, site, *operands: _move_vector_bytes(way, Use.READ, *operands),
    ranges.store_vector_bytes: _store_vector_bytes,
}
"""Vector operands follow the others, each as a `Register`, and a vector result is one too."""
