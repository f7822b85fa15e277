"""Running sums and triangles. In both, `y` may be `x`."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write

_TILE_COLUMNS = 1024


def running_sum(x: np.ndarray, y: np.ndarray, reverse: bool, exclusive: bool) -> None:
    """Along the middle axis of [outer, length, inner]. Floats are summed in float64, and integers wrap."""
    zero = np.float64(0) if x.dtype.kind == "f" else np.int64(0)
    run_parallel(_sum_rows if x.shape[2] == 1 else _sum_columns, x.size, x, y, zero, reverse, exclusive)


def triangle(x: np.ndarray, y: np.ndarray, diagonal: int, is_upper: bool) -> None:
    """Of each matrix in [batch, rows, columns], keep that diagonal and all on one side of it. The rest becomes 0."""
    _, rows, columns = x.shape
    run_parallel(_triangle, x.size, x, y, min(max(diagonal, -rows), columns), is_upper)


@kernel
def _sum_rows(part: int, parts: int, x: np.ndarray, y: np.ndarray, zero: float, reverse: bool, exclusive: bool) -> None:
    rows, length, _ = x.shape
    first, step = (length - 1, -1) if reverse else (0, 1)
    for row in range(rows * part // parts, rows * (part + 1) // parts):
        total, position = zero, row * length + first
        for _ in range(length):
            before = total
            total += read(x, position)
            write(y, position, before if exclusive else total)
            position += step


@kernel
def _sum_columns(
    part: int, parts: int, x: np.ndarray, y: np.ndarray, zero: float, reverse: bool, exclusive: bool
) -> None:
    outer, length, inner = x.shape
    tiles, totals = -(-inner // _TILE_COLUMNS), np.full(_TILE_COLUMNS, zero)
    for task in range(outer * tiles * part // parts, outer * tiles * (part + 1) // parts):
        left = task % tiles * _TILE_COLUMNS
        width = min(inner - left, _TILE_COLUMNS)
        totals[:width] = zero
        for step in range(length):
            start = (task // tiles * length + (length - 1 - step if reverse else step)) * inner + left
            for column in range(width):
                before = read(totals, column)
                total = before + read(x, start + column)
                write(totals, column, total)
                write(y, start + column, before if exclusive else total)


@kernel
def _triangle(part: int, parts: int, x: np.ndarray, y: np.ndarray, diagonal: int, is_upper: bool) -> None:
    batch, rows, columns = x.shape
    for line in range(batch * rows * part // parts, batch * rows * (part + 1) // parts):
        start = line * columns
        cut = start + min(max(line % rows + diagonal + (not is_upper), 0), columns)
        left, right = (start, cut), (cut, start + columns)
        kept, cleared = (right, left) if is_upper else (left, right)
        for position in range(kept[0], kept[1]):
            write(y, position, read(x, position))
        for position in range(cleared[0], cleared[1]):
            write(y, position, 0)
