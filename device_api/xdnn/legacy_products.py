"""The first generation's matrix products, c[m, n] = a[m, k] times b[k, n], whose maxima are floats on the host.

No header declares them. A C++ program does that itself, and `libxpuapi.so` exports the symbols.
"""

from typing import Any

import numpy as np

from xpusim.device_api.declare import Activation, In, OptionalIn, Out, Real, Recipe, Size, operator
from xpusim.device_api.declare.factors import as_tgemm
from xpusim.device_api.declare.staging import store
from xpusim.device_api.dtypes import TGEMM
from xpusim.device_api.xdnn.arithmetic import matrix_work, without_max
from xpusim.device_api.xdnn.fusion import activation_kernel
from xpusim.device_api.xdnn.gemm import multiply, stored
from xpusim.kernels import matrix
from xpusim.schema.work import Product, Work

FAMILY = "product"

_INT16 = {TGEMM: ("int16",)}

# fmt: off


@operator({TGEMM: ("int8",)})
def fc_int8(
    a_trans: bool, b_trans: bool, m: Size, n: Size, k: Size, a: In[np.int8], a_max: Real, b: In[np.int8], b_max: Real,
    c: Out[np.int8], c_max: Real, *, tgemm: str,
) -> Recipe:
    """`fc` with int8 throughout. Each max is the value that 127 stands for."""
    work = _product(tgemm, a_trans, b_trans, m, n, k, a, b, c)
    return Recipe(work, _multiply_integers, a, a_max, b, b_max, c, c_max, a_trans, b_trans)


@operator(_INT16)
def fc_int16(
    a_trans: bool, b_trans: bool, m: Size, n: Size, k: Size, a: In[np.int16], a_max: Real, b: In[np.int16], b_max: Real,
    c: Out[np.int16], c_max: Real, act: Activation, *, tgemm: str,
) -> Recipe:
    """act(ab) with int16 throughout. Each max is the value that 32767 stands for."""
    work = _product(tgemm, a_trans, b_trans, m, n, k, a, b, c)
    return Recipe(work, _multiply_integers, a, a_max, b, b_max, c, c_max, a_trans, b_trans, *activation_kernel(act))


@operator(_INT16, name="fc_int16", overload="float")
def fc_int16_float(
    a_trans: bool, b_trans: bool, m: Size, n: Size, k: Size, alpha: Real, a: In[np.float32], b: In[np.float32],
    beta: Real, c: Out[np.float32], bias: OptionalIn[np.float32], act: Activation, *, tgemm: str,
) -> Recipe:
    """act(alpha * ab + beta * c + bias) in int16 arithmetic.

    In Python, pass `alpha` as a float: an integer there could be the address that the int16 form takes.
    """
    work = _product(tgemm, a_trans, b_trans, m, n, k, a, b.as_weights(), c, bool(beta))
    product = (a, b, c, a_trans, b_trans, alpha, beta)
    return Recipe(work, multiply, *product, None, bias.reads(n=n), *activation_kernel(act))


@operator(_INT16, name="fc_int16", overload="half")
def fc_int16_half(
    a_trans: bool, b_trans: bool, m: Size, n: Size, k: Size, alpha: Real, a: In[np.float16], b: In[np.int16],
    b_max: Real, beta: Real, c: Out[np.float16], bias: OptionalIn[np.float32], act: Activation, *, tgemm: str,
) -> Recipe:
    """act(alpha * ab + beta * c + bias), for float16 data and quantised weights."""
    work = _product(tgemm, a_trans, b_trans, m, n, k, a, b, c, bool(beta))
    rest = (c, a_trans, b_trans, alpha, beta, None, bias.reads(n=n), *activation_kernel(act))
    return Recipe(work, _multiply_by_integers, a, b, b_max, *rest)


def _product(
    tgemm: str, a_trans: bool, b_trans: bool, m: int, n: int, k: int, a: In[Any], b: In[Any], c: Out[Any],
    adds_to_c: bool = False,
) -> Work:
    a.reads(**stored(a_trans, m=m, k=k))
    b.reads(**stored(b_trans, k=k, n=n))
    (c.updates if adds_to_c else c.writes)(m=m, n=n)
    floats = [without_max(factor) for factor in (a, b) if factor.type != tgemm]
    return matrix_work(tgemm, [Product(m, n, k, "a", "b", "c", untransposed=not b_trans)], floats)


def _multiply_integers(
    a: np.ndarray, a_max: float, b: np.ndarray, b_max: float, c: np.ndarray, c_max: float, a_trans: bool, b_trans: bool,
    activation: str | None = None, parameter: np.float32 | None = None,
) -> None:
    left, right = as_tgemm(a, a.dtype.name, a_max), as_tgemm(b, b.dtype.name, b_max)
    result = np.empty(c.shape, np.float32)
    multiply(left, right, result, a_trans, b_trans, activation=activation, parameter=parameter)
    store(c, result, c_max)


def _multiply_by_integers(a: matrix.Multiplicand, b: np.ndarray, b_max: float, *rest: Any) -> None:
    # The precision report runs it again, with `a` left as floats.
    multiply(a, as_tgemm(b, "int16" if isinstance(a, matrix.Quantised) else "float32", b_max), *rest)
