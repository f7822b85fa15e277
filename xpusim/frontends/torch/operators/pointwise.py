"""Element-wise operators, with torch's type promotion. Each computes straight into `out` where it can."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import arithmetic, movement
from xpusim.frontends.lowering.target import broadcast_shapes, dims
from xpusim.frontends.torch.aten import Maybe
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.internals import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import HALVES, adopt, as_element, dense, is_number, number, numpy_type, reusable
from xpusim.schema.arguments import expect

# torch's name, then xdnn's.
_GIVE_FLOATS = {
    **{name: name for name in ("sqrt", "rsqrt", "exp", "exp2", "log", "log1p", "erf")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "asinh", "acosh", "atanh")},
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
}
_COMPARISONS = dict(zip(("eq", "ne", "lt", "le", "gt", "ge"), arithmetic.COMPARISONS))
_BINARY = {
    "maximum": "max",
    "minimum": "min",
    "pow.Tensor_Tensor": "pow",
    "pow.Scalar": "pow",
    "remainder.Tensor": "mod",
    "remainder.Scalar": "mod",
    "remainder.Scalar_Tensor": "mod",
    "floor_divide": "floordiv",
    **{f"{name}.{other}": ours for name, ours in _COMPARISONS.items() for other in ("Tensor", "Scalar")},
}
_ON_BOOLS = {"add": "logical_or", "max": "logical_or", "mul": "logical_and", "min": "logical_and"}
_POWERS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}


def floating(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def unary(name: str, x: torch.Tensor, *parameters: Any, dtype: torch.dtype | None = None, out: Maybe = None) -> Tensor:
    values = dense(x, dtype)
    return arithmetic.unary(TARGET, name, values, *parameters, out=reusable(out, values.shape, values.dtype))


def float_unary(name: str, x: torch.Tensor, *parameters: Any, out: Maybe = None) -> Tensor:
    return unary(name, x, *parameters, dtype=floating(x.dtype), out=out)


def binary(name: str, x: Any, y: Any, *, dtype: torch.dtype | None = None, out: Maybe = None) -> Tensor:
    dtype = dtype or torch.result_type(x, y)
    if dtype == torch.bool:
        name = _ON_BOOLS.get(name, name)
    shape = broadcast_shapes(getattr(x, "shape", ()), getattr(y, "shape", ()))
    result_type = np.bool_ if name in arithmetic.COMPARISONS else numpy_type(dtype)
    if 0 in shape:
        return TARGET.empty(shape, result_type)
    if name in ("mul", "div") and dtype in HALVES and any(_is_wide_scalar(each) for each in (x, y)):
        return arithmetic.cast(TARGET, binary(name, x, y, dtype=torch.float32), result_type)
    operands = dense(x, dtype), dense(y, dtype)
    if name in arithmetic.COMPARISONS and dtype in (torch.int8, torch.uint8, torch.int16):
        operands = arithmetic.cast(TARGET, operands[0], np.int32), arithmetic.cast(TARGET, operands[1], np.int32)
    return arithmetic.binary(TARGET, name, *operands, reusable(out, shape, result_type))


def _is_wide_scalar(value: Any) -> bool:
    """It does not widen the result, but may itself be too large or small for a half type, as a loss scale is."""
    return not isinstance(value, torch.Tensor) or (not value.ndim and value.dtype not in HALVES)


def _scales(x: Any, y: Any) -> bool:
    """Whether one `scale` launch does, with no constant to make."""
    return is_number(y) and not is_number(x) and x.is_floating_point() and torch.result_type(x, y) == x.dtype


@kernel("add.Tensor")
def add(x: Any, y: Any, *, alpha: Any = 1, out: Maybe = None) -> Tensor:
    if _scales(x, y):
        return unary("scale", x, True, 1.0, float(number(y) * alpha), out=out)
    dtype = torch.result_type(x, y)
    if isinstance(alpha, float):
        expect(dtype.is_floating_point, f"alpha is {alpha}, but the tensors are {dtype}")
    if alpha != 1:
        # In its own narrower type, the product could overflow or vanish.
        y = (y.to(torch.promote_types(y.dtype, dtype)) if isinstance(y, torch.Tensor) else y) * alpha
    return binary("add", x, y, dtype=dtype, out=out)


@kernel("sub.Tensor")
def sub(x: Any, y: Any, *, alpha: Any = 1, out: Maybe = None) -> Tensor:
    return binary("sub", x, y, out=out) if alpha == 1 and not _scales(x, y) else add(x, y, alpha=-alpha, out=out)


@kernel("mul.Tensor")
def mul(x: Any, y: Any, *, out: Maybe = None) -> Tensor:
    if _scales(x, y):
        return unary("scale", x, False, float(number(y)), -0.0, out=out)
    return binary("mul", x, y, out=out)


@kernel("div.Tensor", "div.Tensor_mode")
def div(x: Any, y: Any, *, rounding_mode: str | None = None, out: Maybe = None) -> Tensor:
    dtype = torch.result_type(x, y)
    expect(rounding_mode in (None, "trunc", "floor"), f"there is no rounding_mode {rounding_mode!r}")
    if rounding_mode == "trunc" and dtype.is_floating_point:
        return dense(adopt(binary("div", x, y)).trunc())
    name = "floordiv" if rounding_mode == "floor" else "div"
    return binary(name, x, y, dtype=dtype if rounding_mode else floating(dtype), out=out)


@kernel("pow.Tensor_Scalar")
def power(x: torch.Tensor, exponent: Any, *, out: Maybe = None) -> Tensor:
    if x.is_floating_point() and exponent in _POWERS:
        return unary(_POWERS[exponent], x, out=out)
    expect(exponent >= 0 or torch.result_type(x, exponent).is_floating_point, "integers have no negative powers")
    return binary("pow", x, exponent, out=out)


def bitwise(name: str, x: Any, y: Any, *, out: Maybe = None) -> Tensor:
    dtype = torch.result_type(x, y)
    if dtype == torch.bool:
        return binary(name, x, y, out=out)
    require(name == "logical_and", "of the bitwise operators, integers have only `and`")
    left, right = dense(x, dtype), dense(y, dtype)
    shape = broadcast_shapes(left.shape, right.shape)
    return TARGET.written_by("bitwise_and_tensor", [left, right], shape, dims(left.shape), dims(right.shape))


@kernel("bitwise_not")
def bitwise_not(x: torch.Tensor, *, out: Maybe = None) -> Tensor:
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
def clamp(x: torch.Tensor, low: Any = None, high: Any = None, *, out: Maybe = None) -> Tensor:
    expect(low is not None or high is not None, "clamp needs a min or a max")
    if low is None or high is None:
        return binary("min", x, high, out=out) if low is None else binary("max", x, low, out=out)
    values = dense(x, torch.promote_types(torch.result_type(x, low), torch.result_type(x, high)))
    bounds = (as_element(each, values.dtype) for each in (low, high))
    return arithmetic.unary(TARGET, "clip", values, *bounds, out=reusable(out, values.shape, values.dtype))


@kernel("clamp.Tensor")
def clamp_between_tensors(x: torch.Tensor, low: Maybe = None, high: Maybe = None) -> Any:
    return clamp(x, low, high) if low is None or high is None else x.clamp_min(low).clamp_max(high)


@kernel("sign", "sgn")
def sign(x: torch.Tensor, *, out: Maybe = None) -> Any:
    """xdnn's keeps a NaN, whose sign in torch is 0."""
    if x.dtype == torch.bool:
        return x.clone()
    signs = unary("sign", x, out=out)
    return arithmetic.unary(TARGET, "nan_to_num", signs, 0, 0, 0, out=signs) if x.is_floating_point() else signs


