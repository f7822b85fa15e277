"""Multiplies a staged image by packed filters, in blocks that stay in cache."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.ir import INT8, INT32, array_data, call_llvm, pointer_at
from xpusim.kernels.base.tasks import take
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.matrix.geometry import Arithmetic, list_offsets
from xpusim.kernels.matrix.planning import Phase
from xpusim.kernels.matrix.tile import SQUARE, TILE_ROWS, TILE_WORDS, multiply_tile, transpose_square

# A task is one block of the output. Its rows are a multiple of both TILE_ROWS and SQUARE.
_TASK_ROWS = 96
_MOST_TASK_PANELS = 256 // TILE_WORDS
_TASKS_PER_THREAD = 12
_MOST_STEPS = 128  # A panel and the image's lines that a tile reads must share the first-level cache.
_PANEL_SUMS = _TASK_ROWS * TILE_WORDS

# Adding an integer of under 2^51 to the bits of this float64 adds it to the value.
_OFFSET = 1.5 * 2.0**52
_OFFSET_BITS = int(np.float64(_OFFSET).view(np.int64))
_OFFSET_SAFE_DEPTH = 1 << 20


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = pointer_at(builder, array_data(context, builder, array, arguments[0]), arguments[1], INT8)
        for_reading, into_second_level, as_data = INT32(0), INT32(2), INT32(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, into_second_level, as_data)

    return types.void(array, types.int64), generate


@kernel
def multiply_blocks(
    part: int,
    parts: int,
    image: np.ndarray,
    panels: np.ndarray,
    carries: np.ndarray,
    phase: Phase,
    arithmetic: Arithmetic,
    out: np.ndarray,
    next_task: np.ndarray,
) -> None:
    """Threads draw tasks from the shared counter `next_task`."""
    all_rows, depth = phase.image_rows.length, phase.image_depth.length
    group_panels = -(-phase.columns // TILE_WORDS)
    row_blocks = -(-all_rows // _TASK_ROWS)
    balanced = phase.groups * row_blocks * group_panels // (parts * _TASKS_PER_THREAD)
    task_panels = _even_share(group_panels, max(1, min(balanced, _MOST_TASK_PANELS)))
    column_blocks = -(-group_panels // task_panels)
    block_steps = _even_share(depth, _MOST_STEPS)

    row_offsets = np.empty(_TASK_ROWS, np.int64)
    out_offsets = np.empty(_TASK_ROWS, np.int64)
    depth_offsets = np.empty(_MOST_STEPS, np.int64)
    sums = np.empty(task_panels * _PANEL_SUMS, type(arithmetic.zero))
    rounded = np.empty(_PANEL_SUMS, np.float32)

    operands = (image, row_offsets, panels, carries, sums, depth_offsets)

    while True:
        task = take(next_task, 1)
        if task >= phase.groups * row_blocks * column_blocks:
            return
        group, block = divmod(task, row_blocks * column_blocks)
        first_row, first_panel = block % row_blocks * _TASK_ROWS, block // row_blocks * task_panels
        rows = min(_TASK_ROWS, all_rows - first_row)
        list_offsets(phase.image_rows, first_row, rows, row_offsets)
        list_offsets(phase.out_rows, first_row, rows, out_offsets)
        for spare_row in range(rows, _TASK_ROWS):
            row_offsets[spare_row] = row_offsets[0]
        for first_step in range(0, depth, block_steps):
            steps = min(block_steps, depth - first_step)
            list_offsets(phase.image_depth, first_step, steps, depth_offsets)
            for panel in range(first_panel, min(first_panel + task_panels, group_panels)):
                first_column = panel * TILE_WORDS
                width = min(TILE_WORDS, phase.columns - first_column)
                panel_at = (group * phase.columns + first_column) * depth + first_step * width
                carries_at = (group * group_panels + panel) * depth + first_step
                sums_at = (panel - first_panel) * _PANEL_SUMS if steps < depth else 0
                out_at = group * phase.out.group + first_column * phase.out.inner
                finishing = first_step + steps == depth
                for row in range(0, rows, TILE_ROWS):
                    if finishing:
                        for column in range(width):
                            _prefetch(out, out_at + out_offsets[row] + column * phase.out.inner)
                    places = (group * phase.image_group_pitch, row, panel_at, carries_at, sums_at + row * TILE_WORDS, 0)
                    multiply_tile(operands, places, steps, width, first_step > 0)
                if finishing:
                    _round(sums[sums_at : sums_at + rows * TILE_WORDS], depth, arithmetic.scale, rounded)
                    _scatter(rounded, rows, width, out[out_at:], out_offsets, phase.out.inner)


@inline
def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal pieces of at most `most`."""
    pieces = -(-total // most)
    return -(-total // pieces)


@inline
def _round(sums: np.ndarray, depth: int, scale: np.float32, rounded: np.ndarray) -> None:
    if isinstance(sums[0], np.int64) and depth < _OFFSET_SAFE_DEPTH:
        # Only AVX-512 converts vectors of int64; by way of float64, which is exact here, any instruction set does.
        for index in range(sums.size):
            rounded[index] = np.float32(np.int64(sums[index] + _OFFSET_BITS).view(np.float64) - _OFFSET) * scale
    else:
        for index in range(sums.size):
            rounded[index] = np.float32(sums[index]) * scale


@inline
def _scatter(
    values: np.ndarray, rows: int, width: int, out: np.ndarray, out_offsets: np.ndarray, column_pitch: int
) -> None:
    """Store a panel's results. `out_offsets` ascend."""
    if column_pitch == 1:
        for row in range(rows):
            out_at = out_offsets[row]
            for column in range(width):
                out[np.uint64(out_at + column)] = values[np.uint64(row * TILE_WORDS + column)]
        return
    # Columns often lie a power of two apart, where they evict each other, so each is finished before the next.
    squared_rows = 0
    while squared_rows + SQUARE <= rows and _is_adjacent(out_offsets, squared_rows):
        squared_rows += SQUARE
    squared_columns = width - width % SQUARE
    for column in range(0, squared_columns, SQUARE):
        for row in range(0, squared_rows, SQUARE):
            out_at = out_offsets[row] + column * column_pitch
            transpose_square(values, row * TILE_WORDS + column, TILE_WORDS, out, out_at, column_pitch)
    for column in range(width):
        for row in range(squared_rows if column < squared_columns else 0, rows):
            write(out, read(out_offsets, row) + column * column_pitch, read(values, row * TILE_WORDS + column))


@inline
def _is_adjacent(out_offsets: np.ndarray, first_row: int) -> bool:
    return out_offsets[first_row + SQUARE - 1] - out_offsets[first_row] == SQUARE - 1
