"""The gradients of broadcasting, and of the functions of two arrays."""

import numpy as np

from xpusim.device_api.declare import (
    In,
    Operator,
    OptionalIn,
    OptionalOut,
    Out,
    Recipe,
    Shape,
    Size,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, NUMBERS, T
from xpusim.device_api.xdnn.shapes import aligned
from xpusim.kernels import elementwise, reduction

FAMILY = "elementwise"


@operator({T: NUMBERS})
def expand_grad(dy: In[T], dx: Out[T], dy_shape: Shape, dx_shape: Shape) -> Recipe:
    """The gradient of `broadcast`: the sum of `dy` over the axes on which `dx_shape` has a 1."""
    dy_aligned, dx_aligned, shape = aligned(dy_shape=dy_shape, dx_shape=dx_shape)
    require(shape == dy_aligned, f"dx_shape is {list(dx_shape)}, which is larger than dy_shape, {list(dy_shape)}")
    dy.reads(dy_shape=shape)
    return Recipe(vector_work(dy.size), reduction.reduce, "sum", dy, dx.writes(dx_shape=dx_aligned))


def _backward(
    function: str, x: np.ndarray, y: np.ndarray, dz: np.ndarray, dx: np.ndarray | None, dy: np.ndarray | None
) -> None:
    # Both terms come before either is stored, since an output may be an input.
    x_term = None if dx is None else elementwise.left_gradient(function, y, dz)
    y_term = None if dy is None else elementwise.right_gradient(function, x, y, dz)
    for term, gradient in ((x_term, dx), (y_term, dy)):
        if term is None or gradient is None:
            continue
        if term.shape == gradient.shape:
            np.copyto(gradient, term)
        else:
            reduction.reduce("sum", term, gradient)


def _differentiate(function: str, x: In[T], y: In[T], z: In[T], dz: In[T], dx: Out[T], dy: Out[T]) -> Recipe:
    """`x`, `y` and `dz` have their shapes already."""
    z.ignores(**dz.dims)
    if function in ("mul", "div") and dy:
        x.required().reads(**x.dims)
    if (function == "mul" and dx) or (function == "div" and (dx or dy)):
        y.required().reads(**y.dims)
    dx.writes(**x.dims).may_coincide_with(x, y, z, dz)
    dy.writes(**y.dims).may_coincide_with(x, y, z, dz)
    steps = sum(1 + (gradient.size < dz.size) for gradient in (dx, dy) if gradient)
    steps += 2 * (function == "div" and bool(dy))
    return Recipe(vector_work(steps * dz.size), _backward, function, x, y, dz, dx, dy)


_NULLS = "Either gradient may be null, and so may `z` and any input that the formula does not need."

# fmt: off


def _pairwise_gradient(function: str) -> Operator:
    def declaration(
        x: OptionalIn[T], y: OptionalIn[T], z: OptionalIn[T], dz: In[T], dx: OptionalOut[T], dy: OptionalOut[T],
        len: Size,
    ) -> Recipe:
        return _differentiate(function, x.ignores(len=len), y.ignores(len=len), z, dz.reads(len=len), dx, dy)

    return operator({T: FLOATS}, name=f"{function}_grad", doc=f"The gradients of `{function}`. {_NULLS}")(declaration)


def _broadcasting_gradient(function: str) -> Operator:
    def declaration(
        x: OptionalIn[T], y: OptionalIn[T], z: OptionalIn[T], dz: In[T], dy: OptionalOut[T], dx: OptionalOut[T],
        xshape: Shape, yshape: Shape,
    ) -> Recipe:
        xshape, yshape, shape = aligned(xshape=xshape, yshape=yshape)
        x.ignores(xshape=xshape)
        y.ignores(yshape=yshape)
        return _differentiate(function, x, y, z, dz.reads(shape=shape), dx, dy)

    doc = f"The gradients of `broadcast_{function}`. **`dy` comes before `dx`.** {_NULLS}"
    return operator({T: FLOATS}, name=f"broadcast_{function}_grad", doc=doc)(declaration)


# fmt: on

add_grad = _pairwise_gradient("add")
sub_grad = _pairwise_gradient("sub")
mul_grad = _pairwise_gradient("mul")
div_grad = _pairwise_gradient("div")
broadcast_add_grad = _broadcasting_gradient("add")
broadcast_sub_grad = _broadcasting_gradient("sub")
broadcast_mul_grad = _broadcasting_gradient("mul")
broadcast_div_grad = _broadcasting_gradient("div")
