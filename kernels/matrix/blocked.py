"""Multiplies a staged image by packed filters, in blocks that stay in cache."""

import math
from typing import NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.tasks import take
from xpusim.kernels.base.vector import aligned_empty
from xpusim.kernels.matrix.arrangement import Phase
from xpusim.kernels.matrix.carries import centres_and_radii, list_spans, plan_runs
from xpusim.kernels.matrix.geometry import Arithmetic, list_offsets
from xpusim.kernels.matrix.packing import pack_block
from xpusim.kernels.matrix.prefetching import prefetch_filters, prefetch_out, prefetch_panel
from xpusim.kernels.matrix.squares import SQUARE
from xpusim.kernels.matrix.storing import Destination, Finish, store_panel
from xpusim.kernels.matrix.sums import Sums, add_to_totals, new_sums, round_panel
from xpusim.kernels.matrix.tile import SHORT_TILE_ROWS, TILE_ROWS, TILE_WORDS, multiply_short_tile, multiply_tile

_ROW_MULTIPLE = math.lcm(TILE_ROWS, SQUARE)
_TASK_ROWS = 96
_INT16_TASK_ROWS = 288  # Each task plans its own carries, which costs as much as one more tile.
_MOST_TASK_SUMS = _TASK_ROWS * 256
_TASKS_PER_THREAD = 12
_MOST_STEPS = 128  # A panel and the image's lines that a tile reads must share the first-level cache.

# Up to this many rows make one tall task, provided that the columns alone give the threads enough tasks.
_MOST_TALL_ROWS = 512
_FEWEST_TALL_COLUMNS = 256


class _Work(NamedTuple):
    """The operands, and one thread's lists for the rows and the steps that it is at."""

    phase: Phase
    image: np.ndarray
    filters: np.ndarray
    panels: np.ndarray  # All the packed filters or, if `packing`, room for one block of them.
    packing: bool
    is_int16: bool
    row_offsets: np.ndarray
    depth_offsets: np.ndarray
    filter_offsets: np.ndarray  # Of this block of steps, and of the next.
    spans: np.ndarray
    step_spans: np.ndarray
    runs: np.ndarray


class _Task(NamedTuple):
    """One block of the output."""

    group: int
    first_row: int
    rows: int
    first_panel: int
    end_panel: int


class _Block(NamedTuple):
    """Some steps of one panel. Each `_at` is where the panel starts in that array."""

    panel: int
    width: int
    first_step: int
    steps: int
    next_steps: int  # 0 in the last block.
    filters_at: int
    sums_at: int
    out_at: int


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
    depth, packing, is_int16 = phase.image_depth.length, panels.size == 0, isinstance(arithmetic.zero, np.int64)
    task_rows, task_panels = _task_shape(phase, parts, packing, is_int16)
    block_steps = _even_share(depth, _MOST_STEPS)
    work = _Work(
        phase=phase,
        image=image,
        filters=filters,
        panels=np.zeros(block_steps * TILE_WORDS, np.uint32) if packing else panels,
        packing=packing,
        is_int16=is_int16,
        row_offsets=np.empty(task_rows, np.int64),
        depth_offsets=np.empty(block_steps, np.int64),
        filter_offsets=np.empty(2 * block_steps, np.int64),
        spans=centres_and_radii(ranges),
        step_spans=np.empty(2 * block_steps, np.int32),
        runs=aligned_empty((block_steps + 2) * TILE_WORDS, np.int32),
    )
    sums, largest = new_sums(task_rows, task_panels, depth, arithmetic), np.zeros(SQUARE, np.int32)
    to = Destination(out, finish.branch, finish.floor, largest, phase.out.inner, np.empty(task_rows, np.int64))

    # The steps are all called from here, because each level of calls would compile the tile once more.
    while True:
        task = _numbered_task(phase, take(next_task, 1), task_rows, task_panels)
        if task.group >= phase.groups:
            return max(largest)
        _list_rows(work, task, to)
        sums.totals[:] = 0
        for first_step in range(0, depth, block_steps):
            steps = min(block_steps, depth - first_step)
            next_steps = min(block_steps, depth - first_step - steps)
            _list_steps(work, first_step, steps, next_steps)
            for panel in range(task.first_panel, task.end_panel):
                block = _block_of(work, task, panel, first_step, steps, next_steps)
                if packing:
                    offsets, paired = work.filter_offsets[:steps], phase.paired_depth - first_step
                    pack_block(filters, phase.filters, block.filters_at, offsets, paired, block.width, work.panels)
                _multiply_block(work, task, block, sums, to)
                if sums.is_deep:
                    add_to_totals(sums, block.sums_at, task.rows)
                if not next_steps:
                    column = task.group * phase.columns + panel * TILE_WORDS
                    round_panel(sums, block.sums_at, task.rows, finish.bias, column, block.width)
                    store_panel(sums.rounded, task.rows, block.width, to, block.out_at)


