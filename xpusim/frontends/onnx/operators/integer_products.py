"""Products and convolutions of ONNX's integers.

The device multiplies integers that have no zero point. So they go in as int8 where the weights have none, and the
input's is made up for in the bias or the padding. Otherwise they go in as int16, with the zero points taken off.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.device_api.dtypes import QUANTISED_LIMITS
from xpusim.device_api.enums import Activation_t
from xpusim.frontends.lowering import layers
from xpusim.frontends.lowering.arithmetic import cast
from xpusim.frontends.lowering.movement import expand, pad, take_ranges
from xpusim.frontends.lowering.target import broadcast_shapes
from xpusim.frontends.onnx.graph import supports
from xpusim.frontends.onnx.operators.calls import binary
from xpusim.frontends.onnx.operators.quantisation import UINT8_MIDDLE
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.frontends.onnx.operators.windows import padded_window
from xpusim.schema.arguments import expect

Value = Tensor | np.ndarray
_EXACT_TERMS = 256
"""float32 holds any sum of this many products of bytes."""
_ON_THE_HOST: dict[str, Any] = {"mul": np.multiply, "sub": np.subtract}


class _Integers(NamedTuple):
    values: Value
    zero: Value
    """It broadcasts to the values."""


class _Finish(NamedTuple):
    """activation(scale * product + bias + branch), with a scale and a bias for each channel or for all."""

    scale: Value = np.ones((), np.float32)
    bias: Value | None = None
    branch: Tensor | None = None
    activation: Any = Activation_t.LINEAR


def _on_device(node: ScopedNode, value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else node.target.constant(np.asarray(value))


def _converted(node: ScopedNode, value: Value, dtype: Any) -> Value:
    return cast(node.target, value, dtype) if isinstance(value, Tensor) else np.asarray(value).astype(dtype)


def _shaped(value: Value, shape: Sequence[int]) -> Value:
    return value.view(shape) if isinstance(value, Tensor) else value.reshape(shape)


def _combined(node: ScopedNode, name: str, *operands: Value) -> Value:
    """In float32, and on the host if both are constants."""
    x, y = (_converted(node, each, np.float32) for each in operands)
    if isinstance(x, Tensor) or isinstance(y, Tensor):
        return binary(node, name, _on_device(node, x), _on_device(node, y))
    return np.asarray(_ON_THE_HOST[name](x, y))


def _is_zero(value: Value) -> bool:
    return not isinstance(value, Tensor) and not value.any()


def _minus(node: ScopedNode, value: Value, zero: Value, dtype: Any) -> Value:
    return _converted(node, value if _is_zero(zero) else _combined(node, "sub", value, zero), dtype)


def _signed(node: ScopedNode, x: _Integers) -> _Integers:
    middle = np.array(UINT8_MIDDLE * (x.values.dtype == np.uint8))
    return _Integers(_minus(node, x.values, middle, np.int8), _minus(node, x.zero, middle, np.float32))


def _as_int8(node: ScopedNode, x: _Integers) -> Value | None:
    """The values less their zero point, or None unless those are known to fit in int8."""
    if isinstance(x.zero, Tensor):
        return None
    if isinstance(x.values, Tensor):
        fits = bool(np.all(x.zero == UINT8_MIDDLE * (x.values.dtype == np.uint8)))
    else:
        centred = x.values.astype(np.int16) - x.zero
        fits = np.array_equal(centred, centred.astype(np.int8))
    return _minus(node, *x, np.int8) if fits else None


def _factors(node: ScopedNode, x: _Integers, w: _Integers, allows_zero: bool) -> tuple[_Integers, Value]:
    """The input and the weights, both as int8 or both as int16.

    The weights lose their zero point. The input keeps its own only if `allows_zero`, and the weights are constant.
    """
    if (weights := _as_int8(node, w)) is not None:
        if allows_zero and x.zero.size == 1 and not isinstance(weights, Tensor):
            return _signed(node, x), weights
        if (values := _as_int8(node, x)) is not None:
            return _Integers(values, np.zeros(())), weights
    return _Integers(_minus(node, *x, np.int16), np.zeros(())), _minus(node, *w, np.int16)


def _bias_can_absorb_zero(x: _Integers, finish: _Finish) -> bool:
    """Whether the input's zero point can be made up for in the bias.

    Not after an unsigned dynamic quantiser. It gives an input of zeros a scale of 1, and the correction is then so
    large that float32 loses the bias in it.
    """
    return finish.bias is None or not (isinstance(x.zero, Tensor) and x.zero.dtype == np.uint8)


def _by_channel(node: ScopedNode, finish: _Finish, zero: Value, w: Value, axis: int) -> list[Tensor | None]:
    """The scale, and the bias less what the input's zero point adds to the product. `axis` is the weights' channels."""
    scale = _shaped(finish.scale, [finish.scale.size])
    bias = None if finish.bias is None else _converted(node, _shaped(finish.bias, [finish.bias.size]), np.float32)
    if not _is_zero(zero) and not isinstance(w, Tensor):
        sums = np.moveaxis(w, axis, 0).reshape(w.shape[axis], -1).sum(axis=1)
        excess = _combined(node, "mul", _combined(node, "mul", _shaped(zero, ()), sums), scale)
        bias = _combined(node, "sub", np.zeros(()) if bias is None else bias, excess)

    def spread(value: Value) -> Tensor:
        if isinstance(value, Tensor):
            return expand(node.target, value, [w.shape[axis]])
        return node.constant(np.broadcast_to(value, w.shape[axis]), np.float32)

    return [spread(scale), None if bias is None else spread(bias)]


def _arithmetic(node: ScopedNode, x: Tensor) -> tuple[Tensor, tuple[Any, ...]]:
    """The max under which the integers stand for themselves, and the template arguments."""
    return node.target.known_max(QUANTISED_LIMITS[x.dtype.name]), (x.dtype, x.dtype, np.float32, x.dtype.type)


def _matrices(node: ScopedNode, x: _Integers, w: _Integers, finish: _Finish) -> Tensor:
    target, flips = node.target, bool(node.get("transB"))
    (*outer, k), (depth, n) = x.values.shape, w.values.shape[-2:][:: -1 if flips else 1]
    expect(k == depth, f"tensors of shapes {x.values.shape} and {w.values.shape} have no product")
    (values, zero), weights = _factors(node, x, w, allows_zero=w.values.ndim == 2 and _bias_can_absorb_zero(x, finish))
    left, right = _on_device(node, values), _on_device(node, weights)
    if right.ndim > 2:
        return _batches(node, left, right, finish.scale)
    out, (unit, types) = target.empty((*outer, n), np.float32), _arithmetic(node, left)
    scale, bias = _by_channel(node, finish, zero, weights, 0 if flips else 1)
    if finish.branch:
        target.launch("copy", finish.branch, out, out.size)
    layer = left, right, out, math.prod(outer), n, k, False, flips, unit, unit, target.new_max(out)
    fusion = k, right.shape[1], n, 1.0, float(bool(finish.branch)), bias, finish.activation, scale
    target.launch("fc_fusion", *layer, *fusion, types=types)
    return out


def _batches(node: ScopedNode, x: Tensor, w: Tensor, scale: Value) -> Tensor:
    batch, (m, k), n = broadcast_shapes(x.shape[:-2], w.shape[:-2]), x.shape[-2:], w.shape[-1]
    x, w = (expand(node.target, each, (*batch, *each.shape[-2:])) for each in (x, w))
    out, (unit, types) = node.target.empty((*batch, m, n), np.float32), _arithmetic(node, x)
    alpha = scale.item() if isinstance(scale, np.ndarray) and scale.size == 1 else None
    sizes = math.prod(batch), False, False, m, n, k, 1.0 if alpha is None else alpha
    node.target.launch("fc_batched", *sizes, x, m * k, w, k * n, 0.0, out, m * n, unit, unit, types=types)
    return binary(node, "mul", out, _on_device(node, scale)) if alpha is None else out


def _convolution(node: ScopedNode, x: _Integers, w: _Integers, finish: _Finish) -> Tensor:
    target, window, groups = node.target, padded_window(node, w.values.shape[2:]), node.get("group", 1)
    expect(
        x.values.shape[1] == w.values.shape[1] * groups, f"a filter of {w.values.shape} does not fit {x.values.shape}"
    )
    can_pad = not (any(window.pad) and isinstance(x.zero, Tensor))
    (values, zero), weights = _factors(node, x, w, allows_zero=can_pad and _bias_can_absorb_zero(x, finish))
    image, filters = _on_device(node, values), weights.shape[0]
    if any(window.pad) and isinstance(zero, np.ndarray) and zero.any():
        image = pad(target, image, (0, 0, *window.pad[::2]), (0, 0, *window.pad[1::2]), int(zero.item()))
        window = window._replace(pad=(0,) * len(window.pad))
    out = target.empty((image.shape[0], filters, *window.output_size(image.shape[2:])), np.float32)
    (scale, bias), (unit, types) = _by_channel(node, finish, zero, weights, 0), _arithmetic(node, image)
    layer = (
        image,
        _on_device(node, weights),
        out,
        *layers.planar(image.shape),
        filters,
        *layers.as_planar(window),
        groups,
    )
    fusion = bias, finish.branch, finish.activation, None, scale
    target.launch("conv2d_fusion", *layer, unit, unit, target.new_max(out), True, *fusion, types=types)
    return out


def _operands(node: ScopedNode, x_zero: int, w_zero: int) -> tuple[_Integers, _Integers, Callable[..., Tensor]]:
    """Inputs 0 and 1, each with its zero point from the input of the given index, and the function for the product."""
    x, w, is_conv = node.value(0), node.value(1), node.op.startswith("Conv")
    supports(x.size and w.size and {x.dtype.name, w.dtype.name} <= {"int8", "uint8"}, "a product of no bytes")
    supports(
        x.ndim == w.ndim in (3, 4) if is_conv else min(x.ndim, w.ndim) > 1, f"a product of {x.shape} and {w.shape}"
    )

    def integers(values: Value, index: int, is_by_row: bool) -> _Integers:
        zero = node.value(index) if node.has(index) else np.zeros((), values.dtype)
        if zero.size == 1:
            return _Integers(values, _shaped(zero, ()))
        trailing = values.ndim - 1 if is_conv else int(is_by_row)
        return _Integers(values, _shaped(zero, (zero.size, *[1] * trailing)) if zero.ndim == 1 else zero)

    return integers(x, x_zero, True), integers(w, w_zero, node.get("transB", 0)), _convolution if is_conv else _matrices


def quantised(node: ScopedNode) -> Tensor:
    """A Conv, Gemm or MatMul of integers. After its bias and branch come the scale and zero point of each factor."""
    x, w, multiply = _operands(node, 5, 7)
    scales = [node.value(index) for index in (4, 6) if node.has(index)] or [_Finish().scale]
    scale = functools.reduce(functools.partial(_combined, node, "mul"), scales)
    bias = node.value(2) if node.has(2) else None
    return multiply(node, x, w, _Finish(scale, bias, node.optional(3), node.get("activation", Activation_t.LINEAR)))


def _exact(node: ScopedNode) -> Tensor:
    """The device gives its sums in float32, so a long one is taken in parts, which are added as int32."""
    x, w, multiply = _operands(node, 2, 3)
    is_conv, groups = multiply is _convolution, node.get("group", 1)
    x_axis, w_axis = (1, 1) if is_conv else (x.values.ndim - 1, w.values.ndim - 2)
    depth, step = w.values.shape[w_axis], max(_EXACT_TERMS // (math.prod(w.values.shape[2:]) if is_conv else 1), 1)
    expect(x.values.shape[x_axis] == depth * groups, f"{x.values.shape} and {w.values.shape} have no product")

    def part(whole: _Integers, axis: int, start: int) -> _Integers:
        values, (*before, size) = whole.values, whole.values.shape[: axis + 1]
        after, kept = values.shape[axis + 1 :], range(start, min(start + step, depth))
        grouped = _shaped(values, (*before, size // depth, depth, *after))
        if isinstance(grouped, Tensor):
            ranges = [kept if each == axis + 1 else range(count) for each, count in enumerate(grouped.shape)]
            grouped = take_ranges(node.target, grouped, ranges)
        else:
            grouped = grouped.take(kept, axis + 1)
        return whole._replace(values=_shaped(grouped, (*before, size // depth * len(kept), *after)))

    sums = (multiply(node, part(x, x_axis, at), part(w, w_axis, at), _Finish()) for at in range(0, depth, step))
    return functools.reduce(
        functools.partial(binary, node, "add"), (cast(node.target, each, np.int32) for each in sums)
    )


LOWERINGS: Lowerings = {"MatMulInteger": _exact, "ConvInteger": _exact}
