"""Fetches a little of what comes next before each tile, so that the waiting hides behind the arithmetic."""

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.vector import prefetcher, read
from xpusim.kernels.matrix.arrangement import CACHE_LINE_WORDS
from xpusim.kernels.matrix.storing import Destination
from xpusim.kernels.matrix.tile import TILE_ROWS, TILE_WORDS

_STEPS_PER_TURN = 16
_prefetch = prefetcher(cache_level=2)


@inline
def prefetch_out(to: Destination, start: int, row: int, rows: int, width: int) -> None:
    """Fetch about as many lines as a tile fills."""
    out, offsets, column_pitch = to.out, to.row_offsets, to.column_pitch
    if column_pitch == 1:
        for tile_row in range(row, min(row + TILE_ROWS, rows)):
            for column in range(0, width, CACHE_LINE_WORDS):
                _prefetch(out, start + read(offsets, tile_row) + column)
        return
    first, last = read(offsets, max(row - 1, 0)), read(offsets, min(row + TILE_ROWS, rows) - 1)
    if first // CACHE_LINE_WORDS != last // CACHE_LINE_WORDS:
        for column in range(width):
            _prefetch(out, start + last + column * column_pitch)


@inline
def prefetch_panel(panels: np.ndarray, start: int, steps: int, turn: int) -> None:
    """Fetch a slice of a packed block, a new one at each turn."""
    first_step, end_step = turn * _STEPS_PER_TURN, min((turn + 1) * _STEPS_PER_TURN, steps)
    for word in range(first_step * TILE_WORDS, end_step * TILE_WORDS, CACHE_LINE_WORDS):
        _prefetch(panels, start + word)


@inline
def prefetch_filters(filters: np.ndarray, source: int, column_pitch: int, step_offsets: np.ndarray, turn: int) -> None:
    """The same, for steps that are yet to be packed."""
    first_step = turn * _STEPS_PER_TURN
    if column_pitch == 1:
        for step in range(first_step, min(first_step + _STEPS_PER_TURN, step_offsets.size)):
            for column in range(0, TILE_WORDS, CACHE_LINE_WORDS):
                _prefetch(filters, source + read(step_offsets, step) + column)
    elif first_step < step_offsets.size:
        for column in range(TILE_WORDS):
            _prefetch(filters, source + read(step_offsets, first_step) + column * column_pitch)
