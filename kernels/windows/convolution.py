"""Depthwise convolution. Products are rounded and summed in tap order, padding included as zeros."""

from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, splat
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.geometry import Axis, axes_of, tap_position
from xpusim.kernels.windows.reducer import Reducer
from xpusim.kernels.windows.strips import suits_strips
from xpusim.kernels.windows.vectorised import reduce_in_vectors, suits_vectors


def depthwise(x: np.ndarray, weight: np.ndarray, y: np.ndarray, window: Window, relu_input: bool) -> None:
    """Convolve x [n,c,h,w] with weight [f,kh,kw] into y [n,f,oh,ow]; filter `i` reads channel `i // (f // c)`."""
    rows, columns = axes_of(window, x.shape[2:], y.shape[2:])
    x, y = x.reshape(-1, *x.shape[2:]), y.reshape(-1, *y.shape[2:])
    if suits_vectors(rows, columns, x.itemsize):
        reducer = _NINE_TAPS if suits_strips(rows, columns) else _ANY_TAPS
        reduce_in_vectors(reducer, x, y, rows, columns, weight, bool(relu_input))
    else:
        work = y.size * rows.size * columns.size
        run_parallel(_plain_depthwise, work, x, weight, y, rows, columns, bool(relu_input))


@inline
def _filter_of(weight: np.ndarray, plane: int) -> tuple[np.ndarray, int]:
    filters, height, width = weight.shape
    return weight, plane % filters * height * width


@inline
def _absorb(total: Any, values: Any, plane_filter: Any, tap: int) -> Any:
    weight, start = plane_filter
    return total + values * splat(read(weight, start + tap))


@inline
def _three_weights(weight: np.ndarray, start: int) -> Any:
    return splat(read(weight, start)), splat(read(weight, start + 1)), splat(read(weight, start + 2))


@inline
def _nine_weights(weight: np.ndarray, plane: int) -> Any:
    start = plane % len(weight) * 9
    return _three_weights(weight, start) + _three_weights(weight, start + 3) + _three_weights(weight, start + 6)


@inline
def _absorb_of_nine(total: Any, values: Any, weights: Any, tap: int) -> Any:
    return total + values * weights[tap]


_ANY_TAPS = Reducer("depthwise", 0.0, _absorb, for_plane=_filter_of)
# In a strip each tap's number is a constant, so the weights can stay in registers.
_NINE_TAPS = Reducer("depthwise_nine_taps", 0.0, _absorb_of_nine, for_plane=_nine_weights)


@kernel
def _plain_depthwise(
    part: int, parts: int, x: np.ndarray, weight: np.ndarray, y: np.ndarray, rows: Axis, columns: Axis, relu: bool
) -> None:
    zero = x.dtype.type(0)
    for plane in range(len(y) * part // parts, len(y) * (part + 1) // parts):
        input_plane, filter_index = plane // (len(y) // len(x)), plane % len(weight)
        for row in range(rows.outputs):
            for column in range(columns.outputs):
                total = zero
                for tap_row in range(rows.size):
                    input_row = tap_position(rows, row, tap_row)
                    for tap_column in range(columns.size):
                        input_column = tap_position(columns, column, tap_column)
                        is_real = 0 <= input_row < rows.inputs and 0 <= input_column < columns.inputs
                        value = x[input_plane, input_row, input_column] if is_real else zero
                        total += (zero if relu and value < 0 else value) * weight[filter_index, tap_row, tap_column]
                y[plane, row, column] = total
