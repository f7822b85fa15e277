"""Pools of a batch [n, c, *space] in two or three dimensions, each sent to the fastest kernel that can do it.

A window of None means an adaptive pool. The gradients overwrite dx.
"""

import numpy as np

from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.average import average_pool, average_pool_backward
from xpusim.kernels.windows.boxes import average_of_boxes, boxes_of, max_of_boxes, spread_over_boxes
from xpusim.kernels.windows.maximum import add_to_winners, max_pool, max_pool_backward


def batch_max_pool(x: np.ndarray, y: np.ndarray, indices: np.ndarray | None, window: Window | None) -> None:
    x, y = _planes(x), _planes(y)
    winners = None
    if indices is not None:
        winners = _planes(indices) if indices.dtype == np.int32 else np.empty(y.shape, np.int32)
    if sliding := _sliding_2d(x, y, window):
        max_pool(x, y, winners, sliding)
    else:
        run_parallel(max_of_boxes, x.size + y.size, x, y, winners, boxes_of(x.shape, y.shape, window))
    if indices is not None and indices.dtype != np.int32:
        _planes(indices)[...] = winners


def batch_max_pool_gradient(
    x: np.ndarray, indices: np.ndarray | None, dy: np.ndarray, dx: np.ndarray, window: Window | None
) -> None:
    """It does not look at x if there are `indices`."""
    dx.fill(0)
    if indices is None:
        if sliding := _sliding_2d(_planes(dx), _planes(dy), window):
            max_pool_backward(_planes(x), None, _planes(dy), _planes(dx), sliding)
            return
        indices = np.empty(dy.shape, np.int32)
        batch_max_pool(x, np.empty_like(dy), indices, window)
    add_to_winners(_planes(indices), _planes(dy), _planes(dx))


def batch_average_pool(x: np.ndarray, y: np.ndarray, window: Window | None, include_padding: bool) -> None:
    x, y = _planes(x), _planes(y)
    if sliding := _sliding_2d(x, y, window):
        average_pool(x, y, sliding, include_padding)
    else:
        run_parallel(average_of_boxes, x.size + y.size, x, y, boxes_of(x.shape, y.shape, window, include_padding))


def batch_average_pool_gradient(dy: np.ndarray, dx: np.ndarray, window: Window | None, include_padding: bool) -> None:
    dy, dx = _planes(dy), _planes(dx)
    dx.fill(0)
    if sliding := _sliding_2d(dx, dy, window):
        average_pool_backward(dy, dx, sliding, include_padding)
    else:
        boxes = boxes_of(dx.shape, dy.shape, window, include_padding)
        run_parallel(spread_over_boxes, dx.size + dy.size, dy, dx, boxes)


def _planes(batch: np.ndarray) -> np.ndarray:
    return batch.reshape(-1, *batch.shape[2:])


def _sliding_2d(x: np.ndarray, y: np.ndarray, window: Window | None) -> Window | None:
    """The pool as a 2-D window, if it is one. An adaptive pool is, where the output divides the input."""
    if x.ndim != 3:
        return None
    if window is not None:
        return window
    size, remainders = zip(*map(divmod, x.shape[1:], y.shape[1:]))
    return None if any(remainders) else Window(size, size, (0, 0), (0, 0), (1, 1))
