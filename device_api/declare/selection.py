"""Indices, and the rows of a table that they select."""

from collections.abc import Callable
from typing import NamedTuple, Self

import msgspec
import numpy as np

from xpusim.device.memory.extent import Extent
from xpusim.kernels.movement import mark_rows, row_numbers

Locate = Callable[[np.ndarray], np.ndarray]
"""From ids to the numbers of the rows that they name."""

# A bitmap of the table's rows takes the place of a list of this many ids or more, where it is the smaller of the two.
_FEWEST_FOR_BITMAP, _BITS_PER_START = 4096, 64


class Indices:
    """Values that may name positions: an operand's, or those of a host array."""

    name: str
    index_check: Callable[[np.ndarray], str | None] | None = None

    @property
    def size(self) -> int:
        raise NotImplementedError

    def indexes(self, table: str, length: int | tuple[int, ...], *, first: int = 0, skipped: int | None = None) -> Self:
        """Each value is one of `length` positions counted from `first`, or the `skipped` one.

        With several lengths, the last axis holds a position along each. Outside strict mode the kernel still runs, so
        it must pass over any other value.
        """
        lengths = length if isinstance(length, tuple) else (length,)
        ends = np.array(lengths) + first if isinstance(length, tuple) else first + length

        def first_outside(indices: np.ndarray) -> str | None:
            if int(indices.min()) >= first and int(indices.max()) < first + min(lengths):
                return None
            points = indices.reshape(-1, len(lengths))
            outside = np.flatnonzero(((points < first) | (points >= ends)) & (points != skipped))
            if not len(outside):
                return None
            at = outside[0]
            return f"{self.name}[{at}] is {indices.flat[at]}, outside the {lengths[at % len(lengths)]} {table}"

        self.index_check = first_outside
        return self


class SelectedRows(NamedTuple):
    """A table seen as [outer, *lengths, row], of which only the rows that `ids` name are touched."""

    ids: Indices
    outer: int
    lengths: tuple[int, ...]
    row_bytes: int
    first_id: int
    skipped: int | None
    locate: Locate | None
    distinct: int | None = None

    @property
    def traffic(self) -> int:
        return self.outer * (self.distinct or self.ids.size // len(self.lengths)) * self.row_bytes

    def narrow(self, extent: Extent, ids: np.ndarray) -> Extent:
        if self.locate:
            ids = self.locate(ids)
        elif len(self.lengths) > 1:
            ids = row_numbers(ids, self.lengths)
        outer_bytes = extent.span // self.outer
        count = outer_bytes // self.row_bytes
        is_bitmap = ids.size >= max(_FEWEST_FOR_BITMAP, count // _BITS_PER_START)
        starts = self._bitmap(ids, count) if is_bitmap else self._list(ids, count, extent.use == "move")
        repeats = ((self.outer, outer_bytes),)
        return msgspec.structs.replace(
            extent, run_bytes=self.row_bytes, repeats=repeats, starts=starts, starts_are_bits=is_bitmap
        )

    def _bitmap(self, ids: np.ndarray, count: int) -> bytes:
        bitmap = np.zeros(-(-count // 8), np.uint8)
        mark_rows(ids.ravel(), self.first_id, count, self.skipped, bitmap)
        return bitmap.tobytes() if bitmap.any() else b""

    def _list(self, ids: np.ndarray, count: int, is_move: bool) -> bytes:
        is_named = (ids >= self.first_id) & (ids < self.first_id + count)
        if self.skipped is not None:
            is_named &= ids != self.skipped
        starts = np.subtract(ids if is_named.all() else ids[is_named], self.first_id, dtype=np.int64).reshape(-1)
        starts *= self.row_bytes
        if not is_move:  # Nothing counts the bytes of a move, so it is spared the sort.
            starts.sort()  # `np.unique` hashes, which takes many times as long.
            starts = starts[np.diff(starts, prepend=-1) != 0]
        return starts.tobytes()


def first_rows(extent: Extent, count: int, capacity: int) -> Extent:
    """The first `count` of its `capacity` rows."""
    starts = np.zeros(min(count, 1), np.int64).tobytes()
    return msgspec.structs.replace(extent, run_bytes=max(count, 1) * (extent.span // capacity), starts=starts)
