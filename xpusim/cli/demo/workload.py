"""The demo's layers. Each stage yields its results beside the same computed in plain NumPy."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from xpusim import ops
from xpusim.device.tensor import Tensor, to_device

BATCH = 8
Results = Iterator[tuple[Tensor, np.ndarray]]

_random = np.random.default_rng(0)


def _normal(*shape: int) -> np.ndarray:
    return _random.standard_normal(shape, np.float32)


def _padded(image: np.ndarray, pad: int, fill: float = 0.0) -> np.ndarray:
    return np.pad(image, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)


def _taps(padded: np.ndarray, size: int, stride: int) -> Iterator[tuple[tuple[Any, ...], np.ndarray]]:
    """For each position in a square window, its index in a filter and a view of what lies under it in every window."""
    reach = padded.shape[-1] - size + 1
    for row, column in np.ndindex(size, size):
        yield (..., row, column), padded[..., row : row + reach : stride, column : column + reach : stride]


def stem_pool() -> Results:
    x, out_grad = _normal(BATCH, 64, 112, 112), _normal(BATCH, 64, 56, 56)
    attributes: dict[str, Any] = {"pooling_type": "max", "ksize": 3, "strides": 2, "paddings": 1}
    on_device = to_device(x)
    out = ops.pool2d(on_device, **attributes)
    x_grad = ops.pool2d_grad(on_device, out, to_device(out_grad), **attributes)

    padded = _padded(x, 1, -np.inf)
    largest = np.maximum.reduce([under for _, under in _taps(padded, 3, 2)])
    padded_grad, unclaimed = np.zeros_like(padded), np.ones(largest.shape, bool)
    for (_, under), (_, under_grad) in zip(_taps(padded, 3, 2), _taps(padded_grad, 3, 2)):
        wins = unclaimed & (under == largest)
        under_grad += out_grad * wins
        unclaimed &= ~wins
    yield out, largest
    yield x_grad, padded_grad[..., 1:-1, 1:-1]


def depthwise_layers() -> Results:
    for channels, size, stride in ((32, 112, 1), (144, 56, 1), (144, 56, 2), (384, 14, 1), (960, 7, 1)):
        x, weight = _normal(BATCH, channels, size, size), _normal(channels, 1, 3, 3)
        out = ops.depthwise_conv2d(to_device(x), to_device(weight), strides=stride, paddings=1)
        yield out, np.sum([weight[tap][..., None] * under for tap, under in _taps(_padded(x, 1), 3, stride)], axis=0)


def generator_layers() -> Results:
    for channels, filters, size in ((512, 256, 4), (256, 128, 8), (128, 64, 16), (64, 3, 32)):
        x, weight, bias = _normal(BATCH, channels, size, size), _normal(channels, filters, 4, 4), _normal(filters)
        out_grad = _normal(BATCH, filters, 2 * size, 2 * size)
        inputs = to_device(x), to_device(weight)
        out = ops.conv2d_transpose(*inputs, to_device(bias), strides=2, paddings=1, fuse_relu=True)
        x_grad, weight_grad = ops.conv2d_transpose_grad(*inputs, to_device(out_grad), strides=2, paddings=1)
        assert x_grad is not None and weight_grad is not None

        padded_grad = _padded(out_grad, 1)
        padded_out, want_x_grad, want_weight_grad = np.zeros_like(padded_grad), np.zeros_like(x), np.zeros_like(weight)
        for (tap, under), (_, under_grad) in zip(_taps(padded_out, 4, 2), _taps(padded_grad, 4, 2)):
            under += np.einsum("nchw,cf->nfhw", x, weight[tap], optimize=True)
            want_x_grad += np.einsum("nfhw,cf->nchw", under_grad, weight[tap], optimize=True)
            want_weight_grad[tap] = np.einsum("nchw,nfhw->cf", x, under_grad, optimize=True)
        yield out, np.maximum(padded_out[..., 1:-1, 1:-1] + bias[:, None, None], 0)
        yield x_grad, want_x_grad
        yield weight_grad, want_weight_grad


def patch_fold() -> Results:
    columns, out_grad = _normal(BATCH, 16, 3, 3, 56, 56), _normal(BATCH, 16, 56, 56)
    attributes: dict[str, Any] = {"output_sizes": 56, "kernel_sizes": 3, "paddings": 1}
    out = ops.fold(to_device(columns.reshape(BATCH, 16 * 9, -1)), **attributes)
    columns_grad = ops.fold_grad(to_device(out_grad), **attributes)

    padded = _padded(np.zeros_like(out_grad), 1)
    for (_, row, column), under in _taps(padded, 3, 1):
        under += columns[:, :, row, column]
    yield out, padded[..., 1:-1, 1:-1]
    blocks = np.stack([under for _, under in _taps(_padded(out_grad, 1), 3, 1)], axis=2)
    yield columns_grad, blocks.reshape(columns_grad.shape)


# Each limit is a share of the largest value. The generator multiplies in int16, as the device does by default.
STAGES: tuple[tuple[str, Callable[[], Results], float], ...] = (
    ("ResNet stem pool, forward and backward", stem_pool, 1e-5),
    ("MobileNetV2 depthwise layers", depthwise_layers, 1e-5),
    ("DCGAN generator, forward and backward", generator_layers, 2e-3),
    ("Patch fold, forward and backward", patch_fold, 1e-5),
)
