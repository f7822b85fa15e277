"""Device capacity: first fit in whole pages, inside one region."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class MemoryStats(NamedTuple):
    """Bytes of one memory of one device. Allocations count in whole pages."""

    used: int
    peak: int
    free: int
    largest_free: int
    capacity: int
    allocations: int


class PageAllocator:
    """Hands out places, which are page numbers. They are separate from the addresses that users get."""

    def __init__(self, region_bytes: Sequence[int], page_bytes: int) -> None:
        self.page_bytes = page_bytes
        self._region_pages = [size // page_bytes for size in region_bytes]
        self._capacity = sum(self._region_pages)
        self._peak = 0
        self.rebuild(())

    def rebuild(self, allocations: Iterable[tuple[int, int]]) -> None:
        """Start again with just these allocations, each a place and a size."""
        self._length_at: dict[int, int] = {}
        self._start_before: dict[int, int] = {}
        # Holes are grouped by length. There are few distinct lengths however many holes, so a search stays short.
        # Each group is a heap. A hole that has gone may linger in it, but never at the top.
        self._starts_by_length: dict[int, list[int]] = {}
        self._holes_of_length: dict[int, int] = defaultdict(int)
        taken = [(start, self.pages(size)) for start, size in allocations]
        self._used, self._allocations = sum(pages for _, pages in taken), len(taken)
        # One unusable page after each region keeps their holes from coalescing.
        borders = [(stop - 1, 1) for stop in itertools.accumulate(pages + 1 for pages in self._region_pages)]
        free_from = 0
        for start, pages in sorted(taken + borders):
            self._add_hole(free_from, start - free_from)
            free_from = start + pages

    def pages(self, size: int) -> int:
        return -(-size // self.page_bytes)

    def allocate(self, size: int) -> int | None:
        """The lowest place where `size` bytes fit, or None."""
        pages = self.pages(size)
        start = min((starts[0] for length, starts in self._starts_by_length.items() if length >= pages), default=None)
        if start is not None:
            self._add_hole(start + pages, self._take_hole(start) - pages)
            self._used += pages
            self._peak = max(self._peak, self._used)
            self._allocations += 1
        return start

    def release(self, start: int, size: int) -> None:
        pages = self.pages(size)
        self._used -= pages
        self._allocations -= 1
        if start + pages in self._length_at:
            pages += self._take_hole(start + pages)
        if start in self._start_before:
            start = self._start_before[start]
            pages += self._take_hole(start)
        self._add_hole(start, pages)

    def stats(self) -> MemoryStats:
        largest = max(self._starts_by_length, default=0)
        used, peak, free, largest_free, capacity = (
            pages * self.page_bytes
            for pages in (self._used, self._peak, self._capacity - self._used, largest, self._capacity)
        )
        return MemoryStats(used, peak, free, largest_free, capacity, self._allocations)

    def _add_hole(self, start: int, length: int) -> None:
        if length:
            self._length_at[start] = length
            self._start_before[start + length] = start
            self._holes_of_length[length] += 1
            heapq.heappush(self._starts_by_length.setdefault(length, []), start)

    def _take_hole(self, start: int) -> int:
        length = self._length_at.pop(start)
        del self._start_before[start + length]
        self._holes_of_length[length] -= 1
        starts, holes = self._starts_by_length[length], self._holes_of_length[length]
        if not holes:
            del self._starts_by_length[length], self._holes_of_length[length]
        elif len(starts) > 2 * holes:
            starts[:] = sorted({other for other in starts if self._length_at.get(other) == length})
        else:
            while self._length_at.get(starts[0]) != length:
                heapq.heappop(starts)
        return length
