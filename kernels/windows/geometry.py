"""Where a window's taps fall along each axis."""

import functools
from typing import NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.base.window import Window


class Axis(NamedTuple):
    inputs: int
    outputs: int
    size: int
    stride: int
    pad_before: int
    pad_after: int
    dilation: int


class Spans(NamedTuple):
    """For each output position along an axis, the taps that fall inside the input."""

    first: np.ndarray
    taps: np.ndarray


@functools.lru_cache(maxsize=256)
def axes_of(window: Window, input_size: tuple[int, ...], output_size: tuple[int, ...]) -> tuple[Axis, ...]:
    return tuple(Axis(*map(int, fields)) for fields in zip(input_size, output_size, *window))


@inline
def tap_position(axis: Axis, output: int, tap: int) -> int:
    return output * axis.stride - axis.pad_before + tap * axis.dilation


def origins(axis: Axis) -> np.ndarray:
    """The input position of each window's tap 0."""
    return np.arange(axis.outputs) * axis.stride - axis.pad_before


def _taps_before(axis: Axis, limit: int) -> np.ndarray:
    return np.clip(-((origins(axis) - limit) // axis.dilation), 0, axis.size)


@functools.lru_cache(maxsize=64)
def real_spans(axis: Axis) -> Spans:
    skipped = _taps_before(axis, 0)
    return Spans(origins(axis) + skipped * axis.dilation, _taps_before(axis, axis.inputs) - skipped)


def counted_taps(axis: Axis, include_padding: bool) -> np.ndarray:
    """Each window's factor of an average's divisor: its taps inside the input, or the padded input, and at least 1."""
    return np.maximum(_taps_before(axis, axis.inputs + axis.pad_after) if include_padding else real_spans(axis).taps, 1)


def pooling_work(planes: int, rows: Axis, columns: Axis) -> int:
    window_area = min(rows.size, rows.inputs) * min(columns.size, columns.inputs)
    return planes * rows.outputs * columns.outputs * window_area
