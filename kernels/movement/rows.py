"""Moves the rows that ids name, between a table [outer, length, width] and a selection [outer, ids, width].

Id `first` names row 0. An id that names no row, or that equals `skipped`, is passed over.
"""

import math
from collections.abc import Sequence

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import prefetch, read, write

# The hardware cannot guess the next row, so the start of the one this many ids ahead is fetched early.
_LOOKAHEAD = 8
_START_BYTES = 1024
_CACHE_LINE_BYTES = 64


def gather(table: np.ndarray, ids: np.ndarray, selection: np.ndarray, axis: int, first: int, skipped: int) -> None:
    """Copy the rows along `axis`. An id that is passed over gives zeros."""
    run_parallel(_gather, selection.size, _as_rows(table, axis), ids, _as_rows(selection, axis), first, skipped)


def gather_nd(table: np.ndarray, ids: np.ndarray, selection: np.ndarray) -> None:
    """The last axis of `ids` holds a position along each of the table's leading axes."""
    lengths = table.shape[: ids.shape[-1]]
    rows = row_numbers(ids, lengths)
    gather(table.reshape(math.prod(lengths), -1), rows, selection.reshape(rows.size, -1), 0, 0, -1)


def row_numbers(ids: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
    """The flat position of each point in `ids`, or -1 for one that is outside."""
    points = ids.reshape(-1, len(lengths))
    rows, is_inside = np.zeros(len(points), np.int64), np.ones(len(points), bool)
    for positions, length in zip(points.T, lengths):
        rows = rows * length + positions
        is_inside &= (positions >= 0) & (positions < length)
    return np.where(is_inside, rows, -1)


@kernel
def mark_rows(ids: np.ndarray, first: int, count: int, skipped: int | None, bitmap: np.ndarray) -> None:
    """Set bit `i`, from the lowest of each byte up, if an id names row `i` of the `count` that start at `first`."""
    for each in ids:
        row = each - first
        if each >= first and 0 <= row < count and each != skipped:  # The difference may have wrapped.
            bitmap[row >> 3] |= 1 << (row & 7)


def scatter(
    selection: np.ndarray, ids: np.ndarray, table: np.ndarray, axis: int, first: int, skipped: int, add: bool
) -> None:
    """Overwrite each row of the table with the sum, in order, of those that name it, or with the last of them."""
    work = selection.size + table.size
    run_parallel(_scatter, work, _as_rows(selection, axis), ids, _as_rows(table, axis), first, skipped, add, True)


def replace_rows(selection: np.ndarray, ids: np.ndarray, table: np.ndarray, add: bool) -> None:
    """`scatter` along the first axis, leaving the rows that nothing names as they are."""
    if add:
        table[ids[(ids >= 0) & (ids < len(table))]] = 0
    run_parallel(_scatter, selection.size, _as_rows(selection, 0), ids, _as_rows(table, 0), 0, -1, add, False)


def _as_rows(array: np.ndarray, axis: int) -> np.ndarray:
    return array.reshape(-1, array.shape[axis], array[(0,) * (axis + 1)].size)


@inline
def _copy_row(source: np.ndarray, origin: int, target: np.ndarray, start: int, width: int) -> None:
    if width == 1:
        write(target, start, read(source, origin))
    else:
        for column in range(width):
            write(target, start + column, read(source, origin + column))


@kernel
def _gather(
    part: int, parts: int, table: np.ndarray, ids: np.ndarray, selection: np.ndarray, first: int, skipped: int
) -> None:
    (outers, length, width), count = table.shape, ids.size
    begin, end = outers * count * part // parts, outers * count * (part + 1) // parts
    for outer in range(begin // count, (end + count - 1) // count):
        for index in range(max(begin - outer * count, 0), min(end - outer * count, count)):
            if width > 1 and index + _LOOKAHEAD < count:
                upcoming = (outer * length + read(ids, index + _LOOKAHEAD) - first) * width
                for column in range(0, min(width, _START_BYTES // table.itemsize), _CACHE_LINE_BYTES // table.itemsize):
                    prefetch(table, upcoming + column)
            row, start = read(ids, index) - first, (outer * count + index) * width
            if 0 <= row < length and read(ids, index) != skipped:
                _copy_row(table, (outer * length + row) * width, selection, start, width)
            else:
                for column in range(width):
                    write(selection, start + column, 0)


@kernel
def _scatter(
    part: int,
    parts: int,
    selection: np.ndarray,
    ids: np.ndarray,
    table: np.ndarray,
    first: int,
    skipped: int,
    add: bool,
    clears: bool,
) -> None:
    """Each thread owns some of the table's rows, so the order of a sum does not depend on their number."""
    (outers, length, width), count = table.shape, ids.size
    begin, end = outers * length * part // parts, outers * length * (part + 1) // parts
    if clears:
        for position in range(begin * width, end * width):
            write(table, position, 0)
    for outer in range(begin // length, (end + length - 1) // length):
        first_row, end_row = max(begin - outer * length, 0), min(end - outer * length, length)
        for index in range(count):
            row = read(ids, index) - first
            if not first_row <= row < end_row or read(ids, index) == skipped:
                continue
            origin, start = (outer * count + index) * width, (outer * length + row) * width
            if add:
                for column in range(width):
                    write(table, start + column, read(table, start + column) + read(selection, origin + column))
            else:
                _copy_row(selection, origin, table, start, width)
