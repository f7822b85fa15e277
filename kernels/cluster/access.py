"""A core's own loads and stores."""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.buffers import is_reachable
from xpusim.kernels.cluster.dma import check_global_side
from xpusim.kernels.cluster.fences import meet_transfers
from xpusim.kernels.cluster.flags import change_flags, flags_within
from xpusim.kernels.cluster.incidents import report
from xpusim.kernels.cluster.layout import (
    ANY_SPACE,
    DMA_WAITS,
    IN_FLIGHT,
    INCOMING,
    KNOWN,
    LOADED,
    STORED,
    UNWRITTEN,
    Problem,
    Record,
    Space,
    Use,
)
from xpusim.kernels.cluster.numbers import decode, encode
from xpusim.kernels.cluster.pages import allocation_of, await_pages, first_piece, page_of
from xpusim.kernels.cluster.races import note_access
from xpusim.kernels.cluster.raw import (
    Service,
    buffer_of,
    element_bytes,
    int32_at,
    int64_at,
    machine_of,
    memory_of,
    offset_of,
    stage_of,
    subroutine,
    uint8_at,
    uint16_at,
)
from xpusim.kernels.cluster.tallies import charge, charge_dma
from xpusim.kernels.cluster.unwritten import note_carry, report_unwritten


@inline
def data_of(core: Record, pointer: int) -> int:
    buffer = buffer_of(core, pointer)
    if buffer.memory >= Space.GLOBAL:
        return allocation_of(machine_of(core), buffer.memory).data + buffer.start + offset_of(pointer)
    return memory_of(core, buffer.memory).data + buffer.start + offset_of(pointer)


@subroutine
def reach(core: Record, site: int, use: int, pointer: int, size: int, space: int, alignment: int) -> int:
    """How many of the bytes may be touched: fewer after an overrun in global memory, and -1 if the core must stop."""
    if not is_reachable(core, site, use, pointer, size, space, alignment):
        return -1
    buffer = buffer_of(core, pointer)
    if buffer.memory < Space.GLOBAL:
        return size
    start, inside = buffer.start + offset_of(pointer), max(min(size, buffer.size - offset_of(pointer)), 0)
    if not await_pages(core, buffer, use != Use.WRITE, start, start + inside):
        return -1
    if inside < size:
        report(core, site, Problem.OVERRUN, use, pointer, size, 0)
    return inside


@inline
def _touch_global(core: Record, site: int, use: int, pointer: int, size: int, source: int, kept: int) -> int:
    """It costs as much as a blocking DMA."""
    check_global_side(core, site, use, pointer, size, source)
    buffer = buffer_of(core, pointer)
    buffer.bytes_read += size if use & Use.READ else 0
    buffer.bytes_written += size if use & Use.WRITE else 0
    charge_dma(core, site, size)
    charge(core, site, DMA_WAITS, 1)
    start, seen = buffer.start + offset_of(pointer), 0
    stop = start + size
    while start < stop:
        page, (offset, piece) = page_of(machine_of(core), buffer.memory, start), first_piece(start, stop)
        seen |= flags_within(page.flags + offset, piece)
        if use == Use.WRITE:
            change_flags(page.flags + offset, piece, kept, KNOWN)
            page.is_flagged = True
        start += piece
    return seen


@inline
def _are_equal(first: int, second: int, size: int) -> bool:
    differences = 0
    for byte in range(size):
        differences += uint8_at(first)[byte] != uint8_at(second)[byte]
    return differences == 0


@subroutine
def touch(core: Record, site: int, use: int, pointer: int, size: int, source: int, kept: int) -> int:
    """Check and note an access to bytes that are in reach, and return the flags that any of them had.

    `source` is where a write's bytes are now. Of their flags the bytes keep only `kept`.
    """
    buffer = buffer_of(core, pointer)
    core.is_busy = True
    if buffer.memory >= Space.GLOBAL:
        return _touch_global(core, site, use, pointer, size, source, kept)
    if buffer.memory == Space.CONSTANT:
        return 0
    memory, position = memory_of(core, buffer.memory), buffer.start + offset_of(pointer)
    seen = flags_within(memory.flags + position, size)
    if seen & (INCOMING if use == Use.READ else IN_FLIGHT):
        is_harmless = source != 0 and not seen & INCOMING and _are_equal(source, memory.data + position, size)
        meet_transfers(core, site, use, pointer, size, int(is_harmless))
    if buffer.memory == Space.LOCAL:
        change_flags(memory.flags + position, size, kept, LOADED if use == Use.READ else STORED)
        core.unfenced_low = min(core.unfenced_low, position)
        core.unfenced_high = max(core.unfenced_high, position + size)
    else:
        note_access(core, site, use, pointer, memory, position, position + size, source)
        if seen & ~kept:
            change_flags(memory.flags + position, size, kept, 0)
    return seen


@inline
def note_write(core: Record, site: int, pointer: int, size: int, source: int) -> None:
    touch(core, site, Use.WRITE, pointer, size, source, ~UNWRITTEN)


@inline
def note_use(core: Record, site: int, use: int, pointer: int, size: int) -> bool:
    """A read whose value matters. Says whether the bytes are all written, and reports it if not."""
    if touch(core, site, use, pointer, size, 0, -1) & UNWRITTEN:
        report_unwritten(core, site, use, pointer, UNWRITTEN)
        return False
    return True


@inline
def note_move(core: Record, site: int, pointer: int, size: int) -> bool:
    """A read that may take unwritten bytes along. Says whether they are all written."""
    if touch(core, site, Use.READ, pointer, size, 0, -1) & UNWRITTEN:
        if buffer_of(core, pointer).memory != Space.LOCAL:
            note_carry(core)
        return False
    return True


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
def read_element(core: Record, site: int, use: int, pointer: int) -> int:
    """Its bits, which are all ones if it is unwritten."""
    size = element_bytes(pointer)
    return read_bits(data_of(core, pointer), size) if note_use(core, site, use, pointer, size) else -1


@subroutine
def write_element(core: Record, site: int, pointer: int, bits: int) -> None:
    size = element_bytes(pointer)
    write_bits(stage_of(core), size, bits)
    note_write(core, site, pointer, size, stage_of(core))
    write_bits(data_of(core, pointer), size, bits)


@Service
def load(core: Record, site: int, pointer: int) -> int:
    size = element_bytes(pointer)
    is_inside = reach(core, site, Use.READ, pointer, size, ANY_SPACE, size) == size
    return decode(pointer, read_element(core, site, Use.READ, pointer) if is_inside else -1)


@Service
def store(core: Record, site: int, is_float: int, word: int, pointer: int) -> int:
    size = element_bytes(pointer)
    if reach(core, site, Use.WRITE, pointer, size, ANY_SPACE, size) == size:
        write_element(core, site, pointer, encode(pointer, is_float, word))
    return 0
