"""Matrix products, and the maxima and conversions that go with them.

Template arguments are the input, weight, output and arithmetic types. Matrices are row-major, and a transposed one is
stored with its axes swapped.
"""

from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    Activation,
    In,
    MaxIn,
    MaxOut,
    Operand,
    OptionalIn,
    Out,
    Real,
    Recipe,
    Size,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, MAX_PTR_TYPE, QUANTISED_LIMITS, TW, TX, TY, T
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES, gives, matrix_work
from xpusim.device_api.xdnn.fusion import activation_kernel, finish
from xpusim.kernels import matrix
from xpusim.schema.work import Product

FAMILY = "product"
_QUANTISED = ("int16", "int8")

# fmt: off


@operator(PRODUCT_TYPES)
def fc(
    x: In[TX], w: In[TW], y: Out[TY], m: Size, n: Size, k: Size, x_trans: bool, w_trans: bool,
    x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, *, tgemm: str,
) -> Recipe:
    """y[m, n] = x[m, k] times w[k, n]"""
    x.reads(**stored(x_trans, m=m, k=k))
    w.reads(**stored(w_trans, k=k, n=n))
    gives((y.writes(m=m, n=n), y_max))
    product = Product(m, n, k, "x", "w", "y", untransposed=not w_trans)
    work = matrix_work(tgemm, [product], [(x, x_max), (w.as_weights(), w_max)])
    return Recipe(work, multiply, x, w, y, x_trans, w_trans)


@operator(PRODUCT_TYPES)
def fc_fusion(
    x: In[TX], w: In[TW], y: Out[TY], m: Size, n: Size, k: Size, x_trans: bool, w_trans: bool,
    x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, ldx: Size, ldw: Size, ldy: Size, alpha: Real, beta: Real,
    bias: OptionalIn[np.float32], act: Activation, scale: OptionalIn[np.float32] = NULL,
    scale_x: OptionalIn[np.float32] = NULL, scale_w: OptionalIn[np.float32] = NULL, *, tgemm: str,
) -> Recipe:
    """act(alpha * scale * xw + beta * y + bias), with a scale and a bias for each column. With beta 0, `y` is not read.

    Each `ld` is the elements from one stored row to the next. `scale_x` and `scale_w` must be null.
    """
    if scale_x or scale_w:
        raise not_implemented("scale_x and scale_w are not implemented; pass null")
    _rows_apart(x.reads(**stored(x_trans, m=m, k=k)), "ldx", ldx)
    _rows_apart(w.reads(**stored(w_trans, k=k, n=n)), "ldw", ldw)
    _rows_apart((y.updates if beta else y.writes)(m=m, n=n), "ldy", ldy)
    gives((y, y_max))
    product = Product(m, n, k, "x", "w", "y", untransposed=not w_trans)
    work = matrix_work(tgemm, [product], [(x, x_max), (w.as_weights(), w_max)])
    factors = (x, w, y, x_trans, w_trans, alpha, beta)
    return Recipe(work, multiply, *factors, scale.reads(n=n), bias.reads(n=n), *activation_kernel(act))


@operator({**PRODUCT_TYPES, MAX_PTR_TYPE: ("0", "1", "2")})
def fc_batched(
    batch: Size, x_trans: bool, w_trans: bool, m: Size, n: Size, k: Size, alpha: Real,
    x: In[TX], stride_x: int, w: In[TW], stride_w: int, beta: Real, y: Out[TY], stride_y: int,
    x_max: MaxIn, w_max: MaxIn, *, tgemm: str, max_ptr_type: str,
) -> Recipe:
    """y[i] = alpha * x[i] w[i] + beta * y[i], with one max for the whole of `x` and one for `w`.

    Strides are in elements, and 0 shares an input among the batch. `y` has no max, so it cannot be quantised.
    """
    if max_ptr_type != "0" or y.type in QUANTISED_LIMITS:
        raise not_implemented("only MAX_PTR_TYPE 0 and a float output are implemented")
    require(min(stride_x, stride_w) >= 0, f"stride_x is {stride_x} and stride_w is {stride_w}; neither can be negative")
    require(batch == 1 or stride_y >= m * n, f"stride_y is {stride_y}, so the {m}x{n} results would overlap")
    x.reads(batch=batch if stride_x else 1, **stored(x_trans, m=m, k=k)).strided(stride_x, x.shape[2], 1)
    w.reads(batch=batch if stride_w else 1, **stored(w_trans, k=k, n=n)).strided(stride_w, w.shape[2], 1)
    (y.updates if beta else y.writes)(batch=batch, m=m, n=n).strided(stride_y, n, 1)
    product = Product(m, n, k, "x", "w", "y", batch, untransposed=not w_trans)
    work = matrix_work(tgemm, [product], [(x, x_max), (w.as_weights(), w_max)])
    return Recipe(work, multiply, x, w, y, x_trans, w_trans, alpha, beta)


@operator({T: FLOATS})
def findmax(x: In[T], maxptr: MaxOut, len: Size) -> Recipe:
    """Write the largest magnitude in `x` to a max pointer. NaN counts as infinity."""
    maxptr.required().describes(x.reads(len=len))
    return Recipe(vector_work(len, "reduction"))


@operator({TX: FLOATS, TY: _QUANTISED})
def quantization(x: In[TX], y: Out[TY], len: Size, maxptr: MaxIn) -> Recipe:
    """Scale `x` so that the max becomes the limit of `TY`, clamp it, and round it to nearest even."""
    return Recipe(vector_work(len, "elementwise"), np.copyto, y.writes(len=len).scaled_by(maxptr), x.reads(len=len))


@operator({TX: _QUANTISED, TY: FLOATS})
def dequantization(x: In[TX], y: Out[TY], len: Size, maxptr: MaxIn) -> Recipe:
    """x * (max / the limit of `TX`)"""
    return Recipe(vector_work(len, "elementwise"), np.copyto, y.writes(len=len), x.reads(len=len).scaled_by(maxptr))


def stored(transposed: bool, **dims: int) -> dict[str, int]:
    return dict(reversed(dims.items())) if transposed else dims


def _rows_apart(operand: Operand[Any], name: str, pitch: int) -> None:
    require(pitch >= operand.shape[1], f"{name} is {pitch}, but a row of {operand.name} has {operand.shape[1]} values")
    operand.strided(pitch, 1)


def multiply(
    x: matrix.Multiplicand, w: matrix.Multiplicand, y: np.ndarray, x_trans: bool, w_trans: bool,
    alpha: float = 1.0, beta: float = 0.0, scale: np.ndarray | None = None, bias: np.ndarray | None = None,
    activation: str | None = None, parameter: np.float32 | None = None,
) -> None:
    previous = y.copy() if beta else None
    matrix.matmul(x, w, y, x_trans, w_trans)
    if scale is not None or alpha != 1 or beta:
        with np.errstate(all="ignore"):
            for factor in (scale, None if alpha == 1 else alpha):
                if factor is not None:
                    y *= factor
            if previous is not None:
                y += beta * previous
    finish(y, None, bias, None, activation, parameter)
