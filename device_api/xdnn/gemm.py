"""Matrix products, and the maxima that scale them."""

import numpy as np

from xpusim.device_api.declare import In, Launch, Max, MaxIn, MaxOut, Out, Size, operator, vector_work
from xpusim.device_api.dtypes import FLOATS, TW, TX, TY, T
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES, as_tgemm, matrix_work
from xpusim.kernels import matrix
from xpusim.schema.work import Product

# fmt: off


@operator(PRODUCT_TYPES)
def fc(
    x: In[TX], w: In[TW], y: Out[TY], m: Size, n: Size, k: Size, x_trans: bool, w_trans: bool,
    x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, *, tgemm: str,
) -> Launch:
    """y[m, n] = x[m, k] times w[k, n], all row-major. A transposed factor is stored with its axes swapped."""
    x.reads(k=k, m=m) if x_trans else x.reads(m=m, k=k)
    w.reads(n=n, k=k) if w_trans else w.reads(k=k, n=n)
    y_max.describes(y.writes(m=m, n=n))
    work = matrix_work(tgemm, [Product(m, n, k, "x", "w", "y")], [(x, x_max), (w, w_max)])
    return Launch(work, _multiply, x, x_max, w, w_max, y, x_trans, w_trans)


def _multiply(
    x: np.ndarray, x_max: Max, w: np.ndarray, w_max: Max, y: np.ndarray, x_trans: bool, w_trans: bool
) -> None:
    matrix.matmul(as_tgemm(x, x_max), as_tgemm(w, w_max), y, x_trans, w_trans)


@operator({T: FLOATS})
def findmax(x: In[T], maxptr: MaxOut, len: Size) -> Launch:
    """Write the largest magnitude in `x` to a max pointer. NaN counts as infinity."""
    maxptr.required().describes(x.reads(len=len))
    return Launch(vector_work(len))
