"""DMA. The bytes move at once, and stay flagged as in flight until a fence."""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.buffers import is_reachable
from xpusim.kernels.cluster.fences import complete, count_overlap, fence_of, meet_transfers, report_unfenced
from xpusim.kernels.cluster.incidents import report
from xpusim.kernels.cluster.layout import (
    CAME_UNWRITTEN,
    DMA_WAITS,
    GLOBAL_FENCE,
    IN_FLIGHT,
    INCOMING,
    KNOWN,
    LOADED,
    MAX_IN_FLIGHT,
    MAX_UNDERRUN,
    NEVER_WRITTEN,
    OUTGOING,
    STORED,
    UNWRITTEN,
    Problem,
    Record,
    Space,
    Use,
)
from xpusim.kernels.cluster.pages import allocation_of, await_pages, first_piece, note_global_access, page_of
from xpusim.kernels.cluster.races import note_access
from xpusim.kernels.cluster.raw import (
    Service,
    buffer_of,
    change_flags,
    copy_bytes,
    flags_within,
    machine_of,
    memory_of,
    moved,
    offset_of,
    subroutine,
    transfer_at,
    uint8_at,
)
from xpusim.kernels.cluster.tallies import charge, charge_dma
from xpusim.kernels.cluster.unwritten import note_carry, report_unwritten


@subroutine
def _check_chip_side(core: Record, site: int, use: int, pointer: int, size: int, source: int) -> None:
    buffer = buffer_of(core, pointer)
    memory, position = memory_of(core, buffer.memory), buffer.start + offset_of(pointer)
    seen = flags_within(memory.flags + position, size)
    in_flight, unfenced = (IN_FLIGHT, LOADED | STORED) if use == Use.WRITE else (INCOMING, STORED)
    if seen & in_flight:
        meet_transfers(core, site, use, pointer, size, 0)
    if seen & unfenced:
        report_unfenced(core, site, use, pointer, size, unfenced)
    if use == Use.READ and seen & NEVER_WRITTEN:
        report_unwritten(core, site, use, pointer, NEVER_WRITTEN)
    if buffer.memory != Space.LOCAL:
        note_access(core, site, use, pointer, memory, position, position + size, source)


@subroutine
def check_global_side(core: Record, site: int, use: int, pointer: int, size: int, source: int) -> None:
    buffer = buffer_of(core, pointer)
    start = buffer.start + offset_of(pointer)
    if note_global_access(core, site, use, pointer, buffer.memory, start, start + size, source) and core.in_flight:
        meet_transfers(core, site, use, pointer, size, 0)


@inline
def _move(source: Record, source_position: int, target: Record, target_position: int, size: int, added: int) -> bool:
    """What was unwritten stays so, and it says whether any was. The target's bytes also get the `added` flags."""
    copy_bytes(target.data + target_position, source.data + source_position, size)
    source_flags, target_flags = uint8_at(source.flags + source_position), uint8_at(target.flags + target_position)
    if flags_within(source.flags + source_position, size) & UNWRITTEN:
        target.got_unwritten = True
        for byte in range(size):
            came = CAME_UNWRITTEN if source_flags[byte] & UNWRITTEN else 0
            target_flags[byte] = target_flags[byte] & IN_FLIGHT | came | added
        return True
    change_flags(target.flags + target_position, size, IN_FLIGHT, added)
    return False


@inline
def _move_by_page(core: Record, incoming: int, chip: Record, position: int, memory: int, start: int, stop: int) -> None:
    """Between `chip` from `position` on, and a range of an allocation."""
    while start < stop:
        page, (offset, size) = page_of(machine_of(core), memory, start), first_piece(start, stop)
        if incoming:
            if _move(page, offset, chip, position, size, 0):
                note_carry(core)
        else:
            _move(chip, position, page, offset, size, KNOWN)
            page.is_flagged = True
        start, position = start + size, position + size


@inline
def _underrun(core: Record, pointer: int) -> int:
    """How far it points before a global buffer, if a read can start there, or else 0."""
    before = -offset_of(pointer)
    return before if 0 < before <= MAX_UNDERRUN and buffer_of(core, pointer).memory >= Space.GLOBAL else 0


@inline
def _fill_with_ones(chip: Record, position: int, size: int) -> None:
    """What comes from outside a buffer is NaN. It counts as written, since the overrun is the one finding."""
    change_flags(chip.data + position, size, 0, 0xFF)
    change_flags(chip.flags + position, size, IN_FLIGHT, 0)


@Service
def dma(core: Record, site: int, space: int, incoming: int, blocking: int, source: int, target: int, size: int) -> int:
    """Between `space` and global memory. A blocking DMA is an asynchronous one and a fence on those two."""
    chip_pointer, global_pointer = (target, source) if incoming else (source, target)
    chip_use, global_use = (Use.WRITE, Use.READ) if incoming else (Use.READ, Use.WRITE)
    if size <= 0:
        report(core, site, Problem.BAD_LENGTH, 0, source, size, 0)
        return 0
    underrun = _underrun(core, global_pointer) if incoming else 0
    first_inside, lead = moved(global_pointer, underrun), min(underrun, size)
    if not is_reachable(core, site, global_use, first_inside, size - lead, Space.GLOBAL, 1):
        return 0
    if not is_reachable(core, site, chip_use, chip_pointer, size, space, 1):
        return 0
    chip_buffer, global_buffer = buffer_of(core, chip_pointer), buffer_of(core, global_pointer)
    chip_memory = memory_of(core, space)
    position = chip_buffer.start + offset_of(chip_pointer)
    global_position = global_buffer.start + offset_of(first_inside)
    global_size = max(min(size - lead, global_buffer.size - offset_of(first_inside)), 0)
    global_stop = global_position + global_size
    if not await_pages(core, global_buffer, incoming, global_position, global_stop):
        return 0  # Nothing may have changed so far, as a plain core calls again.
    if global_size < size:
        report(core, site, Problem.OVERRUN, global_use, global_pointer, size, 0)
    global_data = allocation_of(machine_of(core), global_buffer.memory).data + global_position
    _check_chip_side(core, site, chip_use, chip_pointer, size, global_data if global_size == size else 0)
    if incoming and global_size < size:
        _fill_with_ones(chip_memory, position, size)
    if global_size:
        check_global_side(core, site, global_use, first_inside, global_size, chip_memory.data + position + lead)
        _move_by_page(core, incoming, chip_memory, position + lead, global_buffer.memory, global_position, global_stop)
    if incoming:
        global_buffer.bytes_read += global_size
    else:
        global_buffer.bytes_written += global_size

    core.is_busy = True
    charge_dma(core, site, size)
    if blocking or core.in_flight == MAX_IN_FLIGHT:
        complete(core, GLOBAL_FENCE | fence_of(space))
        charge(core, site, DMA_WAITS, 1)
    if not blocking:
        count_overlap(core)
        change_flags(chip_memory.flags + position, size, -1, INCOMING if incoming else OUTGOING)
        transfer = transfer_at(core.transfers, core.in_flight)
        core.in_flight += 1
        transfer.site, transfer.incoming, transfer.space = site, incoming, space
        transfer.position, transfer.size = position, size
        transfer.global_memory, transfer.global_position = global_buffer.memory, global_position
        transfer.global_size, transfer.passed_barrier = global_size, False
    return 0
