"""Depthwise 3x3 convolution at stride 1 or 2, straight from the input: staging would take as long as the arithmetic.

The kernel walks down strips one vector wide with the nine weights in registers, and loads each input row once.
Loads run past a row's ends into its neighbours, and a mask turns those lanes into padding.
"""

import functools
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import Kernel, inline, kernel
from xpusim.kernels.base.vector import (
    keep_bits,
    lane_count,
    lanes,
    load,
    prefetch,
    read,
    select,
    shuffler,
    splat,
    write,
)
from xpusim.kernels.windows.geometry import Axis, tap_position
from xpusim.kernels.windows.staging import clip_column, store_ahead

# A plane is cut into bands of rows that stay in the first-level cache from one strip to the next.
_BAND_ELEMENTS = 4096
_MIN_BAND_ROWS = 8
# Elements that a load may reach before or after a plane: two of the widest vectors, the window and its padding.
_MARGIN = 48
_MAX_PADDING = 4


def suits_3x3(rows: Axis, columns: Axis) -> bool:
    overhang = (columns.outputs - 1) * columns.stride - columns.pad_before + columns.size - columns.inputs
    return (
        rows.stride == columns.stride <= 2
        and all(axis.size == 3 and axis.dilation == 1 for axis in (rows, columns))
        and max(columns.pad_before, overhang) <= _MAX_PADDING
    )


@functools.lru_cache(maxsize=64)
def real_columns(columns: Axis, dtype: np.dtype) -> np.ndarray:
    """For each column of a padded row, all bits set if it is real and none if it is padding."""
    positions = np.arange(columns.outputs * columns.stride + _MARGIN) - columns.pad_before
    return np.where((positions >= 0) & (positions < columns.inputs), -1, 0).astype(f"i{dtype.itemsize}").view(dtype)


def _blockwise_evens(count: int) -> list[int]:
    """The even lanes of two vectors, in the order that moves none out of its 16 bytes, which is far cheaper."""
    block = 16 * count // lane_count(1)
    return sorted(range(0, 2 * count, 2), key=lambda lane: lane % count // block)


_evens = shuffler(_blockwise_evens)
_odds = shuffler(lambda count: (lane + 1 for lane in _blockwise_evens(count)))
_in_order = shuffler(lambda count: np.argsort(_blockwise_evens(count)).tolist())


@inline
def _three_taps(array: np.ndarray, position: int, stride: int) -> Any:
    """The taps in one row of a vector of windows. At stride 2, a result needs `_in_order` before it is stored."""
    low, low_shifted = load(array, position), load(array, position + 1)
    if stride == 1:
        return low, low_shifted, load(array, position + 2)
    high, high_shifted = load(array, position + lanes(array)), load(array, position + lanes(array) + 1)
    return _evens(low, high), _odds(low, high), _odds(low_shifted, high_shifted)


@inline
def _three_weights(weight: np.ndarray, start: int) -> Any:
    return splat(read(weight, start)), splat(read(weight, start + 1)), splat(read(weight, start + 2))


@inline
def _add_products(total: Any, taps: Any, weights: Any) -> Any:
    return total + taps[0] * weights[0] + taps[1] * weights[1] + taps[2] * weights[2]


def _row_reader(stride: int, relu: bool) -> Kernel:
    @inline
    def clean(values: Any, mask: Any, zero: Any) -> Any:
        return keep_bits(select(values < zero, zero, values) if relu else values, mask)

    @inline
    def row_taps(source: np.ndarray, strip_start: int, row: int, rows: Axis, columns: Axis, masks: Any) -> Any:
        zero = splat(source.dtype.type(0))
        if np.uint64(row) >= np.uint64(rows.inputs):
            return zero, zero, zero
        left, centre, right = _three_taps(source, strip_start + row * columns.inputs, stride)
        return clean(left, masks[0], zero), clean(centre, masks[1], zero), clean(right, masks[2], zero)

    return row_taps


@functools.cache
def depthwise_3x3(stride: int, relu: bool) -> Kernel:
    row_taps = _row_reader(stride, relu)

    @inline
    def convolve_plane(
        source: np.ndarray,
        start: int,
        weight: np.ndarray,
        y: np.ndarray,
        plane: int,
        end: int,
        rows: Axis,
        columns: Axis,
        real: np.ndarray,
    ) -> None:
        _, height, width = y.shape
        step, zero = lanes(y), splat(y.dtype.type(0))
        first_weight = plane % len(weight) * 9
        top = _three_weights(weight, first_weight)
        middle = _three_weights(weight, first_weight + 3)
        bottom = _three_weights(weight, first_weight + 6)
        band_rows = max(_BAND_ELEMENTS // (stride * columns.inputs), _MIN_BAND_ROWS)
        for first_row in range(0, height, band_rows):
            end_row = min(first_row + band_rows, height)
            # The hardware cannot follow a walk down strips, so the next band is prefetched in memory order.
            next_input, next_output = start + end_row * stride * columns.inputs, (plane * height + end_row) * width
            for unclipped_column in range(0, width, step):
                column = clip_column(y, unclipped_column)
                masks = _three_taps(real, column * stride, stride)
                strip, input_row = start + tap_position(columns, column, 0), tap_position(rows, first_row, 0)
                # Sums over the first row, and over the first two, of windows that are yet to be finished.
                one_row = two_rows = _add_products(zero, row_taps(source, strip, input_row, rows, columns, masks), top)
                if stride == 1:
                    input_row += 1
                    taps = row_taps(source, strip, input_row, rows, columns, masks)
                    two_rows, one_row = _add_products(one_row, taps, middle), _add_products(zero, taps, top)
                for row in range(first_row, end_row):
                    prefetch(source, next_input)
                    prefetch(y, next_output)
                    if stride == 2:
                        prefetch(source, next_input + 2 * step)
                        taps = row_taps(source, strip, input_row + 1, rows, columns, masks)
                        two_rows = _add_products(one_row, taps, middle)
                    input_row += stride
                    next_input, next_output = next_input + stride * stride * step, next_output + step
                    taps = row_taps(source, strip, input_row, rows, columns, masks)
                    total = _add_products(two_rows, taps, bottom)
                    position = (plane * height + row) * width + column
                    store_ahead(y, position, total if stride == 1 else _in_order(total, total), end)
                    two_rows, one_row = _add_products(one_row, taps, middle), _add_products(zero, taps, top)

    def convolve(
        part: int,
        parts: int,
        x: np.ndarray,
        weight: np.ndarray,
        y: np.ndarray,
        rows: Axis,
        columns: Axis,
        real: np.ndarray,
    ) -> None:
        area, end_plane = rows.inputs * columns.inputs, len(y) * (part + 1) // parts
        end = end_plane * rows.outputs * columns.outputs
        # Of x's rank, so that one variable can hold either.
        roomy_copy = np.empty((1, 1, area + 2 * _MARGIN), x.dtype)
        for plane in range(len(y) * part // parts, end_plane):
            source, start = x, plane // (len(y) // len(x)) * area
            if start < _MARGIN or start + area + _MARGIN > x.size:  # Loads would run off the array.
                for position in range(area):
                    write(roomy_copy, _MARGIN + position, read(x, start + position))
                source, start = roomy_copy, _MARGIN
            convolve_plane(source, start, weight, y, plane, end, rows, columns, real)

    return kernel(convolve, f"depthwise_3x3_stride_{stride}{'_relu' if relu else ''}")
