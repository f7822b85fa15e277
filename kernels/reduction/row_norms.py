"""Layer norm over the rows of 2-D arrays, and RMS norm, which is the same with a mean of zero."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.reduction.moments import (
    MaybeArray,
    inverse_deviation,
    or_filled,
    row_moments,
    row_statistics,
    store_wanted,
)

# Rows that share partial sums for the gradients of the scale and the bias, whatever the thread count.
_CHUNK_ROWS = 128


@kernel
def _normalise_rows(
    part: int,
    parts: int,
    counter: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    eps: float,
    scale: np.ndarray,
    bias: np.ndarray,
    statistics: np.ndarray,
    is_centred: bool,
) -> None:
    rows, length = x.shape
    for first, end in claimed_runs(counter, rows, parts):
        for row in range(first, end):
            start = row * length
            mean, variance = row_statistics(x, start, length, is_centred)
            statistics[0, row], statistics[1, row] = mean, variance
            centre, gain = np.float32(mean), np.float32(1 / np.sqrt(variance + eps))
            remainder = np.float32(mean - centre)
            for column in range(length):
                standard = (read_input(x, start + column) - centre - remainder) * gain
                write_output(y, start + column, standard * read(scale, column) + read(bias, column))


@kernel
def _row_gradients(
    part: int,
    parts: int,
    counter: np.ndarray,
    x: np.ndarray,
    dy: np.ndarray,
    dx: MaybeArray,
    scale: np.ndarray,
    means: np.ndarray,
    gains: np.ndarray,
    dscale: np.ndarray,
    dbias: np.ndarray,
    is_centred: bool,
) -> None:
    """Add to `dscale` and `dbias`, which have a row for each chunk of rows."""
    rows, length = x.shape
    standard, scaled = np.empty(length, np.float32), np.empty(length, np.float32)
    for first, end in claimed_runs(counter, len(dscale), parts):
        for row in range(first * _CHUNK_ROWS, min(end * _CHUNK_ROWS, rows)):
            start, chunk, mean, gain = row * length, row // _CHUNK_ROWS * length, means[row], gains[row]
            for column in range(length):
                write_output(standard, column, (read_input(x, start + column) - mean) * gain)
                write_output(scaled, column, read_input(dy, start + column) * read_input(scale, column))
            for column in range(length):
                gradient = np.float64(read_input(dy, start + column))
                product = gradient * read_input(standard, column)
                write_output(dscale, chunk + column, read(dscale, chunk + column) + product)
                write_output(dbias, chunk + column, read(dbias, chunk + column) + gradient)
            if dx is not None:
                # The mean and the variance absorb the part of the gradient that is a straight line in x.
                total, products = row_moments(standard, scaled, 0, length, 0.0)
                shift, slope = np.float32(total / length if is_centred else 0), np.float32(products / length)
                for column in range(length):
                    write(dx, start + column, (read(scaled, column) - (read(standard, column) * slope + shift)) * gain)


@np.errstate(all="ignore")
def layer_norm(
    x: np.ndarray,
    y: np.ndarray,
    eps: float,
    scale: MaybeArray,
    bias: MaybeArray,
    mean: MaybeArray,
    spread: MaybeArray,
    spread_is_inverse: bool,
    is_centred: bool = True,
) -> None:
    """`spread` takes each row's variance, or the inverse of its standard deviation."""
    rows, length = x.shape
    statistics = np.empty((2, rows))
    scale, bias = or_filled(scale, length, 1), or_filled(bias, length, 0)
    run_parallel(_normalise_rows, x.size, new_counter(), x, y, eps, scale, bias, statistics, is_centred)
    store_wanted(mean, statistics[0])
    store_wanted(spread, inverse_deviation(statistics[1], eps) if spread_is_inverse else statistics[1])


@np.errstate(all="ignore")
def layer_norm_backward(
    x: np.ndarray,
    dy: np.ndarray,
    dx: MaybeArray,
    eps: float,
    scale: MaybeArray,
    mean: MaybeArray,
    spread: np.ndarray,
    dscale: MaybeArray,
    dbias: MaybeArray,
    spread_is_inverse: bool,
) -> None:
    """The gradients of layer norm or, with no `mean`, those of RMS norm."""
    rows, length = x.shape
    gains = spread if spread_is_inverse else inverse_deviation(spread, eps).astype(np.float32)
    sums = np.zeros((2, -(-rows // _CHUNK_ROWS), length))
    scale, means = or_filled(scale, length, 1), or_filled(mean, rows, 0)
    run_parallel(_row_gradients, x.size, new_counter(), x, dy, dx, scale, means, gains, *sums, mean is not None)
    for target, chunks in zip((dscale, dbias), sums):
        store_wanted(target, chunks.sum(axis=0))
