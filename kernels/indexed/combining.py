"""Rows combined into a table, and out of several. An id that names no row is passed over."""

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from xpusim.kernels.base.compiler import Kernel, inline, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write

Combination = Literal["assign", "add", "multiply", "max", "min"]

_COMBINATIONS = {
    "assign": lambda old, new: new,
    "add": lambda old, new: old + new,
    "multiply": lambda old, new: old * new,
    "max": lambda old, new: new if new > old or new != new else old,
    "min": lambda old, new: new if new < old or new != new else old,
}


def combine_rows(updates: np.ndarray, rows: np.ndarray, table: np.ndarray, how: Combination) -> None:
    """Each row of `updates`, in order, goes into the row of the 2-D table that `rows` names."""
    run_parallel(_combiner(how), updates.size, updates.reshape(-1), rows, table)


def sum_lookups(y: np.ndarray, scales: Sequence[float], skipped: Sequence[int], *tables_then_ids: np.ndarray) -> None:
    """Row i of y is the sum over the tables of scale * table[ids[i]], without each table's `skipped` id."""
    tables, ids = tables_then_ids[: len(scales)], tables_then_ids[len(scales) :]
    for number, lookup in enumerate(zip(tables, ids, map(np.float32, scales), skipped)):
        run_parallel(_add_lookup, y.size, *lookup, number == 0, y)


@functools.cache
def _combiner(how: Combination) -> Kernel:
    combine = inline(_COMBINATIONS[how])

    def combine_share(part: int, parts: int, updates: np.ndarray, rows: np.ndarray, table: np.ndarray) -> None:
        """Each thread owns some of the table's rows, so the order does not depend on their number."""
        length, width = table.shape
        first, end = length * part // parts, length * (part + 1) // parts
        for index in range(rows.size):
            row = read(rows, index)
            if first <= row < end:
                if width == 1:
                    write(table, row, combine(read(table, row), read(updates, index)))
                    continue
                for column in range(width):
                    place = row * width + column
                    write(table, place, combine(read(table, place), read(updates, index * width + column)))

    return kernel(combine_share, how)


@kernel
def _add_lookup(
    part: int, parts: int, table: np.ndarray, ids: np.ndarray, scale: float, skipped: int, clears: bool, y: np.ndarray
) -> None:
    length, width = table.shape
    for index in range(ids.size * part // parts, ids.size * (part + 1) // parts):
        row, start = read(ids, index), index * width
        if clears:
            for column in range(width):
                write(y, start + column, 0)
        if 0 <= row < length and row != skipped:
            for column in range(width):
                write(y, start + column, read(y, start + column) + scale * read(table, row * width + column))
