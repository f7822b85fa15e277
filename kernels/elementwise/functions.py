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
    arctan2,
    clamp,
    cos,
    erf,
    exp,
    expm1,
    gelu,
    log,
    log1p,
    mish_excess,
    power,
    sigmoid,
    sin,
    softplus,
    swish,
    tanh,
    wide_exp,
    wide_log,
    wide_sigmoid,
)

LARGEST = float(np.finfo(np.float32).max)
TWICE_GELU_SLOPE = 2 * math.sqrt(2 / math.pi)


@inline
def _gated(x: float, share: float) -> float:
    """x * share, for a share that vanishes as x falls, so that minus infinity gives zero."""
    return clamp(np.float64(x), -LARGEST, np.inf) * share


@inline
def _saturated(x: float, low: Any, high: Any) -> Any:
    """The integer towards zero, within the limits of its type. NaN gives 0."""
    floor, ceiling = type(x)(low), type(x)(high)
    whole = type(low)(x if (x > floor) & (x < ceiling) else type(x)(0))
    return high if x >= ceiling else low if x <= floor else whole


@inline
def _mish(x: float, threshold: float) -> float:
    excess = mish_excess(x, threshold)
    return _gated(x, excess / (excess + 2))


def _softplus(x: float, beta: float, threshold: float) -> float:
    scaled = np.float64(beta) * x
    return x if scaled > threshold else softplus(scaled) * (1 / np.float64(beta))


def _logit(x: float, eps: float) -> float:
    share = clamp(np.float64(x), np.float64(eps), 1.0 - eps)
    return wide_log(share / (1 - share))


def _round(x: float, factor: float, divisor: float) -> float:
    """One of the two is 1, and the other a power of ten."""
    scaled = x * factor / divisor
    return np.rint(scaled) * divisor / factor if abs(scaled) < np.inf else x


def _has_short_quotient(x: float, y: float) -> Any:
    """Then float64 finds the remainder without error, and is far quicker than C's loop."""
    return (abs(x) < np.float32(2**27) * abs(y)) & (abs(y) < np.inf)


@inline
def _short_fmod(x: float, y: float) -> Any:
    return np.float32(math.copysign(x - np.trunc(np.float64(x) / y) * y, np.float64(x)))


@inline
def _with_sign_of_y(rest: float, y: float) -> float:
    """From the remainder that has the sign of x. Even a zero takes y's, as in Python."""
    return np.copysign(rest + (y if (rest != 0) & ((rest < 0) != (y < 0)) else np.float32(0)), y)


@inline
def _floored(x: float, y: float, rest: float) -> float:
    # Taking the remainder off first keeps a quotient just under a whole number from rounding up to it.
    quotient = np.rint((np.float64(x) - rest) / y) - ((rest != 0) & ((x < 0) != (y < 0)))
    return np.copysign(quotient, np.float64(x) / y)  # Or a zero could get the wrong sign.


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
    "approximate_gelu": lambda x: _gated(x, wide_sigmoid(TWICE_GELU_SLOPE * x * (1 + 0.044715 * x * x))),
    "quick_gelu": lambda x: _gated(x, wide_sigmoid(1.702 * x)),
    "swish": lambda x: swish(x),
    "mish": lambda x: _mish(x, np.inf),
    "mish_with_threshold": lambda x, threshold: _mish(x, threshold),
    "celu": lambda x, alpha: alpha * expm1(x * (1 / np.float64(alpha))) if x < 0 else x,
    "selu": lambda x, scale, alpha: scale * (alpha * expm1(x) if x < 0 else x),
    "softplus": _softplus,
    "softsign": lambda x: x / (np.float32(1) + abs(x)),
    "log_sigmoid": lambda x: -softplus(-np.float64(x)),
    "logit": _logit,
    "greater_filter": lambda x, threshold: x if x > threshold else np.float32(0),
    "sigmoid": lambda x: sigmoid(x),
    "tanh": lambda x: tanh(x),
    "exp": lambda x: exp(x),
    "log": lambda x: log(x),
    "exp2": lambda x: wide_exp(x * math.log(2)),
    "log1p": lambda x: log1p(x),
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
    "rint": lambda x: np.rint(x),
    "round": _round,
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == np.inf,
    "isfinite": lambda x: abs(x) < np.inf,
    "nan_to_num": lambda x, nan, high, low: nan if x != x else high if x == np.inf else low if x == -np.inf else x,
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
    "floordiv": lambda x, y: x / y if y == 0 else _floored(x, y, np.fmod(x, y)),
    "mod": lambda x, y: _with_sign_of_y(np.fmod(x, y), y),
    "fmod": lambda x, y: np.fmod(x, y),
    "pow": lambda x, y: power(x, y),
    "arctan2": lambda x, y: arctan2(x, y),
    "prelu": lambda x, slope: x * slope if x < 0 else x,
    "share_of": lambda x, y: np.float32(0) if x == 0 else x / y,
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
}

# For floats: a condition, and a form of the function that vectorises and gives the same wherever that holds.
QUICK_BINARY: dict[str, tuple[Callable[[Any, Any], bool], Callable[[Any, Any], Any]]] = {
    "floordiv": (_has_short_quotient, lambda x, y: _floored(x, y, _short_fmod(x, y))),
    "mod": (_has_short_quotient, lambda x, y: _with_sign_of_y(_short_fmod(x, y), y)),
    "fmod": (_has_short_quotient, lambda x, y: _short_fmod(x, y)),
}

# These take the place of their namesakes for integers. Division by zero gives 0.
INTEGER_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "div": _truncated_quotient,
    "floordiv": lambda x, y: x * y if y == 0 or y == -1 else x // y,
    "mod": lambda x, y: 0 if y == 0 or y == -1 else x % y,
    "fmod": lambda x, y: 0 if y == 0 or y == -1 else x % y - (y if x % y != 0 and (x < 0) != (y < 0) else 0),
    "pow": _integer_power,
}
