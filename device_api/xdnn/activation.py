"""Activations and their gradients. Float32 activations are within 4 ulp, and every output may be an input."""

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    In,
    MaxIn,
    MaxOut,
    Operator,
    OptionalIn,
    Out,
    Real,
    Recipe,
    Size,
    operator,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, T
from xpusim.kernels import elementwise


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


def _differentiate(name: str, steps: int, source: In[T], dy: In[T], dx: Out[T], len: int) -> Recipe:
    dx.writes(len=len).may_coincide_with(source.required().reads(len=len), dy.reads(len=len))
    return Recipe(vector_work(steps * len), elementwise.binary, name, source, dy, dx)


def _gradient(name: str, steps: int, sources: str, doc: str) -> Operator:
    """It reads the first of `sources` that is not null."""

    def declaration(x: OptionalIn[T], y: OptionalIn[T], dy: In[T], dx: Out[T], len: Size) -> Recipe:
        dx.may_coincide_with(x.ignores(len=len), y.ignores(len=len))
        usable = [x if letter == "x" else y for letter in sources]
        return _differentiate(name, steps, next(filter(None, usable), usable[0]), dy, dx, len)

    return operator({T: FLOATS}, name=name, doc=doc)(declaration)


relu_grad = _gradient("relu_grad", 2, "yx", "dy where y > 0, and 0 elsewhere. It reads `x` only if `y` is null.")
relu6_grad = _gradient("relu6_grad", 3, "yx", "dy where 0 < y < 6, and 0 elsewhere. It reads `x` only if `y` is null.")
sigmoid_grad = _gradient("sigmoid_grad", 3, "y", "dy y (1 - y). `x` may be null.")
tanh_grad = _gradient("tanh_grad", 3, "y", "dy (1 - y^2). `x` may be null.")
gelu_grad = _gradient("gelu_grad", 12, "x", "The gradient of `gelu`. `y` may be null.")


@operator({T: FLOATS}, name="gelu_grad", overload="approximate")
def either_gelu_grad(x: In[T], dy: In[T], dx: Out[T], len: Size, approximate: bool) -> Recipe:
    """The newer form, with no `y`: the gradient of `gelu`, or of `approximate_gelu` if `approximate`."""
    return _differentiate("approximate_gelu_grad" if approximate else "gelu_grad", 12, x, dy, dx, len)


@operator({T: FLOATS})
def swish_grad(x: In[T], dy: In[T], dx: Out[T], len: Size) -> Recipe:
    """The gradient of `swish`. Unlike the other gradients, it takes no `y`."""
    return _differentiate("swish_grad", 8, x, dy, dx, len)