def rounded(name: str, x: torch.Tensor, *parameters: Any, out: Maybe = None) -> Any:
    return unary(name, x, *parameters, out=out) if x.is_floating_point() else x.clone()


@kernel("round", "round.decimals")
def round_to(x: torch.Tensor, *, decimals: int = 0, out: Maybe = None) -> Any:
    require(x.is_floating_point() or not decimals, "integers have no decimals")
    return rounded("round", x, decimals, out=out)


@kernel("nan_to_num")
def nan_to_num(x: torch.Tensor, nan: Any = None, high: Any = None, low: Any = None, *, out: Maybe = None) -> Any:
    if not x.is_floating_point():
        return x.clone()
    limits = torch.finfo(x.dtype)
    high, low = limits.max if high is None else high, limits.min if low is None else low
    return unary("nan_to_num", x, nan or 0.0, high, low, out=out)


def predicate(name: str, x: torch.Tensor) -> torch.Tensor:
    if not x.is_floating_point():
        return torch.full_like(x, name == "isfinite", dtype=torch.bool)
    return adopt(arithmetic.unary(TARGET, name, dense(x), out=TARGET.empty(x.shape, np.bool_)))


def of_one_length(
    name: str, operands: Sequence[Any], dtype: torch.dtype, *parameters: Any, out: Maybe = None
) -> Tensor:
    """A function of several arrays that xdnn does not broadcast."""
    arrays = [dense(each, dtype) for each in operands]
    shape = broadcast_shapes(*(each.shape for each in arrays))
    result = reusable(out, shape, arrays[0].dtype) or TARGET.empty(shape, arrays[0].dtype)
    if result.size:
        TARGET.launch(
            name, *(movement.expand(TARGET, each, shape) for each in arrays), result, *parameters, result.size
        )
    return result


