"""Pools."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import arithmetic, layers
from xpusim.frontends.lowering.arithmetic import cast
from xpusim.frontends.lowering.movement import gather, pad
from xpusim.frontends.onnx.operators.calls import binary, scale
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.frontends.onnx.operators.windows import padded_window
from xpusim.ops.attributes import Sliding


def _undilated(node: ScopedNode, x: Tensor, window: Sliding, fill: float) -> tuple[Tensor, Sliding]:
    """The device has no dilated pooling, so the windows' elements are gathered to lie side by side."""
    counts = window.output_size(x.shape[2:])
    x = pad(node.target, x, (0, 0, *window.pad[::2]), (0, 0, *window.pad[1::2]), fill)
    for axis, positions in enumerate(_window_positions(window, counts), 2):
        x = gather(node.target, x, node.constant(positions.ravel(), np.int64), axis)
    return x, Sliding(window.ksize, window.ksize, (0,) * len(window.pad), (1,) * len(counts))


def _window_positions(window: Sliding, counts: Sequence[int]) -> list[np.ndarray]:
    """For each axis, a row for each window: where its elements lie in the padded input."""
    axes = zip(counts, window.stride, window.ksize, window.dilation)
    return [np.add.outer(np.arange(count) * step, np.arange(taps) * gap) for count, step, taps, gap in axes]


def _max_pool(node: ScopedNode) -> Tensor | tuple[Tensor, Tensor]:
    """A window that lies wholly in padding gives the lowest number, and the position -1 on every axis."""
    target, x, window = node.target, node[0], padded_window(node, node.get("kernel_shape"))
    image = x.shape[2:]
    if node.get("ceil_mode"):
        window = layers.with_ceiling(window, image)
    counts, is_dilated = window.output_size(image), max(window.dilation) > 1
    taps = [each - before for each, before in zip(_window_positions(window, counts), window.pad[::2])]
    taps = [np.where((each >= 0) & (each < size), each, -1) for each, size in zip(taps, image)]
    has_empty_window = any((each < 0).all(axis=1).any() for each in taps)
    source = cast(target, x, np.float32) if x.dtype.kind in "iu" else x
    if is_dilated:
        source, window = _undilated(
            node, source, window, float(np.finfo(np.float32).min) if source.dtype == np.float32 else -np.inf
        )
    indices = target.empty((*x.shape[:2], *counts), np.int64) if node.wants(1) else None
    out = cast(target, layers.max_pool(target, source, window, indices), x.dtype)
    if has_empty_window:
        out = out.view(out.shape)  # Without its max, which bounds nothing useful.
    if not indices:
        return out
    if is_dilated or has_empty_window or node.get("storage_order"):
        table = _positions(node, [each.ravel() for each in taps] if is_dilated else list(map(np.arange, image)))
        indices = gather(target, node.constant(table, np.int64), scale(node, indices, 1, 1), 0)
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * (x.ndim - 2))
    return out, binary(node, "add", indices, node.constant(planes * math.prod(image), np.int64))


def _positions(node: ScopedNode, coordinates: Sequence[np.ndarray]) -> np.ndarray:
    """ONNX's index for no element, and then for each of the plane that was pooled. A coordinate of -1 is padding."""
    image, grid = node.shape(0)[2:], np.meshgrid(*coordinates, indexing="ij")
    steps = [math.prod(image[:axis] if node.get("storage_order") else image[axis + 1 :]) for axis in range(len(image))]
    return np.append(-sum(steps), np.where(np.min(grid, axis=0) < 0, -sum(steps), np.tensordot(steps, grid, 1)))


def _average_pool(node: ScopedNode) -> Tensor:
    x, window = node[0], padded_window(node, node.get("kernel_shape"))
    count_padding = bool(node.get("count_include_pad"))
    if max(window.dilation) == 1:
        return layers.average_pool(node.target, x, window, count_padding, node.get("ceil_mode"))
    enlarged = layers.with_ceiling(window, x.shape[2:]) if node.get("ceil_mode") else window
    out = layers.average_pool(node.target, *_undilated(node, x, enlarged, 0), count_padding=True)
    shares = []  # Along each axis, the part of each window that counts.
    for axis, positions in enumerate(_window_positions(enlarged, out.shape[2:])):
        size, before, after = x.shape[2 + axis], *window.pad[2 * axis : 2 * axis + 2]
        start, end = (0, before + size + after) if count_padding else (before, before + size)
        shares.append(((start <= positions) & (positions < end)).mean(axis=1))
    return binary(node, "div", out, node.constant(functools.reduce(np.multiply.outer, shares), x.dtype))


def _global_pool(node: ScopedNode, name: str) -> Tensor:
    out = arithmetic.reduce(node.target, name, node[0], range(2, node[0].ndim), keep=True)
    return node.target.bounded_by(out, node[0])


LOWERINGS: Lowerings = {
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda node: _global_pool(node, "mean"),
    "GlobalMaxPool": lambda node: _global_pool(node, "max"),
}
