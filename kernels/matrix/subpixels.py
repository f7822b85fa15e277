"""A strided transposed convolution as an ordinary one, whose filters are each channel's phases.

Done phase by phase, a few channels would leave most of the tile's lanes empty, as in the gradient of a network's first
layer. The phases get equally many taps by gaining zeros, so this serves only for integers, to which zeros add nothing.
"""

import itertools
import math
import operator

import numpy as np

from xpusim.kernels.base.window import Window
from xpusim.kernels.matrix.tile import TILE_WORDS


def saves_work(weight: tuple[int, ...], x: tuple[int, ...], window: Window) -> bool:
    """Whether the tile then takes at most half as many steps."""
    if set(window.dilation) != {1} or min(window.pad_before) < 0 or any(map(operator.gt, window.stride, weight[2:])):
        return False
    channels, phases = weight[1], math.prod(window.stride)
    apart = -(-channels // TILE_WORDS) * math.prod(weight[2:]) * math.prod(x[2:]) // phases
    together = -(-channels * phases // TILE_WORDS) * math.prod(_taps(weight, window)) * math.prod(positions(x, window))
    return 2 * together <= apart


def positions(x: tuple[int, ...], window: Window) -> tuple[int, ...]:
    """Those of each phase. They begin in the padding."""
    return tuple(-(-(size + pad) // stride) for size, pad, stride in zip(x[2:], window.pad_before, window.stride))


def phase_filters(weight: np.ndarray, window: Window) -> tuple[np.ndarray, Window]:
    """[c * phases, f, *taps] from [f, c, *taps], and their window. Its padding at the end follows from the output."""
    taps, rank = _taps(weight.shape, window), weight.ndim - 2
    padded = np.zeros((*weight.shape[:2], *np.multiply(taps, window.stride)), weight.dtype)
    padded[tuple(map(slice, weight.shape))] = weight
    split = padded.reshape(*weight.shape[:2], *itertools.chain(*zip(taps, window.stride)))
    tap_axes, phase_axes = range(2, split.ndim, 2), range(3, split.ndim, 2)
    filters = np.flip(split, tuple(tap_axes)).transpose(1, *phase_axes, 0, *tap_axes)
    reach, ones = tuple(count - 1 for count in taps), (1,) * rank
    return np.ascontiguousarray(filters).reshape(-1, len(weight), *taps), Window(taps, ones, reach, reach, ones)


def interleave(phases: np.ndarray, x: np.ndarray, window: Window) -> None:
    """From [n, c * phases, *positions]."""
    phases = phases.reshape(*x.shape[:2], *window.stride, *phases.shape[2:])
    for firsts in np.ndindex(window.stride):
        target = x[tuple(slice(first, None, step) for first, step in zip((0, 0, *firsts), (1, 1, *window.stride)))]
        starts, phase = np.divmod(np.add(firsts, window.pad_before), window.stride)
        target[...] = phases[:, :, *phase, *map(slice, starts, starts + target.shape[2:])]


def _taps(weight: tuple[int, ...], window: Window) -> tuple[int, ...]:
    return tuple(-(-size // stride) for size, stride in zip(weight[2:], window.stride))
