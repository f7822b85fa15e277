"""Multiplies a staged image by packed filters, in blocks that stay in cache."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import helper, inline, kernel
from xpusim.kernels.base.ir import INT8, array_data, pointer_at, prefetch_line
from xpusim.kernels.base.tasks import take
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.matrix.arrangement import Phase
from xpusim.kernels.matrix.carries import centres_and_radii, list_spans, plan_runs
from xpusim.kernels.matrix.geometry import Arithmetic, list_offsets
from xpusim.kernels.matrix.packing import pack_block
from xpusim.kernels.matrix.squares import SQUARE
from xpusim.kernels.matrix.storing import Destination, Finish, store_panel
from xpusim.kernels.matrix.tile import (
    MOST_CARRIED_STEPS,
    SHORT_TILE_ROWS,
    TILE_ROWS,
    TILE_WORDS,
    multiply_short_tile,
    multiply_tile,
    round_carried_row,
    round_row,
)

# A task is one block of the output.
_ROW_MULTIPLE = math.lcm(TILE_ROWS, SQUARE)
_TASK_ROWS = 96
_INT16_TASK_ROWS = 288  # Each task plans its own carries, which costs as much as one more tile.
_MOST_TASK_SUMS = _TASK_ROWS * 256
_TASKS_PER_THREAD = 12
_MOST_STEPS = 128  # A panel and the image's lines that a tile reads must share the first-level cache.
_CACHE_LINE_WORDS = 16

# Up to this many rows make one tall task, provided that the columns alone give the threads enough tasks.
_MOST_TALL_ROWS = 512
_FEWEST_TALL_COLUMNS = 256


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = pointer_at(builder, array_data(context, builder, array, arguments[0]), arguments[1], INT8)
        prefetch_line(builder, address, cache_level=2)

    return types.void(array, types.int64), generate


def packs_in_passing(phase: Phase) -> bool:
    """Whether one task can take all the rows. It then packs its own filters, which never leave the cache."""
    rows, columns = phase.image_rows.length, phase.groups * phase.columns
    return rows <= (_MOST_TALL_ROWS if columns >= _FEWEST_TALL_COLUMNS else _TASK_ROWS)


@kernel
def multiply_blocks(
    part: int,
    parts: int,
    image: np.ndarray,
    ranges: np.ndarray,
    filters: np.ndarray,
    panels: np.ndarray,
    phase: Phase,
    arithmetic: Arithmetic,
    finish: Finish,
    out: np.ndarray,
    next_task: np.ndarray,
) -> np.int32:
    """Threads draw tasks from the shared counter `next_task`. With no `panels`, they pack the filters in passing.

    Returns the bits of the largest magnitude that it stored.
    """
    all_rows, depth = phase.image_rows.length, phase.image_depth.length
    packing = panels.size == 0
    is_int16 = isinstance(arithmetic.zero, np.int64)
    task_rows, task_panels = _task_shape(phase, parts, packing, is_int16)
    panel_sums = task_rows * TILE_WORDS
    group_panels = -(-phase.columns // TILE_WORDS)
    row_blocks, column_blocks = -(-all_rows // task_rows), -(-group_panels // task_panels)
    block_steps = _even_share(depth, _MOST_STEPS)

    row_offsets = np.empty(task_rows, np.int64)
    out_offsets, largest = np.empty(task_rows, np.int64), np.zeros(SQUARE, np.int32)
    destination = Destination(out, finish.branch, finish.floor, largest, phase.out.inner, out_offsets)
    depth_offsets = np.empty(block_steps, np.int64)
    filter_offsets = np.empty(2 * block_steps, np.int64)  # Of this block of steps, and of the next.
    sums = _aligned(task_panels * panel_sums, arithmetic.zero)
    # Sums too deep for the tile to hold are added up block by block.
    is_deep = is_int16 and depth > MOST_CARRIED_STEPS
    totals = np.empty(sums.size * is_deep, np.int64)
    rounded = _aligned(panel_sums, np.float32(0))
    biases = np.full(TILE_WORDS, -0.0, np.float32)  # Only this zero leaves both zeros as they are.
    if packing:
        panels = np.zeros(block_steps * TILE_WORDS, np.uint32)
    spans, step_spans = centres_and_radii(ranges), np.empty(2 * block_steps, np.int32)
    runs = _aligned((block_steps + 2) * TILE_WORDS, np.int32(0))

    operands = (image, row_offsets, panels, runs, sums, depth_offsets)

    while True:
        task = take(next_task, 1)
        if task >= phase.groups * row_blocks * column_blocks:
            return largest.max()
        group, block = divmod(task, row_blocks * column_blocks)
        first_row, first_panel = block % row_blocks * task_rows, block // row_blocks * task_panels
        rows, end_panel = min(task_rows, all_rows - first_row), min(first_panel + task_panels, group_panels)
        list_offsets(phase.image_rows, first_row, rows, row_offsets)
        list_offsets(phase.out_rows, first_row, rows, out_offsets)
        for spare_row in range(rows, task_rows):
            row_offsets[spare_row] = row_offsets[0]
        totals[:] = 0
        for first_step in range(0, depth, block_steps):
            steps = min(block_steps, depth - first_step)
            next_steps = min(block_steps, depth - first_step - steps)
            resume = first_step > 0 and not is_deep
            list_offsets(phase.image_depth, first_step, steps, depth_offsets)
            if packing:
                list_offsets(phase.filter_depth, first_step, steps + next_steps, filter_offsets)
            if is_int16:
                list_spans(spans, depth // spans.shape[1], first_step, steps, step_spans)
            for panel in range(first_panel, end_panel):
                first_column = panel * TILE_WORDS
                width = min(TILE_WORDS, phase.columns - first_column)
                source = group * phase.filters.group + first_column * phase.filters.outer
                if packing:
                    paired = phase.paired_depth - first_step
                    pack_block(filters, phase.filters, source, filter_offsets[:steps], paired, width, panels)
                    panel_at = next_panel_at = 0
                else:
                    panel_at = (group * phase.columns + first_column) * depth + first_step * width
                    # After a task's last panel comes its first again, at the next steps.
                    is_last = panel + 1 == end_panel and next_steps > 0
                    next_panel_at = panel_at + TILE_WORDS * (
                        steps - (panel - first_panel) * depth if is_last else depth
                    )
                if is_int16:
                    plan_runs(panels, panel_at, width, steps, step_spans, runs)
                sums_at = (panel - first_panel) * panel_sums if steps < depth else 0
                image_at = group * phase.image_group_pitch + panel * phase.image_panel_pitch
                out_at = group * phase.out.group + first_column * phase.out.inner
                for row in range(0, rows, TILE_ROWS):
                    if not next_steps:
                        _prefetch_out(destination, out_at, row, rows, width)
                    elif packing:
                        upcoming = filter_offsets[steps : steps + next_steps]
                        _prefetch_filters(filters, source, phase.filters.outer, upcoming, row // TILE_ROWS)
                    if is_int16 and not packing:  # Those may be kept ones, which have left the cache.
                        _prefetch_panel(panels, next_panel_at, steps, row // TILE_ROWS)
                    places = (image_at, row, panel_at, 0, sums_at + row * TILE_WORDS, 0)
                    if is_int16 and rows - row <= SHORT_TILE_ROWS:
                        multiply_short_tile(operands, places, steps, width, resume)
                    else:
                        multiply_tile(operands, places, steps, width, resume)
                if is_deep:
                    _add_integer_rows(sums.view(np.int32), sums_at, rows, totals)
                if next_steps:
                    continue
                for column in range(width if finish.bias.size else 0):
                    biases[column] = finish.bias[group * phase.columns + first_column + column]
                for at in range(0, rows * TILE_WORDS, TILE_WORDS):
                    if is_deep:
                        round_row(totals, sums_at + at, arithmetic.scale, biases, rounded, at)
                    elif is_int16:
                        round_carried_row(sums, sums_at + at, arithmetic.scale, biases, rounded, at)
                    else:
                        round_row(sums, sums_at + at, arithmetic.scale, biases, rounded, at)
                store_panel(rounded, rows, width, destination, out_at)


@inline
def _task_shape(phase: Phase, parts: int, packing: bool, is_int16: bool) -> tuple[int, int]:
    """The rows and the panels of one task."""
    all_rows, group_panels = phase.image_rows.length, -(-phase.columns // TILE_WORDS)
    is_plenty = phase.groups * -(-all_rows // _INT16_TASK_ROWS) * group_panels >= 2 * parts
    most_rows = all_rows if packing else _INT16_TASK_ROWS if is_int16 and is_plenty else _TASK_ROWS
    multiple = TILE_ROWS if all_rows <= most_rows else _ROW_MULTIPLE
    rows = -(-_even_share(all_rows, most_rows) // multiple) * multiple
    balanced = phase.groups * -(-all_rows // rows) * group_panels // (parts * _TASKS_PER_THREAD)
    return rows, _even_share(group_panels, max(1, min(balanced, _MOST_TASK_SUMS // (rows * TILE_WORDS))))


@inline
def _prefetch_out(to: Destination, start: int, row: int, rows: int, width: int) -> None:
    """Fetch about as many lines as a tile fills."""
    out, offsets, column_pitch = to.out, to.row_offsets, to.column_pitch
    if column_pitch == 1:
        for tile_row in range(row, min(row + TILE_ROWS, rows)):
            for column in range(0, width, _CACHE_LINE_WORDS):
                _prefetch(out, start + read(offsets, tile_row) + column)
        return
    first, last = read(offsets, max(row - 1, 0)), read(offsets, min(row + TILE_ROWS, rows) - 1)
    if first // _CACHE_LINE_WORDS != last // _CACHE_LINE_WORDS:
        for column in range(width):
            _prefetch(out, start + last + column * column_pitch)


@inline
def _prefetch_panel(panels: np.ndarray, start: int, steps: int, turn: int) -> None:
    """Fetch a slice of a packed block, a new one at each turn."""
    first_step = turn * _CACHE_LINE_WORDS
    for word in range(
        first_step * TILE_WORDS, min(first_step + _CACHE_LINE_WORDS, steps) * TILE_WORDS, _CACHE_LINE_WORDS
    ):
        _prefetch(panels, start + word)


@helper
def _aligned(count: int, like: Any) -> np.ndarray:
    """Numba aligns to 32 bytes, and a wider vector that straddles cache lines costs twice as much."""
    memory = np.empty(count + _CACHE_LINE_WORDS, type(like))
    skipped = -np.int64(memory.ctypes.data) % (4 * _CACHE_LINE_WORDS) // memory.itemsize
    return memory[skipped : skipped + count]


@inline
def _prefetch_filters(filters: np.ndarray, source: int, column_pitch: int, step_offsets: np.ndarray, turn: int) -> None:
    """Fetch a slice of a panel's steps, a new one at each turn, so that the waiting hides behind the tiles."""
    first_step = turn * _CACHE_LINE_WORDS
    if column_pitch == 1:
        for step in range(first_step, min(first_step + _CACHE_LINE_WORDS, step_offsets.size)):
            for column in range(0, TILE_WORDS, _CACHE_LINE_WORDS):
                _prefetch(filters, source + read(step_offsets, step) + column)
    elif first_step < step_offsets.size:
        for column in range(TILE_WORDS):
            _prefetch(filters, source + read(step_offsets, first_step) + column * column_pitch)


@inline
def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal pieces of at most `most`."""
    pieces = -(-total // most)
    return -(-total // pieces)


@inline
def _add_integer_rows(halves: np.ndarray, at: int, rows: int, totals: np.ndarray) -> None:
    for row in range(at, at + rows * TILE_WORDS, TILE_WORDS):
        for column in range(TILE_WORDS):
            low, upper = read(halves, 2 * row + column), read(halves, 2 * row + TILE_WORDS + column)
            write(totals, row + column, read(totals, row + column) + low + (upper << 16))
