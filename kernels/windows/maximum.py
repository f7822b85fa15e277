"""Max pooling. The first maximum in row-major order wins, a NaN beats every number, and padding never wins."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.tasks import new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import load, prefetch, read, select, splat, write
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.geometry import Axis, Spans, axes_of, origins, pooling_work, real_spans
from xpusim.kernels.windows.staging import lane_table, staged_layout, store_ahead
from xpusim.kernels.windows.sweep import reducing_sweep

_BATCH_OUTPUTS = 65_536


class _Positions(NamedTuple):
    """Terms of flat positions in the input plane, as int32. One that wraps does so only in padding."""

    taps: np.ndarray
    row_origins: np.ndarray
    column_origins: np.ndarray
    first_real_rows: np.ndarray
    first_real_columns: np.ndarray


def max_pool(x: np.ndarray, y: np.ndarray, indices: np.ndarray | None, window: Window) -> None:
    """Pool x [planes,h,w] into y [planes,oh,ow], and put each winner's flat position in its plane in `indices`.

    A window with no real element gives -FLT_MAX and index -1.
    """
    rows, columns = axes_of(window, x.shape[1:], y.shape[1:])
    work = pooling_work(len(x), rows, columns)
    layout = staged_layout(rows, columns, x.itemsize)
    if layout is None:
        run_parallel(_plain_max_pool, work, x, y, indices, rows, columns, real_spans(rows), real_spans(columns))
    elif indices is None:
        run_parallel(_sweep_values, work, x, y, layout, False, None, new_counter())
    else:
        run_parallel(
            _sweep_with_indices, work, x, y, layout, False, (indices, _positions(rows, columns)), new_counter()
        )
    for empty in _empty_windows(rows, columns):
        y[empty] = np.finfo(y.dtype).min
        if indices is not None:
            indices[empty] = -1


def max_pool_backward(
    x: np.ndarray | None, indices: np.ndarray | None, dy: np.ndarray, dx: np.ndarray, window: Window
) -> None:
    """Add each gradient to its window's winner, given by `indices` or else found in x. Stray indices are skipped."""
    if indices is None:
        # Paging in scratch for all the planes would cost more than the pooling.
        batch_size = min(_BATCH_OUTPUTS // dy[0].size + 1, len(dy))
        batches = iter([slice(first, first + batch_size) for first in range(0, len(dy), batch_size)])
        run_parallel(_find_winners_and_add, dx.size + 4 * dy.size, x, dy, dx, window, batch_size, batches)
    else:
        add_to_winners(indices, dy, dx)


def add_to_winners(indices: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    """Add each gradient at the flat position that its index names, in planes of any rank."""
    run_parallel(_add_to_winners, 4 * dy.size, indices, dy, dx)


def _find_winners_and_add(
    part: int,
    parts: int,
    x: np.ndarray,
    dy: np.ndarray,
    dx: np.ndarray,
    window: Window,
    batch_size: int,
    batches: Iterator[slice],
) -> None:
    """The threads share the iterator of `batches`."""
    maxima, indices = (np.empty((batch_size, *dy.shape[1:]), dtype) for dtype in (dy.dtype, np.int32))
    for batch in batches:
        count = len(dy[batch])
        max_pool(x[batch], maxima[:count], indices[:count], window)
        add_to_winners(indices[:count], dy[batch], dx[batch])


@functools.lru_cache(maxsize=64)
def _empty_windows(*axes: Axis) -> list[tuple[Any, ...]]:
    """Indices into the output that together select the windows with no real element."""
    rows, columns = (np.flatnonzero(real_spans(axis).taps == 0) for axis in axes)
    return [index for index in (np.s_[:, rows], np.s_[:, :, columns]) if index[-1].size]


@functools.lru_cache(maxsize=64)
def _positions(rows: Axis, columns: Axis) -> _Positions:
    width = columns.inputs
    taps = np.add.outer(np.arange(rows.size) * rows.dilation * width, np.arange(columns.size) * columns.dilation)
    terms = origins(rows) * width, origins(columns), real_spans(rows).first * width, real_spans(columns).first
    return _Positions(taps.ravel().astype(np.int32), *(lane_table(term, np.int32) for term in terms))


@inline
def beats(candidate: Any, best: Any) -> Any:
    return ~(candidate <= best) & (best == best)


@inline
def _begin_values(lowest: float) -> Any:
    return splat(lowest)


@inline
def _absorb_values(best: Any, values: Any, operands: None, tap: int) -> Any:
    return select(beats(values, best), values, best)


@inline
def _finish_values(best: Any, operands: None, row: int, column: int, y: np.ndarray, position: int, end: int) -> None:
    store_ahead(y, position, best, end)


@inline
def _begin_with_indices(lowest: float) -> Any:
    return splat(lowest), splat(np.int32(0))


@inline
def _absorb_with_indices(state: Any, values: Any, operands: Any, tap: int) -> Any:
    best, winning_tap = state
    wins = beats(values, best)
    return select(wins, values, best), select(wins, splat(read(operands[1].taps, tap)), winning_tap)


@inline
def _finish_with_indices(
    state: Any, operands: Any, row: int, column: int, y: np.ndarray, position: int, end: int
) -> None:
    best, winning_tap = state
    indices, positions = operands
    winner = splat(read(positions.row_origins, row)) + load(positions.column_origins, column) + winning_tap
    # A real -inf does not beat the staged padding, so a window of nothing else has no winning tap.
    first_real = splat(read(positions.first_real_rows, row)) + load(positions.first_real_columns, column)
    store_ahead(indices, position, select(best == splat(np.float32(-np.inf)), first_real, winner), end)
    store_ahead(y, position, best, end)


_sweep_values = reducing_sweep("max_pool", -np.inf, _begin_values, _absorb_values, _finish_values)
_sweep_with_indices = reducing_sweep(
    "max_pool_with_indices", -np.inf, _begin_with_indices, _absorb_with_indices, _finish_with_indices
)


@kernel
def _plain_max_pool(
    part: int,
    parts: int,
    x: np.ndarray,
    y: np.ndarray,
    indices: np.ndarray | None,
    rows: Axis,
    columns: Axis,
    row_spans: Spans,
    column_spans: Spans,
) -> None:
    for plane in range(len(x) * part // parts, len(x) * (part + 1) // parts):
        plane_start = plane * rows.inputs * columns.inputs
        for row in range(rows.outputs):
            for column in range(columns.outputs):
                first = row_spans.first[row] * columns.inputs + column_spans.first[column]
                best, winner = np.float32(-np.inf), first
                for tap_row in range(row_spans.taps[row]):
                    for tap_column in range(column_spans.taps[column]):
                        position = first + tap_row * rows.dilation * columns.inputs + tap_column * columns.dilation
                        value = read(x, plane_start + position)
                        if beats(value, best):
                            best, winner = value, position
                y[plane, row, column] = best
                if indices is not None:
                    indices[plane, row, column] = winner


@kernel
def _add_to_winners(part: int, parts: int, indices: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    input_area, output_area = dx.size // len(dx), dy.size // len(dy)
    inputs_per_output = input_area // output_area
    for plane in range(len(dx) * part // parts, len(dx) * (part + 1) // parts):
        upcoming = (plane + 1) * input_area
        for output in range(plane * output_area, (plane + 1) * output_area):
            prefetch(dx, upcoming)  # The hardware cannot follow the winners, so the next plane is fetched in order.
            upcoming += inputs_per_output
            winner = read(indices, output)
            if 0 <= winner < input_area:
                position = plane * input_area + winner
                write(dx, position, read(dx, position) + read(dy, output))
