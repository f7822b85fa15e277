"""Several element-wise steps in one launch. An output may be an input of the same shape and type."""

from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    Activation,
    In,
    MaxIn,
    MaxOut,
    Operand,
    Operator,
    Out,
    Real,
    Recipe,
    Shape,
    Size,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, NUMBERS, QUANTISED_LIMITS, TW, TX, TY, TZ, T
from xpusim.device_api.xdnn.fusion import activation_kernel
from xpusim.device_api.xdnn.shapes import aligned
from xpusim.kernels import elementwise

FAMILY = "elementwise"
_FUSED_TYPES = dict.fromkeys((TX, TY, TZ), (*FLOATS, *QUANTISED_LIMITS))
_SCALES = "The max of int8 or int16 data is its scale. That of a float `z` is written."
_ACTIVATION_STEPS = 4


@operator({T: NUMBERS}, name="sum")
def sum_(x_list: list[In[T]], y: Out[T], len: Size) -> Recipe:
    """Add up the arrays, from the left. `y` may be any of them."""
    require(x_list, "x_list is empty")
    y.writes(len=len).may_coincide_with(*(x.reads(len=len) for x in x_list))
    return Recipe(vector_work(sum(x.size for x in x_list[1:])), elementwise.add_all, y, *x_list)


def _scaled_addition(name: str, doc: str) -> Operator:
    def declaration(w: In[T], x: In[T], y: In[T], z: Out[T], scalar: Real, len: Size) -> Recipe:
        z.writes(len=len).may_coincide_with(w.reads(len=len), x.reads(len=len), y.reads(len=len))
        return Recipe(vector_work(3 * len), elementwise.combine, name, z, w, x, y, scalar.then(np.float32))

    return operator({T: FLOATS}, name=name, doc=doc)(declaration)


addcmul = _scaled_addition("addcmul", "w + scalar x y")
addcdiv = _scaled_addition("addcdiv", "w + scalar x / y")


@operator({T: FLOATS})
def lerp(x: In[T], y: In[T], w: In[T], z: Out[T], xshape: Shape, yshape: Shape, wshape: Shape) -> Recipe:
    """x + w (y - x). The three shapes broadcast."""
    xshape, yshape, wshape, shape = aligned(xshape=xshape, yshape=yshape, wshape=wshape)
    z.writes(shape=shape).may_coincide_with(x.reads(xshape=xshape), y.reads(yshape=yshape), w.reads(wshape=wshape))
    return Recipe(vector_work(3 * z.size), elementwise.lerp, x, y, w, z)


def _prelu(x: In[T], slope: In[TW], y: Out[T]) -> Recipe:
    y.writes(**x.dims).may_coincide_with(x)
    return Recipe(vector_work(2 * y.size), elementwise.binary, "prelu", x, slope, y)


def _fuse(function: str, act: Activation, *operands: tuple[Operand[Any], Any]) -> Recipe:
    """`operands` are x, y and z, which have their shapes already, each with its max pointer."""
    x, y, z = (data.scaled_by(maximum) for data, maximum in operands)
    x_max, y_max, z_max = (maximum for _, maximum in operands)
    z.may_coincide_with(*(each for each in (x, y) if each.type == z.type))
    z_max.describes(z).may_coincide_with(x_max, y_max)
    activation, parameter = activation_kernel(act)
    steps = 1 + _ACTIVATION_STEPS * bool(activation) + sum(bool(each.scale) for each in (x, y, z))
    return Recipe(vector_work(steps * z.size), _combine_and_activate, function, x, y, z, activation, parameter)


def _combine_and_activate(
    function: str, x: np.ndarray, y: np.ndarray, z: np.ndarray, activation: str | None, parameter: np.float32 | None
) -> None:
    elementwise.binary(function, x, y, z)
    if activation:
        elementwise.unary(activation, z.ravel(), z.ravel(), *(() if parameter is None else (parameter,)))


# fmt: off


@operator({T: FLOATS, TW: FLOATS})
def prelu(x: In[T], slope: In[TW], y: Out[T], outer: Size, channels: Size, inner: Size) -> Recipe:
    """`leaky_relu` on [outer, channels, inner], with a slope for each channel."""
    return _prelu(x.reads(outer=outer, channels=channels, inner=inner), slope.reads(channels=(1, channels, 1)), y)


@operator({T: FLOATS, TW: FLOATS}, name="prelu", overload="shapes")
def broadcast_prelu(
    x: In[T], slope: In[TW], y: Out[T], xshape: Shape, slope_shape: Shape, x_max: MaxIn = NULL, y_max: MaxOut = NULL
) -> Recipe:
    """The newer form, whose slopes broadcast to `xshape`."""
    x_aligned, slope_aligned, shape = aligned(xshape=xshape, slope_shape=slope_shape)
    require(shape == x_aligned, f"slope_shape is {list(slope_shape)}, which is larger than xshape, {list(xshape)}")
    y_max.describes(y).may_coincide_with(x_max)
    return _prelu(x.reads(xshape=shape), slope.reads(slope_shape=slope_aligned), y)


@operator(_FUSED_TYPES, doc=f"act(x + y). {_SCALES} `write_len` and `stride` must be -1.")
def add_activation_fusion(
    x: In[TX], y: In[TY], z: Out[TZ], len: Size, x_max: MaxIn, y_max: MaxIn, z_max: MaxOut, act: Activation,
    write_len: int = -1, stride: int = -1,
) -> Recipe:
    if (write_len, stride) != (-1, -1):
        raise not_implemented("the meaning of write_len and stride is not known; leave them at -1")
    return _fuse("add", act, (x.reads(len=len), x_max), (y.reads(len=len), y_max), (z.writes(len=len), z_max))


@operator(_FUSED_TYPES, doc=f"act(x y). {_SCALES}")
def mul_activation_fusion(
    x: In[TX], y: In[TY], z: Out[TZ], len: Size, x_max: MaxIn, y_max: MaxIn, z_max: MaxOut, act: Activation
) -> Recipe:
    return _fuse("mul", act, (x.reads(len=len), x_max), (y.reads(len=len), y_max), (z.writes(len=len), z_max))


def _broadcasting_fusion(function: str) -> Operator:
    def declaration(
        x: In[TX], y: In[TY], z: Out[TZ], xshape: Shape, yshape: Shape, x_max: MaxIn, y_max: MaxIn, z_max: MaxOut,
        act: Activation,
    ) -> Recipe:
        xshape, yshape, shape = aligned(xshape=xshape, yshape=yshape)
        inputs = (x.reads(xshape=xshape), x_max), (y.reads(yshape=yshape), y_max)
        return _fuse(function, act, *inputs, (z.writes(shape=shape), z_max))

    name, doc = f"{function}_activation_fusion", "The same for two shapes that broadcast."
    return operator(_FUSED_TYPES, name=name, doc=doc, overload="shapes")(declaration)


broadcast_add_activation_fusion = _broadcasting_fusion("add")
broadcast_mul_activation_fusion = _broadcasting_fusion("mul")
