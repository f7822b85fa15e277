"""Reads every channel of an image at the same arbitrary points. Pixels outside the image are zero."""

import numpy as np

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.base.window import Window

_ZEROS, _REFLECTION = 0, 2
_BLOCK = 16384
"""Points whose corners are found at once: enough to use much of each plane that is brought into the cache."""
_ONE, _HALF = np.float32(1), np.float32(0.5)


def grid_sample(
    x: np.ndarray, grid: np.ndarray, y: np.ndarray, is_nearest: bool, align_corners: bool, padding: int
) -> None:
    """`grid` is [n, yh, yw, 2]: a column and a row, with the image's edges at -1 and 1."""
    places = np.empty((2, len(grid), y[0, 0].size), np.float32)
    run_parallel(_to_pixels, 8 * grid.size, grid, places, *x.shape[2:], is_nearest, align_corners, padding)
    run_parallel(_sample, 8 * y.size, x, places[1], places[0], y.reshape(*y.shape[:2], -1), is_nearest)


@np.errstate(all="ignore")
def deformed_columns(x: np.ndarray, offset: np.ndarray, mask: np.ndarray, columns: np.ndarray, window: Window) -> None:
    """`offset` is [n, groups, kh, kw, 2, yh, yw], `mask` lacks the 2, and `columns` is [n, c, kh, kw, yh, yw]."""
    images = len(x) * offset.shape[1]
    rows, across = (
        np.add.outer(np.arange(taps) * dilation - pad, np.arange(count) * stride).astype(np.float32)
        for taps, stride, pad, _, dilation, count in zip(*window, columns.shape[-2:])
    )
    rows = (offset[:, :, :, :, 0] + rows[:, None, :, None]).reshape(images, -1)
    across = (offset[:, :, :, :, 1] + across[None, :, None, :]).reshape(images, -1)
    samples = columns.reshape(images, -1, rows.shape[1])
    run_parallel(_sample, 8 * columns.size, x.reshape(images, -1, *x.shape[2:]), rows, across, samples, False)
    samples *= mask.reshape(images, 1, -1)


@kernel
def _to_pixels(
    part: int,
    parts: int,
    grid: np.ndarray,
    places: np.ndarray,
    height: int,
    width: int,
    is_nearest: bool,
    align_corners: bool,
    padding: int,
) -> None:
    count = grid.size // 2
    for axis in range(2):
        last = np.float32((height if axis else width) - 1)
        edge, span = (np.float32(0), last) if align_corners else (-_HALF, last + _ONE)
        for point in range(count * part // parts, count * (part + 1) // parts):
            place = (read(grid, 2 * point + axis) + _ONE) * (span * _HALF)
            if padding == _REFLECTION:
                place = abs(place) % (span + span)
                place = min(place, span + span - place)
            place += edge
            if padding != _ZEROS:
                place = min(place, last) if place > 0 else np.float32(0)
            write(places, axis * count + point, np.rint(place) if is_nearest else place)


@inline
def _pixel(x: np.ndarray, plane: int, row: int, column: int) -> np.float32:
    height, width = x.shape[2:]
    return read(x, plane + row * width + column) if 0 <= row < height and 0 <= column < width else np.float32(0)


@inline
def _blend(corners: tuple[np.float32, ...], down: np.float32, right: np.float32) -> np.float32:
    upper = corners[0] * (_ONE - right) + corners[1] * right
    lower = corners[2] * (_ONE - right) + corners[3] * right
    return upper * (_ONE - down) + lower * down


@kernel
def _sample(
    part: int, parts: int, x: np.ndarray, rows: np.ndarray, columns: np.ndarray, y: np.ndarray, is_nearest: bool
) -> None:
    """`rows` and `columns` are [images, points], in pixels, and `y` is [images, channels, points]."""
    (images, channels, height, width), points = x.shape, rows.shape[1]
    blocks = (points + _BLOCK - 1) // _BLOCK
    tops, lefts, inner = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.int64)
    downs, rights = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    begin, end = images * blocks * channels * part // parts, images * blocks * channels * (part + 1) // parts
    for block in range(begin // channels, (end + channels - 1) // channels):
        image, first = block // blocks, block % blocks * _BLOCK
        count = min(_BLOCK, points - first)
        for point in range(count):
            row, column = rows[image, first + point], columns[image, first + point]
            if not (-1 < row < height and -1 < column < width):
                row = column = np.float32(-2)
            top, left = int(np.floor(row)), int(np.floor(column))
            tops[point], lefts[point], downs[point], rights[point] = top, left, row - top, column - left
            inner[point] = top * width + left if 0 <= top < height - 1 and 0 <= left < width - 1 else -1
        for task in range(max(begin, block * channels), min(end, (block + 1) * channels)):
            channel = image * channels + task % channels
            plane, start = channel * height * width, channel * points + first
            if is_nearest:
                for point in range(count):
                    write(y, start + point, _pixel(x, plane, read(tops, point), read(lefts, point)))
                continue
            for point in range(count):
                if read(inner, point) >= 0:
                    at = plane + read(inner, point)
                    corners = read(x, at), read(x, at + 1), read(x, at + width), read(x, at + width + 1)
                else:
                    top, left = read(tops, point), read(lefts, point)
                    upper = _pixel(x, plane, top, left), _pixel(x, plane, top, left + 1)
                    lower = _pixel(x, plane, top + 1, left), _pixel(x, plane, top + 1, left + 1)
                    corners = upper + lower
                write(y, start + point, _blend(corners, read(downs, point), read(rights, point)))
