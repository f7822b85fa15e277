"""Products, pools and norms, channels first. A window is in xdnn's terms, and one of a single axis is run as 2-D."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.device_api.enums import Activation_t
from xpusim.device_api.xdnn.geometry import paired_window, smallest_image
from xpusim.frontends.lowering.arithmetic import binary, cast
from xpusim.frontends.lowering.movement import expand, full, pad, reshape, take_ranges
from xpusim.frontends.lowering.target import Target, broadcast_shapes
from xpusim.ops.attributes import Sliding
from xpusim.schema.arguments import expect


def linear(
    target: Target,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    transposed: tuple[bool, bool] = (False, False),
    alpha: float = 1.0,
    branch: Tensor | None = None,
    activation: Any = Activation_t.LINEAR,
) -> Tensor:
    """activation(alpha * x w + bias + branch) of two matrices."""
    (m, k), (depth, n) = (each.shape[::-1] if flip else each.shape for each, flip in zip((x, w), transposed))
    expect(k == depth, f"matrices of {m}x{k} and {depth}x{n} have no product")
    if not k:
        x, w, k, transposed = full(target, (m, 1), 0, x.dtype), full(target, (1, n), 0, w.dtype), 1, (False, False)
    out = target.empty((m, n), x.dtype)
    if out.size:
        maxima = target.max_of(x), target.max_of(w), target.new_max(out)
        if branch:
            target.launch("copy", branch, out, out.size)
        fusion = x.shape[1], w.shape[1], n, alpha, 1.0 if branch else 0.0, _per_channel(target, bias, n), activation
        target.launch("fc_fusion", x, w, out, m, n, k, *transposed, *maxima, *fusion, types=target.product_types(x, w))
    return out


def matmul(target: Target, x: Tensor, w: Tensor, transposed: tuple[bool, bool] = (False, False)) -> Tensor:
    """As `np.matmul` on operands of two or more dimensions. A transposed one has its last two axes swapped."""
    (m, k), (depth, n) = (each.shape[-2:][:: -1 if flip else 1] for each, flip in zip((x, w), transposed))
    expect(k == depth, f"tensors of shapes {x.shape} and {w.shape} have no product")
    batch = broadcast_shapes(x.shape[:-2], w.shape[:-2])
    if not k or not math.prod(batch) * m * n:
        return full(target, (*batch, m, n), 0, x.dtype)
    if w.size == k * n and not transposed[0]:
        rows, matrix = reshape(target, x, (x.size // k, k)), reshape(target, w, w.shape[-2:])
        return reshape(target, linear(target, rows, matrix, transposed=transposed), (*batch, m, n))
    x_step, w_step = (0 if each.size == size else size for each, size in ((x, m * k), (w, k * n)))
    x, w = (
        expand(target, each, (*batch, *each.shape[-2:])) if step else each for each, step in ((x, x_step), (w, w_step))
    )
    out = target.empty((*batch, m, n), x.dtype)
    arguments = math.prod(batch), *transposed, m, n, k, 1.0, x, x_step, w, w_step, 0.0, out, m * n
    target.launch("fc_batched", *arguments, target.max_of(x), target.max_of(w), types=target.product_types(x, w))
    return out


def as_planar(window: Sliding) -> Sliding:
    if len(window.ksize) > 1:
        return window
    return Sliding((1, *window.ksize), (1, *window.stride), (0, 0, *window.pad), (1, *window.dilation))


def planar(shape: Sequence[int]) -> tuple[int, ...]:
    expect(3 <= len(shape) <= 5, f"a window slides over 1 to 3 axes, but the tensor has shape {tuple(shape)}")
    return (*shape[:2], 1, shape[2]) if len(shape) == 3 else tuple(shape)


def convolution(
    target: Target,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    window: Sliding,
    groups: int,
    *,
    branch: Tensor | None = None,
    activation: Any = Activation_t.LINEAR,
) -> Tensor:
    """activation(convolution + bias + branch)"""
    sizes = planar(x.shape)
    expect(
        w.ndim == x.ndim and x.shape[1] == w.shape[1] * groups,
        f"a filter of {w.shape} in {groups} groups does not fit {x.shape}",
    )
    out = target.empty((x.shape[0], w.shape[0], *window.output_size(x.shape[2:])), x.dtype)
    if out.size:
        maxima = target.max_of(x), target.max_of(w), target.new_max(out)
        layer = x, w, out, *sizes, w.shape[0], *as_planar(window), groups, *maxima, True
        fusion = _per_channel(target, bias, w.shape[0]), branch, activation
        target.launch(f"conv{len(sizes) - 2}d_fusion", *layer, *fusion, types=target.product_types(x, w))
    return out


def transposed_convolution(
    target: Target, x: Tensor, w: Tensor, bias: Tensor | None, window: Sliding, groups: int, extra: Sequence[int]
) -> Tensor:
    """`extra` enlarges each axis of the output at its end."""
    sizes, filters = planar(x.shape), w.shape[1] * groups
    expect(w.ndim == x.ndim and x.shape[1] == w.shape[0], f"a transposed filter of {w.shape} does not fit {x.shape}")
    window, beyond = cropping_less(window, extra)
    spatial = smallest_image(paired_window(*window), x.shape[2:])
    out = target.empty((x.shape[0], filters, *spatial), x.dtype)
    fused = len(sizes) == 4 and not any(beyond)
    if out.size:
        layer = x, w, out, *sizes, filters, *as_planar(window), groups, target.max_of(x), target.max_of(w)
        types = target.product_types(x, w)
        if len(sizes) == 5:
            target.launch("conv3d_transpose", *layer, None, False, types=types)
        else:
            fusion = target.new_max(out) if fused else None, _per_channel(target, bias if fused else None, filters)
            target.launch("conv2d_transpose_fusion", *layer, *fusion, Activation_t.LINEAR, True, types=types)
    if any(beyond):
        out = pad(target, out, [0] * x.ndim, [0, 0, *beyond])
    if bias is not None and not fused:
        binary(target, "add", out, cast(target, bias, out.dtype).view((filters, *[1] * len(spatial))), out=out)
    return out


def cropping_less(window: Sliding, extra: Sequence[int]) -> tuple[Sliding, list[int]]:
    """A transposed convolution's window that gives up padding for `extra` rows, and the rows still missing."""
    after = [max(side - more, 0) for side, more in zip(window.pad[1::2], extra)]
    beyond = [max(more - side, 0) for side, more in zip(window.pad[1::2], extra)]
    return window._replace(pad=tuple(side for pair in zip(window.pad[::2], after) for side in pair)), beyond


