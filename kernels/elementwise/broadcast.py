"""A binary function over two arrays that broadcast."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import Kernel, inline, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.elementwise.functions import BINARY, INTEGER_BINARY, QUICK_BINARY

Shape = tuple[int, ...]
_Row = tuple[int, int, int, int, int]
"""Where it starts in x, y and z, and the steps of x and y along it, which are 0 or 1."""
_QUICK_COLUMNS = 128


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


def _row_loop(scalar_function: Callable[[Any, Any], Any]) -> Kernel:
    function = inline(scalar_function)

    @inline
    def loop(x: np.ndarray, y: np.ndarray, z: np.ndarray, row: _Row, first: int, end: int) -> None:
        x_start, y_start, z_start, x_moves, y_moves = row
        if x_moves and y_moves:
            for column in range(first, end):
                value = function(read_input(x, x_start + column), read_input(y, y_start + column))
                write_output(z, z_start + column, value)
        elif x_moves:
            for column in range(first, end):
                write_output(z, z_start + column, function(read_input(x, x_start + column), read_input(y, y_start)))
        else:
            for column in range(first, end):
                value = function(read_input(x, x_start), read_input(y, y_start + column * y_moves))
                write_output(z, z_start + column, value)

    return loop


def _quick_row_loop(name: str) -> Kernel:
    """It vectorises in each block of columns where all pairs allow the quick form."""
    allows, quick, general = map(inline, (*QUICK_BINARY[name], BINARY[name]))
    quick_loop = _row_loop(QUICK_BINARY[name][1])
    mixed_loop = _row_loop(lambda x, y: quick(x, y) if allows(x, y) else general(x, y))

    @inline
    def loop(x: np.ndarray, y: np.ndarray, z: np.ndarray, row: _Row, first: int, end: int) -> None:
        x_start, y_start, _, x_moves, y_moves = row
        for left in range(first, end, _QUICK_COLUMNS):
            right, is_quick = min(left + _QUICK_COLUMNS, end), True
            for column in range(left, right):
                is_quick &= allows(read_input(x, x_start + column * x_moves), read_input(y, y_start + column * y_moves))
            if is_quick:
                quick_loop(x, y, z, row, left, right)
            else:
                mixed_loop(x, y, z, row, left, right)

    return loop


@functools.cache
def _binary_kernel(name: str, for_integers: bool) -> Kernel:
    if for_integers:
        row_loop = _row_loop(INTEGER_BINARY[name])
    else:
        row_loop = _quick_row_loop(name) if name in QUICK_BINARY else _row_loop(BINARY[name])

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
            first, last = max(begin - z_start, 0), min(end - z_start, width)
            row_loop(x, y, z, (x_start, y_start, z_start, x_moves, y_moves), first, last)
            x_start += loops[1, 1]
            y_start += loops[1, 2]
            rows_left_on_axis -= 1

    return kernel(apply, f"integer_{name}" if for_integers else name)
