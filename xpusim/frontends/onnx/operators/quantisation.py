"""Conversions between floats and ONNX's integers, which have a scale and a zero point.

The device's own `quantization` has no zero point and never gives -128, so these are made of element-wise calls.
"""

import math

import numpy as np
import onnx

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import arithmetic
from xpusim.frontends.lowering.arithmetic import cast, unary
from xpusim.frontends.lowering.movement import gather, where
from xpusim.frontends.lowering.target import axis_of
from xpusim.frontends.onnx.operators.calls import binary, scale
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.schema.arguments import expect

UINT8_MIDDLE = 128
"""What a uint8 loses to become an int8."""


def _number(node: ScopedNode, index: int) -> float | None:
    """A scale or a zero point, if it is one constant. One that is left out is 0."""
    if not node.has(index):
        return 0.0
    if node.is_constant(index) and len(distinct := np.unique(node.host(index).astype(np.float32))) == 1:
        return float(distinct[0])
    return None


def _parameter(node: ScopedNode, index: int) -> Tensor:
    """A scale or a zero point as float32 that broadcasts to input 0."""
    is_constant, shape = node.is_constant(index), node.shape(0)
    values = node.constant(node.host(index), np.float32) if is_constant else cast(node.target, node[index], np.float32)
    if values.size == 1:
        return values.view(())
    axis = axis_of(node.get("axis", 1), len(shape))
    if block := node.get("block_size"):
        return gather(node.target, values, node.constant(np.arange(shape[axis]) // block, np.int64), axis)
    expect(values.shape == (shape[axis],), f"an axis of size {shape[axis]} cannot take parameters of {values.shape}")
    return values.view((values.size, *[1] * (len(shape) - axis - 1)))


def _output_type(node: ScopedNode, otherwise: np.dtype) -> np.dtype:
    return onnx.helper.tensor_dtype_to_np_dtype(node.get("output_dtype")) if node.get("output_dtype") else otherwise


def _steps(node: ScopedNode, x: Tensor, step: Tensor) -> Tensor:
    return unary(node.target, "round", binary(node, "div", cast(node.target, x, np.float32), step), 0)


def _quantize(node: ScopedNode) -> Tensor:
    steps, zero = _steps(node, node[0], _parameter(node, 1)), _number(node, 2)
    steps = binary(node, "add", steps, _parameter(node, 2)) if zero is None else scale(node, steps, 1, zero)
    return cast(node.target, steps, node.value(2).dtype if node.has(2) else _output_type(node, np.dtype(np.uint8)))


def _dequantize(node: ScopedNode) -> Tensor:
    x, step, zero = cast(node.target, node[0], np.float32), _number(node, 1), _number(node, 2)
    if step is not None and zero is not None:
        out = unary(node.target, "scale", x, False, step, -zero)
    else:
        out = binary(node, "mul", x if zero == 0 else binary(node, "sub", x, _parameter(node, 2)), _parameter(node, 1))
    return cast(node.target, out, _output_type(node, node.value(1).dtype))


def _dynamic_quantize(node: ScopedNode) -> list[Tensor]:
    """Where only integer products and dequantisations read them, the attribute `signed` asks for int8 results."""
    target, x = node.target, node[0]
    low, high = (
        unary(target, "clip", arithmetic.reduce(target, name, x, range(x.ndim), False), *bounds)
        for name, bounds in (("min", (-math.inf, 0)), ("max", (0, math.inf)))
    )
    step = binary(node, "div", binary(node, "sub", high, low), 255)
    is_zero = binary(node, "equal", step, 0)
    step = where(target, is_zero, node.constant(1, np.float32), step)
    dtype, shift = (np.int8, -UINT8_MIDDLE) if node.get("signed") else (np.uint8, 0)
    zero = scale(node, _steps(node, low, step), -1, shift)
    if shift:  # Any zero point serves for zeros, and making up for a large one at a step of 1 would swamp a bias.
        zero = where(target, is_zero, node.constant(0, np.float32), zero)
    return [cast(target, binary(node, "add", _steps(node, x, step), zero), dtype), step, cast(target, zero, dtype)]


LOWERINGS: Lowerings = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _dynamic_quantize,
}
