"""Average pooling. A window with no real element gives 0 and has no gradient."""

from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.tasks import new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.average_gradient import add_average_gradient, phases_of
from xpusim.kernels.windows.boxes import average_of_boxes, boxes_of, spread_over_boxes
from xpusim.kernels.windows.divisors import Divisors, divide, divisors_of
from xpusim.kernels.windows.geometry import axes_of, pooling_work
from xpusim.kernels.windows.reducer import Reducer
from xpusim.kernels.windows.staging import staged_layout, store_ahead
from xpusim.kernels.windows.vectorised import reduce_in_vectors, suits_vectors
from xpusim.kernels.windows.whole_planes import average_whole_planes, suits_whole_planes


def average_pool(x: np.ndarray, y: np.ndarray, window: Window, include_padding: bool) -> None:
    """Pool x [planes,h,w] into y [planes,oh,ow]. With `include_padding`, taps in the padded input all count."""
    rows, columns = axes_of(window, x.shape[1:], y.shape[1:])
    work, divisors = pooling_work(len(x), rows, columns), divisors_of(rows, columns, include_padding)
    if suits_whole_planes(len(x), rows, columns):
        run_parallel(average_whole_planes, work, x, y)
    elif suits_vectors(rows, columns, x.itemsize):
        reduce_in_vectors(_AVERAGE, x, y, rows, columns, divisors)
    else:
        run_parallel(average_of_boxes, work, x, y, boxes_of(x.shape, y.shape, window, include_padding))


def average_pool_backward(dy: np.ndarray, dx: np.ndarray, window: Window, include_padding: bool) -> None:
    """Add the gradient of `average_pool` to dx."""
    rows, columns = axes_of(window, dx.shape[1:], dy.shape[1:])
    work, divisors = pooling_work(len(dx), rows, columns), divisors_of(rows, columns, include_padding)
    if staged_layout(rows, columns, dx.itemsize):
        run_parallel(add_average_gradient, work, dy, dx, phases_of(rows, columns), divisors, new_counter())
    else:
        run_parallel(spread_over_boxes, work, dy, dx, boxes_of(dx.shape, dy.shape, window, include_padding))


@inline
def _absorb(total: Any, values: Any, divisors: Divisors, tap: int) -> Any:
    return total + values


@inline
def _finish(total: Any, divisors: Divisors, row: int, column: int, y: np.ndarray, position: int, end: int) -> None:
    store_ahead(y, position, divide(total, divisors, row, column), end)


_AVERAGE = Reducer("average_pool", 0.0, _absorb, _finish)
