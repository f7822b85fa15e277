"""Reductions over any set of axes, one run of neighbouring axes at a time.

A long run is cut into chunks whose size depends on the shape alone, so any thread count gives the same bits.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import Kernel, inline, kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import prefetch, read, select, write
from xpusim.kernels.reduction.packs import PACK, lane_folder, load_pack, pack_of

TILE_COLUMNS = 4096
"""So many running totals stay in the nearest caches."""
CHUNK_ROWS = 512
_CHUNK_ELEMENTS = 1 << 16
_PREFETCH_AHEAD = 512

# The steps of the folds. Each takes scalars or packs.


@inline
def _add(total: Any, value: Any) -> Any:
    return total + value


@inline
def _multiply(total: Any, value: Any) -> Any:
    return total * value


@inline
def _add_square(total: Any, value: Any) -> Any:
    return total + value * value


# A NaN is passed on as `value + best`. With a plain `value`, LLVM merges the two selects into a masked store, which is
# very slow on AMD.
@inline
def larger(best: Any, value: Any) -> Any:
    return select(value != value, value + best, select(value > best, value, best))


@inline
def _smaller(best: Any, value: Any) -> Any:
    return select(value != value, value + best, select(value < best, value, best))


_STEPS = {"sum": _add, "prod": _multiply, "squares": _add_square, "max": larger, "min": _smaller}
_SAME_FOLD = {"mean": "sum", "L2": "squares", "any": "max", "all": "min"}


def _merging(fold: str) -> str:
    """The fold that combines this one's partial results."""
    return "sum" if fold == "squares" else fold


@functools.cache
def _row_folder(fold: str) -> Kernel:
    """A helper that folds `count` consecutive elements, in the type of `identity`."""
    step, fold_lanes = _STEPS[fold], lane_folder(_STEPS[_merging(fold)])

    @inline
    def fold_row(x: np.ndarray, start: int, count: int, identity: Any) -> Any:
        totals = neutral = pack_of(identity)
        whole = count // PACK * PACK
        for offset in range(0, whole, PACK):
            prefetch(x, start + offset + _PREFETCH_AHEAD)
            totals = step(totals, load_pack(x, start + offset, PACK, neutral))
        if whole < count:
            totals = step(totals, load_pack(x, start + whole, count - whole, neutral))
        return fold_lanes(totals)

    return fold_row


# For the kernels of other modules.
row_max, row_sum, sum_lanes = _row_folder("max"), _row_folder("sum"), lane_folder(_add)


@functools.cache
def _row_kernel(fold: str) -> Kernel:
    fold_row = _row_folder(fold)

    def fold_rows(
        part: int, parts: int, counter: np.ndarray, x: np.ndarray, totals: np.ndarray, chunk: int, identity: Any
    ) -> None:
        length, chunks = x.shape[1], totals.shape[1]
        for first, end in claimed_runs(counter, totals.size, parts):
            for task in range(first, end):
                row, offset = task // chunks, task % chunks * chunk
                write(totals, task, fold_row(x, row * length + offset, min(chunk, length - offset), identity))

    return kernel(fold_rows, f"reduce_{fold}_rows")


@functools.cache
def _column_kernel(fold: str) -> Kernel:
    step = _STEPS[fold]

    def fold_columns(
        part: int, parts: int, counter: np.ndarray, x: np.ndarray, totals: np.ndarray, chunk: int, identity: Any
    ) -> None:
        (outer, length, inner), chunks = x.shape, totals.shape[1]
        tiles = -(-inner // TILE_COLUMNS)
        for first, end in claimed_runs(counter, outer * chunks * tiles, parts):
            for task in range(first, end):
                block, left = task // tiles, task % tiles * TILE_COLUMNS
                width, target, top = min(TILE_COLUMNS, inner - left), block * inner + left, block % chunks * chunk
                for column in range(width):
                    write(totals, target + column, identity)
                for row in range(top, min(top + chunk, length)):
                    source = (block // chunks * length + row) * inner + left
                    for column in range(width):
                        value = type(identity)(read(x, source + column))
                        write(totals, target + column, step(read(totals, target + column), value))

    return kernel(fold_columns, f"reduce_{fold}_columns")


def _identity(fold: str, dtype: np.dtype) -> Any:
    """What a fold starts from, in the type that it accumulates in."""
    if fold in ("max", "min"):
        lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return dtype.type(lowest if fold == "max" else highest)
    wide: Callable[[int], Any] = np.float64 if dtype.kind == "f" or fold == "squares" else np.int64
    return wide(1 if fold == "prod" else 0)


def _fold_chunks(fold: str, x: np.ndarray, axis: int) -> np.ndarray:
    """`x` with each chunk of `axis` folded into one element."""
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    outer, inner = math.prod(before), math.prod(after)
    chunk, identity = max(CHUNK_ROWS, _CHUNK_ELEMENTS // inner), _identity(fold, x.dtype)
    totals = np.empty((outer, -(-length // chunk), inner), identity.dtype)
    loop = _row_kernel(fold) if inner == 1 else _column_kernel(fold)
    run_parallel(loop, x.size, new_counter(), x.reshape(outer, length, inner), totals, chunk, identity)
    return totals.reshape(*before, -1, *after)


def _folded(fold: str, x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Fold the axes on which `shape` has a 1. Sums and products come back 64 bits wide."""
    axes = [(size, kept == 1) for size, kept in zip(x.shape, shape) if size > 1]
    runs = [
        (math.prod(size for size, _ in run), reduced) for reduced, run in itertools.groupby(axes, lambda axis: axis[1])
    ]
    if not any(reduced for _, reduced in runs):
        runs.append((1, True))
    totals = x.reshape([size for size, _ in runs])
    pending = [axis for axis, (_, reduced) in enumerate(runs) if reduced]
    while pending:
        totals = _fold_chunks(fold, totals, max(pending, key=totals.shape.__getitem__))
        fold, pending = _merging(fold), [axis for axis in pending if totals.shape[axis] > 1]
    return totals.reshape(shape)


@np.errstate(all="ignore")
def reduce(name: str, x: np.ndarray, y: np.ndarray) -> None:
    """`y` has the rank of `x`, with a 1 on each reduced axis.

    `name` is sum, mean, max, min, prod, L2, all or any. Integer sums and products wrap; integer means and norms
    round towards zero.
    """
    if name in ("all", "any"):
        x, y = x.view(np.uint8), y.view(np.bool_)  # Any byte but zero is true.
    totals, count = _folded(_SAME_FOLD.get(name, name), x, y.shape), x.size // y.size
    if name == "mean":
        totals = totals / count if y.dtype.kind == "f" else (totals - np.fmod(totals, count)) // count
    elif name == "L2":
        totals = np.sqrt(totals)
        if y.dtype.kind == "i":
            totals = np.minimum(totals, np.nextafter(np.iinfo(y.dtype).max + 1.0, 0))
    np.copyto(y, totals, casting="unsafe")
