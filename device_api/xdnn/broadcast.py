"""Functions of two arrays, of one length or of two shapes that broadcast from the right.

An output may be an input of the same shape. Integers wrap, and integer division by zero gives 0.
"""

from collections.abc import Sequence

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
from xpusim.device_api.dtypes import FLOATS, INDICES, NUMBERS, T
from xpusim.kernels import elementwise, reduction

FAMILY = "elementwise"
_FORMULAS = {
    "add": "x + y",
    "sub": "x - y",
    "mul": "x y. For bools that is x and y.",
    "div": "x / y. Integers round towards zero.",
    "max": "The larger of x and y, or NaN if either is.",
    "min": "The smaller of x and y, or NaN if either is.",
    "pow": "x^y. A negative power of an integer rounds towards zero.",
    "floordiv": "x / y, rounded down.",
    "mod": "The remainder of `floordiv`, which has the sign of y.",
    "remainder": "The same as `broadcast_mod`: the remainder that has the sign of y.",
    "fmod": "The remainder that has the sign of x, as in C.",
    "arctan2": "The angle in radians whose tangent is x / y, in the quadrant of their signs.",
    "logical_and": "x and y. Any byte but zero is true.",
    "logical_or": "x or y. Any byte but zero is true.",
    "logical_xor": "x or y, but not both. Any byte but zero is true.",
}
# Estimates of the vector operations for each element, where that is more than one.
_STEPS = {"pow": 5, "floordiv": 2, "mod": 3, "fmod": 3, "arctan2": 12}
_MULTIPLIED = (*NUMBERS, "bool")
_LOSS_REDUCTIONS = {1: "mean", 2: "sum"}


def _combine(function: str, x: In[T], y: In[T], z: Out[T] | Out[np.bool_]) -> Recipe:
    z.may_coincide_with(*(each for each in (x, y) if each.type == z.type))
    if (function, x.type) == ("mul", "bool"):
        function = "logical_and"
    return Recipe(vector_work(_STEPS.get(function, 1) * z.size), elementwise.binary, function, x, y, z)


def aligned(**shapes: Shape) -> tuple[Shape, ...]:
    """Each of them and then that of the result, at one rank."""
    rank = max(map(len, shapes.values()))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes.values()]
    compatible = all(len({*sizes} - {1}) <= 1 for sizes in zip(*padded))
    require(compatible, f"{' and '.join(f'{name} {list(shape)}' for name, shape in shapes.items())} do not broadcast")
    return *padded, tuple(map(max, *padded))


def _combine_shapes(
    function: str, x: In[T], y: In[T], z: Out[T] | Out[np.bool_], xshape: Shape, yshape: Shape
) -> Recipe:
    xshape, yshape, shape = aligned(xshape=xshape, yshape=yshape)
    return _combine(function, x.reads(xshape=xshape), y.reads(yshape=yshape), z.writes(shape=shape))


def _pairwise(name: str, types: Sequence[str] = NUMBERS) -> Operator:
    def declaration(x: In[T], y: In[T], z: Out[T], len: Size) -> Recipe:
        return _combine("mod" if name == "remainder" else name, x.reads(len=len), y.reads(len=len), z.writes(len=len))

    return operator({T: types}, name=name, doc=_FORMULAS[name])(declaration)


def _broadcasting(function: str, types: Sequence[str] = NUMBERS) -> Operator:
    def declaration(x: In[T], y: In[T], z: Out[T], xshape: Shape, yshape: Shape) -> Recipe:
        return _combine_shapes(function, x, y, z, xshape, yshape)

    return operator({T: types}, name=f"broadcast_{function}", doc=_FORMULAS[function])(declaration)


def _comparison(function: str, symbol: str) -> Operator:
    def declaration(x: In[T], y: In[T], z: Out[np.bool_], xshape: Shape, yshape: Shape) -> Recipe:
        return _combine_shapes(function, x, y, z, xshape, yshape)

    return operator({T: (*NUMBERS, "bool")}, name=f"broadcast_{function}", doc=f"`x {symbol} y`")(declaration)


