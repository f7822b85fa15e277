"""The host memory in which a launch's work is tallied by source line."""

import ctypes
import functools
import itertools

import numpy as np

from xpusim.cluster.machine.description import Line, LineTable
from xpusim.kernels.cluster.layout import BARRIERS, COUNTERS, DMA_BYTES, DMA_WAITS, DMAS, SCALAR_OPS, VECTOR_OPS, Record
from xpusim.schema.text import encodable
from xpusim.schema.work import FileWork, LineWork

# The columns of a launch: those of the slowest path, the bytes of all cores, and those of the running cluster's path.
_TRAFFIC, _PATH = COUNTERS, COUNTERS + 1
_COLUMNS = _PATH + COUNTERS
_RECORDED = np.array([SCALAR_OPS, VECTOR_OPS, DMAS, DMA_BYTES, DMA_WAITS, BARRIERS, _TRAFFIC])
"""In the order of `LineWork`'s fields."""


class Tallies:
    def __init__(self, state: Record, cores: np.ndarray) -> None:
        self._state, self._cores = state, cores
        self._capacity = -1

    def begin_launch(self, table: LineTable) -> None:
        self._lines, count = table.lines, len(table.lines)
        if count > self._capacity:  # A launch leaves the cores' columns all zero, so they serve the next.
            self._capacity, self._of_cores = count, np.zeros((len(self._cores), COUNTERS, count), np.int64)
            starts = np.arange(len(self._cores) * COUNTERS).reshape(-1, COUNTERS) * count * self._of_cores.itemsize
            self._cores["tallies"] = self._of_cores.ctypes.data + starts
            self._room = np.empty(_COLUMNS * count, np.int64)
            self._first = self._room.ctypes.data
        self._columns = self._room[: _COLUMNS * count]
        self._columns.fill(0)
        state, first, stride = self._state, self._first, count * self._columns.itemsize
        state.line_count, state.site_lines, state.line_slowest = count, ctypes.addressof(table.of_sites), first
        state.line_traffic, state.line_path = first + _TRAFFIC * stride, first + _PATH * stride

    def work(self) -> tuple[FileWork, ...]:
        return _by_file(self._lines, self._columns[: _PATH * len(self._lines)].tobytes())


@functools.lru_cache(maxsize=256)
def _by_file(lines: tuple[Line, ...], columns: bytes) -> tuple[FileWork, ...]:
    """A program repeats its launches, and this would be a tenth of a small one's time."""
    counts = np.frombuffer(columns, np.int64).reshape(_PATH, len(lines))[_RECORDED].T.tolist()
    rows = sorted(row for row in zip(lines, counts) if any(row[1]))
    return tuple(
        FileWork(encodable(file), tuple(LineWork(place.line, *counts) for place, counts in own))
        for file, own in itertools.groupby(rows, key=lambda row: row[0].file)
    )
