"""Chooses the vector loop for a reduction of windows."""

from typing import Any

import numpy as np

from xpusim.kernels.base.tasks import new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.windows.geometry import Axis
from xpusim.kernels.windows.reducer import Reducer
from xpusim.kernels.windows.staging import staged_layout
from xpusim.kernels.windows.strips import real_columns, strip_kernel, suits_strips
from xpusim.kernels.windows.sweep import sweep_kernel


def suits_vectors(rows: Axis, columns: Axis, itemsize: int) -> bool:
    return suits_strips(rows, columns) or staged_layout(rows, columns, itemsize) is not None


def reduce_in_vectors(
    reducer: Reducer, x: np.ndarray, y: np.ndarray, rows: Axis, columns: Axis, operands: Any, relu: bool = False
) -> None:
    """Reduce each window of x [planes,h,w] to an element of y, for geometry that `suits_vectors`.

    Where y has several planes for each of x, consecutive ones share an input. `relu` applies to x.
    """
    work = y.size * rows.size * columns.size
    if suits_strips(rows, columns):
        walk, real = strip_kernel(reducer, rows.stride, relu), real_columns(columns, x.dtype)
        run_parallel(walk, work, x, y, rows, columns, real, operands, new_counter())
    else:
        layout = staged_layout(rows, columns, x.itemsize)
        run_parallel(sweep_kernel(reducer), work, x, y, layout, relu, operands, new_counter())
