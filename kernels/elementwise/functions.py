"""The scalar functions, by name. Each is compiled into a loop on first use, once for each element type.

A result is converted to the output's type as it is stored, so a function may work in a wider one.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.elementwise import halves
from xpusim.kernels.elementwise.transcendental import (
    clamp,
    cos,
    erf,
    exp,
    expm1,
    gelu,
    log,
    normal_cdf,
    power,
    sigmoid,
    sin,
    swish,
    tanh,
    wide_exp,
    wide_sigmoid,
)

_LARGEST = float(np.finfo(np.float32).max)
_TWICE_GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@inline
def _gated(x: float, share: float) -> float:
    """x * share, for a share that vanishes as x falls, so that minus infinity gives zero."""
    return clamp(np.float64(x), -_LARGEST, np.inf) * share


@inline
def _saturated(x: float, low: Any, high: Any) -> Any:
    """The integer towards zero, within the limits of its type. NaN gives 0."""
    floor, ceiling = type(x)(low), type(x)(high)
    whole = type(low)(x if (x > floor) & (x < ceiling) else type(x)(0))
    return high if x >= ceiling else low if x <= floor else whole


def _mish(x: float) -> float:
    grown = wide_exp(x)
    excess = grown * (grown + 2)
    return _gated(x, excess / (excess + 2))


def _gelu_grad(x: float, dy: float) -> float:
    finite = clamp(np.float64(x), -_LARGEST, _LARGEST)
    return dy * (normal_cdf(x) + finite * _NORMAL_PEAK * wide_exp(-0.5 * finite * finite))


def _approximate_gelu_grad(x: float, dy: float) -> float:
    near = clamp(np.float64(x), -20.0, 20.0)  # Beyond this the slope is 0 or 1.
    share = wide_sigmoid(_TWICE_GELU_SLOPE * near * (1 + 0.044715 * near * near))
    return dy * share * (1 + near * (1 - share) * _TWICE_GELU_SLOPE * (1 + 3 * 0.044715 * near * near))


def _swish_grad(x: float, dy: float) -> float:
    decay = wide_exp(-x)
    share = 1 / (1 + decay)
    return dy * share * (1 + clamp(np.float64(x), -_LARGEST, _LARGEST) * decay * share)


def _floored_quotient(x: float, y: float) -> float:
    if y == 0:
        return x / y
    # Taking the remainder off first keeps a quotient just under a whole number from rounding up to it.
    return np.rint((np.float64(x) - np.fmod(x, y)) / y) - ((np.fmod(x, y) != 0) & ((x < 0) != (y < 0)))


def _truncated_quotient(x: int, y: int) -> int:
    if y == 0 or y == -1:  # The processor traps on zero, and on the lowest integer over -1.
        return x * y
    return x // y + (x % y != 0 and (x < 0) != (y < 0))


def _integer_power(x: int, y: int) -> Any:
    if y < 0 and x != 1 and x != -1:
        return 0
    result, factor, remaining = np.int64(1), np.int64(x), np.int64(y if y >= 0 else y & 1)
    while remaining:
        result *= factor if remaining & 1 else 1
        factor *= factor
        remaining >>= 1
    return result


# Called as f(x, *parameters).
UNARY: dict[str, Callable[..., Any]] = {
    "relu": lambda x: type(x)(0) if x < 0 else x,
    "relu6": lambda x: clamp(x, type(x)(0), type(x)(6)),
    "leaky_relu": lambda x, alpha: x * type(x)(alpha) if x < 0 else x,
    "elu": lambda x, alpha: alpha * expm1(x) if x < 0 else x,
    "hard_sigmoid": lambda x, slope: clamp(np.float64(x) * slope + 0.5, 0.0, 1.0),
    "hard_swish": lambda x: _gated(x, clamp(x + 3.0, 0.0, 6.0) * (1 / 6)),
    "gelu": lambda x: gelu(x),
    "approximate_gelu": lambda x: _gated(x, wide_sigmoid(_TWICE_GELU_SLOPE * x * (1 + 0.044715 * x * x))),
    "quick_gelu": lambda x: _gated(x, wide_sigmoid(1.702 * x)),
    "swish": lambda x: swish(x),
    "mish": _mish,
    "sigmoid": lambda x: sigmoid(x),
    "tanh": lambda x: tanh(x),
    "exp": lambda x: exp(x),
    "log": lambda x: log(x),
    "erf": lambda x: erf(x),
    "sin": lambda x: sin(x),
    "cos": lambda x: cos(x),
    "tan": lambda x: sin(x) / cos(x),
    "sinh": lambda x: math.copysign(0.5 * (expm1(x) - expm1(-x)), np.float64(x)),
    "cosh": lambda x: 0.5 * (wide_exp(x) + wide_exp(-x)),
    "arcsin": lambda x: math.asin(np.float64(x)),
    "arccos": lambda x: math.acos(np.float64(x)),
    "arctan": lambda x: math.atan(np.float64(x)),
    "asinh": lambda x: math.asinh(np.float64(x)),
    "acosh": lambda x: math.acosh(np.float64(x)),
    "atanh": lambda x: math.atanh(np.float64(x)),
    "sqrt": lambda x: np.sqrt(x),
    "rsqrt": lambda x: np.float32(1) / np.sqrt(x),
    "reciprocal": lambda x: np.float32(1) / x,
    "floor": lambda x: np.floor(x),
    "ceil": lambda x: np.ceil(x),
    "abs": lambda x: abs(x),
    "neg": lambda x: -x,
    "square": lambda x: x * x,
    "sign": lambda x: type(x)(1) if x > 0 else type(x)(-1) if x < 0 else x,
    "clip": lambda x, low, high: clamp(x, low, high),
    "scale": lambda x, before, factor, after: (x + before) * factor + after,
    "scale_integers": lambda x, before, factor, after, low, high: _saturated((x + before) * factor + after, low, high),
    "to_float16": lambda x: halves.to_float16(x),
    "from_float16": lambda bits: halves.from_float16(bits),
    "to_bfloat16": lambda x: halves.to_bfloat16(x),
    "from_bfloat16": lambda bits: halves.from_bfloat16(bits),
    "round_to_tfloat32": lambda x: halves.round_to_tfloat32(x),
    "identity": lambda x: x,
    "saturate": lambda x, low, high: _saturated(x, low, high),
    "is_nonzero": lambda x: x != 0,
    "logical_not": lambda x: not x,
}

BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y,
    "floordiv": _floored_quotient,
    "mod": lambda x, y: np.remainder(x, y),
    "pow": lambda x, y: power(x, y),
    "max": lambda x, y: x if (x > y) | (x != x) else y,
    "min": lambda x, y: x if (x < y) | (x != x) else y,
    "mse_loss": lambda x, y: (x - y) * (x - y),
    "equal": lambda x, y: x == y,
    "not_equal": lambda x, y: x != y,
    "less_than": lambda x, y: x < y,
    "less_equal": lambda x, y: x <= y,
    "greater_than": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "logical_and": lambda x, y: x & y,
    "logical_or": lambda x, y: x | y,
    "logical_xor": lambda x, y: x ^ y,
    "relu_grad": lambda y, dy: dy if y > 0 else np.float32(0),
    "relu6_grad": lambda y, dy: dy if (y > 0) & (y < 6) else np.float32(0),
    "sigmoid_grad": lambda y, dy: dy * (y * (1.0 - y)),
    "tanh_grad": lambda y, dy: dy * (1 - np.float64(y) * y),
    "gelu_grad": _gelu_grad,
    "approximate_gelu_grad": _approximate_gelu_grad,
    "swish_grad": _swish_grad,
}

# These take the place of their namesakes for integers. Division by zero gives 0.
INTEGER_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "div": _truncated_quotient,
    "floordiv": lambda x, y: x * y if y == 0 or y == -1 else x // y,
    "mod": lambda x, y: 0 if y == 0 or y == -1 else x % y,
    "pow": _integer_power,
}
