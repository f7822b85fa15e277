"""Norms, and softmax with its kin."""

import functools
import math
from collections.abc import Callable

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import arithmetic, layers
from xpusim.frontends.lowering.arithmetic import cast
from xpusim.frontends.lowering.movement import expand
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.onnx.graph import supports
from xpusim.frontends.onnx.operators.calls import binary
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.schema.arguments import expect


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
    out = node.target.written_by("rms_layer_norm", [x], x.shape, *rows, columns, None, None)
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
    return node.target.written_by("group_norm", [x], x.shape, *sizes, *parameters, None, None, True)


def _lrn(node: ScopedNode) -> Tensor:
    x, size = node[0], node.get("size")
    parameters = size, node.get("bias", 1.0), node.get("alpha", 1e-4) / size, node.get("beta", 0.75)
    return node.target.written_by("lrn", [x], x.shape, *layers.as_channels(x.shape), *parameters)


def _log_softmax(node: ScopedNode, x: Tensor, axis: int) -> Tensor:
    return node.target.written_by("log_softmax", [x], x.shape, dims(x.shape), axis_of(axis, x.ndim))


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