@inline
def _list_rows(work: _Work, task: _Task, to: Destination) -> None:
    list_offsets(work.phase.image_rows, task.first_row, task.rows, work.row_offsets)
    list_offsets(work.phase.out_rows, task.first_row, task.rows, to.row_offsets)
    for spare_row in range(task.rows, work.row_offsets.size):
        work.row_offsets[spare_row] = work.row_offsets[0]


@inline
def _list_steps(work: _Work, first_step: int, steps: int, next_steps: int) -> None:
    list_offsets(work.phase.image_depth, first_step, steps, work.depth_offsets)
    if work.packing:
        list_offsets(work.phase.filter_depth, first_step, steps + next_steps, work.filter_offsets)
    if work.is_int16:
        list_spans(work.spans, work.phase.image_depth.length // work.spans.shape[1], first_step, steps, work.step_spans)


@inline
def _block_of(work: _Work, task: _Task, panel: int, first_step: int, steps: int, next_steps: int) -> _Block:
    phase, column = work.phase, panel * TILE_WORDS
    width = min(TILE_WORDS, phase.columns - column)
    filters_at = task.group * phase.filters.group + column * phase.filters.outer
    # A panel that is finished in one block leaves its sums to the next, so that they stay in cache.
    sums_at = (panel - task.first_panel) * work.row_offsets.size * TILE_WORDS if first_step or next_steps else 0
    out_at = task.group * phase.out.group + column * phase.out.inner
    return _Block(panel, width, first_step, steps, next_steps, filters_at, sums_at, out_at)


@inline
def _multiply_block(work: _Work, task: _Task, block: _Block, sums: Sums, to: Destination) -> None:
    """Add its products to the sums of all the task's rows, tile by tile."""
    phase, steps, width = work.phase, block.steps, block.width
    panel_at, next_panel_at = (0, 0) if work.packing else _packed_at(phase, task, block)
    if work.is_int16:
        plan_runs(work.panels, panel_at, width, steps, work.step_spans, work.runs)
    operands = (work.image, work.row_offsets, work.panels, work.runs, sums.running, work.depth_offsets)
    image_at = task.group * phase.image_group_pitch + block.panel * phase.image_panel_pitch
    resume = block.first_step > 0 and not sums.is_deep
    for row in range(0, task.rows, TILE_ROWS):
        if not block.next_steps:
            prefetch_out(to, block.out_at, row, task.rows, width)
        elif work.packing:
            upcoming = work.filter_offsets[steps : steps + block.next_steps]
            prefetch_filters(work.filters, block.filters_at, phase.filters.outer, upcoming, row // TILE_ROWS)
        if work.is_int16 and not work.packing:  # Those may be kept ones, which have left the cache.
            prefetch_panel(work.panels, next_panel_at, steps, row // TILE_ROWS)
        places = (image_at, row, panel_at, 0, block.sums_at + row * TILE_WORDS, 0)
        if work.is_int16 and task.rows - row <= SHORT_TILE_ROWS:
            multiply_short_tile(operands, places, steps, width, resume)
        else:
            multiply_tile(operands, places, steps, width, resume)


@inline
def _packed_at(phase: Phase, task: _Task, block: _Block) -> tuple[int, int]:
    """Where the block is among all the packed filters, and where the block that comes next is."""
    depth = phase.image_depth.length
    start = (task.group * phase.columns + block.panel * TILE_WORDS) * depth + block.first_step * block.width
    if block.panel + 1 == task.end_panel and block.next_steps:  # The task's first panel again, at the next steps.
        return start, start + TILE_WORDS * (block.steps - (block.panel - task.first_panel) * depth)
    return start, start + TILE_WORDS * depth


@inline
def _numbered_task(phase: Phase, number: int, task_rows: int, task_panels: int) -> _Task:
    all_rows, group_panels = phase.image_rows.length, -(-phase.columns // TILE_WORDS)
    rest, row_block = divmod(number, -(-all_rows // task_rows))
    group, column_block = divmod(rest, -(-group_panels // task_panels))
    first_row, first_panel = row_block * task_rows, column_block * task_panels
    end_panel = min(first_panel + task_panels, group_panels)
    return _Task(group, first_row, min(task_rows, all_rows - first_row), first_panel, end_panel)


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
def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal pieces of at most `most`."""
    pieces = -(-total // most)
    return -(-total // pieces)
