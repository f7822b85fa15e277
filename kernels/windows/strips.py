"""Reduces 3x3 windows at stride 1 or 2 straight from the input: staging would take as long as the arithmetic.

The kernel walks down strips one vector wide, and loads each input row once.
Loads run past a row's ends into its neighbours, and a mask turns those lanes into padding.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from xpusim.kernels.base.compiler import Kernel, inline, kernel
from xpusim.kernels.base.tasks import claimed_runs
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
from xpusim.kernels.windows.reducer import Reducer
from xpusim.kernels.windows.staging import clip_column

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
    operands: Any
    column: int
    y: np.ndarray
    output_start: int
    output_end: int
    output_ahead: int


def suits_strips(rows: Axis, columns: Axis) -> bool:
    if not (rows.size == columns.size == 3 and rows.dilation == columns.dilation == 1):
        return False
    overhang = (columns.outputs - 1) * columns.stride - columns.pad_before + columns.size - columns.inputs
    return rows.stride == columns.stride <= 2 and max(columns.pad_before, overhang) <= _MAX_PADDING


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
_unshuffled = shuffler(lambda count: np.argsort(_blockwise_evens(count)).tolist())


def _in_order(state: Any) -> Any:
    """A reducer's state, with the lanes that `_evens` and `_odds` mixed put back. Only kernels call it."""


@overload(_in_order, jit_options={"forceinline": True})
def _in_order_for(state: Any) -> Any:
    def one(state: Any) -> Any:
        return _unshuffled(state, state)

    def pair(state: Any) -> Any:
        return _unshuffled(state[0], state[0]), _unshuffled(state[1], state[1])

    return pair if isinstance(state, types.BaseTuple) else one


@inline
def _three_taps(array: np.ndarray, position: int, stride: int) -> Any:
    """The taps in one row of a vector of windows. At stride 2, a result needs `_in_order` before it is stored."""
    low, low_shifted = load(array, position), load(array, position + 1)
    if stride == 1:
        return low, low_shifted, load(array, position + 2)
    high, high_shifted = load(array, position + lanes(array)), load(array, position + lanes(array) + 1)
    return _evens(low, high), _odds(low, high), _odds(low_shifted, high_shifted)


def _row_reader(padding: float, stride: int, relu: bool) -> Kernel:
    @inline
    def clean(values: Any, mask: Any, like: np.ndarray) -> Any:
        zero = splat(like.dtype.type(0))
        values = keep_bits(select(values < zero, zero, values) if relu else values, mask)
        if padding == 0:
            return values
        # Adding -0.0 changes nothing, not even the sign of a zero.
        return values + select(mask == zero, splat(like.dtype.type(padding)), splat(like.dtype.type(-0.0)))

    @inline
    def row_taps(strip: _Strip, row: int, guarded: bool) -> Any:
        source, masks = strip.source, strip.masks
        if guarded and np.uint64(row) >= np.uint64(strip.rows.inputs):
            outside = splat(source.dtype.type(padding))
            return outside, outside, outside
        left, centre, right = _three_taps(source, strip.input_start + row * strip.input_pitch, stride)
        return clean(left, masks[0], source), clean(centre, masks[1], source), clean(right, masks[2], source)

    return row_taps


