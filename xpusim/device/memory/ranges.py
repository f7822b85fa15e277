"""Sets and maps of byte ranges. A range is `start` up to, but not including, `stop`."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import msgspec

Range = tuple[int, int]
Value = TypeVar("Value")


class ByteSet(msgspec.Struct, gc=False):
    """A set of bytes, held as the sorted edges of its runs: start, stop, start, stop..."""

    _edges: list[int] = []

    def covers(self, start: int, stop: int) -> bool:
        index = bisect_right(self._edges, start)
        return index % 2 == 1 and self._edges[index] >= stop

    def add(self, start: int, stop: int) -> None:
        edges = self._edges
        first, last = bisect_left(edges, start), bisect_right(edges, stop)
        edges[first:last] = (start, stop)[first % 2 : 2 - last % 2]

    def remove(self, start: int, stop: int) -> None:
        edges = self._edges
        first, last = bisect_left(edges, start), bisect_right(edges, stop)
        edges[first:last] = (start, stop)[1 - first % 2 : 1 + last % 2]

    def remove_from_run(self, edges: list[int]) -> None:
        """Remove many ranges at once, given as their sorted edges. All must lie inside one run of the set."""
        if edges:
            index = bisect_right(self._edges, edges[0])
            run = [self._edges[index - 1], *edges, self._edges[index]]
            self._edges[index - 1 : index + 1] = run[2 * (run[0] == run[1]) : len(run) - 2 * (run[-2] == run[-1])]

    def runs(self) -> Iterator[Range]:
        return zip(self._edges[::2], self._edges[1::2])

    def gaps(self, start: int, stop: int) -> list[Range]:
        """The runs of the range that are not in the set."""
        first, last = bisect_right(self._edges, start), bisect_left(self._edges, stop)
        edges = [start, *self._edges[first:last], stop][first % 2 :]
        return list(zip(edges[::2], edges[1::2]))


class RangeMap(msgspec.Struct, Generic[Value]):
    """Values on disjoint ranges. Assigning to a range overwrites just those bytes."""

    _starts: list[int] = []
    _stops: list[int] = []
    _values: list[Value] = []

    def __len__(self) -> int:
        return len(self._values)

    def overlapping(self, start: int, stop: int) -> Iterator[tuple[int, int, Value]]:
        """Each value that lies in the range, with the part of the range that it covers."""
        for index in range(bisect_right(self._stops, start), bisect_left(self._starts, stop)):
            yield max(self._starts[index], start), min(self._stops[index], stop), self._values[index]

    def assign(self, start: int, stop: int, value: Value) -> int:
        """Returns how many ranges there now are."""
        index = bisect_right(self._stops, start)
        if index == len(self._starts) or stop <= self._starts[index]:
            self._insert(index, start, stop, value)
        elif self._starts[index] == start and self._stops[index] == stop:
            self._values[index] = value
        else:
            self._insert(self.clear(start, stop), start, stop, value)
        return len(self._values)

    def at(self, position: int) -> Value | None:
        return next((value for _, _, value in self.overlapping(position, position + 1)), None)

    def keep_highest(self, count: int, key: Callable[[Value], int]) -> None:
        kept = sorted(sorted(range(len(self)), key=lambda index: key(self._values[index]))[-count:])
        self._starts, self._stops = [self._starts[index] for index in kept], [self._stops[index] for index in kept]
        self._values = [self._values[index] for index in kept]

    def clear(self, start: int, stop: int) -> int:
        """Empty the range, and return the index of the first entry after it."""
        first = self._split(start)
        last = self._split(stop)
        del self._starts[first:last], self._stops[first:last], self._values[first:last]
        return first

    def _split(self, edge: int) -> int:
        index = bisect_right(self._stops, edge)
        if index < len(self._starts) and self._starts[index] < edge:
            self._insert(index, self._starts[index], edge, self._values[index])
            index += 1
            self._starts[index] = edge
        return index

    def _insert(self, index: int, start: int, stop: int, value: Value) -> None:
        self._starts.insert(index, start)
        self._stops.insert(index, stop)
        self._values.insert(index, value)
