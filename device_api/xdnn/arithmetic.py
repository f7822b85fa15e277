"""What the GEMM and convolution operators share: TGEMM conversion, and the work that it takes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from xpusim.device_api.declare import Max, MaxIn, Operand
from xpusim.device_api.dtypes import FLOATS, TGEMM, TGEMMS, TW, TX, TY
from xpusim.kernels import matrix
from xpusim.schema.work import Product, Work

PRODUCT_TYPES = {TX: FLOATS, TW: FLOATS, TY: FLOATS, TGEMM: TGEMMS}
TRANSPOSED_TYPES = {TY: FLOATS, TW: FLOATS, TX: FLOATS, TGEMM: TGEMMS}

_INTEGER_LIMITS = {"int16": 32767}


def as_tgemm(values: np.ndarray, maximum: Max, tgemm: str) -> Any:
    """One factor of a product, converted as the matrix units convert it."""
    if tgemm not in _INTEGER_LIMITS:
        return values
    quantised = matrix.quantise(values, _INTEGER_LIMITS[tgemm], maximum.value)
    if maximum.value is not None:
        maximum.quantised = quantised
    return quantised


def matrix_work(
    tgemm: str, products: Iterable[Product], factors: Iterable[tuple[Operand[Any], MaxIn]], vector_ops: int = 0
) -> Work:
    """An integer TGEMM has to scan each factor that comes without its max."""
    scanned = tuple(factor.name for factor, maximum in factors if tgemm in _INTEGER_LIMITS and not maximum)
    return Work(tgemm=tgemm, products=tuple(products), scanned=scanned, vector_ops=vector_ops)
