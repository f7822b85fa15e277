"""Device capacity: first fit in whole pages, inside one region unless the allocation may cross."""

import bisect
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
        region_pages = [size // page_bytes for size in region_bytes]
        self._capacity = sum(region_pages)
        # One unusable page after each region keeps their holes from coalescing.
        self._borders = [stop - 1 for stop in itertools.accumulate(pages + 1 for pages in region_pages)]
        self._peak = self._earlier_peak = 0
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
        pieces = [piece for start, pages in taken for piece in self._pieces(start, pages)]
        free_from = 0
        for start, pages in sorted(pieces + [(border, 1) for border in self._borders]):
            self._add_hole(free_from, start - free_from)
            free_from = start + pages

    def pages(self, size: int) -> int:
        return -(-size // self.page_bytes)

    def allocate(self, size: int, crosses_regions: bool = False) -> int | None:
        """The lowest place where `size` bytes fit, or None."""
        pages = self.pages(size)
        if crosses_regions:
            start = next((start for start, length in self._joined_holes() if length >= pages), None)
        else:
            fitting = [starts[0] for length, starts in self._starts_by_length.items() if length >= pages]
            start = min(fitting) if fitting else None
        if start is not None:
            for first, length in self._pieces(start, pages):
                self._add_hole(first + length, self._take_hole(first) - length)
            self._used += pages
            self._peak = max(self._peak, self._used)
            self._allocations += 1
        return start

    def release(self, start: int, size: int) -> None:
        pages = self.pages(size)
        self._used -= pages
        self._allocations -= 1
        for piece in self._pieces(start, pages):
            self._free_pages(*piece)

    def largest_across_regions(self) -> int:
        """The bytes of the largest allocation that would fit if it may cross."""
        return max((length for _, length in self._joined_holes()), default=0) * self.page_bytes

    def _pieces(self, start: int, pages: int) -> list[tuple[int, int]]:
        """The place and pages of an allocation in each region that it lies in."""
        pieces, region = [], bisect.bisect_left(self._borders, start)
        while pages > (room := self._borders[region] - start):
            pieces.append((start, room))
            start, pages, region = start + room + 1, pages - room, region + 1
        return [*pieces, (start, pages)]

    def _joined_holes(self) -> list[tuple[int, int]]:
        """The holes in order. Two that only a border between regions separates count as one."""
        joined: list[tuple[int, int]] = []
        for start, length in sorted(self._length_at.items()):
            if start - 1 in self._borders and start - 1 in self._start_before:
                joined[-1] = joined[-1][0], joined[-1][1] + length
            else:
                joined.append((start, length))
        return joined

    def _free_pages(self, start: int, pages: int) -> None:
        if start + pages in self._length_at:
            pages += self._take_hole(start + pages)
        if start in self._start_before:
            start = self._start_before[start]
            pages += self._take_hole(start)
        self._add_hole(start, pages)

    @property
    def recent_peak_bytes(self) -> int:
        return self._peak * self.page_bytes

    def restart_recent_peak(self) -> None:
        """The peak in `stats` is still that of the whole run."""
        self._earlier_peak, self._peak = max(self._earlier_peak, self._peak), self._used

    def stats(self) -> MemoryStats:
        largest = max(self._starts_by_length, default=0)
        used, peak, free, largest_free, capacity = (
            pages * self.page_bytes
            for pages in (
                self._used,
                max(self._peak, self._earlier_peak),
                self._capacity - self._used,
                largest,
                self._capacity,
            )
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
