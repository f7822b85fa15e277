"""Products, convolutions, pools and norms. Fusion may add an `activation`, a bias, and a branch as input 3."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.device_api.enums import Activation_t
from xpusim.frontends.lowering import arithmetic, layers
from xpusim.frontends.lowering.arithmetic import cast
from xpusim.frontends.lowering.movement import expand, gather, pad, reshape, transpose
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.onnx.graph import supports
from xpusim.frontends.onnx.operators.elementwise import binary, scale, written_by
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


def padded_window(node: ScopedNode, ksize: Sequence[int]) -> Sliding:
    window = _window(node, ksize)
    if not _is_same(node):
        return window
    axes = zip(node.shape(0)[2:], window.stride, window.ksize, window.dilation)
    totals = [max((size - 1) // step * step + (taps - 1) * gap + 1 - size, 0) for size, step, taps, gap in axes]
    return window._replace(pad=_shared_out(node, totals))


def _conv(node: ScopedNode) -> Tensor:
    layer = node[0], node.weight(1), node.optional(2), padded_window(node, node.shape(1)[2:]), node.get("group", 1)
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


def _batch_norm(node: ScopedNode) -> Tensor:
    # Before opset 14, asking for the statistics is what makes it train, whether or not anything reads them.
    supports(not node.get("training_mode") and not any(node.plain.proto.output[1:]), "training mode")
    supports(node.get("spatial", 1), "spatial=0")
    return layers.batch_norm(node.target, node[0], node[1], node[2], node[3], node[4], node.get("epsilon", 1e-5))


def _layer_norm(node: ScopedNode) -> tuple[Tensor, ...]:
    x, factor, bias, epsilon = node[0], node.optional(1), node.optional(2), node.get("epsilon", 1e-5)
    axis = axis_of(node.get("axis", -1), x.ndim)
    if all(math.prod(each.shape[: axis - x.ndim]) == 1 for each in (factor, bias) if each):
        factor, bias = (each and each.view(each.shape[axis - x.ndim :]) for each in (factor, bias))
        return layers.layer_norm(node.target, x, axis, factor, bias, epsilon)
    # xdnn's scale and bias are the same for every row, and these are not.
    out, *statistics = layers.layer_norm(node.target, x, axis, None, None, epsilon)
    out = binary(node, "mul", out, node[1])
    return binary(node, "add", out, bias) if bias else out, *statistics


def _rms_norm(node: ScopedNode) -> Tensor:
    x, factor, axis = node[0], node[1], axis_of(node.get("axis", -1), node[0].ndim)
    is_by_column = factor.shape == x.shape[axis:]
    rows = math.prod(x.shape[:axis]), math.prod(x.shape[axis:]), node.get("epsilon", 1e-5)
    columns = cast(node.target, factor, np.float32) if is_by_column else None
    out = written_by(node, "rms_layer_norm", [x], x.shape, *rows, columns, None, None)
    out = cast(node.target, out, factor.dtype)
    return out if is_by_column else binary(node, "mul", out, factor)


def _group_norm(node: ScopedNode, groups: int) -> Tensor:
    """The scale and the bias have a value for each channel or, before opset 21, for each group."""
    x, sizes = node[0], layers.as_channels(node.shape(0))

    def by_channel(index: int) -> Tensor:
        count = math.prod(node.shape(index))
        expect(count in (groups, sizes[1]), f"{count} values suit neither {sizes[1]} channels nor {groups} groups")
        if node.is_constant(index):
            return node.constant(np.repeat(node.host(index), sizes[1] // count), np.float32)
        return expand(
            node.target, cast(node.target, node[index], np.float32).view((count, 1)), (count, sizes[1] // count)
        )

    expect(groups > 0 and sizes[1] % groups == 0, f"{sizes[1]} channels do not make {groups} groups")
    parameters = groups, node.get("epsilon", 1e-5), by_channel(1), by_channel(2)
    return written_by(node, "group_norm", [x], x.shape, *sizes, *parameters, None, None, True)


def _lrn(node: ScopedNode) -> Tensor:
    x, size = node[0], node.get("size")
    parameters = size, node.get("bias", 1.0), node.get("alpha", 1e-4) / size, node.get("beta", 0.75)
    return written_by(node, "lrn", [x], x.shape, *layers.as_channels(x.shape), *parameters)


def _log_softmax(node: ScopedNode, x: Tensor, axis: int) -> Tensor:
    return written_by(node, "log_softmax", [x], x.shape, dims(x.shape), axis_of(axis, x.ndim))


def _hardmax(node: ScopedNode, x: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, x.ndim)
    places = node.constant(np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - axis - 1)), np.int64)
    return cast(node.target, binary(node, "equal", arithmetic.argmax(node.target, x, axis, True), places), x.dtype)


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
    "RMSNormalization": _rms_norm,
    "LRN": _lrn,
    "Softmax": lambda node: _softmax(node, functools.partial(arithmetic.softmax, node.target)),
    "LogSoftmax": lambda node: _softmax(node, functools.partial(_log_softmax, node)),
    "Hardmax": lambda node: _softmax(node, functools.partial(_hardmax, node)),
}