@kernel("fmod.Tensor", "fmod.Scalar")
def fmod(x: Any, y: Any, *, out: Maybe = None) -> Tensor:
    return of_one_length("fmod", (x, y), torch.result_type(x, y), out=out)


@kernel("atan2")
def atan2(x: Any, y: Any, *, out: Maybe = None) -> Tensor:
    return of_one_length("arctan2", (x, y), floating(torch.result_type(x, y)), out=out)


def add_scaled(name: str, x: torch.Tensor, first: Any, second: Any, *, value: Any = 1, out: Maybe = None) -> Any:
    dtype = elementwise_dtypes(x, first, second, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT)[1]
    if dtype.is_floating_point:
        return of_one_length(name, (x, first, second), dtype, float(value), out=out)
    expect(name == "addcmul", f"addcdiv takes floats, not {dtype}")
    return x + first.to(dtype) * second * int(value)


@kernel("lerp.Scalar", "lerp.Tensor")
def lerp(start: torch.Tensor, end: torch.Tensor, weight: Any, *, out: Maybe = None) -> Tensor:
    expect(start.dtype == end.dtype, f"the ends must have one type, not {start.dtype} and {end.dtype}")
    # A half type would round a weight such as 0.999 to 1.
    dtype = torch.float32 if start.dtype in HALVES and _is_wide_scalar(weight) else start.dtype
    arrays = [dense(each, dtype) for each in (start, end, weight)]
    shape = broadcast_shapes(*(each.shape for each in arrays))
    result = reusable(out, shape, arrays[0].dtype) or TARGET.empty(shape, arrays[0].dtype)
    if result.size:
        TARGET.launch("lerp", *arrays, result, *(dims(each.shape) for each in arrays))
    return arithmetic.cast(TARGET, result, numpy_type(start.dtype))


for _name in ("abs", "neg"):
    kernel(_name)(partial(unary, _name))
for _theirs, _ours in _GIVE_FLOATS.items():
    kernel(_theirs)(partial(float_unary, _ours))
for _theirs, _ours in _BINARY.items():
    kernel(_theirs)(partial(binary, _ours))
for _name in ("and", "or", "xor"):
    kernel(f"logical_{_name}")(partial(binary, f"logical_{_name}", dtype=torch.bool))
    kernel(f"bitwise_{_name}.Tensor")(partial(bitwise, f"logical_{_name}"))
for _name in ("floor", "ceil"):
    kernel(_name)(partial(rounded, _name))
for _name in ("addcmul", "addcdiv"):
    kernel(_name)(partial(add_scaled, _name))
for _name in ("isnan", "isinf", "isfinite"):
    kernel(_name)(partial(predicate, _name))
kernel("logical_not")(partial(unary, "logical_not", dtype=torch.bool))
kernel("clamp_min", "clamp_min.Tensor")(partial(binary, "max"))
kernel("clamp_max", "clamp_max.Tensor")(partial(binary, "min"))
kernel("isneginf")(partial(binary, "equal", -math.inf))
kernel("isposinf")(partial(binary, "equal", math.inf))
