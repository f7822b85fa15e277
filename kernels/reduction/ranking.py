"""The positions of the largest values. A NaN ranks above everything, and the first of equal values wins."""

from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.reduction.folds import TILE_COLUMNS

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000
_BLOCK = 64


@kernel
def _argmax_columns(part: int, parts: int, counter: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    outer, length, inner = x.shape
    tiles, peaks = -(-inner // TILE_COLUMNS), np.empty(TILE_COLUMNS, x.dtype)
    for first, end in claimed_runs(counter, outer * tiles, parts):
        for task in range(first, end):
            block, left = task // tiles, task % tiles * TILE_COLUMNS
            width, source, target = min(TILE_COLUMNS, inner - left), block * length * inner + left, block * inner + left
            for column in range(width):
                write(peaks, column, read(x, source + column))
                write(y, target + column, 0)
            for row in range(1, length):
                for column in range(width):
                    value, peak = read(x, source + row * inner + column), read(peaks, column)
                    if (peak == peak) & (not value <= peak):
                        write(peaks, column, value)
                        write(y, target + column, row)


def _argmax_rows(part: int, parts: int, x: np.ndarray, y: np.ndarray) -> None:
    rows = slice(len(x) * part // parts, len(x) * (part + 1) // parts)
    y[rows] = x[rows].argmax(axis=1)


def argmax(x: np.ndarray, y: np.ndarray) -> None:
    """Along the middle axis of `x`, which is [outer, length, inner]."""
    if x.shape[2] == 1:
        run_parallel(_argmax_rows, x.size, x, y)
    else:
        run_parallel(_argmax_columns, x.size, new_counter(), x, y)


@inline
def _rank(bits: int, is_float: bool, largest: bool) -> int:
    """The better the value, the lower. Both zeros are equal, and so are all NaNs."""
    order: Any = bits
    if is_float:
        magnitude = np.int32(bits & _MAGNITUDE)
        order = np.int32(_MAGNITUDE if magnitude > _INFINITY else -magnitude if bits < 0 else magnitude)
    return ~order if largest else order


@inline
def _sink(ranks: np.ndarray, columns: np.ndarray, size: int, at: int, rank: int, column: int) -> None:
    """Put a value at or below a vacant place of a heap that has its worst on top."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and (ranks[child + 1], columns[child + 1]) > (ranks[child], columns[child]):
            child += 1
        if (ranks[child], columns[child]) < (rank, column):
            break
        ranks[at], columns[at], at = ranks[child], columns[child], child
    ranks[at], columns[at] = rank, column


@kernel
def _choose_best(part: int, parts: int, x: np.ndarray, chosen: np.ndarray, is_float: bool, largest: bool) -> None:
    """`x` holds floats as their bits."""
    (rows, length), count = x.shape, chosen.shape[1]
    ranks = np.empty(count, np.int64)
    for row in range(rows * part // parts, rows * (part + 1) // parts):
        start, columns = row * length, chosen[row]
        for column in range(count - 1, -1, -1):
            _sink(ranks, columns, count, column, _rank(read(x, start + column), is_float, largest), column)
        for left in range(count, length, _BLOCK):
            # Few blocks have a better value than the worst that is kept, and this loop vectorises.
            right, worst, has_better = min(left + _BLOCK, length), ranks[0], False
            for column in range(left, right):
                has_better |= _rank(read(x, start + column), is_float, largest) < worst
            for column in range(left, right if has_better else left):
                rank = _rank(read(x, start + column), is_float, largest)
                if rank < ranks[0]:
                    _sink(ranks, columns, count, 0, rank, column)
        for size in range(count - 1, 0, -1):
            worst_column = columns[0]
            _sink(ranks, columns, size, 0, ranks[size], columns[size])
            columns[size] = worst_column


def top_k(x: np.ndarray, y: np.ndarray, index: np.ndarray | None, largest: bool) -> None:
    """As many of each row's largest or smallest values as a row of `y` holds, best first."""
    if not y.size:
        return
    x, chosen, is_float = np.require(x, requirements=["C", "A"]), np.empty(y.shape, np.int64), x.dtype.kind == "f"
    run_parallel(_choose_best, x.size, x.view(np.int32) if is_float else x, chosen, is_float, bool(largest))
    y[:] = np.take_along_axis(x, chosen, axis=1)
    if index is not None:
        index[:] = chosen
