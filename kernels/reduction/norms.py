"""Batch norm over [outer, channels, inner] arrays, where channels last means an `inner` of 1, and layer norm over rows.

Statistics take one float64 pass over the distances from the first element, so a large mean costs no accuracy.
"""

from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.tasks import new_counter, take_run
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.reduction.folds import CHUNK_ROWS, TILE_COLUMNS, add, folded
from xpusim.kernels.reduction.packs import PACK, lane_folder, load_pack, pack_of

MaybeArray = np.ndarray | None

_sum_lanes = lane_folder(add)


@inline
def _row_moments(x: np.ndarray, start: int, count: int, origin: Any) -> tuple[float, float]:
    """The sums of the distances from the float64 `origin`, and of their squares."""
    origins = pack_of(origin)
    sums = squares = pack_of(0.0)
    whole = count // PACK * PACK
    for offset in range(0, whole, PACK):
        distances = load_pack(x, start + offset, PACK, origins) - origins
        sums, squares = sums + distances, squares + distances * distances
    distances = load_pack(x, start + whole, count - whole, origins) - origins
    return _sum_lanes(sums + distances), _sum_lanes(squares + distances * distances)


@kernel
def _channel_moments(
    part: int,
    parts: int,
    counter: np.ndarray,
    x: np.ndarray,
    origins: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add to `sums` and `squares`, which have a row for each chunk of the outer axis."""
    outer, channels, inner = x.shape
    tile = max(TILE_COLUMNS // inner, 1)
    tiles = -(-channels // tile)
    while True:
        first, end = take_run(counter, len(sums) * tiles, parts)
        if first == end:
            return
        for task in range(first, end):
            chunk, left = task // tiles, task % tiles * tile
            width, target = min(tile, channels - left), chunk * channels + left
            for row in range(chunk * CHUNK_ROWS, min((chunk + 1) * CHUNK_ROWS, outer)):
                plane = row * channels + left
                for channel in range(width):
                    origin = read(origins, left + channel)
                    if inner == 1:
                        total = read(x, plane + channel) - origin
                        square = total * total
                    else:
                        total, square = _row_moments(x, (plane + channel) * inner, inner, origin)
                    write(sums, target + channel, read(sums, target + channel) + total)
                    write(squares, target + channel, read(squares, target + channel) + square)


@kernel
def _map_channels(
    part: int, parts: int, counter: np.ndarray, x: np.ndarray, y: np.ndarray, coefficients: np.ndarray
) -> None:
    """(x - centre) * gain + shift, where those are the three rows of `coefficients`."""
    outer, channels, inner = x.shape
    centres, gains, shifts = coefficients[0], coefficients[1], coefficients[2]
    while True:
        first, end = take_run(counter, outer if inner == 1 else outer * channels, parts)
        if first == end:
            return
        for task in range(first, end):
            if inner == 1:
                for channel in range(channels):
                    centred = read(x, task * channels + channel) - read(centres, channel)
                    write(y, task * channels + channel, centred * read(gains, channel) + read(shifts, channel))
            else:
                centre, gain, shift = centres[task % channels], gains[task % channels], shifts[task % channels]
                for position in range(task * inner, (task + 1) * inner):
                    write(y, position, (read(x, position) - centre) * gain + shift)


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
) -> None:
    rows, length = x.shape
    while True:
        first, end = take_run(counter, rows, parts)
        if first == end:
            return
        for row in range(first, end):
            start = row * length
            origin = np.float64(read(x, start))
            total, squares = _row_moments(x, start, length, origin)
            offset = total / length
            mean, variance = origin + offset, squares / length - offset * offset
            statistics[0, row], statistics[1, row] = mean, variance
            centre, gain = np.float32(mean), np.float32(1 / np.sqrt(variance + eps))
            remainder = np.float32(mean - centre)
            for column in range(length):
                standard = (read(x, start + column) - centre - remainder) * gain
                write(y, start + column, standard * read(scale, column) + read(bias, column))


def _or_filled(values: MaybeArray, count: int, default: float) -> np.ndarray:
    return np.full(count, default, np.float32) if values is None else values


def _store(target: MaybeArray, values: np.ndarray) -> None:
    if target is not None:
        target[:] = values.ravel()


def _inverse_deviation(variance: np.ndarray, eps: float) -> np.ndarray:
    return 1 / np.sqrt(variance.astype(np.float64) + eps)


@np.errstate(all="ignore")
def batch_norm_infer(
    x: np.ndarray,
    y: np.ndarray,
    eps: float,
    scale: MaybeArray,
    bias: MaybeArray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    gain = _inverse_deviation(variance, eps) * _or_filled(scale, len(mean), 1)
    centre = mean.astype(np.float32)
    # What rounding takes from a float64 mean goes into the shift.
    shift = _or_filled(bias, len(mean), 0) - np.where(mean == centre, 0, (mean - centre) * gain)
    run_parallel(_map_channels, x.size, new_counter(), x, y, np.array([centre, gain, shift], np.float32))


@np.errstate(all="ignore")
def batch_norm(
    x: np.ndarray,
    y: np.ndarray,
    eps: float,
    momentum: float,
    scale: MaybeArray,
    bias: MaybeArray,
    batch_mean: MaybeArray,
    batch_inv_std: MaybeArray,
    running_mean: MaybeArray,
    running_variance: MaybeArray,
    unbiased: bool,
) -> None:
    outer, channels, inner = x.shape
    count, origins = outer * inner, x[0, :, 0].astype(np.float64)
    moments = np.zeros((2, -(-outer // CHUNK_ROWS), channels))
    run_parallel(_channel_moments, x.size, new_counter(), x, origins, *moments)
    offset, mean_square = moments.sum(axis=1) / count
    mean, variance = origins + offset, mean_square - offset * offset
    batch_norm_infer(x, y, eps, scale, bias, mean, variance)
    _store(batch_mean, mean)
    _store(batch_inv_std, _inverse_deviation(variance, eps))
    if unbiased and count > 1:
        variance *= count / (count - 1)
    for running, latest in ((running_mean, mean), (running_variance, variance)):
        if running is not None:
            running[:] = momentum * running.astype(np.float64) + (1 - momentum) * latest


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
) -> None:
    """`spread` takes each row's variance, or the inverse of its standard deviation."""
    rows, length = x.shape
    statistics = np.empty((2, rows))
    scale, bias = _or_filled(scale, length, 1), _or_filled(bias, length, 0)
    run_parallel(_normalise_rows, x.size, new_counter(), x, y, eps, scale, bias, statistics)
    _store(mean, statistics[0])
    _store(spread, _inverse_deviation(statistics[1], eps) if spread_is_inverse else statistics[1])


def _standardised(x: np.ndarray, mean: np.ndarray, inverse_deviation: np.ndarray) -> np.ndarray:
    centred = x - mean[:, None]
    return np.multiply(centred, inverse_deviation[:, None], out=centred)


def _store_affine_gradients(
    dy: np.ndarray, standard: np.ndarray, shape: tuple[int, ...], dscale: MaybeArray, dbias: MaybeArray
) -> None:
    if dscale is not None:
        _store(dscale, folded("sum", dy * standard, shape))
    if dbias is not None:
        _store(dbias, folded("sum", dy, shape))


def _through_statistics(gradient: np.ndarray, standard: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`gradient` less what the mean and the variance absorb of it. The result takes the memory of `standard`."""
    count = gradient.size // np.prod(shape)
    standard *= (folded("sum", gradient * standard, shape) / count).astype(np.float32)
    standard += (folded("sum", gradient, shape) / count).astype(np.float32)
    return np.subtract(gradient, standard, out=standard)


@np.errstate(all="ignore")
def batch_norm_backward(
    x: np.ndarray,
    dy: np.ndarray,
    dx: MaybeArray,
    eps: float,
    scale: MaybeArray,
    mean: np.ndarray,
    spread: np.ndarray,
    dscale: MaybeArray,
    dbias: MaybeArray,
    frozen: bool,
) -> None:
    """`spread` is the batch's inverse standard deviation or, if the statistics are `frozen` constants, a variance."""
    per_channel = (1, len(mean), 1)
    inverse_deviation = _inverse_deviation(spread, eps).astype(np.float32) if frozen else spread
    gain = inverse_deviation * _or_filled(scale, len(mean), 1)
    standard = _standardised(x, mean, inverse_deviation)
    _store_affine_gradients(dy, standard, per_channel, dscale, dbias)
    if dx is not None:
        np.multiply(dy if frozen else _through_statistics(dy, standard, per_channel), gain[:, None], out=dx)


@np.errstate(all="ignore")
def layer_norm_backward(
    x: np.ndarray,
    dy: np.ndarray,
    dx: MaybeArray,
    eps: float,
    scale: MaybeArray,
    mean: np.ndarray,
    spread: np.ndarray,
    dscale: MaybeArray,
    dbias: MaybeArray,
    spread_is_inverse: bool,
) -> None:
    rows, length = x.shape
    inverse_deviation = spread if spread_is_inverse else _inverse_deviation(spread, eps).astype(np.float32)
    standard = _standardised(x, mean, inverse_deviation)
    _store_affine_gradients(dy, standard, (1, length), dscale, dbias)
    if dx is not None:
        gradient = dy if scale is None else dy * scale
        np.multiply(_through_statistics(gradient, standard, (rows, 1)), inverse_deviation[:, None], out=dx)