def with_ceiling(window: Sliding, image: Sequence[int]) -> Sliding:
    """The padding under which the floor size is the frameworks' ceiling one: no window starts past the input."""
    sides: list[int] = []
    for axis, (size, count, overhang) in enumerate(zip(image, window.output_size(image, True), window.overhangs())):
        step, before, after = window.stride[axis], *window.pad[2 * axis : 2 * axis + 2]
        count -= (count - 1) * step >= size + before
        sides += before, max(after + (count - 1) * step + overhang - size, 0)
    return window._replace(pad=tuple(sides))


def max_pool(target: Target, x: Tensor, window: Sliding, indices: Tensor | None = None) -> Tensor:
    return _pool(target, "max", x, window, (indices,), ())


def average_pool(target: Target, x: Tensor, window: Sliding, count_padding: bool, ceil_mode: bool = False) -> Tensor:
    enlarged = with_ceiling(window, x.shape[2:]) if ceil_mode else window
    if count_padding and any(more > given for more, given in zip(enlarged.pad, window.pad)):
        # The given padding counts, and what rounding up adds does not.
        x = pad(target, x, (0, 0, *window.pad[::2]), (0, 0, *window.pad[1::2]))
        count = enlarged.output_size([size - sum(window.pad[2 * i : 2 * i + 2]) for i, size in enumerate(x.shape[2:])])
        added = tuple(max(more - given, 0) for more, given in zip(enlarged.pad, window.pad))
        out = _pool(target, "avg", x, enlarged._replace(pad=added), (), (False,))
        return take_ranges(target, out, [*map(range, (*out.shape[:2], *count))])
    return _pool(target, "avg", x, enlarged, (), (count_padding,))


def _pool(
    target: Target, kind: str, x: Tensor, window: Sliding, outputs: tuple[Any, ...], flags: tuple[bool, ...]
) -> Tensor:
    expect(set(window.dilation) == {1}, "the device has no dilated pooling")
    sizes = planar(x.shape)
    out = target.empty((*x.shape[:2], *window.output_size(x.shape[2:])), x.dtype)
    if out.size:
        geometry = *sizes, *as_planar(window)[:3], *flags, True
        target.launch(f"{kind}_pool{len(sizes) - 2}d", x, out, *outputs, *geometry, None, target.new_max(out))
    return out


def as_channels(shape: Sequence[int]) -> tuple[int, int, int, int]:
    """Any rank as the n, c, h, w that batch norm takes."""
    return shape[0], shape[1], math.prod(shape[2:]), 1


def batch_norm(
    target: Target, x: Tensor, scale: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, eps: float
) -> Tensor:
    """With the given statistics."""
    out = target.empty(x.shape, x.dtype)
    if out.size:
        parameters = (_per_channel(target, each, x.shape[1]) for each in (scale, bias, mean, variance))
        target.launch("batch_norm_infer", x, out, *as_channels(x.shape), eps, *parameters, True)
    return out


def layer_norm(
    target: Target, x: Tensor, axis: int, scale: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Over `axis` and all after it. Returns the result, the mean, and the inverse of the standard deviation."""
    out, width = target.empty(x.shape, x.dtype), math.prod(x.shape[axis:])
    mean, inverse = (target.empty((*x.shape[:axis], *[1] * (x.ndim - axis)), np.float32) for _ in range(2))
    if out.size:
        given = {each.dtype for each in (scale, bias) if each}
        dtype = given.pop() if len(given) == 1 else np.float32
        parameters = (each and cast(target, expand(target, each, x.shape[axis:]), dtype) for each in (scale, bias))
        arguments = x, out, mean.size, width, eps, *parameters, mean, inverse, True
        target.launch("layer_norm", *arguments, types=(x.dtype, dtype))
    else:  # There may still be rows, with nothing in them.
        for statistic, value in (mean, 0.0), (inverse, np.nan):
            full(target, statistic.shape, value, np.float32, statistic)
    return out, mean, inverse


def _per_channel(target: Target, values: Tensor | None, channels: int) -> Tensor | None:
    """xdnn takes these in float32, whatever the data's type."""
    if values is None:
        return None
    expect(values.size == channels, f"{channels} channels need as many values, not {values.size}")
    return cast(target, values, np.float32)
