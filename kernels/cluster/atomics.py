"""Atomic updates, and the linked load and conditional store."""

from enum import IntEnum

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.access import data_of, reach, read_element, write_bits, write_element
from xpusim.kernels.cluster.layout import ELEMENT_MASK, Element, Record, Space, Use
from xpusim.kernels.cluster.numbers import as_float, decode, encode, word_of
from xpusim.kernels.cluster.raw import Service, element_bytes, element_of, subroutine
from xpusim.kernels.cluster.stamps import GUARDED


class Atomic(IntEnum):
    """From `and_` on, they work on an element's bits."""

    add = 0
    sub = 1
    max = 2
    min = 3
    inc = 4
    dec = 5
    and_ = 6
    or_ = 7
    xor = 8
    exch = 9
    cas = 10


@inline
def _computed(operation: int, old: float, operand: float) -> float:
    if operation == Atomic.add:
        return old + operand
    if operation == Atomic.sub:
        return old - operand
    if operation == Atomic.inc:
        return 0 if old >= operand else old + 1
    if operation == Atomic.dec:
        return operand if old == 0 or old > operand else old - 1
    keeps_old = old >= operand if operation == Atomic.max else old <= operand
    return old if keeps_old else operand


@inline
def _combined_bits(operation: int, old: int, operand: int) -> int:
    if operation == Atomic.and_:
        return old & operand
    if operation == Atomic.or_:
        return old | operand
    return old ^ operand if operation == Atomic.xor else operand


@subroutine
def _update(core: Record, site: int, space: int, operation: int, pointer: int, expected_bits: int, bits: int) -> int:
    size = element_bytes(pointer)
    if reach(core, site, Use.ATOMIC, pointer, size, space, size) < size:
        return decode(pointer, -1)
    old_bits = read_element(core, site, Use.ATOMIC, pointer)
    old, operand = decode(pointer, old_bits), decode(pointer, bits)
    if operation == Atomic.cas and old != decode(pointer, expected_bits):
        bits = old_bits
    elif operation >= Atomic.and_:
        bits = _combined_bits(operation, old_bits, bits)
    elif element_of(pointer) < Element.int8:
        bits = encode(pointer, 1, word_of(_computed(operation, as_float(1, old), as_float(1, operand))))
    else:
        bits = encode(pointer, 0, _computed(operation, old, operand))
    write_bits(data_of(core, pointer), size, bits)
    return old


@Service
def shared_atomic(
    core: Record, site: int, operation: int, pointer: int, expects_float: int, expected: int, is_float: int, word: int
) -> int:
    """Returns what was there before. Only `cas` looks at `expected`."""
    expected_bits, bits = encode(pointer, expects_float, expected), encode(pointer, is_float, word)
    return _update(core, site, Space.SHARED, operation, pointer, expected_bits, bits)


@Service
def global_atomic(core: Record, site: int, operation: int, value: int, pointer: int) -> int:
    """Returns what was there before. It has no `cas`."""
    return _update(core, site, Space.GLOBAL, operation, pointer, 0, encode(pointer, 0, value))


@Service
def load_linked(core: Record, site: int, pointer: int) -> int:
    size, stamp = element_bytes(pointer), core.stamp
    if reach(core, site, Use.READ, pointer, size, Space.SHARED, size) < size:
        return 0
    core.stamp |= GUARDED
    bits = read_element(core, site, Use.READ, pointer)
    core.stamp, core.link = stamp, pointer & ~ELEMENT_MASK
    return decode(pointer, bits)


@Service
def store_conditional(core: Record, site: int, pointer: int, is_float: int, word: int) -> int:
    """Returns 0 if it stored. Others can write only while this core waits, so that is what breaks the link."""
    size, stamp = element_bytes(pointer), core.stamp
    is_linked, core.link = core.link == pointer & ~ELEMENT_MASK, 0
    if reach(core, site, Use.WRITE, pointer, size, Space.SHARED, size) < size or not is_linked:
        return 1
    core.stamp |= GUARDED
    write_element(core, site, pointer, encode(pointer, is_float, word))
    core.stamp = stamp
    return 0
