"""The pages in which a launch follows global memory, so that its cost is that of the bytes that it touches.

A page gets its record, flags and stamps from the first access to it. Which bytes were unwritten before the
launch is known only to the host, which is asked when a core first reads them.
"""

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.cluster.incidents import leave_core
from xpusim.kernels.cluster.layout import (
    KNOWN,
    MEMORY,
    NEVER_WRITTEN,
    PAGE_BYTES,
    PAGE_SHIFT,
    Need,
    Record,
    Space,
)
from xpusim.kernels.cluster.races import COARSEST_GRAIN, forget_accesses, note_access
from xpusim.kernels.cluster.raw import (
    address_of,
    allocation_at,
    int64_at,
    machine_at,
    machine_of,
    memory_at,
    moved,
    subroutine,
    uint8_at,
)

_RECORD_BYTES = MEMORY.itemsize


@inline
def allocation_of(machine: Record, memory: int) -> Record:
    return allocation_at(machine.allocations, memory - Space.GLOBAL)


@inline
def page_in_entry(machine: Record, entry: int) -> Record:
    return memory_at(int64_at(machine.page_table)[entry], 0)


@inline
def page_of(machine: Record, memory: int, position: int) -> Record:
    return page_in_entry(machine, allocation_of(machine, memory).first_entry + (position >> PAGE_SHIFT))


@inline
def is_open(machine: Record, memory: int, position: int) -> bool:
    return int64_at(machine.page_table)[allocation_of(machine, memory).first_entry + (position >> PAGE_SHIFT)] != 0


@inline
def first_piece(start: int, stop: int) -> tuple[int, int]:
    """The offset in its page, and the size, of as much of a range as lies in one page."""
    offset = start & PAGE_BYTES - 1
    return offset, min(stop - start, PAGE_BYTES - offset)


@inline
def _open_page(machine: Record, allocation: Record, number: int) -> None:
    entry, start = allocation.first_entry + number, number << PAGE_SHIFT
    page = memory_at(machine.spare_pages, 0)
    machine.spare_pages += _RECORD_BYTES
    machine.spare_page_count -= 1
    page.data, page.size = allocation.data + start, min(allocation.size - start, PAGE_BYTES)
    page.low, page.high, page.grain = page.size, 0, COARSEST_GRAIN
    page.got_unwritten = page.is_flagged = False
    int64_at(machine.page_table)[entry] = address_of(page)
    int64_at(machine.used_entries)[machine.used_entry_count] = entry
    machine.used_entry_count += 1


@inline
def _is_known(page: Record, offset: int, size: int) -> bool:
    flags, common = uint8_at(page.flags + offset), np.uint8(KNOWN)
    for byte in range(size):
        common = np.uint8(common & flags[byte])
    return common != 0


@subroutine
def _prepare(machine: Record, buffer: Record, is_read: int, start: int, stop: int) -> int:
    """Get the range's pages ready as far as that takes no help, and return the `Need` that is left."""
    allocation = allocation_of(machine, buffer.memory)
    while start < stop:
        number, (offset, size) = start >> PAGE_SHIFT, first_piece(start, stop)
        if not is_open(machine, buffer.memory, start):
            if not machine.spare_page_count:
                return Need.SPARE_PAGES.value
            _open_page(machine, allocation, number)
        page = page_of(machine, buffer.memory, start)
        if is_read and allocation.has_gaps and not _is_known(page, offset, size):
            # Asking is slow, so the more a kernel has read, the further around it asks.
            machine.asked_memory = buffer.memory
            machine.asked_start = start - min(buffer.bytes_read, offset)
            machine.asked_stop = start + min(size + buffer.bytes_read, page.size - offset)
            return Need.GAPS.value
        start += size
    return Need.NOTHING.value


@inline
def await_pages(core: Record, buffer: Record, is_read: int, start: int, stop: int) -> bool:
    """Whether an access to the range can start. A compiled core waits until it can; a plain one has to call again."""
    machine = machine_of(core)
    while True:
        machine.need = _prepare(machine, buffer, is_read, start, stop)
        if not machine.need or not machine.entry:
            return not machine.need
        leave_core(core)


@kernel
def learn_gaps(machine_address: int, gaps: np.ndarray) -> None:
    """The answer to `Need.GAPS`: a row of start and stop for each unwritten run of the bytes in question."""
    machine = machine_at(machine_address, 0)
    page = page_of(machine, machine.asked_memory, machine.asked_start)
    page_start = machine.asked_start & -PAGE_BYTES
    for gap in range(len(gaps)):
        flags = uint8_at(page.flags + gaps[gap, 0] - page_start)
        for byte in range(gaps[gap, 1] - gaps[gap, 0]):
            # What the launch has written since is known already.
            flags[byte] = flags[byte] if flags[byte] else NEVER_WRITTEN
    start, stop = machine.asked_start - page_start, machine.asked_stop - page_start
    flags = uint8_at(page.flags + start)
    for byte in range(stop - start):
        flags[byte] |= KNOWN
    page.low, page.high, page.is_flagged = min(page.low, start), max(page.high, stop), True


@subroutine
def note_global_access(
    core: Record, site: int, use: int, pointer: int, memory: int, start: int, stop: int, source: int
) -> bool:
    """`note_access` on each page of the range."""
    follows_own = False
    while start < stop:
        page, (offset, size) = page_of(machine_of(core), memory, start), first_piece(start, stop)
        follows_own |= note_access(core, site, use, pointer, page, offset, offset + size, source)
        start, pointer, source = start + size, moved(pointer, size), source + size if source else 0
    return follows_own


@kernel
def close_pages(machine_address: int) -> None:
    """Leave the page table, and the flags and stamps of every page, all zero."""
    machine = machine_at(machine_address, 0)
    for index in range(machine.used_entry_count):
        entry = int64_at(machine.used_entries)[index]
        page = page_in_entry(machine, entry)
        if page.is_flagged:
            flags = uint8_at(page.flags + page.low)
            for byte in range(page.high - page.low):
                flags[byte] = 0
        forget_accesses(page)
        int64_at(machine.page_table)[entry] = 0
    machine.used_entry_count = 0
