"""Depthwise 3x3 convolution at stride 1 or 2, straight from the input: staging would take as long as the arithmetic.

The kernel walks down strips one vector wide with the nine weights in registers, and loads each input row once.
Loads run past a row's ends into its neighbours, and a mask turns those lanes into padding.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import Kernel, inline, kernel
from xpusim.kernels.base.tasks import take_run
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
    store,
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


class _Strip(NamedTuple):
    """Positions are those for row 0. The ones `ahead` are prefetched."""

    source: np.ndarray
    rows: Axis
    input_start: int
    input_pitch: int
    input_ahead: int
    masks: Any
    y: np.ndarray
    output_start: int
    output_end: int
    output_ahead: int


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
    def row_taps(strip: _Strip, row: int, guarded: bool) -> Any:
        zero = splat(strip.source.dtype.type(0))
        if guarded and np.uint64(row) >= np.uint64(strip.rows.inputs):
            return zero, zero, zero
        left, centre, right = _three_taps(strip.source, strip.input_start + row * strip.input_pitch, stride)
        return (
            clean(left, strip.masks[0], zero),
            clean(centre, strip.masks[1], zero),
            clean(right, strip.masks[2], zero),
        )

    return row_taps


def _strip_convolver(stride: int, relu: bool) -> Kernel:
    row_taps = _row_reader(stride, relu)

    @inline
    def walk(strip: _Strip, weights: Any, sums: Any, first_row: int, end_row: int, guarded: bool) -> Any:
        """`sums` are over the first row, and the first two, of unfinished windows. Only edges need `guarded`."""
        (top, middle, bottom), (one_row, two_rows), y = weights, sums, strip.y
        step, zero = lanes(y), splat(y.dtype.type(0))
        for row in range(first_row, end_row):
            last_input_row = row * stride - strip.rows.pad_before + 2
            prefetch(strip.source, strip.input_ahead + row * stride * stride * step)
            prefetch(y, strip.output_ahead + row * step)
            if stride == 2:
                prefetch(strip.source, strip.input_ahead + (4 * row + 2) * step)
                two_rows = _add_products(one_row, row_taps(strip, last_input_row - 1, guarded), middle)
            taps = row_taps(strip, last_input_row, guarded)
            total = _add_products(two_rows, taps, bottom)
            total = total if stride == 1 else _in_order(total, total)
            if guarded:
                store_ahead(y, strip.output_start + row * y.shape[2], total, strip.output_end)
            else:
                store(y, strip.output_start + row * y.shape[2], total)
            two_rows, one_row = _add_products(one_row, taps, middle), _add_products(zero, taps, top)
        return one_row, two_rows

    @inline
    def convolve_strip(strip: _Strip, weights: Any, first_row: int, end_row: int) -> None:
        (top, middle, _), rows, y = weights, strip.rows, strip.y
        zero, input_row = splat(y.dtype.type(0)), first_row * stride - rows.pad_before
        one_row = two_rows = _add_products(zero, row_taps(strip, input_row, True), top)
        if stride == 1:
            taps = row_taps(strip, input_row + 1, True)
            two_rows, one_row = _add_products(one_row, taps, middle), _add_products(zero, taps, top)
        # Up to `edge_row`, the rows still to be read are all real, and whole vectors can be stored.
        edge_row = first_row
        if input_row + 3 - stride >= 0 and y.shape[2] >= lanes(y):
            edge_row = max(min((rows.inputs + rows.pad_before - 3) // stride + 1, end_row), first_row)
        sums = walk(strip, weights, (one_row, two_rows), first_row, edge_row, False)
        walk(strip, weights, sums, edge_row, end_row, True)

    return convolve_strip


@functools.cache
def depthwise_3x3(stride: int, relu: bool) -> Kernel:
    convolve_strip = _strip_convolver(stride, relu)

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
        step, first_weight = lanes(y), plane % len(weight) * 9
        weights = (
            _three_weights(weight, first_weight),
            _three_weights(weight, first_weight + 3),
            _three_weights(weight, first_weight + 6),
        )
        band_rows = max(_BAND_ELEMENTS // (stride * columns.inputs), _MIN_BAND_ROWS)
        for first_row in range(0, height, band_rows):
            end_row = min(first_row + band_rows, height)
            # The hardware cannot follow a walk down strips, so the next band is prefetched in memory order.
            next_input, next_output = start + end_row * stride * columns.inputs, (plane * height + end_row) * width
            for unclipped_column in range(0, width, step):
                column = clip_column(y, unclipped_column)
                ahead = unclipped_column * (end_row - first_row) - first_row * step
                strip = _Strip(
                    source=source,
                    rows=rows,
                    input_start=start + tap_position(columns, column, 0),
                    input_pitch=columns.inputs,
                    input_ahead=next_input + stride * stride * ahead,
                    masks=_three_taps(real, column * stride, stride),
                    y=y,
                    output_start=plane * height * width + column,
                    output_end=end,
                    output_ahead=next_output + ahead,
                )
                convolve_strip(strip, weights, first_row, end_row)

    def convolve(
        part: int,
        parts: int,
        x: np.ndarray,
        weight: np.ndarray,
        y: np.ndarray,
        rows: Axis,
        columns: Axis,
        real: np.ndarray,
        next_plane: np.ndarray,
    ) -> None:
        area = rows.inputs * columns.inputs
        # Of x's rank, so that one variable can hold either.
        roomy_copy = np.empty((1, 1, area + 2 * _MARGIN), x.dtype)
        while True:
            first_plane, end_plane = take_run(next_plane, len(y), parts)
            if first_plane == end_plane:
                return
            end = end_plane * rows.outputs * columns.outputs
            for plane in range(first_plane, end_plane):
                source, start = x, plane // (len(y) // len(x)) * area
                if start < _MARGIN or start + area + _MARGIN > x.size:  # Loads would run off the array.
                    for position in range(area):
                        write(roomy_copy, _MARGIN + position, read(x, start + position))
                    source, start = roomy_copy, _MARGIN
                convolve_plane(source, start, weight, y, plane, end, rows, columns, real)

    return kernel(convolve, f"depthwise_3x3_stride_{stride}{'_relu' if relu else ''}")
