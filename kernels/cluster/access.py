"""A core's own loads, stores and atomics, on local and shared memory."""

from enum import IntEnum

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.buffers import ON_CHIP, is_reachable
from xpusim.kernels.cluster.dma import change_flags, flags_within, report_flagged
from xpusim.kernels.cluster.layout import (
    FIRST_LOCAL,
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
    buffer_at,
    buffer_id_of,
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
from xpusim.kernels.cluster.wide import change_flags_unless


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
def _note_local(core: Record, position: int, size: int) -> None:
    core.is_busy = True
    core.unfenced_low = min(core.unfenced_low, position) if core.unfenced_high else position
    core.unfenced_high = max(core.unfenced_high, position + size)


@inline
def touch_quickly(core: Record, use: int, pointer: int, size: int) -> int:
    """The usual access: local, aligned to its size, and with nothing to report. Returns its address, or 0 if not."""
    buffer_id, offset = buffer_id_of(pointer), offset_of(pointer)
    if buffer_id < FIRST_LOCAL:
        return 0
    buffer, memory = buffer_at(core.buffers, buffer_id - FIRST_LOCAL), memory_of(core, Space.LOCAL)
    if not buffer.uses or offset < 0 or offset + size > buffer.size or offset & size - 1:
        return 0
    position = buffer.start + offset
    flags, data = memory.flags + position, memory.data + position
    forbidden, added = (INCOMING | UNWRITTEN, LOADED) if use == Use.READ else (IN_FLIGHT, STORED)
    if not change_flags_unless(flags, size, forbidden, ~UNWRITTEN, added):
        return 0
    _note_local(core, position, size)
    return data


@subroutine
def touch(core: Record, site: int, use: int, pointer: int, size: int) -> int:
    """Check and note an access to bytes that are in range, and return the flags that any of them had."""
    buffer = buffer_of(core, pointer)
    memory, position = memory_of(core, buffer.memory), buffer.start + offset_of(pointer)
    seen = flags_within(memory.flags + position, size)
    in_flight = INCOMING if use == Use.READ else IN_FLIGHT
    if seen & in_flight:
        report_flagged(core, site, Problem.IN_FLIGHT, use, pointer, in_flight)
    kept = ~UNWRITTEN if use == Use.WRITE else -1
    if buffer.memory == Space.LOCAL:
        change_flags(memory.flags + position, size, kept, LOADED if use == Use.READ else STORED)
        _note_local(core, position, size)
    else:
        core.is_busy = True
        change_flags(memory.flags + position, size, kept, 0)
        note_access(core, site, use, pointer, memory, position, position + size)
    return seen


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


@subroutine
def _read(core: Record, site: int, use: int, pointer: int) -> int:
    if touch(core, site, use, pointer, element_bytes(pointer)) & UNWRITTEN:
        report_flagged(core, site, Problem.UNWRITTEN, use, pointer, UNWRITTEN)
        return decode(pointer, -1)
    return decode(pointer, read_bits(data_of(core, pointer), element_bytes(pointer)))


@inline
def _is_word(pointer: int) -> bool:
    return element_of(pointer) == Element.float32 or element_of(pointer) == Element.int32


@Service
def load(core: Record, site: int, pointer: int) -> int:
    address = touch_quickly(core, Use.READ, pointer, 4) if _is_word(pointer) else 0
    if address:
        return int32_at(address)[0]
    size = element_bytes(pointer)
    if not is_reachable(core, site, Use.READ, pointer, size, ON_CHIP, size):
        return 0
    return _read(core, site, Use.READ, pointer)


@Service
def store(core: Record, site: int, is_float: int, word: int, pointer: int) -> int:
    size = element_bytes(pointer)
    needs_no_conversion = element_of(pointer) == (Element.float32 if is_float else Element.int32)
    address = touch_quickly(core, Use.WRITE, pointer, 4) if needs_no_conversion else 0
    if address:
        int32_at(address)[0] = word
    elif is_reachable(core, site, Use.WRITE, pointer, size, ON_CHIP, size):
        touch(core, site, Use.WRITE, pointer, size)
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
