"""DMA and fences. The bytes move at once, and stay flagged as in flight until a fence."""

from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.buffers import is_reachable
from xpusim.kernels.cluster.incidents import report
from xpusim.kernels.cluster.layout import (
    CAME_UNWRITTEN,
    DMA_BYTES,
    DMA_WAITS,
    DMAS,
    IN_FLIGHT,
    INCOMING,
    KNOWN,
    LOADED,
    MAX_IN_FLIGHT,
    NEVER_WRITTEN,
    OUTGOING,
    OVERLAPPED_SCALAR_OPS,
    OVERLAPPED_VECTOR_OPS,
    SCALAR_OPS,
    STORED,
    TRANSFER,
    UNWRITTEN,
    VECTOR_OPS,
    Problem,
    Record,
    Space,
    Use,
)
from xpusim.kernels.cluster.pages import await_pages, first_piece, note_global_access, page_of
from xpusim.kernels.cluster.races import note_access
from xpusim.kernels.cluster.raw import (
    Service,
    address_of,
    buffer_of,
    copy_bytes,
    core_at,
    machine_of,
    memory_of,
    moved,
    offset_of,
    subroutine,
    transfer_at,
    uint8_at,
)

LOCAL_FENCE, SHARED_FENCE = 1 << Space.LOCAL, 1 << Space.SHARED
FULL_FENCE = LOCAL_FENCE | SHARED_FENCE
_TRANSFER_BYTES = TRANSFER.itemsize


@inline
def flags_within(address: int, size: int) -> Any:
    flags, seen = uint8_at(address), np.uint8(0)
    for byte in range(size):
        seen = np.uint8(seen | flags[byte])
    return np.int64(seen)


@inline
def change_flags(address: int, size: int, kept: int, added: int) -> None:
    flags = uint8_at(address)
    for byte in range(size):
        flags[byte] = flags[byte] & kept | added


@subroutine
def report_flagged(core: Record, site: int, problem: int, use: int, pointer: int, wanted: int) -> None:
    """Report the first byte from the pointer on that has one of the `wanted` flags."""
    buffer = buffer_of(core, pointer)
    flags, position = uint8_at(memory_of(core, buffer.memory).flags), buffer.start + offset_of(pointer)
    while not flags[position] & wanted:
        position, pointer = position + 1, moved(pointer, 1)
    other = flags[position] & wanted
    if problem == Problem.IN_FLIGHT:
        machine = machine_of(core)
        for index in range(machine.core_count):
            owner = core_at(machine.cores, index)
            for entry in range(owner.in_flight if buffer.memory == Space.SHARED or index == core.index else 0):
                transfer = transfer_at(owner.transfers, entry)
                if transfer.space == buffer.memory and 0 <= position - transfer.position < transfer.size:
                    other = transfer.site
    report(core, site, problem, use, pointer, 1, other)


@subroutine
def count_overlap(core: Record) -> None:
    """Credit the work since the last call to the DMAs that were in flight."""
    if core.in_flight:
        core.counts[OVERLAPPED_SCALAR_OPS] += core.counts[SCALAR_OPS] - core.counts_at_issue[0]
        core.counts[OVERLAPPED_VECTOR_OPS] += core.counts[VECTOR_OPS] - core.counts_at_issue[1]
    core.counts_at_issue[0], core.counts_at_issue[1] = core.counts[SCALAR_OPS], core.counts[VECTOR_OPS]


@subroutine
def complete(core: Record, spaces: int) -> bool:
    """End the core's accesses and DMAs in these spaces. Says whether there was a DMA to wait for."""
    count_overlap(core)
    if spaces & LOCAL_FENCE and core.unfenced_high:
        start = memory_of(core, Space.LOCAL).flags + core.unfenced_low
        change_flags(start, core.unfenced_high - core.unfenced_low, ~(LOADED | STORED), 0)
        core.unfenced_high = 0
    waited, left = False, 0
    for entry in range(core.in_flight):
        transfer = transfer_at(core.transfers, entry)
        if spaces >> transfer.space & 1:
            change_flags(memory_of(core, transfer.space).flags + transfer.position, transfer.size, ~IN_FLIGHT, 0)
            waited = True
        else:
            if left < entry:
                copy_bytes(address_of(transfer_at(core.transfers, left)), address_of(transfer), _TRANSFER_BYTES)
            left += 1
    core.in_flight = left
    return waited


@subroutine
def outlast_barrier(core: Record) -> None:
    """A barrier is no fence, so memory that is still in flight races with what follows it."""
    for entry in range(core.in_flight):
        transfer = transfer_at(core.transfers, entry)
        if transfer.global_size:
            use, start = Use.READ if transfer.incoming else Use.WRITE, transfer.global_position
            note_global_access(core, transfer.site, use, 0, transfer.global_memory, start, start + transfer.global_size)
        if transfer.space == Space.SHARED:
            use, start = Use.WRITE if transfer.incoming else Use.READ, transfer.position
            note_access(core, transfer.site, use, 0, memory_of(core, Space.SHARED), start, start + transfer.size)


@Service
def fence(core: Record, site: int, spaces: int) -> int:
    core.counts[DMA_WAITS] += complete(core, spaces)
    return 0


