"""Softmax and its logarithm along the middle axis of [outer, length, inner] arrays."""

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.elementwise.transcendental import exp
from xpusim.kernels.reduction.folds import larger, reduce, row_max, row_sum
from xpusim.kernels.reduction.moments import row_moments
from xpusim.kernels.reduction.ranking import top_k

_TILE_COLUMNS = 256
EXP_WORK = 4
"""What an element costs where it needs an `exp` or a `log`, in the operations that `run_parallel` counts."""


@inline
def _share(total: float, is_log: bool) -> np.float32:
    """What turns a line's terms into its result: a factor for softmax, and an addend for its logarithm."""
    return np.float32(0 - np.log(total) if is_log else 1 / total)


# The powers go through scratch, since LLVM's vector loops give way to scalar ones when `y` is `x`.


@kernel
def _softmax_rows(part: int, parts: int, counter: np.ndarray, x: np.ndarray, y: np.ndarray, is_log: bool) -> None:
    rows, length, _ = x.shape
    powers = np.empty(length, np.float32)
    for first, end in claimed_runs(counter, rows, parts):
        for start in range(first * length, end * length, length):
            peak = row_max(x, start, length, np.float32(-np.inf))
            for column in range(length):
                write(powers, column, exp(read(x, start + column) - peak))
            share = _share(row_sum(powers, 0, length, 0.0), is_log)
            if is_log:
                for position in range(start, start + length):
                    write_output(y, position, read_input(x, position) - peak + share)
            else:
                for column in range(length):
                    write(y, start + column, read(powers, column) * share)


@kernel
def _softmax_columns(part: int, parts: int, counter: np.ndarray, x: np.ndarray, y: np.ndarray, is_log: bool) -> None:
    outer, length, inner = x.shape
    tiles, powers = -(-inner // _TILE_COLUMNS), np.empty(length * min(inner, _TILE_COLUMNS), np.float32)
    peaks, shares = np.empty(_TILE_COLUMNS, np.float32), np.empty(_TILE_COLUMNS, np.float32)
    totals = np.empty(_TILE_COLUMNS, np.float64)
    for first, end in claimed_runs(counter, outer * tiles, parts):
        for task in range(first, end):
            left = task % tiles * _TILE_COLUMNS
            width, start = min(_TILE_COLUMNS, inner - left), task // tiles * length * inner + left
            for column in range(width):
                write(peaks, column, -np.inf)
                write(totals, column, 0.0)
            for row in range(length):
                for column in range(width):
                    write(peaks, column, larger(read(peaks, column), read(x, start + row * inner + column)))
            for row in range(length):
                for column in range(width):
                    power = exp(read(x, start + row * inner + column) - read(peaks, column))
                    write(powers, row * width + column, power)
                    write(totals, column, read(totals, column) + power)
            for column in range(width):
                write(shares, column, _share(read(totals, column), is_log))
            for row in range(length):
                line = start + row * inner
                if is_log:
                    for column in range(width):
                        shifted = read_input(x, line + column) - read_input(peaks, column)
                        write_output(y, line + column, shifted + read_input(shares, column))
                else:
                    for column in range(width):
                        write(y, line + column, read(powers, row * width + column) * read(shares, column))


def softmax(x: np.ndarray, y: np.ndarray, is_log: bool = False) -> None:
    lines = _softmax_rows if x.shape[2] == 1 else _softmax_columns
    run_parallel(lines, x.size * EXP_WORK, new_counter(), x, y, is_log)


def softmax_top_k(x: np.ndarray, y: np.ndarray, index: np.ndarray) -> None:
    outer, count, inner = y.shape
    shares = np.empty_like(x)
    softmax(x, shares)
    best = [np.empty((outer * inner, count), each.dtype) for each in (y, index)]
    top_k(shares.swapaxes(1, 2).reshape(outer * inner, -1), best[0], best[1], largest=True)
    y[:], index[:] = (each.reshape(outer, inner, count).swapaxes(1, 2) for each in best)


@kernel
def _softmax_row_gradients(
    part: int, parts: int, counter: np.ndarray, y: np.ndarray, dy: np.ndarray, dx: np.ndarray
) -> None:
    rows, length, _ = y.shape
    for first, end in claimed_runs(counter, rows, parts):
        for start in range(first * length, end * length, length):
            expected = np.float32(row_moments(y, dy, start, length, 0.0)[1])
            for position in range(start, start + length):
                write_output(dx, position, read_input(y, position) * (read_input(dy, position) - expected))


@kernel
def _softmax_column_gradients(
    part: int, parts: int, counter: np.ndarray, y: np.ndarray, dy: np.ndarray, dx: np.ndarray
) -> None:
    outer, length, inner = y.shape
    tiles, expected = -(-inner // _TILE_COLUMNS), np.empty(_TILE_COLUMNS, np.float64)
    for first, end in claimed_runs(counter, outer * tiles, parts):
        for task in range(first, end):
            left = task % tiles * _TILE_COLUMNS
            width, top = min(_TILE_COLUMNS, inner - left), task // tiles * length * inner + left
            expected[:] = 0
            for start in range(top, top + length * inner, inner):
                for column in range(width):
                    product = np.float64(read(y, start + column)) * read(dy, start + column)
                    write(expected, column, read(expected, column) + product)
            for start in range(top, top + length * inner, inner):
                for column in range(width):
                    excess = read_input(dy, start + column) - np.float32(read_input(expected, column))
                    write_output(dx, start + column, read_input(y, start + column) * excess)


def softmax_backward(y: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    gradients = _softmax_row_gradients if y.shape[2] == 1 else _softmax_column_gradients
    run_parallel(gradients, y.size, new_counter(), y, dy, dx)


@kernel
def _log_softmax_gradients(
    part: int, parts: int, counter: np.ndarray, y: np.ndarray, dy: np.ndarray, dx: np.ndarray, totals: np.ndarray
) -> None:
    outer, length, inner = y.shape
    for first, end in claimed_runs(counter, outer if inner == 1 else outer * length, parts):
        for line in range(first, end):
            if inner == 1:
                total = read(totals, line)
                for position in range(line * length, (line + 1) * length):
                    write_output(dx, position, read_input(dy, position) - exp(read_input(y, position)) * total)
            else:
                start, totals_at = line * inner, line // length * inner
                for column in range(inner):
                    expected = exp(read_input(y, start + column)) * read_input(totals, totals_at + column)
                    write_output(dx, start + column, read_input(dy, start + column) - expected)


def log_softmax_backward(y: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    totals = np.empty_like(dy[:, :1])
    reduce("sum", dy, totals)
    run_parallel(_log_softmax_gradients, y.size * EXP_WORK, new_counter(), y, dy, dx, totals)
