"""Element-wise operators, with torch's type promotion. Each computes straight into `out` where it can."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import arithmetic, movement
from xpusim.frontends.lowering.target import broadcast_shapes
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import HALVES, as_element, dense, is_number, number, numpy_type, reusable
from xpusim.ops.attributes import choice
from xpusim.schema.arguments import expect

Out = torch.Tensor | None

# torch's name, then xdnn's.
_KEEP_TYPE = {name: name for name in ("abs", "neg", "sign", "floor", "ceil", "relu")} | {"sgn": "sign"}
_GIVE_FLOATS = {
    **{name: name for name in ("sqrt", "rsqrt", "exp", "log", "erf", "sigmoid", "tanh")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "asinh", "acosh", "atanh")},
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "silu": "swish",
    "hardswish": "hard_swish",
}
_COMPARISONS = dict(zip(("eq", "ne", "lt", "le", "gt", "ge"), arithmetic.COMPARISONS))
_BINARY = {
    "maximum": "max",
    "minimum": "min",
    "pow.Tensor_Tensor": "pow",
    "pow.Scalar": "pow",
    "remainder.Tensor": "mod",
    "remainder.Scalar": "mod",
    "floor_divide": "floordiv",
    **{f"{name}.{other}": ours for name, ours in _COMPARISONS.items() for other in ("Tensor", "Scalar")},
}
_ON_BOOLS = {"add": "logical_or", "max": "logical_or", "mul": "logical_and", "min": "logical_and"}
_POWERS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}


def floating(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def unary(name: str, x: torch.Tensor, *parameters: Any, dtype: torch.dtype | None = None, out: Out = None) -> Tensor:
    values = dense(x, dtype)
    return arithmetic.unary(TARGET, name, values, *parameters, out=reusable(out, values.shape, values.dtype))


def float_unary(name: str, x: torch.Tensor, *parameters: Any, out: Out = None) -> Tensor:
    return unary(name, x, *parameters, dtype=floating(x.dtype), out=out)


def binary(name: str, x: Any, y: Any, *, dtype: torch.dtype | None = None, out: Out = None) -> Tensor:
    dtype = dtype or torch.result_type(x, y)
    if dtype == torch.bool:
        name = _ON_BOOLS.get(name, name)
    shape = broadcast_shapes(getattr(x, "shape", ()), getattr(y, "shape", ()))
    result_type = np.bool_ if name in arithmetic.COMPARISONS else numpy_type(dtype)
    if 0 in shape:
        return TARGET.empty(shape, result_type)
    if name in ("mul", "div") and dtype in HALVES and any(_is_wide_scalar(each) for each in (x, y)):
        return arithmetic.cast(TARGET, binary(name, x, y, dtype=torch.float32), result_type)
    return arithmetic.binary(TARGET, name, dense(x, dtype), dense(y, dtype), reusable(out, shape, result_type))


def _is_wide_scalar(value: Any) -> bool:
    """It does not widen the result, but may itself be too large or small for a half type, as a loss scale is."""
    return not isinstance(value, torch.Tensor) or (not value.ndim and value.dtype not in HALVES)


def _scales(x: Any, y: Any) -> bool:
    """Whether one `scale` launch does, with no constant to make."""
    return is_number(y) and not is_number(x) and x.is_floating_point() and torch.result_type(x, y) == x.dtype


@kernel("add.Tensor")
def add(x: Any, y: Any, *, alpha: Any = 1, out: Out = None) -> Tensor:
    if _scales(x, y):
        return unary("scale", x, True, 1.0, float(number(y) * alpha), out=out)
    dtype = torch.result_type(x, y)
    expect(dtype.is_floating_point or not isinstance(alpha, float), f"alpha is {alpha}, but the tensors are {dtype}")
    return binary("add", x, y if alpha == 1 else y * alpha, dtype=dtype, out=out)


@kernel("sub.Tensor")
def sub(x: Any, y: Any, *, alpha: Any = 1, out: Out = None) -> Tensor:
    return binary("sub", x, y, out=out) if alpha == 1 and not _scales(x, y) else add(x, y, alpha=-alpha, out=out)


@kernel("mul.Tensor")
def mul(x: Any, y: Any, *, out: Out = None) -> Tensor:
    if _scales(x, y):
        return unary("scale", x, False, float(number(y)), -0.0, out=out)
    return binary("mul", x, y, out=out)


@kernel("div.Tensor", "div.Tensor_mode")
def div(x: Any, y: Any, *, rounding_mode: str | None = None, out: Out = None) -> Tensor:
    dtype = torch.result_type(x, y)
    expect(rounding_mode in (None, "trunc", "floor"), f"there is no rounding_mode {rounding_mode!r}")
    require(rounding_mode != "trunc" or not dtype.is_floating_point, "floats cannot be rounded towards zero")
    name = "floordiv" if rounding_mode == "floor" else "div"
    return binary(name, x, y, dtype=dtype if rounding_mode else floating(dtype), out=out)


@kernel("pow.Tensor_Scalar")
def power(x: torch.Tensor, exponent: Any, *, out: Out = None) -> Tensor:
    if x.is_floating_point() and exponent in _POWERS:
        return unary(_POWERS[exponent], x, out=out)
    expect(exponent >= 0 or torch.result_type(x, exponent).is_floating_point, "integers have no negative powers")
    return binary("pow", x, exponent, out=out)


def bitwise(name: str, x: Any, y: Any, *, out: Out = None) -> Tensor:
    if name == "logical_and" and getattr(y, "dtype", None) == torch.bool and x.dtype in (torch.int32, torch.int64):
        return binary("mul", x % 2, y, out=out)  # Text generation masks its unfinished sequences this way.
    require(torch.result_type(x, y) == torch.bool, "bitwise operators take bool only")
    return binary(name, x, y, out=out)


@kernel("bitwise_not")
def bitwise_not(x: torch.Tensor, *, out: Out = None) -> Tensor:
    return unary("logical_not", x, out=out) if x.dtype == torch.bool else binary("sub", -1, x, out=out)


@kernel("where.self")
def where(condition: torch.Tensor, x: Any, y: Any) -> Tensor:
    dtype = torch.result_type(x, y)
    return movement.where(TARGET, dense(condition), dense(x, dtype), dense(y, dtype))


@kernel("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(x: torch.Tensor, mask: torch.Tensor, value: Any) -> Tensor:
    expect(mask.dtype == torch.bool, f"the mask must be bool, not {mask.dtype}")
    expect(not getattr(value, "ndim", 0), "the value must have no dimensions")
    return movement.where(TARGET, dense(mask), dense(value, x.dtype), dense(x))


@kernel("clamp")
def clamp(x: torch.Tensor, low: Any = None, high: Any = None, *, out: Out = None) -> Tensor:
    expect(low is not None or high is not None, "clamp needs a min or a max")
    if low is None or high is None:
        return binary("min", x, high, out=out) if low is None else binary("max", x, low, out=out)
    values = dense(x, torch.promote_types(torch.result_type(x, low), torch.result_type(x, high)))
    bounds = (as_element(each, values.dtype) for each in (low, high))
    return arithmetic.unary(TARGET, "clip", values, *bounds, out=reusable(out, values.shape, values.dtype))


@kernel("clamp.Tensor")
def clamp_between_tensors(x: torch.Tensor, low: Out = None, high: Out = None) -> Any:
    return clamp(x, low, high) if low is None or high is None else x.clamp_min(low).clamp_max(high)


@kernel("hardtanh")
def hardtanh(x: torch.Tensor, low: Any = -1, high: Any = 1, *, out: Out = None) -> Tensor:
    return clamp(x, *(as_element(bound, numpy_type(x.dtype)) for bound in (low, high)), out=out)


@kernel("leaky_relu")
def leaky_relu(x: torch.Tensor, slope: float = 0.01, *, out: Out = None) -> Tensor:
    return unary("leaky_relu", x, slope, out=out)


@kernel("hardsigmoid")
def hardsigmoid(x: torch.Tensor, *, out: Out = None) -> Tensor:
    return unary("hard_sigmoid", x, 1 / 6, out=out)


@kernel("gelu")
def gelu(x: torch.Tensor, *, approximate: str = "none", out: Out = None) -> Tensor:
    choice("approximate", approximate, "none", "tanh")
    return unary("approximate_gelu" if approximate == "tanh" else "gelu", x, out=out)


def activation_gradient(name: str, gradient: torch.Tensor, saved: torch.Tensor) -> Tensor:
    """`saved` is the input or the output, whichever both torch and xdnn use for this function."""
    gradient, saved = torch.broadcast_tensors(gradient, saved)
    values = dense(saved)
    result = TARGET.empty(values.shape, values.dtype)
    if result.size:
        inputs = [values] if name == "swish_grad" else [values, values]
        TARGET.launch(name, *inputs, dense(gradient, saved.dtype), result, result.size)
    return result


@kernel("threshold_backward")
def threshold_backward(gradient: torch.Tensor, x: torch.Tensor, threshold: float) -> Tensor:
    return activation_gradient("relu_grad", gradient, x - threshold if threshold else x)


@kernel("gelu_backward")
def gelu_backward(gradient: torch.Tensor, x: torch.Tensor, *, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return torch._decomp.decompositions.gelu_backward(gradient, x, approximate)
    return activation_gradient("gelu_grad", gradient, x)


for _theirs, _ours in _KEEP_TYPE.items():
    kernel(_theirs)(partial(unary, _ours))
for _theirs, _ours in _GIVE_FLOATS.items():
    kernel(_theirs)(partial(float_unary, _ours))
for _theirs, _ours in _BINARY.items():
    kernel(_theirs)(partial(binary, _ours))
for _name in ("and", "or", "xor"):
    kernel(f"logical_{_name}")(partial(binary, f"logical_{_name}", dtype=torch.bool))
    kernel(f"bitwise_{_name}.Tensor")(partial(bitwise, f"logical_{_name}"))
for _theirs, _ours in (("sigmoid", "sigmoid"), ("tanh", "tanh"), ("silu", "swish")):
    kernel(f"{_theirs}_backward")(partial(activation_gradient, f"{_ours}_grad"))
kernel("logical_not")(partial(unary, "logical_not", dtype=torch.bool))
kernel("clamp_min", "clamp_min.Tensor")(partial(binary, "max"))
kernel("clamp_max", "clamp_max.Tensor")(partial(binary, "min"))
kernel("isneginf")(partial(binary, "equal", -math.inf))
kernel("isposinf")(partial(binary, "equal", math.inf))
