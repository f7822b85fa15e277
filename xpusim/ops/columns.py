"""Fold, which sums columns of sliding blocks into an image, and its gradient."""

import math

from xpusim.device.tensor import Tensor, empty
from xpusim.device_api.xdnn import plugin
from xpusim.ops.attributes import FLOAT_OR_DOUBLE, Ints, Sliding, check_tensor, integers, sliding
from xpusim.ops.calling import launch
from xpusim.schema.arguments import expect


def _blocks(image: tuple[int, ...], kernel_sizes: Ints, strides: Ints, paddings: Ints, dilations: Ints) -> Sliding:
    top, left, bottom, right = (integers("paddings", paddings, 2, 4, least=0) * 2)[:4]
    ksize = integers("kernel_sizes", kernel_sizes, 2)
    return sliding(image, ksize, strides, (top, bottom, left, right), dilations, "EXPLICIT")


def fold(
    x: Tensor, *, output_sizes: Ints, kernel_sizes: Ints, strides: Ints = 1, paddings: Ints = 0, dilations: Ints = 1
) -> Tensor:
    """[n, c * kh * kw, blocks] to [n, c, *output_sizes]. Four paddings are top, left, bottom, right."""
    check_tensor("x", x, [3], FLOAT_OR_DOUBLE)
    image = integers("output_sizes", output_sizes, 2)
    window = _blocks(image, kernel_sizes, strides, paddings, dilations)
    n, rows, blocks = x.shape
    taps, grid = math.prod(window.ksize), window.output_size(image)
    expect(rows % taps == 0, f"x has {rows} rows, which is no multiple of the kernel's {taps} elements")
    expect(blocks == math.prod(grid), f"x has {blocks} blocks, but these attributes give {grid[0]}x{grid[1]}")
    out = empty((n, rows // taps, *image), x.dtype)
    if out.size:
        launch(plugin.fold, x, out, *out.shape, *window)
    return out


def fold_grad(
    out_grad: Tensor,
    *,
    output_sizes: Ints,
    kernel_sizes: Ints,
    strides: Ints = 1,
    paddings: Ints = 0,
    dilations: Ints = 1,
) -> Tensor:
    """The gradient of `fold`: each block of `out_grad` as a column."""
    check_tensor("out_grad", out_grad, [4], FLOAT_OR_DOUBLE)
    n, c, *_ = out_grad.shape
    image = integers("output_sizes", output_sizes, 2)
    expect(image == out_grad.shape[2:], f"out_grad has shape {out_grad.shape}, but output_sizes is {list(image)}")
    window = _blocks(image, kernel_sizes, strides, paddings, dilations)
    x_grad = empty((n, c * math.prod(window.ksize), math.prod(window.output_size(image))), out_grad.dtype)
    if x_grad.size:
        launch(plugin.unfold, out_grad, x_grad, *out_grad.shape, *window)
    return x_grad
