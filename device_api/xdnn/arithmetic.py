"""What the GEMM and convolution operators share: their types, their maxima, and the work that they take."""

from collections.abc import Iterable
from typing import Any

from xpusim.device_api.declare import MaxIn, MaxOut, Operand, require
from xpusim.device_api.dtypes import FLOATS, QUANTISED_LIMITS, TGEMM, TGEMM_LIMITS, TGEMMS, TW, TX, TY
from xpusim.schema.work import Family, Product, Work

_DATA_TYPES = (*FLOATS, *QUANTISED_LIMITS)
PRODUCT_TYPES = {TX: _DATA_TYPES, TW: _DATA_TYPES, TY: _DATA_TYPES, TGEMM: TGEMMS}
TRANSPOSED_TYPES = {TY: _DATA_TYPES, TW: _DATA_TYPES, TX: _DATA_TYPES, TGEMM: TGEMMS}
SOFTMAX_STEPS = 5
"""The vector operations that a softmax takes for each element."""

Factor = tuple[Operand[Any], MaxIn]
Result = tuple[Operand[Any], MaxOut]


def gives(result: Result) -> None:
    """A float result's max is written. A quantised result's is read, as its scale."""
    output, maximum = result
    maximum.describes(output.scaled_by(maximum))


def without_max(operand: Operand[Any]) -> Factor:
    """A factor for which the function has no max pointer."""
    return operand, MaxIn("its max", "float32", null=True)


def matrix_work(
    tgemm: str, products: Iterable[Product], factors: Iterable[Factor], family: Family | None = None
) -> Work:
    """The kernel gets each factor converted. An integer TGEMM has to scan each that comes without its max."""
    names: tuple[str, ...] = ()
    for factor, maximum in factors:
        factor.factor_max = maximum
        if not maximum:
            require(
                factor.type not in QUANTISED_LIMITS,
                f"{factor.name} is {factor.type}, so {maximum.name} must give its scale",
            )
            names += (factor.name,)
    scanned, unscaled = (names, ()) if tgemm in TGEMM_LIMITS else ((), names)
    return Work(tgemm=tgemm, products=tuple(products), scanned=scanned, family=family, unscaled=unscaled)
