"""What a launch did to global memory, read from the pages that it touched."""

from enum import IntEnum

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.cluster.layout import CAME_UNWRITTEN, PAGE_SHIFT, Record
from xpusim.kernels.cluster.pages import page_in_entry
from xpusim.kernels.cluster.races import cell_range
from xpusim.kernels.cluster.raw import allocation_at, copy_bytes, int64_at, machine_at, uint8_at


class Mark(IntEnum):
    READ = 0
    WRITTEN = 1
    LEFT_UNWRITTEN = 2
    """Written, with bytes that were unwritten."""


_MARKS = len(Mark)


@inline
def _candidates(page: Record, mark: int) -> tuple[int, int, int]:
    """The range of the page's units that may have the mark, and the log of a unit's bytes."""
    if mark == Mark.LEFT_UNWRITTEN:
        return page.low, page.high if page.got_unwritten else page.low, 0
    first, last = cell_range(page, page.low, page.high)
    return first, max(first, last), page.grain


@inline
def _has_mark(page: Record, mark: int, unit: int) -> bool:
    if mark == Mark.LEFT_UNWRITTEN:
        return uint8_at(page.flags)[unit] & CAME_UNWRITTEN != 0
    return int64_at(page.writers if mark == Mark.WRITTEN else page.readers)[unit] != 0


@inline
def _next_run(page: Record, mark: int, unit: int, last: int) -> tuple[int, int]:
    """The first unit from `unit` on that has the mark, and the first after that without it."""
    while unit < last and not _has_mark(page, mark, unit):
        unit += 1
    first = unit
    while unit < last and _has_mark(page, mark, unit):
        unit += 1
    return first, unit


@kernel
def find_edges(machine_address: int, entries: np.ndarray, ends: np.ndarray, edges: np.ndarray) -> bool:
    """List the start and the stop of each run of marked bytes, by allocation and then by mark. Says whether they fit.

    `entries` are the used ones, in order. `ends` has a row for each allocation, and gets where each mark's edges end.
    """
    machine = machine_at(machine_address, 0)
    count = first_used = 0
    for index in range(len(ends)):
        allocation, last_used = allocation_at(machine.allocations, index), first_used
        while last_used < len(entries) and entries[last_used] - allocation.first_entry << PAGE_SHIFT < allocation.size:
            last_used += 1
        for mark in range(_MARKS):
            earlier = count
            for used in range(first_used, last_used):
                page = page_in_entry(machine, entries[used])
                page_start = page.data - allocation.data
                unit, last, grain = _candidates(page, mark)
                while unit < last:
                    first, unit = _next_run(page, mark, unit, last)
                    start, stop = page_start + (first << grain), page_start + min(unit << grain, page.size)
                    if start >= stop:
                        break
                    if count > earlier and edges[count - 1] == start:  # It goes on from the page before.
                        edges[count - 1] = stop
                        continue
                    if count == len(edges):
                        return False
                    edges[count], edges[count + 1] = start, stop
                    count += 2
            ends[index, mark] = count
        first_used = last_used
    return True


@kernel
def undo_writes(machine_address: int) -> None:
    machine = machine_at(machine_address, 0)
    for index in range(machine.used_entry_count):
        page = page_in_entry(machine, int64_at(machine.used_entries)[index])
        first, last = cell_range(page, page.low, page.high)
        for cell in range(first, last):
            if int64_at(page.writers)[cell]:
                start = cell << page.grain
                copy_bytes(page.data + start, page.undo + start, min(1 << page.grain, page.size - start))
