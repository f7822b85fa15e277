"""Sets and maps of byte ranges. A range is `start` up to, but not including, `stop`.

Each change is one assignment to a list, so Ctrl-C never leaves one half made.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Generic, TypeVar

import msgspec
import numpy as np

Range = tuple[int, int]
Edges = np.ndarray
"""Runs that do not overlap, as a flat and sorted array: start, stop, start, stop..."""
Value = TypeVar("Value")

_EDGES_PER_PASS = 200
"""So many edges take as long as the fixed cost of combining any."""
_START, _STOP = itemgetter(0), itemgetter(1)


def as_ranges(edges: Edges) -> list[Range]:
    return list(zip(edges[::2].tolist(), edges[1::2].tolist()))


def _combined(first: Edges, second: Edges, keeps: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Edges:
    """The bytes for which `keeps(is in first, is in second)` holds."""
    points = np.sort(np.concatenate((first, second)), kind="stable")
    is_kept = keeps(*(np.searchsorted(edges, points, side="right") % 2 for edges in (first, second))).astype(bool)
    return points[np.diff(is_kept, prepend=False)]


class ByteSet(msgspec.Struct, gc=False):
    """A set of bytes, held as the edges of its runs."""

    prefix: int = 0
    """Every byte before this one is in the set. It answers the usual question with no search."""
    _edges: list[int] = []

    def covers(self, start: int, stop: int) -> bool:
        index = bisect_right(self._edges, start)
        return index % 2 == 1 and self._edges[index] >= stop

    def add(self, start: int, stop: int) -> None:
        if not self._edges and start == 0:  # A new output, written from its start.
            self._edges, self.prefix = [0, stop], stop
            return
        first, last = bisect_left(self._edges, start), bisect_right(self._edges, stop)
        self._splice(first, last, [start, stop][first % 2 : 2 - last % 2])

    def remove(self, start: int, stop: int) -> None:
        first, last = bisect_left(self._edges, start), bisect_right(self._edges, stop)
        self._splice(first, last, [start, stop][1 - first % 2 : 1 + last % 2])

    def add_runs(self, edges: Edges) -> None:
        for first, last, own, part in self._in_parts(edges):
            self._splice(first, last, _combined(own, part, np.logical_or).tolist())

    def remove_runs(self, edges: Edges) -> None:
        for first, last, own, part in self._in_parts(edges):
            self._splice(first, last, _combined(own, part, np.greater).tolist())

    def missing(self, edges: Edges) -> Edges:
        """The parts of these runs that are not in the set."""
        gaps = (_combined(part, own, np.greater) for *_, own, part in self._in_parts(edges))
        return np.concatenate([edges[:0], *gaps])

    def runs(self) -> Iterator[Range]:
        return zip(self._edges[::2], self._edges[1::2])

    def gaps(self, start: int, stop: int) -> list[Range]:
        """The runs of the range that are not in the set."""
        first, last = bisect_right(self._edges, start), bisect_left(self._edges, stop)
        edges = [start, *self._edges[first:last], stop][first % 2 :]
        return list(zip(edges[::2], edges[1::2]))

    def _in_parts(self, edges: Edges) -> Iterator[tuple[int, int, Edges, Edges]]:
        """For each part of `edges`: where in its list the whole runs that meet or lie among it are, and those runs.

        A few runs among very many of its own go one by one, so that those in between cost nothing.
        """
        is_sparse = len(edges) * _EDGES_PER_PASS < len(self._edges)
        for part in edges.reshape(-1, 2) if is_sparse or not len(edges) else [edges]:
            first, last = bisect_left(self._edges, int(part[0])), bisect_right(self._edges, int(part[-1]))
            first, last = first - first % 2, last + last % 2
            yield first, last, np.array(self._edges[first:last], np.int64), part

    def _splice(self, first: int, last: int, replacement: list[int]) -> None:
        edges = self._edges
        edges[first:last] = replacement
        self.prefix = edges[1] if edges and edges[0] == 0 else 0


class RangeMap(msgspec.Struct, Generic[Value]):
    """Values on disjoint ranges. Assigning to a range overwrites just those bytes."""

    _entries: list[tuple[int, int, Value]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def overlapping(self, start: int, stop: int) -> Iterator[tuple[int, int, Value]]:
        """Each value that lies in the range, with the part of the range that it covers."""
        for own_start, own_stop, value in self._entries[self._reach(start, stop)]:
            yield max(own_start, start), min(own_stop, stop), value

    def at(self, position: int) -> Value | None:
        found = self._entries[self._reach(position, position + 1)]
        return found[0][2] if found else None

    def assign(self, start: int, stop: int, value: Value) -> None:
        self._replace(start, stop, [(start, stop, value)])

    def clear(self, start: int, stop: int) -> None:
        self._replace(start, stop, [])

    def keep_highest(self, count: int, key: Callable[[Value], int]) -> None:
        self._entries = sorted(sorted(self._entries, key=lambda entry: key(entry[2]))[-count:], key=_START)

    def _reach(self, start: int, stop: int) -> slice:
        return slice(bisect_right(self._entries, start, key=_STOP), bisect_left(self._entries, stop, key=_START))

    def _replace(self, start: int, stop: int, entries: list[tuple[int, int, Value]]) -> None:
        reach = self._reach(start, stop)
        if reach.start < reach.stop:
            first, last = self._entries[reach.start], self._entries[reach.stop - 1]
            if first[0] < start:
                entries.insert(0, (first[0], start, first[2]))
            if last[1] > stop:
                entries.append((stop, last[1], last[2]))
        self._entries[reach] = entries
