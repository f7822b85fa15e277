"""Max pooling. The first maximum in row-major order wins, a NaN beats every number, and padding never wins."""

import functools
from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import load, prefetch, read, select, splat, write
from xpusim.kernels.base.window import Window
from xpusim.kernels.windows.boxes import beats, boxes_of, max_of_boxes
from xpusim.kernels.windows.geometry import Axis, axes_of, origins, pooling_work, real_spans
from xpusim.kernels.windows.reducer import Reducer
from xpusim.kernels.windows.staging import lane_table, store_ahead
from xpusim.kernels.windows.vectorised import reduce_in_vectors, suits_vectors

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
    if not suits_vectors(rows, columns, x.itemsize):
        boxes = boxes_of(x.shape, y.shape, window)
        run_parallel(max_of_boxes, pooling_work(len(x), rows, columns), x, y, indices, boxes)
    elif indices is None:
        reduce_in_vectors(_VALUES, x, y, rows, columns, None)
    else:
        reduce_in_vectors(_WITH_INDICES, x, y, rows, columns, (indices, _positions(rows, columns)))
    for empty in _empty_windows(rows, columns):
        y[empty] = np.finfo(y.dtype).min
        if indices is not None:
            indices[empty] = -1


def max_pool_backward(
    x: np.ndarray | None, indices: np.ndarray | None, dy: np.ndarray, dx: np.ndarray, window: Window
) -> None:
    """Add each gradient to its window's winner, given by `indices` or else found in x. Stray indices are skipped."""
    if indices is not None:
        add_to_winners(indices, dy, dx)
        return
    assert x is not None
    # Paging in scratch for all the planes would cost more than the pooling.
    batch_size = min(_BATCH_OUTPUTS // dy[0].size + 1, len(dy))
    shared_batches = iter([slice(first, first + batch_size) for first in range(0, len(dy), batch_size)])

    def find_winners_and_add(part: int, parts: int) -> None:
        maxima, winners = (np.empty((batch_size, *dy.shape[1:]), dtype) for dtype in (dy.dtype, np.int32))
        for batch in shared_batches:
            count = len(dy[batch])
            max_pool(x[batch], maxima[:count], winners[:count], window)
            add_to_winners(winners[:count], dy[batch], dx[batch])

    run_parallel(find_winners_and_add, dx.size + 4 * dy.size)


def add_to_winners(indices: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    """Add each gradient at the flat position that its index names, in planes of any rank."""
    run_parallel(_add_to_winners, 4 * dy.size, indices, dy, dx)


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
def _absorb_values(best: Any, values: Any, operands: None, tap: int) -> Any:
    return select(beats(values, best), values, best)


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
    # A real -inf does not beat the padding, so a window of nothing else has no winning tap.
    first_real = splat(read(positions.first_real_rows, row)) + load(positions.first_real_columns, column)
    store_ahead(indices, position, select(best == splat(np.float32(-np.inf)), first_real, winner), end)
    store_ahead(y, position, best, end)


_VALUES = Reducer("max_pool", -np.inf, _absorb_values)
_WITH_INDICES = Reducer(
    "max_pool_with_indices", -np.inf, _absorb_with_indices, _finish_with_indices, _begin_with_indices
)


@inline
def _add_to_winner(dx: np.ndarray, start: int, area: int, winner: int, gradient: float) -> None:
    if np.uint64(winner) < np.uint64(area):
        write(dx, start + winner, read(dx, start + winner) + gradient)


@inline
def _read_four(array: np.ndarray, position: int) -> Any:
    return read(array, position), read(array, position + 1), read(array, position + 2), read(array, position + 3)


@kernel
def _add_to_winners(part: int, parts: int, indices: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    area, outputs = dx.size // len(dx), dy.size // len(dy)
    for plane in range(len(dx) * part // parts, len(dx) * (part + 1) // parts):
        start, upcoming, whole = plane * area, (plane + 1) * area, plane * outputs + outputs // 4 * 4
        # Four at a time, or each index's load would wait for the address of the store before it.
        for output in range(plane * outputs, whole, 4):
            prefetch(dx, upcoming)  # The hardware cannot follow the winners, so the next plane is fetched in order.
            upcoming += 4 * (area // outputs)
            winners, gradients = _read_four(indices, output), _read_four(dy, output)
            _add_to_winner(dx, start, area, winners[0], gradients[0])
            _add_to_winner(dx, start, area, winners[1], gradients[1])
            _add_to_winner(dx, start, area, winners[2], gradients[2])
            _add_to_winner(dx, start, area, winners[3], gradients[3])
        for output in range(whole, (plane + 1) * outputs):
            _add_to_winner(dx, start, area, read(indices, output), read(dy, output))
