"""Products and convolutions. Fusion may add an `activation`, a bias, and a branch as input 3."""

import math

from xpusim.device.tensor import Tensor
from xpusim.device_api.enums import Activation_t
from xpusim.frontends.lowering import layers
from xpusim.frontends.lowering.movement import expand, reshape, transpose
from xpusim.frontends.onnx.operators.calls import scale
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.frontends.onnx.operators.windows import explicit_window, padded_window, pads_automatically, split_padding
from xpusim.ops.attributes import integers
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


def _conv(node: ScopedNode) -> Tensor:
    layer = node[0], node.weight(1), node.optional(2), padded_window(node, node.shape(1)[2:]), node.get("group", 1)
    activation = node.get("activation", Activation_t.LINEAR)
    return layers.convolution(node.target, *layer, branch=node.optional(3), activation=activation)


def _conv_transpose(node: ScopedNode) -> Tensor:
    image, window = node.shape(0)[2:], explicit_window(node, node.shape(1)[2:])
    extra = integers("output_padding", node.get("output_padding", 0), len(image), least=0)
    if node.get("output_shape") or pads_automatically(node):
        wanted = node.get("output_shape", [size * step for size, step in zip(image, window.stride)])[-len(image) :]
        axes = zip(image, window.stride, window.ksize, window.dilation, extra, wanted)
        totals = [(size - 1) * step + (taps - 1) * gap + 1 + more - goal for size, step, taps, gap, more, goal in axes]
        window = window._replace(pad=split_padding(node, [max(total, 0) for total in totals]))
        extra = tuple(more - min(total, 0) for more, total in zip(extra, totals))
    layer = node[0], node.weight(1), node.optional(2), window, node.get("group", 1), extra
    return layers.transposed_convolution(node.target, *layer)


LOWERINGS: Lowerings = {
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
}
