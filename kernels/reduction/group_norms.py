"""Group norm over [n, channels, h, w] arrays. A group's channels lie together, so each group is one task."""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.tasks import claimed_runs, new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.elementwise.transcendental import swish
from xpusim.kernels.reduction.moments import (
    MaybeArray,
    inverse_deviation,
    or_filled,
    row_moments,
    row_statistics,
    store_wanted,
)

# fmt: off


@kernel
def _normalise_groups(
    part: int, parts: int, counter: np.ndarray, x: np.ndarray, y: np.ndarray, eps: float,
    scale: np.ndarray, bias: np.ndarray, means: np.ndarray, variances: np.ndarray, then_silu: bool,
) -> None:
    groups, members, area = x.shape
    for first, end in claimed_runs(counter, groups, parts):
        for group in range(first, end):
            mean, variance = row_statistics(x, group * members * area, members * area, True)
            means[group], variances[group] = mean, variance
            centre, inverse = np.float32(mean), 1 / np.sqrt(variance + eps)
            for plane in range(group * members, (group + 1) * members):
                exact_gain = inverse * scale[plane % len(scale)]
                # What rounding takes from the mean goes into the shift.
                gain, shift = np.float32(exact_gain), np.float32(bias[plane % len(bias)] - (mean - centre) * exact_gain)
                for position in range(plane * area, (plane + 1) * area):
                    value = (read_input(x, position) - centre) * gain + shift
                    write_output(y, position, swish(value) if then_silu else value)


@kernel
def _group_gradients(
    part: int, parts: int, counter: np.ndarray, x: np.ndarray, dy: np.ndarray, dx: MaybeArray,
    scale: np.ndarray, means: np.ndarray, inverses: np.ndarray, dscale: np.ndarray, dbias: np.ndarray,
) -> None:
    """`dscale` and `dbias` take each plane's share."""
    groups, members, area = x.shape
    for first, end in claimed_runs(counter, groups, parts):
        for group in range(first, end):
            mean, inverse, planes = means[group], inverses[group], range(group * members, (group + 1) * members)
            level = tilt = 0.0
            for plane in planes:
                total, products = row_moments(x, dy, plane * area, area, np.float64(mean))
                dscale[plane], dbias[plane] = products * inverse, total
                level += dbias[plane] * scale[plane % len(scale)]
                tilt += dscale[plane] * scale[plane % len(scale)]
            if dx is not None:
                # The mean and the variance absorb the part of the gradient that is a straight line in x.
                share = inverse / (members * area)
                shift, slope = np.float32(level * share), np.float32(tilt * inverse * share)
                for plane in planes:
                    gain = np.float32(inverse * scale[plane % len(scale)])
                    for position in range(plane * area, (plane + 1) * area):
                        line = (read_input(x, position) - mean) * slope + shift
                        write_output(dx, position, read_input(dy, position) * gain - line)


def _by_group(image: np.ndarray, groups: int) -> np.ndarray:
    return image.reshape(len(image) * groups, image.shape[1] // groups, -1)


@np.errstate(all="ignore")
def group_norm(
    x: np.ndarray, y: np.ndarray, groups: int, eps: float, scale: MaybeArray, bias: MaybeArray,
    mean: MaybeArray, spread: MaybeArray, spread_is_inverse: bool, then_silu: bool,
) -> None:
    """`spread` takes each group's variance, or the inverse of its standard deviation."""
    means, variances = np.empty((2, len(x) * groups))
    scale, bias = or_filled(scale, x.shape[1], 1), or_filled(bias, x.shape[1], 0)
    x, y = _by_group(x, groups), _by_group(y, groups)
    run_parallel(_normalise_groups, x.size, new_counter(), x, y, eps, scale, bias, means, variances, then_silu)
    store_wanted(mean, means)
    store_wanted(spread, inverse_deviation(variances, eps) if spread_is_inverse else variances)


@np.errstate(all="ignore")
def group_norm_backward(
    x: np.ndarray, dy: np.ndarray, dx: MaybeArray, groups: int, eps: float, scale: MaybeArray,
    mean: np.ndarray, spread: np.ndarray, dscale: MaybeArray, dbias: MaybeArray, spread_is_inverse: bool,
) -> None:
    channels = x.shape[1]
    inverses = spread.astype(np.float64) if spread_is_inverse else inverse_deviation(spread, eps)
    shares = np.empty((2, len(x) * channels))
    images = [None if each is None else _by_group(each, groups) for each in (x, dy, dx)]
    scale = or_filled(scale, channels, 1)
    run_parallel(_group_gradients, x.size, new_counter(), *images, scale, mean, inverses, *shares)
    for target, planes in zip((dscale, dbias), shares):
        store_wanted(target, planes.reshape(-1, channels).sum(axis=0))
