"""What the GEMM and convolution operators share: TGEMM conversion, and the work that it takes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from xpusim.device_api.declare import Max, MaxIn, MaxOut, Operand, require
from xpusim.device_api.declare.maxima import dequantise
from xpusim.device_api.dtypes import FLOATS, HALVES, QUANTISED_LIMITS, TGEMM, TGEMMS, TW, TX, TY
from xpusim.kernels import elementwise, matrix
from xpusim.schema.work import Product, Work

_DATA_TYPES = (*FLOATS, *QUANTISED_LIMITS)
PRODUCT_TYPES = {TX: _DATA_TYPES, TW: _DATA_TYPES, TY: _DATA_TYPES, TGEMM: TGEMMS}
TRANSPOSED_TYPES = {TY: _DATA_TYPES, TW: _DATA_TYPES, TX: _DATA_TYPES, TGEMM: TGEMMS}

_TGEMM_LIMITS = QUANTISED_LIMITS | dict.fromkeys(("int32", "int_with_ll_t"), 2**30 - 1)
_TFLOAT32_BITS = np.uint32(0xFFFFE000)

Factor = tuple[Operand[Any], MaxIn]
Result = tuple[Operand[Any], MaxOut]


def as_tgemm(values: np.ndarray, maximum: Max) -> Any:
    """One factor of a product, converted as the matrix units convert it."""
    tgemm = maximum.tgemm
    if values.dtype.kind == "i":
        if values.dtype.name == tgemm:
            return matrix.quantise(values, _TGEMM_LIMITS[tgemm], maximum.value)
        values = dequantise(values, maximum)
    if tgemm in _TGEMM_LIMITS:
        maximum.quantised = matrix.quantise(values, _TGEMM_LIMITS[tgemm], maximum.value)
        return maximum.quantised
    if tgemm == "tfloat32":
        return (values.view(np.uint32) & _TFLOAT32_BITS).view(np.float32)
    if tgemm in HALVES:
        rounded = elementwise.convert_half(tgemm, values, np.empty(values.shape, np.uint16))
        return elementwise.convert_half(tgemm, rounded, np.empty_like(values))
    return values


def gives(result: Result) -> None:
    """A float result's max is written. A quantised result's is read, as its scale."""
    output, maximum = result
    maximum.describes(output.scaled_by(maximum))


def matrix_work(tgemm: str, products: Iterable[Product], factors: Iterable[Factor]) -> Work:
    """An integer TGEMM has to scan each factor that comes without its max."""
    scanned = []
    for factor, maximum in factors:
        factor.factor_max = maximum
        if not maximum:
            require(
                factor.type not in QUANTISED_LIMITS,
                f"{factor.name} is {factor.type}, so {maximum.name} must give its scale",
            )
            scanned += [factor.name] * (tgemm in _TGEMM_LIMITS)
    return Work(tgemm=tgemm, products=tuple(products), scanned=tuple(scanned))
