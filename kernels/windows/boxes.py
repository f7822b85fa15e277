"""Plain pooling loops in which each output covers a box of the input. They serve 3-D and adaptive pools.

Arrays are [planes, *space]. A 2-D pool is a 3-D one of depth 1.
"""

from typing import NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.geometry import Axis, axes_of, padded_taps, real_spans
from xpusim.kernels.windows.maximum import beats

_LOWEST = np.finfo(np.float32).min


class Sides(NamedTuple):
    """Along one axis, each output's run of the input, and its factor of an average's divisor."""

    inputs: int
    first: np.ndarray
    taps: np.ndarray
    divisors: np.ndarray


class Boxes(NamedTuple):
    layers: Sides
    rows: Sides
    columns: Sides


def boxes_of(x: np.ndarray, y: np.ndarray, window: Window | None, include_padding: bool = False) -> Boxes:
    """With no window, the boxes are adaptive."""
    if window is None:
        sides = [*map(_adaptive_sides, x.shape[1:], y.shape[1:])]
    else:
        sides = [_window_sides(axis, include_padding) for axis in axes_of(window, x.shape[1:], y.shape[1:])]
    return Boxes(*[_adaptive_sides(1, 1), *sides][-3:])


def _adaptive_sides(inputs: int, outputs: int) -> Sides:
    edges = np.arange(outputs + 1) * inputs
    first = edges[:-1] // outputs
    taps = -(-edges[1:] // outputs) - first
    return Sides(inputs, first, taps, taps.astype(np.float32))


def _window_sides(axis: Axis, include_padding: bool) -> Sides:
    first, taps = real_spans(axis)
    counted = padded_taps(axis) if include_padding else taps
    return Sides(axis.inputs, first, taps, np.maximum(counted, 1).astype(np.float32))


@inline
def _line_start(boxes: Boxes, layer: int, row: int, column: int, tap_layer: int, tap_row: int) -> int:
    """Where in its plane one row of an output's box starts."""
    line = (boxes.layers.first[layer] + tap_layer) * boxes.rows.inputs + boxes.rows.first[row] + tap_row
    return line * boxes.columns.inputs + boxes.columns.first[column]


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
                    for position in range(start, start + columns.taps[column]):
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
                    start = plane_start + _line_start(boxes, layer, row, column, tap_layer, tap_row)
                    for position in range(start, start + columns.taps[column]):
                        total += read(x, position)
            write(y, output, total / _divisor(boxes, layer, row, column))
            output += 1


@kernel
def spread_over_boxes(part: int, parts: int, dy: np.ndarray, dx: np.ndarray, boxes: Boxes) -> None:
    """Add the gradient of `average_of_boxes` to dx."""
    layers, rows, columns = boxes
    for plane in range(len(dx) * part // parts, len(dx) * (part + 1) // parts):
        plane_start, output = plane * (dx.size // len(dx)), plane * (dy.size // len(dy))
        for layer, row, column in np.ndindex(len(layers.taps), len(rows.taps), len(columns.taps)):
            share = read(dy, output) / _divisor(boxes, layer, row, column)
            for tap_layer in range(layers.taps[layer]):
                for tap_row in range(rows.taps[row]):
                    start = plane_start + _line_start(boxes, layer, row, column, tap_layer, tap_row)
                    for position in range(start, start + columns.taps[column]):
                        write(dx, position, read(dx, position) + share)
            output += 1