def _flat_comparison(function: str, broadcasting: Operator) -> Operator:
    def declaration(x: In[T], y: In[T], z: Out[np.bool_], len: Size) -> Recipe:
        return _combine(function, x.reads(len=len), y.reads(len=len), z.writes(len=len))

    return operator(broadcasting.templates, name=function, doc=broadcasting.__doc__ or "")(declaration)


add = _pairwise("add")
sub = _pairwise("sub")
mul = _pairwise("mul", _MULTIPLIED)
div = _pairwise("div")
max_ = _pairwise("max")
min_ = _pairwise("min")
pow_ = _pairwise("pow")
floordiv = _pairwise("floordiv")
remainder = _pairwise("remainder")
fmod = _pairwise("fmod")
arctan2 = _pairwise("arctan2", FLOATS)
logical_and = _pairwise("logical_and", ["bool"])
logical_or = _pairwise("logical_or", ["bool"])
logical_xor = _pairwise("logical_xor", ["bool"])

broadcast_add = _broadcasting("add")
broadcast_sub = _broadcasting("sub")
broadcast_mul = _broadcasting("mul", _MULTIPLIED)
broadcast_div = _broadcasting("div")
broadcast_max = _broadcasting("max")
broadcast_min = _broadcasting("min")
broadcast_pow = _broadcasting("pow")
broadcast_mod = _broadcasting("mod")
broadcast_floordiv = _broadcasting("floordiv")

broadcast_equal = _comparison("equal", "==")
broadcast_not_equal = _comparison("not_equal", "!=")
broadcast_less_than = _comparison("less_than", "<")
broadcast_less_equal = _comparison("less_equal", "<=")
broadcast_greater_than = _comparison("greater_than", ">")
broadcast_greater_equal = _comparison("greater_equal", ">=")

equal = _flat_comparison("equal", broadcast_equal)
not_equal = _flat_comparison("not_equal", broadcast_not_equal)
less_than = _flat_comparison("less_than", broadcast_less_than)
less_equal = _flat_comparison("less_equal", broadcast_less_equal)
greater_than = _flat_comparison("greater_than", broadcast_greater_than)
greater_equal = _flat_comparison("greater_equal", broadcast_greater_equal)


@operator({T: (*INDICES, "int16", "int8", "uint8", "bool")})
def bitwise_and_tensor(x: In[T], y: In[T], z: Out[T], xshape: Shape, yshape: Shape) -> Recipe:
    """`x & y`, for two shapes that broadcast."""
    return _combine_shapes("logical_and", x, y, z, xshape, yshape)


@operator({T: NUMBERS})
def expand_grad(dy: In[T], dx: Out[T], dy_shape: Shape, dx_shape: Shape) -> Recipe:
    """The gradient of `broadcast`: the sum of `dy` over the axes on which `dx_shape` has a 1."""
    dy_aligned, dx_aligned, shape = aligned(dy_shape=dy_shape, dx_shape=dx_shape)
    require(shape == dy_aligned, f"dx_shape is {list(dx_shape)}, which is larger than dy_shape, {list(dy_shape)}")
    dy.reads(dy_shape=shape)
    return Recipe(vector_work(dy.size), reduction.reduce, "sum", dy, dx.writes(dx_shape=dx_aligned))


@operator({T: FLOATS})
def mse_loss(x: In[T], y: In[T], z: Out[T], len: Size, reduction: int = 1) -> Recipe:
    """(x - y)^2. With `reduction` 0, `z` takes each one. With 1 it is one value, their mean, and with 2 their sum."""
    require(reduction in (0, *_LOSS_REDUCTIONS), f"reduction is {reduction}; it must be 0 (none), 1 (mean) or 2 (sum)")
    x.reads(len=len)
    y.reads(len=len)
    if not reduction:
        z.writes(len=len).may_coincide_with(x, y)
        return Recipe(vector_work(2 * len), elementwise.binary, "mse_loss", x, y, z)
    z.writes(loss=1).may_coincide_with(x, y)
    return Recipe(vector_work(3 * len), _reduce_squared_errors, _LOSS_REDUCTIONS[reduction], x, y, z)


def _reduce_squared_errors(name: str, x: np.ndarray, y: np.ndarray, loss: np.ndarray) -> None:
    errors = np.empty_like(x)
    elementwise.binary("mse_loss", x, y, errors)
    reduction.reduce(name, errors, loss)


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
