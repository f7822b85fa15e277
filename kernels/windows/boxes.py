"""Plain pooling loops in which each output covers a box of the input.

They serve 3-D and adaptive pools, and the windows that vectors do not suit.
Arrays are [planes, *space]. A 2-D pool is a 3-D one of depth 1.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.geometry import Axis, axes_of, counted_taps, real_spans

_LOWEST = np.finfo(np.float32).min


class Sides(NamedTuple):
    """Along one axis, each output's run of the input, and its factor of an average's divisor."""

    inputs: int
    dilation: int
    first: np.ndarray
    taps: np.ndarray
    divisors: np.ndarray


class Boxes(NamedTuple):
    layers: Sides
    rows: Sides
    columns: Sides


@functools.lru_cache(maxsize=64)
def boxes_of(
    x_shape: tuple[int, ...], y_shape: tuple[int, ...], window: Window | None, include_padding: bool = False
) -> Boxes:
    """With no window, the boxes are adaptive."""
    if window is None:
        sides = [*map(_adaptive_sides, x_shape[1:], y_shape[1:])]
    else:
        sides = [_window_sides(axis, include_padding) for axis in axes_of(window, x_shape[1:], y_shape[1:])]
    return Boxes(*[_adaptive_sides(1, 1), *sides][-3:])


def _adaptive_sides(inputs: int, outputs: int) -> Sides:
    edges = np.arange(outputs + 1) * inputs
    first = edges[:-1] // outputs
    taps = -(-edges[1:] // outputs) - first
    return Sides(inputs, 1, first, taps, taps.astype(np.float32))


def _window_sides(axis: Axis, include_padding: bool) -> Sides:
    return Sides(axis.inputs, axis.dilation, *real_spans(axis), counted_taps(axis, include_padding).astype(np.float32))


@inline
def beats(candidate: Any, best: Any) -> Any:
    """Whether a later value takes the maximum. It takes scalars or vectors."""
    return ~(candidate <= best) & (best == best)


@inline
def _line_start(boxes: Boxes, layer: int, row: int, column: int, tap_layer: int, tap_row: int) -> int:
    """Where in its plane one row of an output's box starts."""
    layers, rows, columns = boxes
    line = (layers.first[layer] + tap_layer * layers.dilation) * rows.inputs + rows.first[row] + tap_row * rows.dilation
    return line * columns.inputs + columns.first[column]


@inline
def _divisor(boxes: Boxes, layer: int, row: int, column: int) -> float:
    return boxes.layers.divisors[layer] * boxes.rows.divisors[row] * boxes.columns.divisors[column]


@kernel
def max_of_boxes(part: int, parts: int, x: np.ndarray, y: np.ndarray, indices: np.ndarray | None, boxes: Boxes) -> None:
    layers, rows, columns = boxes
    for plane in range(len(x) * part // parts, len(x) * (part + 1) // parts):
        plane_start, output = plane * (x.size // len(x)), plane * (y.size // len(y))
        for layer, row, column in np.ndindex(len(layers.taps), len(rows.taps), len(columns.taps)):
            best, winner = _LOWEST, -1
            for tap_layer in range(layers.taps[layer]):
                for tap_row in range(rows.taps[row]):
                    start = _line_start(boxes, layer, row, column, tap_layer, tap_row)
                    for tap_column in range(columns.taps[column]):
                        position = start + tap_column * columns.dilation
                        value = read(x, plane_start + position)
                        if winner < 0 or beats(value, best):
                            best, winner = value, position
            write(y, output, best)
            if indices is not None:
                write(indices, output, winner)
            output += 1


@kernel
def average_of_boxes(part: int, parts: int, x: np.ndarray, y: np.ndarray, boxes: Boxes) -> None:
    layers, rows, columns = boxes
    for plane in range(len(x) * part // parts, len(x) * (part + 1) // parts):
        plane_start, output = plane * (x.size // len(x)), plane * (y.size // len(y))
        for layer, row, column in np.ndindex(len(layers.taps), len(rows.taps), len(columns.taps)):
            total = np.float32(0)
            for tap_layer in range(layers.taps[layer]):
                for tap_row in range(rows.taps[row]):
                    start = _line_start(boxes, layer, row, column, tap_layer, tap_row)
                    for tap_column in range(columns.taps[column]):
                        total += read(x, plane_start + start + tap_column * columns.dilation)
            write(y, output, total / _divisor(boxes, layer, row, column))
            output += 1


@inline
def _add_to_box(totals: np.ndarray, share: float, boxes: Boxes, layer: int, row: int, column: int) -> None:
    for tap_layer in range(boxes.layers.taps[layer]):
        for tap_row in range(boxes.rows.taps[row]):
            start = _line_start(boxes, layer, row, column, tap_layer, tap_row)
            for tap_column in range(boxes.columns.taps[column]):
                position = start + tap_column * boxes.columns.dilation
                write(totals, position, read(totals, position) + share)


@kernel
def spread_over_boxes(part: int, parts: int, dy: np.ndarray, dx: np.ndarray, boxes: Boxes) -> None:
    """Add the gradient of `average_of_boxes` to dx."""
    layers, rows, columns = boxes
    area, outputs = dx.size // len(dx), dy.size // len(dy)
    totals = np.empty(area, dx.dtype)
    for plane in range(len(dx) * part // parts, len(dx) * (part + 1) // parts):
        for position in range(area):
            write(totals, position, 0)
        output = (plane + 1) * outputs
        # Taking the boxes last to first reaches each element in tap order.
        for layer in range(len(layers.taps) - 1, -1, -1):
            for row in range(len(rows.taps) - 1, -1, -1):
                for column in range(len(columns.taps) - 1, -1, -1):
                    output -= 1
                    share = read(dy, output) / _divisor(boxes, layer, row, column)
                    _add_to_box(totals, share, boxes, layer, row, column)
        for position in range(area):
            write(dx, plane * area + position, read(dx, plane * area + position) + read(totals, position))
