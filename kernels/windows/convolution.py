"""Depthwise convolution. Products are rounded and summed in tap order, padding included as zeros."""

from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import lanes, load, prefetch, read, splat
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.geometry import Axis, axes_of, tap_position
from xpusim.kernels.windows.staging import Layout, staged_layout, store_ahead
from xpusim.kernels.windows.sweeps import clip_column, fetch_ahead, plane_sweep, reducing_sweep


def depthwise(x: np.ndarray, weight: np.ndarray, y: np.ndarray, window: Window, relu_input: bool) -> None:
    """Convolve x [n,c,h,w] with weight [f,kh,kw] into y [n,f,oh,ow]; filter `i` reads channel `i // (f // c)`."""
    rows, columns = axes_of(window, x.shape[2:], y.shape[2:])
    work = y.size * rows.size * columns.size
    x, y = x.reshape(-1, *x.shape[2:]), y.reshape(-1, *y.shape[2:])
    if layout := staged_layout(rows, columns, x.itemsize):
        sweep = _sweep_3x3 if rows.size == columns.size == 3 else _sweep_any
        run_parallel(sweep, work, x, y, layout, bool(relu_input), weight)
    else:
        run_parallel(_plain_depthwise, work, x, weight, y, rows, columns, bool(relu_input))


@inline
def _begin(zero: float) -> Any:
    return splat(zero)


@inline
def _filter_of(weight: np.ndarray, plane: int) -> tuple[np.ndarray, int]:
    filters, height, width = weight.shape
    return weight, plane % filters * height * width


@inline
def _tap_weight(plane_filter: Any, tap: int) -> Any:
    weight, start = plane_filter
    return splat(read(weight, start + tap))


@inline
def _absorb(total: Any, values: Any, plane_filter: Any, tap: int) -> Any:
    return total + values * _tap_weight(plane_filter, tap)


@inline
def _finish(total: Any, plane_filter: Any, row: int, column: int, y: np.ndarray, position: int, end: int) -> None:
    store_ahead(y, position, total, end)


@inline
def _three_weights(plane_filter: Any, tap: int) -> Any:
    return _tap_weight(plane_filter, tap), _tap_weight(plane_filter, tap + 1), _tap_weight(plane_filter, tap + 2)


@inline
def _three_taps(staged: np.ndarray, position: int, offsets: tuple[int, int]) -> Any:
    return load(staged, position), load(staged, position + offsets[0]), load(staged, position + offsets[1])


@inline
def _add_products(total: Any, taps: Any, weights: Any) -> Any:
    return total + taps[0] * weights[0] + taps[1] * weights[1] + taps[2] * weights[2]


@inline
def _convolve_3x3(
    staged: np.ndarray, layout: Layout, weight: np.ndarray, y: np.ndarray, plane: int, end: int, ahead: Any
) -> None:
    """Walk down strips one vector wide, with all nine weights in registers."""
    _, height, width = y.shape
    plane_filter = _filter_of(weight, plane)
    top, middle, bottom = (
        _three_weights(plane_filter, 0),
        _three_weights(plane_filter, 3),
        _three_weights(plane_filter, 6),
    )
    offsets = read(layout.tap_offsets, 1), read(layout.tap_offsets, 2)
    tap_pitch, zero = read(layout.tap_offsets, 3), splat(y.dtype.type(0))
    x, upcoming_input = ahead
    upcoming_output = (plane + 1) * height * width
    for unclipped_column in range(0, width, lanes(y)):
        source = clip_column(y, unclipped_column)
        position = plane * height * width + source
        if tap_pitch == layout.output_pitch:
            # Each staged row is the bottom of one window, the middle of the next and the top of a third: load it once.
            taps = _three_taps(staged, source + tap_pitch, offsets)
            two_rows = _add_products(_add_products(zero, _three_taps(staged, source, offsets), top), taps, middle)
            one_row = _add_products(zero, taps, top)
            for row in range(height):
                prefetch(x, upcoming_input + row * lanes(y))
                prefetch(y, upcoming_output + row * lanes(y))
                taps = _three_taps(staged, source + (row + 2) * tap_pitch, offsets)
                store_ahead(y, position + row * width, _add_products(two_rows, taps, bottom), end)
                two_rows, one_row = _add_products(one_row, taps, middle), _add_products(zero, taps, top)
            upcoming_input += height * lanes(y)
        else:
            for row in range(height):
                upcoming_input = fetch_ahead(x, upcoming_input, layout.inputs_per_vector)
                prefetch(y, upcoming_output + row * lanes(y))
                total = _add_products(zero, _three_taps(staged, source, offsets), top)
                total = _add_products(total, _three_taps(staged, source + tap_pitch, offsets), middle)
                total = _add_products(total, _three_taps(staged, source + 2 * tap_pitch, offsets), bottom)
                store_ahead(y, position + row * width, total, end)
                source += layout.output_pitch
        upcoming_output += height * lanes(y)


_sweep_any = reducing_sweep("depthwise", 0.0, _begin, _absorb, _finish, for_plane=_filter_of)
_sweep_3x3 = plane_sweep("depthwise_3x3", 0.0, _convolve_3x3)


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
