"""Activations. In float32 they are within 4 ulp, and `y` may be `x`."""

from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    In,
    MaxIn,
    MaxOut,
    Operator,
    Out,
    Real,
    Recipe,
    Size,
    operator,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, T
from xpusim.kernels import elementwise

FAMILY = "elementwise"

# Defaults of `Real` parameters. They are typed as Any because a declaration gets a `Real` in their place.
ONE: Any = 1.0
LINEAR_FROM: Any = 20.0


def _activate(
    function: str, steps: int, x: In[T], y: Out[T], len: int, x_max: MaxIn, y_max: MaxOut, *parameters: Real
) -> Recipe:
    """`steps` is an estimate of the vector operations for each element."""
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    y_max.describes(y).may_coincide_with(x_max)
    return Recipe(
        vector_work(steps * len), elementwise.unary, function, x, y, *(each.then(np.float32) for each in parameters)
    )


def _activation(name: str, steps: int, doc: str) -> Operator:
    def declaration(x: In[T], y: Out[T], len: Size, x_max: MaxIn = NULL, y_max: MaxOut = NULL) -> Recipe:
        return _activate(name.removeprefix("fast_"), steps, x, y, len, x_max, y_max)

    return operator({T: FLOATS}, name=name, doc=doc)(declaration)


relu = _activation("relu", 1, "max(x, 0)")
relu6 = _activation("relu6", 2, "min(max(x, 0), 6)")
sigmoid = _activation("sigmoid", 4, "1 / (1 + exp(-x))")
tanh = _activation("tanh", 5, "The hyperbolic tangent.")
fast_sigmoid = _activation("fast_sigmoid", 4, "The same as `sigmoid` here. The card's is less exact.")
fast_tanh = _activation("fast_tanh", 5, "The same as `tanh` here. The card's is less exact.")
gelu = _activation("gelu", 8, "x (1 + erf(x / sqrt(2))) / 2")
approximate_gelu = _activation("approximate_gelu", 8, "x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2")
quick_gelu = _activation("quick_gelu", 6, "x sigmoid(1.702 x)")
swish = _activation("swish", 5, "x sigmoid(x)")
hard_swish = _activation("hard_swish", 5, "x relu6(x + 3) / 6")
softsign = _activation("softsign", 3, "x / (1 + |x|)")
log_sigmoid = _activation("log_sigmoid", 7, "log(sigmoid(x))")


@operator({T: FLOATS})
def leaky_relu(x: In[T], y: Out[T], len: Size, alpha: Real, x_max: MaxIn = NULL, y_max: MaxOut = NULL) -> Recipe:
    """alpha x where x is negative, and x elsewhere."""
    return _activate("leaky_relu", 2, x, y, len, x_max, y_max, alpha)


@operator({T: FLOATS})
def hard_sigmoid(x: In[T], y: Out[T], len: Size, slope: Real, x_max: MaxIn = NULL, y_max: MaxOut = NULL) -> Recipe:
    """slope x + 0.5, clipped to [0, 1]."""
    return _activate("hard_sigmoid", 3, x, y, len, x_max, y_max, slope)


@operator({T: FLOATS}, name="gelu", overload="approximate")
def either_gelu(x: In[T], y: Out[T], len: Size, approximate: bool) -> Recipe:
    """The newer form, which is `approximate_gelu` if `approximate`."""
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    return Recipe(vector_work(8 * len), elementwise.unary, "approximate_gelu" if approximate else "gelu", x, y)


@operator({T: FLOATS})
def logit(x: In[T], y: Out[T], len: Size, eps: Real, x_max: MaxIn = NULL, y_max: MaxOut = NULL) -> Recipe:
    """log(x / (1 - x)), with x clipped to [eps, 1 - eps] first."""
    return _activate("logit", 6, x, y, len, x_max, y_max, eps)


@operator({T: FLOATS})
def greater_filter_fusion(x: In[T], y: Out[T], threshold: Real, len: Size) -> Recipe:
    """x where it is above `threshold`, and 0 elsewhere."""
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    return Recipe(vector_work(2 * len), elementwise.unary, "greater_filter", x, y, threshold.then(np.float32))


# fmt: off


def _exponential_unit(name: str, steps: int, doc: str) -> Operator:
    def declaration(
        x: In[T], y: Out[T], len: Size, alpha: Real = ONE, x_max: MaxIn = NULL, y_max: MaxOut = NULL
    ) -> Recipe:
        return _activate(name, steps, x, y, len, x_max, y_max, alpha)

    return operator({T: FLOATS}, name=name, doc=doc)(declaration)


elu = _exponential_unit("elu", 5, "alpha (exp(x) - 1) where x is negative, and x elsewhere.")
celu = _exponential_unit("celu", 6, "alpha (exp(x / alpha) - 1) where x is negative, and x elsewhere.")


@operator({T: FLOATS})
def selu(
    x: In[T], y: Out[T], len: Size, scale: Real = 1.050701, alpha: Real = 1.6732632,  # type: ignore[assignment]
    x_max: MaxIn = NULL, y_max: MaxOut = NULL,
) -> Recipe:
    """scale elu(x)"""
    return _activate("selu", 6, x, y, len, x_max, y_max, scale, alpha)


@operator({T: FLOATS})
def softplus(
    x: In[T], y: Out[T], len: Size, beta: Real = ONE, threshold: Real = LINEAR_FROM, x_max: MaxIn = NULL,
    y_max: MaxOut = NULL,
) -> Recipe:
    """log(1 + exp(beta x)) / beta, or x where beta x is above `threshold`."""
    return _activate("softplus", 8, x, y, len, x_max, y_max, beta, threshold)


@operator({T: FLOATS})
def mish(
    x: In[T], y: Out[T], len: Size, threshold: Real = LINEAR_FROM, x_max: MaxIn = NULL, y_max: MaxOut = NULL
) -> Recipe:
    """x tanh(softplus(x))"""
    return _activate("mish_with_threshold", 9, x, y, len, x_max, y_max, threshold)
