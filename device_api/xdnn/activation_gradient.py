"""The gradients of activations and other functions of one array. `dx` may be any of the inputs."""

import numpy as np

from xpusim.device_api.declare import (
    In,
    Operator,
    OptionalIn,
    Out,
    Real,
    Recipe,
    Size,
    Value,
    older_name,
    operator,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, NUMBERS, T
from xpusim.device_api.xdnn.activation import LINEAR_FROM, ONE
from xpusim.kernels import elementwise

FAMILY = "elementwise"


def _differentiate(name: str, steps: int, source: In[T], dy: In[T], dx: Out[T], len: int, *parameters: Real) -> Recipe:
    dx.writes(len=len).may_coincide_with(source.required().reads(len=len), dy.reads(len=len))
    numbers = (each.then(np.float32) for each in parameters)
    return Recipe(vector_work(steps * len), elementwise.combine, name, dx, source, dy, *numbers)


def _source(sources: str, x: OptionalIn[T], y: OptionalIn[T], dx: Out[T], len: int) -> In[T]:
    """The operand that the gradient is computed from. `sources` is "x", "y" or "yx", in order of preference."""
    dx.may_coincide_with(x.ignores(len=len), y.ignores(len=len))
    usable = [x if letter == "x" else y for letter in sources]
    return next(filter(None, usable), usable[0])


def _gradient(name: str, steps: int, sources: str, doc: str) -> Operator:
    def declaration(x: OptionalIn[T], y: OptionalIn[T], dy: In[T], dx: Out[T], len: Size) -> Recipe:
        return _differentiate(name, steps, _source(sources, x, y, dx, len), dy, dx, len)

    return operator({T: FLOATS}, name=name, doc=doc)(declaration)


relu_grad = _gradient("relu_grad", 2, "yx", "dy where y > 0, and 0 elsewhere. It reads `x` only if `y` is null.")
relu6_grad = _gradient("relu6_grad", 3, "yx", "dy where 0 < y < 6, and 0 elsewhere. It reads `x` only if `y` is null.")
sigmoid_grad = _gradient("sigmoid_grad", 3, "y", "dy y (1 - y). `x` may be null.")
tanh_grad = _gradient("tanh_grad", 3, "y", "dy (1 - y^2). `x` may be null.")
gelu_grad = _gradient("gelu_grad", 12, "x", "The gradient of `gelu`. `y` may be null.")
approximate_gelu_grad = _gradient("approximate_gelu_grad", 12, "x", "That of `approximate_gelu`. `y` may be null.")
hard_swish_grad = _gradient("hard_swish_grad", 5, "x", "The gradient of `hard_swish`. `y` may be null.")
softsign_grad = _gradient("softsign_grad", 4, "x", "dy / (1 + |x|)^2. `y` may be null.")
abs_grad = _gradient("abs_grad", 3, "x", "dy sign(x). `y` may be null.")
square_grad = _gradient("square_grad", 2, "x", "2 x dy. `y` may be null.")
exp_grad = _gradient("exp_grad", 1, "y", "dy y. `x` may be null.")
sqrt_grad = _gradient("sqrt_grad", 2, "y", "dy / (2 y). `x` may be null.")
rsqrt_grad = _gradient("rsqrt_grad", 4, "y", "-dy y^3 / 2. `x` may be null.")
reciprocal_grad = _gradient("reciprocal_grad", 3, "y", "-dy y^2. `x` may be null.")


@operator({T: FLOATS}, name="gelu_grad", overload="approximate")
def either_gelu_grad(x: In[T], dy: In[T], dx: Out[T], len: Size, approximate: bool) -> Recipe:
    """The newer form, with no `y`: the gradient of `gelu`, or of `approximate_gelu` if `approximate`."""
    return _differentiate("approximate_gelu_grad" if approximate else "gelu_grad", 12, x, dy, dx, len)


def _gradient_from_x(function: str, steps: int) -> Operator:
    name = f"{function}_grad"

    def declaration(x: In[T], dy: In[T], dx: Out[T], len: Size) -> Recipe:
        return _differentiate(name, steps, x, dy, dx, len)

    return operator({T: FLOATS}, name=name, doc=f"The gradient of `{function}`. It takes no `y`.")(declaration)


swish_grad = _gradient_from_x("swish", 8)
log_sigmoid_grad = _gradient_from_x("log_sigmoid", 5)
sin_grad = _gradient_from_x("sin", 7)
cos_grad = _gradient_from_x("cos", 7)


@operator({T: FLOATS})
def elu_grad(x: In[T], dy: In[T], dx: Out[T], len: Size, alpha: Real) -> Recipe:
    """The gradient of `elu`."""
    return _differentiate("elu_grad", 5, x, dy, dx, len, alpha)


@operator({T: FLOATS})
def celu_grad(x: In[T], dy: In[T], dx: Out[T], len: Size, alpha: Real) -> Recipe:
    """The gradient of `celu`."""
    return _differentiate("celu_grad", 5, x, dy, dx, len, alpha)


@operator({T: FLOATS})
def selu_grad(x: In[T], dy: In[T], dx: Out[T], len: Size, scale: Real, alpha: Real) -> Recipe:
    """The gradient of `selu`."""
    return _differentiate("selu_grad", 6, x, dy, dx, len, scale, alpha)


@operator({T: FLOATS})
def pow_grad(x: In[T], dy: In[T], dx: Out[T], len: Size, exponent: Real) -> Recipe:
    """The gradient of x^exponent."""
    return _differentiate("pow_grad", 7, x, dy, dx, len, exponent)


@operator({T: NUMBERS})
def clamp_grad(x: In[T], dy: In[T], dx: Out[T], len: Size, min: Value[T], max: Value[T]) -> Recipe:
    """dy where min <= x <= max, and 0 elsewhere."""
    dx.writes(len=len).may_coincide_with(x.reads(len=len), dy.reads(len=len))
    return Recipe(vector_work(3 * len), elementwise.combine, "clamp_grad", dx, x, dy, min.number, max.number)


clip_grad = older_name("clip_grad", clamp_grad)


@operator({T: FLOATS}, name="plugin.threshold_grad")
def threshold_grad(x: In[T], dy: In[T], dx: Out[T], len: Size, low: Real, high: Real) -> Recipe:
    """0 where x <= low or x >= high, and dy elsewhere. So unlike in `relu_grad`, a NaN lets dy through."""
    dx.writes(len=len).may_coincide_with(x.reads(len=len), dy.reads(len=len))
    return Recipe(vector_work(3 * len), _stop_outside, x, dy, dx, low.then(np.float32), high.then(np.float32))


def _stop_outside(x: np.ndarray, dy: np.ndarray, dx: np.ndarray, low: np.float32, high: np.float32) -> None:
    # On the bits, because 0 times an infinite gradient is not 0.
    np.multiply(dy.view(np.uint32), ~((x <= low) | (x >= high)), out=dx.view(np.uint32))


@operator({T: FLOATS})
def leaky_relu_grad(x: OptionalIn[T], y: OptionalIn[T], dy: In[T], dx: Out[T], len: Size, alpha: Real) -> Recipe:
    """dy where x > 0, and alpha dy elsewhere. `y` may be null."""
    return _differentiate("leaky_relu_grad", 3, _source("x", x, y, dx, len), dy, dx, len, alpha)


@operator({T: FLOATS})
def hard_sigmoid_grad(x: OptionalIn[T], y: OptionalIn[T], dy: In[T], dx: Out[T], len: Size, slope: Real) -> Recipe:
    """slope dy where 0 < y < 1, and 0 elsewhere. `x` may be null."""
    return _differentiate("hard_sigmoid_grad", 4, _source("y", x, y, dx, len), dy, dx, len, slope)


@operator({T: FLOATS})
def mish_grad(
    x: OptionalIn[T], y: OptionalIn[T], dy: In[T], dx: Out[T], len: Size, threshold: Real = LINEAR_FROM
) -> Recipe:
    """The gradient of `mish`. `y` may be null."""
    return _differentiate("mish_grad", 13, _source("x", x, y, dx, len), dy, dx, len, threshold)


@operator({T: FLOATS})
def softplus_grad(
    x: OptionalIn[T],
    y: OptionalIn[T],
    dy: In[T],
    dx: Out[T],
    len: Size,
    beta: Real = ONE,
    threshold: Real = LINEAR_FROM,
) -> Recipe:
    """The gradient of `softplus`. `y` may be null."""
    return _differentiate("softplus_grad", 8, _source("x", x, y, dx, len), dy, dx, len, beta, threshold)
