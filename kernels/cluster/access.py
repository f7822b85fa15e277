"""A core's own loads, stores and atomics, on local and shared memory."""

from enum import IntEnum

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.buffers import ON_CHIP, is_reachable
from xpusim.kernels.cluster.dma import change_flags, flags_within, report_flagged
from xpusim.kernels.cluster.layout import (
    IN_FLIGHT,
    INCOMING,
    LOADED,
    STORED,
    UNWRITTEN,
    Element,
    Problem,
    Record,
    Space,
    Use,
)
from xpusim.kernels.cluster.numbers import as_float, decode, encode, word_of
from xpusim.kernels.cluster.races import note_access
from xpusim.kernels.cluster.raw import (
    Service,
    buffer_of,
    element_bytes,
    element_of,
    int32_at,
    int64_at,
    memory_of,
    offset_of,
    subroutine,
    uint8_at,
    uint16_at,
)


class Atomic(IntEnum):
    add = 0
    sub = 1
    max = 2
    min = 3


@inline
def data_of(core: Record, pointer: int) -> int:
    buffer = buffer_of(core, pointer)
    return memory_of(core, buffer.memory).data + buffer.start + offset_of(pointer)


@inline
def flags_of(core: Record, pointer: int) -> int:
    buffer = buffer_of(core, pointer)
    return memory_of(core, buffer.memory).flags + buffer.start + offset_of(pointer)


@inline
def touch(core: Record, site: int, use: int, pointer: int, size: int) -> int:
    """Check and note an access to bytes that are in range, and return the flags that any of them had."""
    buffer = buffer_of(core, pointer)
    memory, position = memory_of(core, buffer.memory), buffer.start + offset_of(pointer)
    seen = flags_within(memory.flags + position, size)
    in_flight = INCOMING if use == Use.READ else IN_FLIGHT
    if seen & in_flight:
        report_flagged(core, site, Problem.IN_FLIGHT, use, pointer, in_flight)
    core.is_busy = True
    kept = ~UNWRITTEN if use == Use.WRITE else -1
    if buffer.memory == Space.LOCAL:
        change_flags(memory.flags + position, size, kept, LOADED if use == Use.READ else STORED)
        core.unfenced_low = min(core.unfenced_low, position) if core.unfenced_high else position
        core.unfenced_high = max(core.unfenced_high, position + size)
    else:
        change_flags(memory.flags + position, size, kept, 0)
        note_access(core, site, use, pointer, memory, position, position + size)
    return seen


@subroutine
def touch_element(core: Record, site: int, use: int, pointer: int, size: int) -> int:
    # With the size known, the loops over flags become single instructions.
    return touch(core, site, use, pointer, 4) if size == 4 else touch(core, site, use, pointer, size)


@inline
def read_bits(address: int, size: int) -> int:
    if size == 4:
        return int32_at(address)[0]
    return int64_at(address)[0] if size == 8 else uint16_at(address)[0] if size == 2 else uint8_at(address)[0]


@inline
def write_bits(address: int, size: int, bits: int) -> None:
    if size == 4:
        int32_at(address)[0] = bits
    elif size == 8:
        int64_at(address)[0] = bits
    elif size == 2:
        uint16_at(address)[0] = bits
    else:
        uint8_at(address)[0] = bits


@inline
def _read(core: Record, site: int, use: int, pointer: int) -> int:
    if touch_element(core, site, use, pointer, element_bytes(pointer)) & UNWRITTEN:
        report_flagged(core, site, Problem.UNWRITTEN, use, pointer, UNWRITTEN)
        return decode(pointer, -1)
    return decode(pointer, read_bits(data_of(core, pointer), element_bytes(pointer)))


@Service
def load(core: Record, site: int, pointer: int) -> int:
    size = element_bytes(pointer)
    return (
        _read(core, site, Use.READ, pointer) if is_reachable(core, site, Use.READ, pointer, size, ON_CHIP, size) else 0
    )


@Service
def store(core: Record, site: int, is_float: int, word: int, pointer: int) -> int:
    size = element_bytes(pointer)
    if is_reachable(core, site, Use.WRITE, pointer, size, ON_CHIP, size):
        touch_element(core, site, Use.WRITE, pointer, size)
        write_bits(data_of(core, pointer), size, encode(pointer, is_float, word))
    return 0


@inline
def _combined(operation: int, old: float, operand: float) -> float:
    if operation == Atomic.add:
        return old + operand
    if operation == Atomic.sub:
        return old - operand
    keeps_old = old >= operand if operation == Atomic.max else old <= operand
    return old if keeps_old else operand


@Service
def atomic(core: Record, site: int, operation: int, pointer: int, is_float: int, word: int) -> int:
    """Returns what was there before."""
    size = element_bytes(pointer)
    if not is_reachable(core, site, Use.ATOMIC, pointer, size, Space.SHARED, size):
        return 0
    old, operand = _read(core, site, Use.ATOMIC, pointer), decode(pointer, encode(pointer, is_float, word))
    if element_of(pointer) < Element.int8:
        bits = encode(pointer, 1, word_of(_combined(operation, as_float(1, old), as_float(1, operand))))
    else:
        bits = encode(pointer, 0, _combined(operation, old, operand))
    write_bits(data_of(core, pointer), size, bits)
    return old
