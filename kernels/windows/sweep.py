"""The vector loop that reduces the windows of staged planes."""

import functools
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import Kernel, inline, kernel
from xpusim.kernels.base.tasks import claimed_runs
from xpusim.kernels.base.vector import CACHE_LINE_BYTES, aligned_empty, lane_count, lanes, load, prefetch, read
from xpusim.kernels.windows.reducer import Reducer
from xpusim.kernels.windows.staging import TILE_ROWS, Layout, clear, clip_column, rectify, stage

_VECTORS_PER_LINE = CACHE_LINE_BYTES // lane_count(1)


@inline
def _fetch_ahead(array: np.ndarray, position: int, count: int) -> int:
    """Prefetch `count` elements, as memory would otherwise idle during the arithmetic; return where they end."""
    end = position + count
    while position < end:
        prefetch(array, position)
        position += lanes(array) * _VECTORS_PER_LINE
    return end


@functools.cache
def sweep_kernel(reducer: Reducer) -> Kernel:
    name, padding, absorb, finish, begin, for_plane = reducer

    @inline
    def reduce_plane(
        x: np.ndarray,
        upcoming: int,
        staged: np.ndarray,
        layout: Layout,
        shared: Any,
        y: np.ndarray,
        plane: int,
        end: int,
    ) -> None:
        _, height, width = y.shape
        operands, pitch = for_plane(shared, plane), layout.output_pitch
        for row in range(0, height, TILE_ROWS):
            for unclipped_column in range(0, width, lanes(y)):
                upcoming = _fetch_ahead(x, upcoming, TILE_ROWS * layout.inputs_per_vector)
                column = clip_column(y, unclipped_column)
                first = second = third = fourth = begin(y.dtype.type(padding))
                for tap in range(layout.tap_offsets.size):
                    source = row * pitch + column + read(layout.tap_offsets, tap)
                    first = absorb(first, load(staged, source), operands, tap)
                    second = absorb(second, load(staged, source + pitch), operands, tap)
                    third = absorb(third, load(staged, source + 2 * pitch), operands, tap)
                    fourth = absorb(fourth, load(staged, source + 3 * pitch), operands, tap)
                position = (plane * height + row) * width + column
                finish(first, operands, row, column, y, position, end)
                finish(second, operands, row + 1, column, y, position + width, end)
                finish(third, operands, row + 2, column, y, position + 2 * width, end)
                finish(fourth, operands, row + 3, column, y, position + 3 * width, end)

    def sweep(
        part: int,
        parts: int,
        x: np.ndarray,
        y: np.ndarray,
        layout: Layout,
        relu: bool,
        operands: Any,
        next_plane: np.ndarray,
    ) -> None:
        padding_value = x.dtype.type(padding)
        staged = aligned_empty(layout.size, x.dtype)
        clear(staged, padding_value)
        for first_plane, end_plane in claimed_runs(next_plane, len(y), parts):
            end = end_plane * y.shape[1] * y.shape[2]
            for plane in range(first_plane, end_plane):
                input_plane, repeat = divmod(plane, len(y) // len(x))
                if repeat == 0 or plane == first_plane:
                    stage(x, input_plane, staged, layout, padding_value)
                    if relu:
                        rectify(staged)
                next_input = (input_plane + 1) * x.shape[1] * x.shape[2]
                reduce_plane(x, next_input, staged, layout, operands, y, plane, end)

    return kernel(sweep, name)
