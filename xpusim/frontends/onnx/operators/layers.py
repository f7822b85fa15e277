"""Products, convolutions, pools and norms. Fusion may add an `activation`, a MatMul's bias and a Conv's branch."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from xpusim.device_api.enums import Activation_t
from xpusim.frontends.lowering import arithmetic, layers
from xpusim.frontends.lowering.arithmetic import cast
from xpusim.frontends.lowering.movement import expand, reshape
from xpusim.frontends.lowering.target import Target, axis_of
from xpusim.frontends.onnx.operators.call import Call, Lowerings
from xpusim.frontends.onnx.operators.elementwise import binary, scale
from xpusim.ops.attributes import Sliding, integers
from xpusim.ops.calling import expect
from xpusim.ops.tensor import Tensor


def _gemm(call: Call) -> Tensor:
    x, w, addend = call[0], call.weight(1), call.optional(2)
    expect(x.ndim == w.ndim == 2, f"it takes matrices, not {x.shape} and {w.shape}")
    flips = bool(call.get("transA")), bool(call.get("transB"))
    addend = addend and scale(call, addend, call.get("beta", 1.0))
    bias = None
    if addend and math.prod(addend.shape[:-1]) == 1:
        bias, addend = expand(call.target, addend, (1, w.shape[0 if flips[1] else 1])), None
    activation = call.get("activation", Activation_t.LINEAR)
    out = layers.linear(call.target, x, w, bias, transposed=flips, alpha=call.get("alpha", 1.0), activation=activation)
    return binary(call, "add", out, addend) if addend else out


def _matmul(call: Call) -> Tensor:
    target, x, w = call.target, call[0], call.weight(1)
    if w.ndim == 2:
        rows = reshape(target, x, (math.prod(x.shape[:-1]), x.shape[-1]))
        out = layers.linear(target, rows, w, call.optional(2), activation=call.get("activation", Activation_t.LINEAR))
        return reshape(target, out, (*x.shape[:-1], w.shape[1]))
    left = reshape(target, x, (1, *x.shape)) if x.ndim == 1 else x
    out = layers.matmul(target, left, reshape(target, w, (*w.shape, 1)) if w.ndim == 1 else w)
    return reshape(target, out, (*out.shape[:-2], *x.shape[-2:-1], *(w.shape[-1:] if w.ndim > 1 else ())))


def _window(call: Call, ksize: Sequence[int]) -> Sliding:
    """With the explicit padding."""
    rank = len(call.shape(0)) - 2
    expect(len(ksize) == rank > 0, f"the window {list(ksize)} does not suit an input of shape {call.shape(0)}")
    strides, dilations = (integers(name, call.get(name, 1), rank) for name in ("strides", "dilations"))
    pads = integers("pads", call.get("pads", 0), 2 * rank, least=0)
    sides = tuple(side for pair in zip(pads[:rank], pads[rank:]) for side in pair)
    return Sliding(tuple(ksize), strides, sides, dilations)


def _is_same(call: Call) -> bool:
    return call.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER")


def _shared_out(call: Call, totals: Sequence[int]) -> tuple[int, ...]:
    """Each axis's total padding as its two sides."""
    step = 1 if call.get("auto_pad") == "SAME_UPPER" else -1
    return tuple(side for total in totals for side in (total // 2, total - total // 2)[::step])


def _padded_window(call: Call, ksize: Sequence[int]) -> Sliding:
    window = _window(call, ksize)
    if not _is_same(call):
        return window
    axes = zip(call.shape(0)[2:], window.stride, window.ksize, window.dilation)
    totals = [max((size - 1) // step * step + (taps - 1) * gap + 1 - size, 0) for size, step, taps, gap in axes]
    return window._replace(pad=_shared_out(call, totals))


def _conv(call: Call) -> Tensor:
    layer = call[0], call.weight(1), call.optional(2), _padded_window(call, call.shape(1)[2:]), call.get("group", 1)
    activation = call.get("activation", Activation_t.LINEAR)
    return layers.convolution(call.target, *layer, branch=call.optional(3), activation=activation)


def _conv_transpose(call: Call) -> Tensor:
    image, window = call.shape(0)[2:], _window(call, call.shape(1)[2:])
    extra = integers("output_padding", call.get("output_padding", 0), len(image), least=0)
    if call.get("output_shape") or _is_same(call):
        wanted = call.get("output_shape", [size * step for size, step in zip(image, window.stride)])[-len(image) :]
        axes = zip(image, window.stride, window.ksize, window.dilation, extra, wanted)
        totals = [(size - 1) * step + (taps - 1) * gap + 1 + more - goal for size, step, taps, gap, more, goal in axes]
        window = window._replace(pad=_shared_out(call, [max(total, 0) for total in totals]))
        extra = tuple(more - min(total, 0) for more, total in zip(extra, totals))
    layer = call[0], call.weight(1), call.optional(2), window, call.get("group", 1), extra
    return layers.transposed_convolution(call.target, *layer)


def _max_pool(call: Call) -> Tensor | tuple[Tensor, Tensor]:
    target, x, window = call.target, call[0], _padded_window(call, call.get("kernel_shape"))
    if call.get("ceil_mode"):
        window = layers.with_ceiling(window, x.shape[2:])
    source = cast(target, x, np.float32) if x.dtype == np.uint8 else x
    if not call.wants(1):
        return cast(target, layers.max_pool(target, source, window), x.dtype)
    expect(not call.get("storage_order"), "the device has no column-major indices")
    indices = target.empty((*x.shape[:2], *window.output_size(x.shape[2:])), np.int64)
    out = cast(target, layers.max_pool(target, source, window, indices), x.dtype)
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * (x.ndim - 2))
    return out, binary(call, "add", indices, call.constant(planes * math.prod(x.shape[2:]), np.int64))


def _average_pool(call: Call) -> Tensor:
    window = _padded_window(call, call.get("kernel_shape"))
    return layers.average_pool(call.target, call[0], window, bool(call.get("count_include_pad")), call.get("ceil_mode"))


def _global_pool(call: Call, name: str) -> Tensor:
    out = arithmetic.reduce(call.target, name, call[0], range(2, call[0].ndim), keep=True)
    return call.target.bounded_by(out, call[0])


def _batch_norm(call: Call) -> Tensor:
    expect(not call.get("training_mode"), "training mode is not supported")
    return layers.batch_norm(call.target, call[0], call[1], call[2], call[3], call[4], call.get("epsilon", 1e-5))


def _layer_norm(call: Call) -> tuple[Tensor, ...]:
    axis = axis_of(call.get("axis", -1), call[0].ndim)
    return layers.layer_norm(call.target, call[0], axis, call[1], call.optional(2), call.get("epsilon", 1e-5))


def _group_norm(call: Call, groups: int) -> Tensor:
    """The scale and the bias have a value for each channel or, before opset 21, for each group."""
    x, count = call[0], call[1].size
    rows = x.view((x.shape[0] * groups, math.prod(x.shape[1:]) // groups))
    out = layers.layer_norm(call.target, rows, 1, None, None, call.get("epsilon", 1e-5))[0]
    out = binary(call, "mul", out.view((x.shape[0], count, math.prod(x.shape[1:]) // count)), call[1].view((count, 1)))
    return binary(call, "add", out, call[2].view((count, 1))).view(x.shape)


def _lrn(call: Call) -> Tensor:
    """The mean square over neighbouring channels is an average pool, with the channels as rows."""
    x, size = call[0], call.get("size")
    squares = arithmetic.unary(call.target, "square", x).view((x.shape[0], 1, x.shape[1], math.prod(x.shape[2:])))
    window = Sliding((size, 1), (1, 1), ((size - 1) // 2, size // 2, 0, 0), (1, 1))
    mean = layers.average_pool(call.target, squares, window, count_padding=True).view(x.shape)
    base = scale(call, mean, call.get("alpha", 1e-4), call.get("bias", 1.0))
    return binary(call, "mul", x, binary(call, "pow", base, -call.get("beta", 0.75)))


def _softmax(call: Call, function: Callable[[Target, Tensor, int], Tensor]) -> Tensor:
    x = call[0]
    if call.opset >= 13:
        return function(call.target, x, call.get("axis", -1))
    axis = axis_of(call.get("axis", 1), x.ndim)
    return function(call.target, x.view((math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))), 1).view(x.shape)


LOWERINGS: Lowerings = {
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda call: _global_pool(call, "mean"),
    "GlobalMaxPool": lambda call: _global_pool(call, "max"),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "InstanceNormalization": lambda call: _group_norm(call, call.shape(0)[1]),
    "GroupNormalization": lambda call: _group_norm(call, call.get("num_groups")),
    "LRN": _lrn,
    "Softmax": lambda call: _softmax(call, arithmetic.softmax),
    "LogSoftmax": lambda call: _softmax(call, arithmetic.log_softmax),
}
