"""Batch norm over [outer, channels, inner] arrays, where channels last means an `inner` of 1."""

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.elementwise.broadcast import binary
from xpusim.kernels.reduction.folds import CHUNK_ROWS, TILE_COLUMNS
from xpusim.kernels.reduction.moments import MaybeArray, inverse_deviation, or_filled, row_moments, store_wanted


@kernel
def _add_moments(
    part: int,
    parts: int,
    counter: np.ndarray,
    x: np.ndarray,
    weights: MaybeArray,
    origins: np.ndarray,
    sums: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add to `sums` and `products`, which have a row for each chunk of the outer axis."""
    outer, channels, inner = x.shape
    tile = max(TILE_COLUMNS // inner, 1)
    tiles = -(-channels // tile)
    for first, end in claimed_runs(counter, len(sums) * tiles, parts):
        for task in range(first, end):
            chunk, left = task // tiles, task % tiles * tile
            width, target = min(tile, channels - left), chunk * channels + left
            for row in range(chunk * CHUNK_ROWS, min((chunk + 1) * CHUNK_ROWS, outer)):
                plane = row * channels + left
                for channel in range(width):
                    origin = read(origins, left + channel)
                    if inner == 1:
                        distance = read_input(x, plane + channel) - origin
                        total = distance if weights is None else np.float64(read_input(weights, plane + channel))
                        product = total * distance
                    else:
                        total, product = row_moments(x, weights, (plane + channel) * inner, inner, origin)
                    write_output(sums, target + channel, read(sums, target + channel) + total)
                    write_output(products, target + channel, read(products, target + channel) + product)


def _channel_moments(x: np.ndarray, weights: MaybeArray, origins: np.ndarray) -> np.ndarray:
    """Each channel's two `row_moments`, as two rows."""
    outer, channels, _ = x.shape
    moments = np.zeros((2, -(-outer // CHUNK_ROWS), channels))
    run_parallel(_add_moments, x.size, new_counter(), x, weights, origins.astype(np.float64), *moments)
    return moments.sum(axis=1)


@inline
def _map_element(x: np.ndarray, dy: MaybeArray, y: np.ndarray, position: int, terms: np.ndarray, channel: int) -> None:
    channels = terms.shape[1]
    centred = read_input(x, position) - read_input(terms, channel)
    value = centred * read_input(terms, channels + channel) + read_input(terms, 2 * channels + channel)
    if dy is not None:
        value = (read_input(dy, position) - value) * read_input(terms, 3 * channels + channel)
    write_output(y, position, value)


@kernel
def _map_channels(
    part: int, parts: int, counter: np.ndarray, x: np.ndarray, dy: MaybeArray, y: np.ndarray, terms: np.ndarray
) -> None:
    """(x - centre) * slope + shift or, for a gradient, (dy - that) * gain. Those are the rows of `terms`."""
    outer, channels, inner = x.shape
    for first, end in claimed_runs(counter, outer if inner == 1 else outer * channels, parts):
        for task in range(first, end):
            if inner == 1:
                for channel in range(channels):
                    _map_element(x, dy, y, task * channels + channel, terms, channel)
            else:
                channel = task % channels
                for position in range(task * inner, (task + 1) * inner):
                    _map_element(x, dy, y, position, terms, channel)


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
    """x * gain + shift, with every step in float32."""
    gain = or_filled(scale, len(mean), 1) / np.sqrt(variance + np.float32(eps))
    shift = or_filled(bias, len(mean), 0) - mean * gain
    run_parallel(_map_channels, x.size, new_counter(), x, None, y, np.array([np.zeros_like(gain), gain, shift]))


def _normalise(
    x: np.ndarray,
    y: np.ndarray,
    eps: float,
    scale: MaybeArray,
    bias: MaybeArray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Unlike `batch_norm_infer`, this subtracts the mean before it scales, so a large mean costs no accuracy."""
    gain = inverse_deviation(variance, eps) * or_filled(scale, len(mean), 1)
    centre = mean.astype(np.float32)
    # What rounding takes from a float64 mean goes into the shift.
    shift = or_filled(bias, len(mean), 0) - np.where(mean == centre, 0, (mean - centre) * gain)
    run_parallel(_map_channels, x.size, new_counter(), x, None, y, np.array([centre, gain, shift], np.float32))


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
    count, origins = x.size // x.shape[1], x[0, :, 0]
    offset, mean_square = _channel_moments(x, None, origins) / count
    mean, variance = origins + offset, mean_square - offset * offset
    _normalise(x, y, eps, scale, bias, mean, variance)
    store_wanted(batch_mean, mean)
    store_wanted(batch_inv_std, inverse_deviation(variance, eps))
    if unbiased and count > 1:
        variance *= count / (count - 1)
    for running, latest in ((running_mean, mean), (running_variance, variance)):
        if running is not None:
            running[:] = momentum * running.astype(np.float64) + (1 - momentum) * latest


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
    inverse = inverse_deviation(spread, eps) if frozen else spread.astype(np.float64)
    gain = (inverse * or_filled(scale, len(mean), 1)).astype(np.float32)
    sums, products = _channel_moments(x, dy, mean)
    if dx is not None and frozen:
        binary("mul", dy, gain.reshape(1, -1, 1), dx)
    elif dx is not None:
        # The mean and the variance absorb the part of dy that is a straight line in x.
        count = x.size // len(mean)
        terms = np.array([mean, products * inverse * inverse / count, sums / count, gain], np.float32)
        run_parallel(_map_channels, x.size, new_counter(), x, dy, dx, terms)
    store_wanted(dscale, products * inverse)
    store_wanted(dbias, sums)
