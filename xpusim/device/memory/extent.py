"""Which bytes an argument touches, counted from its pointer."""

import math
from typing import Literal

import msgspec
import numpy as np

from xpusim.device.memory.ranges import Edges

Use = Literal["read", "write", "update", "move", "none"]
"""`move` reads bytes only to move them, so they may be unwritten. `none` must be in bounds but is never touched."""


class Extent(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    name: str
    use: Use
    span: int
    """Bytes from the pointer to the end of the last element."""
    element_bytes: int = 1
    origin: str = ""
    """The dimensions that give the span, for messages."""
    run_bytes: int | None = None
    """If there are gaps, the length of each unbroken run..."""
    repeats: tuple[tuple[int, int], ...] = ()
    """...and the (count, byte stride) of each axis along which the runs repeat."""
    starts: bytes | None = None
    """Where the first runs start, as int64 values, if that is not at the pointer."""
    starts_are_bits: bool = False
    """Then `starts` has a bit for each multiple of `run_bytes` instead, from the lowest of each byte up."""

    @property
    def writes(self) -> bool:
        return self.use in ("write", "update")

    @property
    def mode(self) -> Literal["read", "write", "update"]:
        """The use, as the trace records it."""
        return self.use if self.use == "write" or self.use == "update" else "read"

    @property
    def run_length(self) -> int:
        return self.run_bytes or self.span

    @property
    def touched_bytes(self) -> int:
        if self.run_bytes is None:
            return self.span
        firsts = 1 if self.starts is None else len(self._first_starts())
        return min(firsts * self.run_bytes * math.prod(count for count, _ in self.repeats), self.span)

    def edges(self, offset: int) -> Edges:
        """Its runs, with those that meet or overlap made one."""
        starts = self.run_starts(offset)
        stops = starts + self.run_length
        is_edge = np.ones((len(starts), 2), bool)
        is_edge[1:, 0] = is_edge[:-1, 1] = starts[1:] > stops[:-1]
        return np.column_stack((starts, stops))[is_edge]

    def run_starts(self, offset: int) -> np.ndarray:
        starts = offset + self._first_starts()
        for count, stride in self.repeats:
            starts = np.add.outer(starts, np.arange(count) * stride).ravel()
        return np.sort(starts)

    def _first_starts(self) -> np.ndarray:
        if self.starts is None:
            return np.zeros(1, np.int64)
        if not self.starts_are_bits:
            return np.frombuffer(self.starts, np.int64)
        is_start = np.unpackbits(np.frombuffer(self.starts, np.uint8), bitorder="little").view(bool)
        return np.flatnonzero(is_start) * self.run_length


def first_byte_within(extent: Extent, offset: int, start: int, stop: int) -> int | None:
    return first_shared_byte(extent, offset, Extent("", "read", stop - start), start)


def first_shared_byte(first: Extent, first_offset: int, second: Extent, second_offset: int) -> int | None:
    """The lowest offset that both extents touch."""
    if first_offset >= second_offset + second.span or second_offset >= first_offset + first.span:
        return None
    if first.run_bytes is None and second.run_bytes is None:
        return max(first_offset, second_offset)
    starts, other_starts = first.run_starts(first_offset), second.run_starts(second_offset)
    # For each run of the first, the earliest run of the second that ends after it starts.
    nearest = np.searchsorted(other_starts + second.run_length, starts, side="right")
    in_reach = nearest < len(other_starts)
    starts, nearest_starts = starts[in_reach], other_starts[nearest[in_reach]]
    shared = np.maximum(starts, nearest_starts)[nearest_starts < starts + first.run_length]
    return int(shared.min()) if len(shared) else None
