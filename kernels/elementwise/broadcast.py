"""A binary function over two arrays that broadcast."""

import functools
import itertools
import math

import numpy as np

from xpusim.kernels.base.compiler import Kernel, inline, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.elementwise.functions import BINARY, INTEGER_BINARY

Shape = tuple[int, ...]


def binary(name: str, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    """z = f(x, y), where x and y have z's rank, with 1s to broadcast; z may be x or y."""
    apply = _binary_kernel(name, z.dtype.kind == "i" and name in INTEGER_BINARY)
    run_parallel(apply, z.size, x.ravel(), y.ravel(), z.ravel(), _loops(x.shape, y.shape, z.shape))


@functools.lru_cache(maxsize=1024)
def _loops(x_shape: Shape, y_shape: Shape, z_shape: Shape) -> np.ndarray:
    """Rows of (extent, x's step, y's step) for at least two axes, innermost first, with like neighbours merged."""
    axes = [(extent, (x > 1, y > 1)) for x, y, extent in zip(x_shape, y_shape, z_shape) if extent > 1]
    loops = []
    x_step = y_step = 1
    for (x_moves, y_moves), alike in itertools.groupby(reversed(axes), key=lambda axis: axis[1]):
        extent = math.prod(axis[0] for axis in alike)
        loops.append((extent, x_step * x_moves, y_step * y_moves))
        x_step *= extent if x_moves else 1
        y_step *= extent if y_moves else 1
    return np.array(loops + [(1, 0, 0)] * (2 - len(loops)), np.int64)


@inline
def _row_starts(loops: np.ndarray, row: int) -> tuple[int, int]:
    x_start = y_start = 0
    for axis in range(1, len(loops)):
        row, index = divmod(row, loops[axis, 0])
        x_start += index * loops[axis, 1]
        y_start += index * loops[axis, 2]
    return x_start, y_start


@functools.cache
def _binary_kernel(name: str, for_integers: bool) -> Kernel:
    function = inline((INTEGER_BINARY if for_integers else BINARY)[name])

    def apply(part: int, parts: int, x: np.ndarray, y: np.ndarray, z: np.ndarray, loops: np.ndarray) -> None:
        begin, end = z.size * part // parts, z.size * (part + 1) // parts
        width, x_moves, y_moves = loops[0, 0], loops[0, 1], loops[0, 2]
        x_start = y_start = rows_left_on_axis = 0
        for row in range(begin // width, -(-end // width)):
            # Divide only when the second axis wraps, since rows may be very short.
            if rows_left_on_axis == 0:
                x_start, y_start = _row_starts(loops, row)
                rows_left_on_axis = loops[1, 0] - row % loops[1, 0]
            z_start = row * width
            columns = range(max(begin - z_start, 0), min(end - z_start, width))
            if x_moves and y_moves:
                for column in columns:
                    value = function(read_input(x, x_start + column), read_input(y, y_start + column))
                    write_output(z, z_start + column, value)
            elif x_moves:
                for column in columns:
                    write_output(z, z_start + column, function(read_input(x, x_start + column), read_input(y, y_start)))
            else:
                for column in columns:
                    value = function(read_input(x, x_start), read_input(y, y_start + column * y_moves))
                    write_output(z, z_start + column, value)
            x_start += loops[1, 1]
            y_start += loops[1, 2]
            rows_left_on_axis -= 1

    return kernel(apply, f"integer_{name}" if for_integers else name)
