"""The gradients of unary functions, by name, as f(x or y, dy, *parameters)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.elementwise.functions import LARGEST, TWICE_GELU_SLOPE
from xpusim.kernels.elementwise.transcendental import (
    clamp,
    cos,
    exp,
    mish_excess,
    normal_cdf,
    power,
    sigmoid,
    sin,
    wide_exp,
    wide_sigmoid,
)

_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
_ZERO: Any = np.float32(0)
_ONE: Any = np.float32(1)


@inline
def _finite(x: float) -> float:
    return clamp(np.float64(x), -LARGEST, LARGEST)


def _gelu_grad(x: float, dy: float) -> float:
    finite = _finite(x)
    return dy * (normal_cdf(x) + finite * _NORMAL_PEAK * wide_exp(-0.5 * finite * finite))


def _approximate_gelu_grad(x: float, dy: float) -> float:
    near = clamp(np.float64(x), -20.0, 20.0)  # Beyond this the slope is 0 or 1.
    share = wide_sigmoid(TWICE_GELU_SLOPE * near * (1 + 0.044715 * near * near))
    return dy * share * (1 + near * (1 - share) * TWICE_GELU_SLOPE * (1 + 3 * 0.044715 * near * near))


def _swish_grad(x: float, dy: float) -> float:
    decay = wide_exp(-x)
    share = 1 / (1 + decay)
    return dy * share * (1 + _finite(x) * decay * share)


def _mish_grad(x: float, dy: float, threshold: float) -> float:
    excess, grown = mish_excess(x, threshold), wide_exp(x)
    inverse = 1 / (excess + 2)
    # Half the derivative of the excess.
    rate = grown * (grown if x > threshold else grown + 1)
    return dy * inverse * (excess + 4 * _finite(x) * (rate * inverse))


def _hard_swish_grad(x: float, dy: float) -> Any:
    return _ZERO if x <= -3 else dy if x >= 3 else dy * (x / np.float32(3) + np.float32(0.5))


DERIVATIVES: dict[str, Callable[..., Any]] = {
    "relu_grad": lambda y, dy: dy if y > 0 else _ZERO,
    "relu6_grad": lambda y, dy: dy if (y > 0) & (y < 6) else _ZERO,
    "leaky_relu_grad": lambda x, dy, alpha: dy if x > 0 else dy * alpha,
    "elu_grad": lambda x, dy, alpha: dy if x > 0 else dy * alpha * exp(x),
    "celu_grad": lambda x, dy, alpha: dy if x > 0 else dy * exp(x / alpha),
    "selu_grad": lambda x, dy, scale, alpha: dy * scale * (_ONE if x > 0 else alpha * exp(x)),
    "sigmoid_grad": lambda y, dy: dy * (y * (1.0 - y)),
    "hard_sigmoid_grad": lambda y, dy, slope: dy * slope if (y > 0) & (y < 1) else _ZERO,
    "log_sigmoid_grad": lambda x, dy: dy * sigmoid(-x),
    "tanh_grad": lambda y, dy: dy * (1 - np.float64(y) * y),
    "gelu_grad": _gelu_grad,
    "approximate_gelu_grad": _approximate_gelu_grad,
    "swish_grad": _swish_grad,
    "hard_swish_grad": _hard_swish_grad,
    "mish_grad": _mish_grad,
    "softplus_grad": lambda x, dy, beta, threshold: dy if x * beta > threshold else dy * sigmoid(x * beta),
    "softsign_grad": lambda x, dy: dy / ((_ONE + abs(x)) * (_ONE + abs(x))),
    "clamp_grad": lambda x, dy, low, high: dy if (x >= low) & (x <= high) else type(dy)(0),
    "abs_grad": lambda x, dy: dy if x > 0 else -dy if x < 0 else _ZERO,
    "exp_grad": lambda y, dy: dy * y,
    "sqrt_grad": lambda y, dy: dy / (y + y),
    "rsqrt_grad": lambda y, dy: np.float32(-0.5) * dy * y * y * y,
    "reciprocal_grad": lambda y, dy: -dy * y * y,
    "square_grad": lambda x, dy: dy * (x + x),
    "pow_grad": lambda x, dy, exponent: 0.0 if exponent == 0 else dy * (exponent * power(x, exponent - 1.0)),
    "sin_grad": lambda x, dy: dy * cos(x),
    "cos_grad": lambda x, dy: -dy * sin(x),
}