def _strip_reducer(reducer: Reducer, stride: int, relu: bool) -> Kernel:
    _, padding, absorb, finish, begin, _ = reducer
    row_taps = _row_reader(padding, stride, relu)

    @inline
    def absorb_row(state: Any, taps: Any, strip: _Strip, tap_row: int) -> Any:
        state = absorb(state, taps[0], strip.operands, 3 * tap_row)
        state = absorb(state, taps[1], strip.operands, 3 * tap_row + 1)
        return absorb(state, taps[2], strip.operands, 3 * tap_row + 2)

    @inline
    def walk(strip: _Strip, states: Any, first_row: int, end_row: int, guarded: bool) -> Any:
        """`states` are over the first row, and the first two, of unfinished windows. Only edges need `guarded`."""
        (one_row, two_rows), y = states, strip.y
        step, fresh = lanes(y), begin(y.dtype.type(padding))
        for row in range(first_row, end_row):
            last_input_row = row * stride - strip.rows.pad_before + 2
            prefetch(strip.source, strip.input_ahead + row * stride * stride * step)
            prefetch(y, strip.output_ahead + row * step)
            if stride == 2:
                prefetch(strip.source, strip.input_ahead + (4 * row + 2) * step)
                two_rows = absorb_row(one_row, row_taps(strip, last_input_row - 1, guarded), strip, 1)
            taps = row_taps(strip, last_input_row, guarded)
            whole, position = absorb_row(two_rows, taps, strip, 2), strip.output_start + row * y.shape[2]
            # An end that is just far enough lets LLVM drop the test for a partial store.
            end = strip.output_end if guarded else position + step
            finish(whole if stride == 1 else _in_order(whole), strip.operands, row, strip.column, y, position, end)
            two_rows, one_row = absorb_row(one_row, taps, strip, 1), absorb_row(fresh, taps, strip, 0)
        return one_row, two_rows

    @inline
    def reduce_strip(strip: _Strip, first_row: int, end_row: int) -> None:
        rows, y = strip.rows, strip.y
        fresh, input_row = begin(y.dtype.type(padding)), first_row * stride - rows.pad_before
        one_row = two_rows = absorb_row(fresh, row_taps(strip, input_row, True), strip, 0)
        if stride == 1:
            taps = row_taps(strip, input_row + 1, True)
            two_rows, one_row = absorb_row(one_row, taps, strip, 1), absorb_row(fresh, taps, strip, 0)
        # Up to `edge_row`, the rows still to be read are all real, and whole vectors can be stored.
        edge_row = first_row
        if input_row + 3 - stride >= 0 and y.shape[2] >= lanes(y):
            edge_row = max(min((rows.inputs + rows.pad_before - 3) // stride + 1, end_row), first_row)
        states = walk(strip, (one_row, two_rows), first_row, edge_row, False)
        walk(strip, states, edge_row, end_row, True)

    return reduce_strip


@functools.cache
def strip_kernel(reducer: Reducer, stride: int, relu: bool) -> Kernel:
    reduce_strip, for_plane = _strip_reducer(reducer, stride, relu), reducer.for_plane

    @inline
    def reduce_plane(
        source: np.ndarray,
        start: int,
        shared: Any,
        y: np.ndarray,
        plane: int,
        end: int,
        rows: Axis,
        columns: Axis,
        real: np.ndarray,
    ) -> None:
        _, height, width = y.shape
        step, operands = lanes(y), for_plane(shared, plane)
        band_rows = min(max(_BAND_ELEMENTS // (stride * columns.inputs), _MIN_BAND_ROWS), height)
        for first_row in range(0, height, band_rows):
            end_row = min(first_row + band_rows, height)
            # The hardware cannot follow a walk down strips, so what lies a whole band on is prefetched in order.
            next_row = first_row + band_rows
            next_input, next_output = start + next_row * stride * columns.inputs, (plane * height + next_row) * width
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
                    operands=operands,
                    column=column,
                    y=y,
                    output_start=plane * height * width + column,
                    output_end=end,
                    output_ahead=next_output + ahead,
                )
                reduce_strip(strip, first_row, end_row)

    def reduce_planes(
        part: int,
        parts: int,
        x: np.ndarray,
        y: np.ndarray,
        rows: Axis,
        columns: Axis,
        real: np.ndarray,
        operands: Any,
        next_plane: np.ndarray,
    ) -> None:
        area = rows.inputs * columns.inputs
        # Of x's rank, so that one variable can hold either.
        roomy_copy = np.empty((1, 1, area + 2 * _MARGIN), x.dtype)
        for first_plane, end_plane in claimed_runs(next_plane, len(y), parts):
            end = end_plane * rows.outputs * columns.outputs
            for plane in range(first_plane, end_plane):
                source, start = x, plane // (len(y) // len(x)) * area
                if start < _MARGIN or start + area + _MARGIN > x.size:  # Loads would run off the array.
                    for position in range(area):
                        write(roomy_copy, _MARGIN + position, read(x, start + position))
                    source, start = roomy_copy, _MARGIN
                reduce_plane(source, start, operands, y, plane, end, rows, columns, real)

    return kernel(reduce_planes, f"{reducer.name}_3x3_stride_{stride}{'_relu' if relu else ''}")
