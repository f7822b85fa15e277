"""Products, convolutions, pools and norms. Fusion may add an `activation`, a bias, and a branch as input 3."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.device_api.enums import Activation_t
from xpusim.frontends.lowering import arithmetic, layers
from xpusim.frontends.lowering.arithmetic import at_least_float32, cast
from xpusim.frontends.lowering.movement import expand, gather, pad, reshape, transpose
from xpusim.frontends.lowering.target import axis_of
from xpusim.frontends.onnx.operators.elementwise import binary, log1p, scale
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.ops.attributes import Sliding, integers
from xpusim.schema.arguments import expect


def _gemm(node: ScopedNode) -> Tensor:
    """Also a MatMul by a matrix, which is a Gemm with no attributes."""
    target, x, w, beta = node.target, node[0], node.weight(1), node.get("beta", 1.0)
    expect(x.ndim and w.ndim == 2, f"tensors of shapes {x.shape} and {w.shape} have no product")
    flips = bool(node.get("transA")) and x.ndim == 2, bool(node.get("transB"))
    if node.get("transA") and x.ndim > 2:
        x = transpose(target, x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))
    shape = (*(x.shape[1:] if flips[0] else x.shape[:-1]), w.shape[0 if flips[1] else 1])
    bias = scale(node, node[2], beta) if node.has(2) and beta else None
    branch = node.optional(3)
    if bias and math.prod(bias.shape[:-1]) != 1:
        branch = expand(target, bias, shape)
        bias = None
    rows = reshape(target, x, (math.prod(x.shape[:-1]), x.shape[-1]))
    out = layers.linear(
        target,
        rows,
        w,
        bias and expand(target, bias.view((bias.size,)), shape[-1:]),
        transposed=flips,
        alpha=node.get("alpha", 1.0),
        branch=branch,
        activation=node.get("activation", Activation_t.LINEAR),
    )
    return reshape(target, out, shape)


def _matmul(node: ScopedNode) -> Tensor:
    target, x, w = node.target, node[0], node.weight(1)
    if w.ndim == 2:
        return _gemm(node)
    left = reshape(target, x, (1, *x.shape)) if x.ndim == 1 else x
    out = layers.matmul(target, left, reshape(target, w, (*w.shape, 1)) if w.ndim == 1 else w)
    return reshape(target, out, (*out.shape[:-2], *x.shape[-2:-1], *(w.shape[-1:] if w.ndim > 1 else ())))


def _window(node: ScopedNode, ksize: Sequence[int]) -> Sliding:
    """With the explicit padding."""
    rank = len(node.shape(0)) - 2
    expect(len(ksize) == rank > 0, f"the window {list(ksize)} does not suit an input of shape {node.shape(0)}")
    expect(node.get("kernel_shape", list(ksize)) == list(ksize), f"kernel_shape is not the filter's {list(ksize)}")
    strides, dilations = (integers(name, node.get(name, 1), rank) for name in ("strides", "dilations"))
    pads = integers("pads", node.get("pads", 0), 2 * rank, least=0)
    sides = tuple(side for pair in zip(pads[:rank], pads[rank:]) for side in pair)
    return Sliding(tuple(ksize), strides, sides, dilations)


def _is_same(node: ScopedNode) -> bool:
    return node.mode("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "").startswith("SAME")


def _shared_out(node: ScopedNode, totals: Sequence[int]) -> tuple[int, ...]:
    """Each axis's total padding as its two sides."""
    step = 1 if node.get("auto_pad") == "SAME_UPPER" else -1
    return tuple(side for total in totals for side in (total // 2, total - total // 2)[::step])


def _padded_window(node: ScopedNode, ksize: Sequence[int]) -> Sliding:
    window = _window(node, ksize)
    if not _is_same(node):
        return window
    axes = zip(node.shape(0)[2:], window.stride, window.ksize, window.dilation)
    totals = [max((size - 1) // step * step + (taps - 1) * gap + 1 - size, 0) for size, step, taps, gap in axes]
    return window._replace(pad=_shared_out(node, totals))


def _conv(node: ScopedNode) -> Tensor:
    layer = node[0], node.weight(1), node.optional(2), _padded_window(node, node.shape(1)[2:]), node.get("group", 1)
    activation = node.get("activation", Activation_t.LINEAR)
    return layers.convolution(node.target, *layer, branch=node.optional(3), activation=activation)


def _conv_transpose(node: ScopedNode) -> Tensor:
    image, window = node.shape(0)[2:], _window(node, node.shape(1)[2:])
    extra = integers("output_padding", node.get("output_padding", 0), len(image), least=0)
    if node.get("output_shape") or _is_same(node):
        wanted = node.get("output_shape", [size * step for size, step in zip(image, window.stride)])[-len(image) :]
        axes = zip(image, window.stride, window.ksize, window.dilation, extra, wanted)
        totals = [(size - 1) * step + (taps - 1) * gap + 1 + more - goal for size, step, taps, gap, more, goal in axes]
        window = window._replace(pad=_shared_out(node, [max(total, 0) for total in totals]))
        extra = tuple(more - min(total, 0) for more, total in zip(extra, totals))
    layer = node[0], node.weight(1), node.optional(2), window, node.get("group", 1), extra
    return layers.transposed_convolution(node.target, *layer)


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
    target, x, window = node.target, node[0], _padded_window(node, node.get("kernel_shape"))
    if node.get("ceil_mode"):
        window = layers.with_ceiling(window, x.shape[2:])
    source = cast(target, x, np.float32) if x.dtype.kind in "iu" else x
    if not node.wants(1):
        if max(window.dilation) > 1:
            source, window = _undilated(node, source, window, -np.inf)
        return cast(target, layers.max_pool(target, source, window), x.dtype)
    indices = target.empty((*x.shape[:2], *window.output_size(x.shape[2:])), np.int64)
    out = cast(target, layers.max_pool(target, source, window, indices), x.dtype)
    if node.get("storage_order"):
        column_major = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:], order="F")
        indices = gather(target, node.constant(column_major.ravel(), np.int64), indices, 0)
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * (x.ndim - 2))
    return out, binary(node, "add", indices, node.constant(planes * math.prod(x.shape[2:]), np.int64))


def _average_pool(node: ScopedNode) -> Tensor:
    x, window = node[0], _padded_window(node, node.get("kernel_shape"))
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


def _batch_norm(node: ScopedNode) -> Tensor:
    expect(not node.get("training_mode"), "training mode is not supported")
    return layers.batch_norm(node.target, node[0], node[1], node[2], node[3], node[4], node.get("epsilon", 1e-5))


def _layer_norm(node: ScopedNode) -> tuple[Tensor, ...]:
    x, factor, bias, epsilon = node[0], node[1], node.optional(2), node.get("epsilon", 1e-5)
    axis = axis_of(node.get("axis", -1), x.ndim)
    if all(math.prod(each.shape[: axis - x.ndim]) == 1 for each in (factor, bias) if each):
        factor, bias = factor.view(factor.shape[axis - x.ndim :]), bias and bias.view(bias.shape[axis - x.ndim :])
        return layers.layer_norm(node.target, x, axis, factor, bias, epsilon)
    # xdnn's scale and bias are the same for every row, and these are not.
    out, *statistics = layers.layer_norm(node.target, x, axis, None, None, epsilon)
    out = binary(node, "mul", out, factor)
    return binary(node, "add", out, bias) if bias else out, *statistics


def _group_norm(node: ScopedNode, groups: int) -> Tensor:
    """The scale and the bias have a value for each channel or, before opset 21, for each group."""
    x, count = node[0], node[1].size
    rows = x.view((x.shape[0] * groups, math.prod(x.shape[1:]) // groups))
    out = layers.layer_norm(node.target, rows, 1, None, None, node.get("epsilon", 1e-5))[0]
    out = binary(node, "mul", out.view((x.shape[0], count, math.prod(x.shape[1:]) // count)), node[1].view((count, 1)))
    return binary(node, "add", out, node[2].view((count, 1))).view(x.shape)


def _lrn(node: ScopedNode) -> Tensor:
    """The mean square over neighbouring channels is an average pool, with the channels as rows."""
    x, size = at_least_float32(node.target, node[0]), node.get("size")
    squares = arithmetic.unary(node.target, "square", x).view((x.shape[0], 1, x.shape[1], math.prod(x.shape[2:])))
    window = Sliding((size, 1), (1, 1), ((size - 1) // 2, size // 2, 0, 0), (1, 1))
    mean = layers.average_pool(node.target, squares, window, count_padding=True).view(x.shape)
    base = scale(node, mean, node.get("alpha", 1e-4), node.get("bias", 1.0))
    out = binary(node, "mul", x, binary(node, "pow", base, -node.get("beta", 0.75)))
    return cast(node.target, out, node[0].dtype)


def _log_softmax(node: ScopedNode, x: Tensor, axis: int) -> Tensor:
    """ONNX wants a result near zero to keep its digits, so the largest element's 1 stays out of the sum."""
    target, wide = node.target, at_least_float32(node.target, x)
    shifted = binary(node, "sub", wide, arithmetic.reduce(target, "max", wide, [axis], keep=True))
    terms = arithmetic.unary(target, "exp", shifted)
    ones = arithmetic.unary(target, "floor", terms)
    ties, rest = (
        arithmetic.reduce(target, "sum", each, [axis], True) for each in (ones, binary(node, "sub", terms, ones))
    )
    logarithm = log1p(node, binary(node, "add", rest, scale(node, ties, 1, -1)))
    return cast(target, binary(node, "sub", shifted, logarithm), x.dtype)


def _softmax(node: ScopedNode, function: Callable[[Tensor, int], Tensor]) -> Tensor:
    x = node[0]
    if node.opset >= 13:
        return function(x, node.get("axis", -1))
    axis = axis_of(node.get("axis", 1), x.ndim)
    return function(x.view((math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))), 1).view(x.shape)


LOWERINGS: Lowerings = {
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda node: _global_pool(node, "mean"),
    "GlobalMaxPool": lambda node: _global_pool(node, "max"),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "InstanceNormalization": lambda node: _group_norm(node, node.shape(0)[1]),
    "GroupNormalization": lambda node: _group_norm(node, node.get("num_groups")),
    "LRN": _lrn,
    "Softmax": lambda node: _softmax(node, functools.partial(arithmetic.softmax, node.target)),
    "LogSoftmax": lambda node: _softmax(node, functools.partial(_log_softmax, node)),
}
