"""The two vector loops over staged planes: windows reduced to outputs, and outputs spread back over windows."""

from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import Kernel, kernel
from xpusim.kernels.base.vector import lanes, load, prefetch, read, store
from xpusim.kernels.windows.staging import TILE_ROWS, Layout, clear, new_staged, rectify, stage, unstage


def reducing_sweep(name: str, padding: float, begin: Kernel, absorb: Kernel, finish: Kernel) -> Kernel:
    """A kernel that reduces each window of `x` to an element of `y`, a vector of windows at a time.

    - `begin(padding_value)` gives the state of a vector of windows.
    - `absorb(state, values, operands, plane, tap)` gives the next state; taps come in row-major order.
    - `finish(state, operands, row, column, y, position, end)` writes the result with `store_ahead`.

    Where `y` has several planes for each of `x`, consecutive ones share an input.
    """

    def sweep(part: int, parts: int, x: np.ndarray, y: np.ndarray, layout: Layout, relu: bool, operands: Any) -> None:
        planes, height, width = y.shape
        first_plane, end_plane = planes * part // parts, planes * (part + 1) // parts
        end = end_plane * height * width
        multiplier = planes // len(x)
        step, pitch = lanes(x), layout.output_pitch
        last_column = max(width - step, 0)
        padding_value = x.dtype.type(padding)
        staged = new_staged(x, layout)
        clear(staged, padding_value)
        input_area = x.shape[1] * x.shape[2]
        line = 64 // x.itemsize
        tiles = -(-height // TILE_ROWS) * -(-width // step)
        lines_per_tile = -(-input_area // (line * tiles))

        for plane in range(first_plane, end_plane):
            if plane == first_plane or plane % multiplier == 0:
                stage(x, plane // multiplier, staged, layout, padding_value)
                if relu:
                    rectify(staged)
            upcoming = (plane // multiplier + 1) * input_area
            for row in range(0, height, TILE_ROWS):
                for unclipped_column in range(0, width, step):
                    # Memory would idle during the arithmetic, so fetch the next plane meanwhile.
                    for _ in range(lines_per_tile):
                        prefetch(x, upcoming)
                        upcoming += line
                    # A row's last vector overlaps the one before, so as not to spill onto finished elements.
                    column = min(unclipped_column, last_column)
                    first = second = third = fourth = begin(padding_value)
                    for tap in range(layout.tap_offsets.size):
                        source = row * pitch + column + read(layout.tap_offsets, tap)
                        first = absorb(first, load(staged, source), operands, plane, tap)
                        second = absorb(second, load(staged, source + pitch), operands, plane, tap)
                        third = absorb(third, load(staged, source + 2 * pitch), operands, plane, tap)
                        fourth = absorb(fourth, load(staged, source + 3 * pitch), operands, plane, tap)
                    position = (plane * height + row) * width + column
                    finish(first, operands, row, column, y, position, end)
                    finish(second, operands, row + 1, column, y, position + width, end)
                    finish(third, operands, row + 2, column, y, position + 2 * width, end)
                    finish(fourth, operands, row + 3, column, y, position + 3 * width, end)

    return kernel(sweep, name)


def spreading_sweep(name: str, contribution: Kernel, accumulate: bool) -> Kernel:
    """A kernel that sums, for each element of `target`, what the windows over it contribute, in tap order.

    `contribution(source, operands, plane, tap, row, column)` gives a vector, with 0 in lanes past the row's end.
    The last two axes of `source` are the windows' positions. Each sum is stored, or added if `accumulate`.
    """

    def sweep(part: int, parts: int, source: np.ndarray, target: np.ndarray, layout: Layout, operands: Any) -> None:
        planes, height, width = len(target), source.shape[-2], source.shape[-1]
        staged = new_staged(target, layout)
        for plane in range(planes * part // parts, planes * (part + 1) // parts):
            clear(staged, target.dtype.type(0))
            for tap in range(layout.tap_offsets.size):
                for row in range(height):
                    start = read(layout.tap_offsets, tap) + row * layout.output_pitch
                    for column in range(0, width, lanes(target)):
                        values = contribution(source, operands, plane, tap, row, column)
                        store(staged, start + column, load(staged, start + column) + values)
            unstage(staged, layout, target, plane, accumulate)

    return kernel(sweep, name)
