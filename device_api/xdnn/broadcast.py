"""Functions of two arrays, of one length or of two shapes that broadcast from the right.

An output may be an input of the same shape. Integers wrap, and integer division by zero gives 0.
"""

from collections.abc import Sequence

import numpy as np

from xpusim.device_api.declare import (
    In,
    Operator,
    Out,
    Recipe,
    Shape,
    Size,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, NUMBERS, T
from xpusim.device_api.xdnn.shapes import aligned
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
