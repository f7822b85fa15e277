"""What a launch did to global memory, read from the pages that it touched."""

from enum import IntEnum

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.cluster.layout import CAME_UNWRITTEN, Record
from xpusim.kernels.cluster.pages import allocation_of, page_in_entry
from xpusim.kernels.cluster.races import cell_range
from xpusim.kernels.cluster.raw import copy_bytes, int64_at, machine_at, uint8_at


class Mark(IntEnum):
    READ = 0
    WRITTEN = 1
    LEFT_UNWRITTEN = 2
    """Written, with bytes that were unwritten."""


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


@kernel
def marked_edges(machine_address: int, memory: int, entries: np.ndarray, mark: int) -> np.ndarray:
    """The start and the stop of each run of bytes with the mark. `entries` are the allocation's used ones, in order."""
    machine = machine_at(machine_address, 0)
    edges, count = np.empty(16, np.int64), 0
    for entry in entries:
        page = page_in_entry(machine, entry)
        page_start = page.data - allocation_of(machine, memory).data
        unit, last, grain = _candidates(page, mark)
        while unit < last:
            while unit < last and not _has_mark(page, mark, unit):
                unit += 1
            start = page_start + (unit << grain)
            while unit < last and _has_mark(page, mark, unit):
                unit += 1
            stop = page_start + min(unit << grain, page.size)
            if start >= stop:
                break
            if count and edges[count - 1] == start:  # It goes on from the page before.
                edges[count - 1] = stop
                continue
            if count == len(edges):
                larger = np.empty(2 * count, np.int64)
                for index in range(count):
                    larger[index] = edges[index]
                edges = larger
            edges[count], edges[count + 1] = start, stop
            count += 2
    return edges[:count]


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