@subroutine
def _check_chip_side(core: Record, site: int, use: int, pointer: int, size: int) -> None:
    buffer = buffer_of(core, pointer)
    memory, position = memory_of(core, buffer.memory), buffer.start + offset_of(pointer)
    seen = flags_within(memory.flags + position, size)
    in_flight, unfenced = (IN_FLIGHT, LOADED | STORED) if use == Use.WRITE else (INCOMING, STORED)
    if seen & in_flight:
        report_flagged(core, site, Problem.IN_FLIGHT, use, pointer, in_flight)
    if seen & unfenced:
        report_flagged(core, site, Problem.UNFENCED, use, pointer, unfenced)
    if use == Use.READ and seen & NEVER_WRITTEN:
        report_flagged(core, site, Problem.UNWRITTEN, use, pointer, NEVER_WRITTEN)
    if buffer.memory == Space.SHARED:
        note_access(core, site, use, pointer, memory, position, position + size)


@subroutine
def _check_global_side(core: Record, site: int, use: int, pointer: int, size: int) -> None:
    buffer = buffer_of(core, pointer)
    start = buffer.start + offset_of(pointer)
    if note_global_access(core, site, use, pointer, buffer.memory, start, start + size):
        for entry in range(core.in_flight):
            earlier = transfer_at(core.transfers, entry)
            first = max(start, earlier.global_position)
            overlaps = first < min(start + size, earlier.global_position + earlier.global_size)
            if overlaps and earlier.global_memory == buffer.memory and (use == Use.WRITE or not earlier.incoming):
                report(core, site, Problem.IN_FLIGHT, use, moved(pointer, first - start), 1, earlier.site)


@inline
def _move(source: Record, source_position: int, target: Record, target_position: int, size: int, added: int) -> None:
    """What was unwritten stays so. The target's bytes also get the `added` flags."""
    copy_bytes(target.data + target_position, source.data + source_position, size)
    source_flags, target_flags = uint8_at(source.flags + source_position), uint8_at(target.flags + target_position)
    if flags_within(source.flags + source_position, size) & UNWRITTEN:
        target.got_unwritten = True
        for byte in range(size):
            came = CAME_UNWRITTEN if source_flags[byte] & UNWRITTEN else 0
            target_flags[byte] = target_flags[byte] & IN_FLIGHT | came | added
    else:
        change_flags(target.flags + target_position, size, IN_FLIGHT, added)


@inline
def _move_by_page(core: Record, incoming: int, chip: Record, position: int, memory: int, start: int, stop: int) -> None:
    """Between `chip` from `position` on, and a range of an allocation."""
    while start < stop:
        page, (offset, size) = page_of(machine_of(core), memory, start), first_piece(start, stop)
        if incoming:
            _move(page, offset, chip, position, size, 0)
        else:
            _move(chip, position, page, offset, size, KNOWN)
            page.is_flagged = True
        start, position = start + size, position + size


@Service
def dma(core: Record, site: int, space: int, incoming: int, blocking: int, source: int, target: int, size: int) -> int:
    """Between `space` and global memory. A blocking DMA is an asynchronous one and then a fence."""
    chip_pointer, global_pointer = (target, source) if incoming else (source, target)
    chip_use, global_use = (Use.WRITE, Use.READ) if incoming else (Use.READ, Use.WRITE)
    if size <= 0:
        report(core, site, Problem.BAD_LENGTH, 0, source, size, 0)
        return 0
    if not is_reachable(core, site, global_use, global_pointer, size, Space.GLOBAL, 1):
        return 0
    if not is_reachable(core, site, chip_use, chip_pointer, size, space, 1):
        return 0
    chip_buffer, global_buffer = buffer_of(core, chip_pointer), buffer_of(core, global_pointer)
    chip_memory = memory_of(core, space)
    position = chip_buffer.start + offset_of(chip_pointer)
    global_position = global_buffer.start + offset_of(global_pointer)
    global_size = max(min(size, global_buffer.size - offset_of(global_pointer)), 0)
    global_stop = global_position + global_size
    if not await_pages(core, global_buffer, incoming, global_position, global_stop):
        return 0  # Nothing may have changed so far, as a plain core calls again.
    if global_size < size:
        report(core, site, Problem.OVERRUN, global_use, global_pointer, size, 0)
    _check_chip_side(core, site, chip_use, chip_pointer, size)
    if global_size:
        _check_global_side(core, site, global_use, global_pointer, global_size)
        _move_by_page(core, incoming, chip_memory, position, global_buffer.memory, global_position, global_stop)
    if incoming:
        change_flags(chip_memory.flags + position + global_size, size - global_size, IN_FLIGHT, CAME_UNWRITTEN)
        global_buffer.bytes_read += global_size
    else:
        global_buffer.bytes_written += global_size

    core.is_busy = True
    core.counts[DMAS] += 1
    core.counts[DMA_BYTES] += size
    if blocking or core.in_flight == MAX_IN_FLIGHT:
        complete(core, FULL_FENCE)
        core.counts[DMA_WAITS] += 1
    if not blocking:
        count_overlap(core)
        change_flags(chip_memory.flags + position, size, -1, INCOMING if incoming else OUTGOING)
        transfer = transfer_at(core.transfers, core.in_flight)
        core.in_flight += 1
        transfer.site, transfer.incoming, transfer.space = site, incoming, space
        transfer.position, transfer.size = position, size
        transfer.global_memory, transfer.global_position = global_buffer.memory, global_position
        transfer.global_size = global_size
    return 0
