"""Resizes one axis after the other. Every method, and its gradient, is the same kernel with other taps."""

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.sampling.taps import Alignment, Method, Taps, gradient_taps, resizing_taps


def resize(x: np.ndarray, y: np.ndarray, method: Method, alignment: Alignment) -> None:
    _apply(x, y, *(resizing_taps(method, alignment, *sizes) for sizes in zip(x.shape[2:], y.shape[2:])))


def resize_gradient(dy: np.ndarray, dx: np.ndarray, method: Method, alignment: Alignment) -> None:
    _apply(dy, dx, *(gradient_taps(method, alignment, *sizes) for sizes in zip(dx.shape[2:], dy.shape[2:])))


def _apply(x: np.ndarray, y: np.ndarray, rows: Taps, columns: Taps) -> None:
    run_parallel(_resample, y.size * (len(rows.sources) + len(columns.sources)), x, y, *rows, *columns)


@inline
def _mix_columns(
    line: np.ndarray, origin: int, out: np.ndarray, start: int, sources: np.ndarray, weights: np.ndarray
) -> None:
    taps, width = sources.shape
    for column in range(width):
        source = read(sources, column)
        write(
            out, start + column, read(weights, column) * read(line, origin + source) if source >= 0 else np.float32(0)
        )
    for tap in range(1, taps):
        for column in range(width):
            source = read(sources, tap * width + column)
            if source >= 0:
                term = read(weights, tap * width + column) * read(line, origin + source)
                write(out, start + column, read(out, start + column) + term)


@inline
def _mix_rows(
    plane: np.ndarray,
    origin: int,
    width: int,
    out: np.ndarray,
    start: int,
    sources: np.ndarray,
    weights: np.ndarray,
    row: int,
) -> None:
    for tap in range(len(sources)):
        first, weight = origin + sources[tap, row] * width, weights[tap, row]
        if sources[tap, row] < 0:
            for column in range(width if tap == 0 else 0):
                write(out, start + column, 0)
        elif tap == 0:
            for column in range(width):
                write(out, start + column, weight * read(plane, first + column))
        else:
            for column in range(width):
                write(out, start + column, read(out, start + column) + weight * read(plane, first + column))


@kernel
def _resample(
    part: int,
    parts: int,
    x: np.ndarray,
    y: np.ndarray,
    row_sources: np.ndarray,
    row_weights: np.ndarray,
    column_sources: np.ndarray,
    column_weights: np.ndarray,
) -> None:
    """Mixing columns is the slow step, so it is done on whichever side has fewer rows."""
    (xh, xw), (yh, yw), lines = x.shape[2:], y.shape[2:], y.size // y.shape[3]
    begin, end = lines * part // parts, lines * (part + 1) // parts
    scratch = np.empty(xh * yw if yh > xh else xw, np.float32)
    plane_in_scratch = np.full(xh, -1)
    for line in range(begin, end):
        plane, row = divmod(line, yh)
        if yh <= xh:
            _mix_rows(x, plane * xh * xw, xw, scratch, 0, row_sources, row_weights, row)
            _mix_columns(scratch, 0, y, line * yw, column_sources, column_weights)
            continue
        for tap in range(len(row_sources)):
            source = row_sources[tap, row]
            if source >= 0 and plane_in_scratch[source] != plane:
                plane_in_scratch[source] = plane
                _mix_columns(x, (plane * xh + source) * xw, scratch, source * yw, column_sources, column_weights)
        _mix_rows(scratch, 0, yw, y, line * yw, row_sources, row_weights, row)
