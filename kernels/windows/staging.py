"""A padded copy of one plane, arranged so that neighbouring windows read neighbouring elements.

Each padded row is split into `stride` phases: phase `p` holds columns `p`, `p + stride`, and so on. A tap is then
a fixed offset, at which one vector load serves several windows whatever the size, stride, padding and dilation.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.vector import (
    even_lanes,
    interleave_high,
    interleave_low,
    lane_count,
    lanes,
    load,
    load_first,
    odd_lanes,
    read,
    select,
    splat,
    store,
    store_first,
    write,
)
from xpusim.kernels.windows.geometry import Axis

# Output rows that a sweep computes together, so that their chains of dependent operations overlap.
TILE_ROWS = 4
# A staged plane may hold this many times the elements of an input and an output plane, plus the allowance.
_GROWTH_LIMIT = 8
_ALLOWANCE = 4096


class Layout(NamedTuple):
    """Positions in a staged plane, in elements."""

    size: int
    stride: int
    input_pitch: int
    output_pitch: int
    first_row: int
    inputs_per_vector: int
    column_offsets: np.ndarray
    tap_offsets: np.ndarray


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@functools.lru_cache(maxsize=64)
def staged_layout(rows: Axis, columns: Axis, itemsize: int) -> Layout | None:
    """The layout, with room for whole vectors and tiles at the edges; None where the plain loop suits better."""
    width, stride = lane_count(itemsize), columns.stride
    columns_read = round_up(columns.outputs, width) + (columns.size - 1) * columns.dilation // stride
    columns_written = -(-columns.pad_before // stride) + round_up(-(-columns.inputs // stride), width)
    phase_width = round_up(max(columns_read, columns_written), width)
    pitch = stride * phase_width
    rows_read = (round_up(rows.outputs, TILE_ROWS) - 1) * rows.stride + (rows.size - 1) * rows.dilation + 1
    size = max(rows_read, rows.pad_before + rows.inputs) * pitch

    input_area, output_area = rows.inputs * columns.inputs, rows.outputs * columns.outputs
    too_large = size > _GROWTH_LIMIT * (input_area + output_area) + _ALLOWANCE
    mostly_padding = rows.size * columns.size > _GROWTH_LIMIT * input_area
    cropped = min(rows.pad_before, columns.pad_before) < 0
    if too_large or mostly_padding or cropped or output_area == 1:
        return None

    def phased(padded_columns: np.ndarray) -> np.ndarray:
        return padded_columns % stride * phase_width + padded_columns // stride

    column_offsets = phased(np.arange(columns.inputs) + columns.pad_before)
    taps = np.add.outer(
        np.arange(rows.size) * rows.dilation * pitch, phased(np.arange(columns.size) * columns.dilation)
    )
    return Layout(
        size=size,
        stride=stride,
        input_pitch=pitch,
        output_pitch=rows.stride * pitch,
        first_row=rows.pad_before * pitch,
        inputs_per_vector=-(-input_area // (rows.outputs * -(-columns.outputs // width))),
        column_offsets=column_offsets,
        tap_offsets=taps.ravel(),
    )


def lane_table(values: np.ndarray, dtype: type) -> np.ndarray:
    """One value for each output position along an axis, lengthened with 1s for the vectors and tiles at the edge."""
    return np.concatenate([values, np.ones(max(lane_count(4), TILE_ROWS), values.dtype)]).astype(dtype)


@inline
def clear(staged: np.ndarray, padding: Any) -> None:
    for position in range(0, staged.size, lanes(staged)):
        store(staged, position, splat(padding))


@inline
def _store_phases(staged: np.ndarray, even_position: int, odd_position: int, low: Any, high: Any) -> None:
    store(staged, even_position, even_lanes(low, high))
    store(staged, odd_position, odd_lanes(low, high))


@inline
def stage(source: np.ndarray, plane: int, staged: np.ndarray, layout: Layout, padding: Any) -> None:
    """Copy a plane into `staged`, which must have been cleared to `padding` once."""
    _, height, width = source.shape
    step, rest = lanes(source), splat(padding)
    first, second = read(layout.column_offsets, 0), read(layout.column_offsets, min(1, width - 1))
    vectors, tail = divmod(width, step)
    pairs, pair_tail = divmod(width, 2 * step)
    for row in range(height):
        start = (plane * height + row) * width
        target = layout.first_row + row * layout.input_pitch
        if layout.stride == 1:
            for _ in range(vectors):
                store(staged, target + first, load(source, start))
                start, target = start + step, target + step
            if tail:
                store(staged, target + first, load_first(source, start, tail, rest))
        elif layout.stride == 2 and width > 1:
            for _ in range(pairs):
                _store_phases(staged, target + first, target + second, load(source, start), load(source, start + step))
                start, target = start + 2 * step, target + step
            if pair_tail:
                low = load_first(source, start, pair_tail, rest)
                high = load_first(source, start + step, pair_tail - step, rest)
                _store_phases(staged, target + first, target + second, low, high)
        else:
            for column in range(width):
                write(staged, target + read(layout.column_offsets, column), read(source, start + column))


@inline
def rectify(staged: np.ndarray) -> None:
    zero = splat(staged.dtype.type(0))
    for position in range(0, staged.size, lanes(staged)):
        values = load(staged, position)
        store(staged, position, select(values < zero, zero, values))


@inline
def _deliver(target: np.ndarray, position: int, values: Any, accumulate: bool) -> None:
    store(target, position, load(target, position) + values if accumulate else values)


@inline
def unstage_row(
    staged: np.ndarray,
    source: int,
    stride: int,
    column_offsets: np.ndarray,
    target: np.ndarray,
    start: int,
    accumulate: bool,
) -> None:
    """Copy or add the real elements of the row at `source`, which is split into phases, to the row at `start`."""
    width, step = column_offsets.size, lanes(target)
    first, second = source + read(column_offsets, 0), source + read(column_offsets, min(1, width - 1))
    column = 0
    while stride == 1 and column + step <= width:
        _deliver(target, start + column, load(staged, first + column), accumulate)
        column += step
    while stride == 2 and column + 2 * step <= width:
        even, odd = load(staged, first + (column >> 1)), load(staged, second + (column >> 1))
        _deliver(target, start + column, interleave_low(even, odd), accumulate)
        _deliver(target, start + column + step, interleave_high(even, odd), accumulate)
        column += 2 * step
    for remaining in range(column, width):
        value = read(staged, source + read(column_offsets, remaining))
        write(target, start + remaining, read(target, start + remaining) + value if accumulate else value)


@inline
def clip_column(y: np.ndarray, column: int) -> int:
    """Make a row's last vector overlap the one before, so that it does not spill onto finished elements."""
    return max(min(column, y.shape[2] - lanes(y)), 0)


@inline
def store_ahead(target: np.ndarray, position: int, values: Any, end: int) -> None:
    """Store a vector whose surplus lanes land on elements that are yet to be written, but never at or past `end`.

    This spares nearly every row a masked store.
    """
    if position + lanes(target) <= end:
        store(target, position, values)
    else:
        store_first(target, position, values, end - position)
