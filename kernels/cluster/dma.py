"""DMA. The bytes move at once, and stay flagged as in flight until a fence."""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.buffers import is_reachable
from xpusim.kernels.cluster.fences import complete, count_overlap, fence_of, meet_transfers, report_unfenced
from xpusim.kernels.cluster.flags import change_flags, flags_within, has_flags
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
from xpusim.kernels.cluster.pages import allocation_of, await_pages, first_piece, is_open, note_global_access, page_of
from xpusim.kernels.cluster.races import note_access
from xpusim.kernels.cluster.raw import (
    Service,
    buffer_of,
    copy_bytes,
    machine_of,
    memory_of,
    moved,
    offset_of,
    subroutine,
    transfer_at,
    uint8_at,
)
from xpusim.kernels.cluster.tallies import charge, charge_dma
from xpusim.kernels.cluster.unwritten import ALL_ONES, blank_unwritten, note_carry, report_unwritten


@inline
def _hazards(use: int) -> tuple[int, int]:
    """The flags of bytes on the chip that a DMA must not meet: those of other DMAs, and of the core's own accesses."""
    return (IN_FLIGHT, LOADED | STORED) if use == Use.WRITE else (INCOMING, STORED)


@subroutine
def _check_chip_side(core: Record, site: int, use: int, pointer: int, size: int, source: int) -> None:
    buffer = buffer_of(core, pointer)
    memory, position = memory_of(core, buffer.memory), buffer.start + offset_of(pointer)
    seen = flags_within(memory.flags + position, size)
    in_flight, unfenced = _hazards(use)
    if seen & in_flight:
        meet_transfers(core, site, use, pointer, size, 0)
    if seen & unfenced:
        report_unfenced(core, site, use, pointer, size, unfenced)
    if use == Use.READ and seen & NEVER_WRITTEN:
        blank_unwritten(core, pointer, size)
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
    if has_flags(source.flags + source_position, size, UNWRITTEN):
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
    change_flags(chip.data + position, size, 0, ALL_ONES)
    change_flags(chip.flags + position, size, IN_FLIGHT, 0)


@inline
def _is_inside(buffer: Record, use: int, pointer: int, size: int) -> bool:
    return buffer.uses & use != 0 and 0 <= offset_of(pointer) <= buffer.size - size


@inline
def _move_usual(core: Record, site: int, incoming: int, local_pointer: int, global_pointer: int, size: int) -> bool:
    """Move written bytes between local memory and one page, and say so. It leaves any other DMA to `_move_any`."""
    local_use, global_use = (Use.WRITE, Use.READ) if incoming else (Use.READ, Use.WRITE)
    machine, local, buffer = machine_of(core), buffer_of(core, local_pointer), buffer_of(core, global_pointer)
    if local.memory != Space.LOCAL or not _is_inside(local, local_use, local_pointer, size):
        return False
    if buffer.memory < Space.GLOBAL or not _is_inside(buffer, global_use, global_pointer, size):
        return False
    position, start = local.start + offset_of(local_pointer), buffer.start + offset_of(global_pointer)
    offset, piece = first_piece(start, start + size)
    if piece < size or not is_open(machine, buffer.memory, start):
        return False
    page, has_gaps = page_of(machine, buffer.memory, start), allocation_of(machine, buffer.memory).has_gaps
    if incoming and (has_gaps or (page.is_flagged and has_flags(page.flags + offset, size, UNWRITTEN))):
        return False
    flags, data = core.local_flags + position, core.local_data + position
    in_flight, unfenced = _hazards(local_use)
    if has_flags(flags, size, in_flight | unfenced | (0 if incoming else UNWRITTEN)):
        return False

    if note_access(core, site, global_use, global_pointer, page, offset, offset + size, data) and core.in_flight:
        meet_transfers(core, site, global_use, global_pointer, size, 0)
    if incoming:
        copy_bytes(data, page.data + offset, size)
        change_flags(flags, size, 0, 0)
    else:
        copy_bytes(page.data + offset, data, size)
        if has_gaps or page.is_flagged:  # Otherwise the bytes count as written already.
            change_flags(page.flags + offset, size, 0, KNOWN)
            page.is_flagged = True
    return True


@subroutine
def _move_any(
    core: Record, site: int, space: int, incoming: int, chip_pointer: int, global_pointer: int, size: int
) -> int:
    """Gives how many of the bytes lie in the global buffer, or -1 if the core cannot go on."""
    chip_use, global_use = (Use.WRITE, Use.READ) if incoming else (Use.READ, Use.WRITE)
    underrun = _underrun(core, global_pointer) if incoming else 0
    first_inside, lead = moved(global_pointer, underrun), min(underrun, size)
    if not is_reachable(core, site, global_use, first_inside, size - lead, Space.GLOBAL, 1):
        return -1
    if not is_reachable(core, site, chip_use, chip_pointer, size, space, 1):
        return -1
    chip_buffer, global_buffer = buffer_of(core, chip_pointer), buffer_of(core, global_pointer)
    chip_memory = memory_of(core, space)
    position = chip_buffer.start + offset_of(chip_pointer)
    global_position = global_buffer.start + offset_of(first_inside)
    global_size = max(min(size - lead, global_buffer.size - offset_of(first_inside)), 0)
    global_stop = global_position + global_size
    if not await_pages(core, global_buffer, incoming, global_position, global_stop):
        return -1  # Nothing may have changed so far, as a plain core calls again.
    if global_size < size:
        report(core, site, Problem.OVERRUN, global_use, global_pointer, size, 0)
    global_data = allocation_of(machine_of(core), global_buffer.memory).data + global_position
    _check_chip_side(core, site, chip_use, chip_pointer, size, global_data if global_size == size else 0)
    if incoming and global_size < size:
        _fill_with_ones(chip_memory, position, size)
    if global_size:
        check_global_side(core, site, global_use, first_inside, global_size, chip_memory.data + position + lead)
        _move_by_page(core, incoming, chip_memory, position + lead, global_buffer.memory, global_position, global_stop)
    return global_size


@Service
def dma(core: Record, site: int, space: int, incoming: int, blocking: int, source: int, target: int, size: int) -> int:
    """Between `space` and global memory. A blocking DMA is an asynchronous one and a fence on those two."""
    chip_pointer, global_pointer = (target, source) if incoming else (source, target)
    if size <= 0:
        report(core, site, Problem.BAD_LENGTH, 0, source, size, 0)
        return 0
    if incoming:  # Each direction gets code of its own.
        is_moved = space == Space.LOCAL and _move_usual(core, site, True, target, source, size)
    else:
        is_moved = space == Space.LOCAL and _move_usual(core, site, False, source, target, size)
    global_size = size if is_moved else _move_any(core, site, space, incoming, chip_pointer, global_pointer, size)
    if global_size < 0:
        return 0
    global_buffer = buffer_of(core, global_pointer)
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
        position = buffer_of(core, chip_pointer).start + offset_of(chip_pointer)
        global_position = global_buffer.start + max(offset_of(global_pointer), 0)
        change_flags(memory_of(core, space).flags + position, size, -1, INCOMING if incoming else OUTGOING)
        transfer = transfer_at(core.transfers, core.in_flight)
        core.in_flight += 1
        transfer.site, transfer.incoming, transfer.space = site, incoming, space
        transfer.position, transfer.size = position, size
        transfer.global_memory, transfer.global_position = global_buffer.memory, global_position
        transfer.global_size, transfer.passed_barrier = global_size, False
    return 0
