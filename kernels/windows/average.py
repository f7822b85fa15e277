"""Average pooling. A window with no real element gives 0 and has no gradient."""

from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.tasks import new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, splat, write
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.average_gradient import add_average_gradient, phases_of
from xpusim.kernels.windows.divisors import Divisors, divide, divisors_of
from xpusim.kernels.windows.geometry import Axis, Spans, axes_of, pooling_work, real_spans
from xpusim.kernels.windows.staging import staged_layout, store_ahead
from xpusim.kernels.windows.sweep import reducing_sweep
from xpusim.kernels.windows.whole_planes import average_whole_planes


def average_pool(x: np.ndarray, y: np.ndarray, window: Window, include_padding: bool) -> None:
    """Pool x [planes,h,w] into y [planes,oh,ow]. With `include_padding`, taps in the padded input all count."""
    rows, columns = axes_of(window, x.shape[1:], y.shape[1:])
    work, divisors = pooling_work(len(x), rows, columns), divisors_of(rows, columns, include_padding)
    if _is_one_window(rows) and _is_one_window(columns):
        run_parallel(average_whole_planes, work, x, y)
    elif layout := staged_layout(rows, columns, x.itemsize):
        run_parallel(_sweep, work, x, y, layout, False, divisors, new_counter())
    else:
        run_parallel(_plain_average_pool, work, x, y, rows, columns, real_spans(rows), real_spans(columns), divisors)


def average_pool_backward(dy: np.ndarray, dx: np.ndarray, window: Window, include_padding: bool) -> None:
    """Add the gradient of `average_pool` to dx."""
    rows, columns = axes_of(window, dx.shape[1:], dy.shape[1:])
    work, divisors = pooling_work(len(dx), rows, columns), divisors_of(rows, columns, include_padding)
    if staged_layout(rows, columns, dx.itemsize):
        run_parallel(add_average_gradient, work, dy, dx, phases_of(rows, columns), divisors, new_counter())
    else:
        spans = real_spans(rows), real_spans(columns)
        run_parallel(_plain_average_pool_backward, work, dy, dx, rows, columns, *spans, divisors)


def _is_one_window(axis: Axis) -> bool:
    return axis.outputs == axis.dilation == 1 and axis.size == axis.inputs and axis.pad_before == 0


@inline
def _begin(zero: float) -> Any:
    return splat(zero)


@inline
def _absorb(total: Any, values: Any, divisors: Divisors, tap: int) -> Any:
    return total + values


@inline
def _finish(total: Any, divisors: Divisors, row: int, column: int, y: np.ndarray, position: int, end: int) -> None:
    store_ahead(y, position, divide(total, divisors, row, column), end)


_sweep = reducing_sweep("average_pool", 0.0, _begin, _absorb, _finish)


@kernel
def _plain_average_pool(
    part: int,
    parts: int,
    x: np.ndarray,
    y: np.ndarray,
    rows: Axis,
    columns: Axis,
    row_spans: Spans,
    column_spans: Spans,
    divisors: Divisors,
) -> None:
    for plane in range(len(x) * part // parts, len(x) * (part + 1) // parts):
        for row in range(rows.outputs):
            for column in range(columns.outputs):
                total = np.float32(0)
                for tap_row in range(row_spans.taps[row]):
                    input_row = plane * rows.inputs + row_spans.first[row] + tap_row * rows.dilation
                    start = input_row * columns.inputs + column_spans.first[column]
                    for tap_column in range(column_spans.taps[column]):
                        total += read(x, start + tap_column * columns.dilation)
                y[plane, row, column] = total / (divisors.rows[row] * divisors.columns[column])


@kernel
def _plain_average_pool_backward(
    part: int,
    parts: int,
    dy: np.ndarray,
    dx: np.ndarray,
    rows: Axis,
    columns: Axis,
    row_spans: Spans,
    column_spans: Spans,
    divisors: Divisors,
) -> None:
    area = rows.inputs * columns.inputs
    totals = np.empty(area, dx.dtype)
    for plane in range(len(dx) * part // parts, len(dx) * (part + 1) // parts):
        for position in range(area):
            write(totals, position, 0)
        # Taking the windows last to first reaches each element in tap order.
        for row in range(rows.outputs - 1, -1, -1):
            for column in range(columns.outputs - 1, -1, -1):
                share = dy[plane, row, column] / (divisors.rows[row] * divisors.columns[column])
                for tap_row in range(row_spans.taps[row]):
                    input_row = row_spans.first[row] + tap_row * rows.dilation
                    start = input_row * columns.inputs + column_spans.first[column]
                    for tap_column in range(column_spans.taps[column]):
                        position = start + tap_column * columns.dilation
                        write(totals, position, read(totals, position) + share)
        for position in range(area):
            write(dx, plane * area + position, read(dx, plane * area + position) + read(totals, position))
