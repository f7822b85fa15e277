"""Each run of x's rows between two offsets becomes one row of y, or `empty` if it has none."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write


def sum_pool(x: np.ndarray, y: np.ndarray, offsets: np.ndarray, empty: float) -> None:
    run_parallel(_sum_pool, x.size, new_counter(), x, y, offsets.astype(np.int64), empty)


def max_pool(x: np.ndarray, y: np.ndarray, offsets: np.ndarray, empty: float, winners: np.ndarray | None) -> None:
    """`winners` gets the first row of x that holds each maximum, or -1. NaN beats every number."""
    rows = np.empty(y.shape, np.int64)
    run_parallel(_max_pool, x.size, new_counter(), x, y, offsets.astype(np.int64), empty, rows)
    if winners is not None:
        winners[...] = rows


def top_averages(
    x: np.ndarray, y: np.ndarray, row_offsets: np.ndarray, column_offsets: np.ndarray, counts: np.ndarray
) -> None:
    """x holds a [channels, rows, columns] for each sequence, and y is [all rows, channels, counts].

    Each row gives the sums of its `counts` largest values, over those counts even if it has fewer.
    """
    channels, start = y.shape[1], 0
    for first, end, columns in zip(row_offsets.tolist(), row_offsets[1:].tolist(), np.diff(column_offsets).tolist()):
        if not (size := channels * (end - first) * columns):
            y[first:end] = 0
            continue
        ranked = np.sort(x[start : start + size].reshape(channels, -1, columns))[..., ::-1][..., : counts.max()]
        with np.errstate(all="ignore"):
            sums = np.cumsum(ranked, -1, np.float64)[..., np.minimum(counts, columns) - 1]
            y[first:end] = (sums / counts).swapaxes(0, 1)
        start += size


@kernel
def _sum_pool(
    part: int, parts: int, counter: np.ndarray, x: np.ndarray, y: np.ndarray, offsets: np.ndarray, empty: float
) -> None:
    batch, width = y.shape
    totals = np.empty(width, np.float64)
    for first, end in claimed_runs(counter, batch, parts):
        for sequence in range(first, end):
            totals[:] = empty if offsets[sequence] == offsets[sequence + 1] else 0.0
            for row in range(offsets[sequence], offsets[sequence + 1]):
                for column in range(width):
                    write(totals, column, read(totals, column) + read(x, row * width + column))
            for column in range(width):
                write(y, sequence * width + column, read(totals, column))


@kernel
def _max_pool(
    part: int,
    parts: int,
    counter: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    offsets: np.ndarray,
    empty: float,
    winners: np.ndarray,
) -> None:
    batch, width = y.shape
    for first, end in claimed_runs(counter, batch, parts):
        for sequence in range(first, end):
            top, bottom, start = offsets[sequence], offsets[sequence + 1], sequence * width
            for column in range(width):
                write(y, start + column, empty if top == bottom else -np.inf)
                write(winners, start + column, -1 if top == bottom else top)
            for row in range(top, bottom):
                for column in range(width):
                    value, best = read(x, row * width + column), read(y, start + column)
                    winner = read(winners, start + column)
                    wins = (best == best) & (not value <= best)
                    write(y, start + column, value if wins else best)
                    write(winners, start + column, row if wins else winner)
