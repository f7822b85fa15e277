"""Which pixels along one axis make up each pixel of a resized image."""

import functools
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

Method = Literal["nearest", "linear", "cubic"]

_CUBIC_SHARPNESS = -0.75
_remembered = functools.lru_cache(maxsize=64)


class Alignment(IntEnum):
    CORNERS = 0
    HALF_PIXEL = 1
    ASYMMETRIC = 2


class Taps(NamedTuple):
    """Both are [taps, outputs]. An output that has fewer taps than the others ends in sources of -1."""

    sources: np.ndarray
    weights: np.ndarray


@_remembered
def resizing_taps(method: Method, alignment: Alignment, size: int, resized: int) -> Taps:
    places = _places(alignment, size, resized)
    if method == "nearest":
        sources = np.floor(places + np.float32(0.5 * (alignment == Alignment.CORNERS)))[None].astype(np.int64)
        weights = np.ones(sources.shape)
    else:
        places = np.maximum(places, 0) if method == "linear" else places
        below = np.floor(places).astype(np.int64)
        sources = below + np.array([0, 1] if method == "linear" else [-1, 0, 1, 2])[:, None]
        distances = np.abs(sources - places.astype(np.float64))
        weights = 1 - distances if method == "linear" else _cubic(distances)
    return Taps(sources.clip(0, size - 1), weights.astype(np.float32))


@_remembered
def gradient_taps(method: Method, alignment: Alignment, size: int, resized: int) -> Taps:
    """The transpose of `resizing_taps`."""
    forward = resizing_taps(method, alignment, size, resized)
    order = np.argsort(forward.sources.T, axis=None, kind="stable")
    pixels = forward.sources.T.ravel()[order]
    ranks = np.arange(len(pixels)) - np.searchsorted(pixels, pixels)
    shape = ranks.max() + 1, size
    taps = Taps(np.full(shape, -1, np.int64), np.zeros(shape, np.float32))
    taps.sources[ranks, pixels] = order // len(forward.sources)
    taps.weights[ranks, pixels] = forward.weights.T.ravel()[order]
    return taps


def _places(alignment: Alignment, size: int, resized: int) -> np.ndarray:
    """In float32, as Paddle and PyTorch have them: its rounding decides which pixel is the nearest."""
    outputs, half = np.arange(resized, dtype=np.float32), np.float32(0.5)
    if alignment == Alignment.CORNERS:
        return outputs * (np.float32(size - 1) / np.float32(max(resized - 1, 1)))
    ratio = np.float32(size) / np.float32(resized)
    return (outputs + half) * ratio - half if alignment == Alignment.HALF_PIXEL else outputs * ratio


def _cubic(distances: np.ndarray) -> np.ndarray:
    """Keys' convolution kernel."""
    near = (distances - 1) * ((_CUBIC_SHARPNESS + 2) * distances**2 - distances - 1)
    far = _CUBIC_SHARPNESS * (distances - 1) * (distances - 2) ** 2
    return np.where(distances <= 1, near, far)
