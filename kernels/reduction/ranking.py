"""The positions of the largest values. A NaN ranks above everything, and the first of equal values wins."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.tasks import new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.reduction.folds import TILE_COLUMNS
from xpusim.kernels.reduction.sharing import claimed_runs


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


@np.errstate(all="ignore")
def _ordered_integers(x: np.ndarray) -> np.ndarray:
    """Integers that rank as the values do: both zeros are equal, and so are all NaNs."""
    if x.dtype.kind != "f":
        return x
    magnitude = np.abs(x).view(np.int32)
    return np.where(np.isnan(x), np.iinfo(np.int32).max, np.where(x < 0, -magnitude, magnitude))


def top_k(x: np.ndarray, y: np.ndarray, index: np.ndarray | None, largest: bool) -> None:
    """As many of each row's largest or smallest values as a row of `y` holds, best first."""
    count = y.shape[1]
    ranks = ~_ordered_integers(x) if largest else _ordered_integers(x)
    cutoff = np.partition(ranks, count - 1)[:, count - 1 : count]
    rows, columns = np.nonzero(ranks <= cutoff)
    # Ties at the cutoff may leave a row with more candidates than it needs.
    best_first = columns[np.lexsort((ranks[rows, columns], rows))]
    chosen = best_first[np.searchsorted(rows, np.arange(len(x)))[:, None] + np.arange(count)]
    y[:] = np.take_along_axis(x, chosen, axis=1)
    if index is not None:
        index[:] = chosen
