"""Scalar operations that Numba lacks, and that LLVM can vectorise."""

import functools
from typing import Any

from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.ir import call_llvm

_SAME_WIDTH = {
    types.float32: types.int32,
    types.int32: types.float32,
    types.float64: types.int64,
    types.int64: types.float64,
}


def _emit_fma(builder: Any, *operands: Any) -> Any:
    return call_llvm(builder, f"llvm.fma.{operands[0].type.intrinsic_name}", operands[0].type, *operands)


@intrinsic
def fma(_: Any, x: Any, factor: Any, addend: Any) -> Any:
    """x * factor + addend in x's type, rounded once."""
    return x(x, x, x), lambda _, builder, __, values: _emit_fma(builder, *values)


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule in x's type. The constant term comes first."""

    def horner(builder: Any, at: Any, terms: list[Any]) -> Any:
        return functools.reduce(lambda total, term: _emit_fma(builder, total, at, term), reversed(terms))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        terms = [
            context.cast(builder, builder.extract_value(values[1], power), coefficients.dtype, x)
            for power in range(coefficients.count)
        ]
        if x == types.float32:
            return horner(builder, values[0], terms)
        # Even and odd powers apart halve the chain of dependent steps. Only float64 has the digits to spare.
        square = builder.fmul(values[0], values[0])
        return _emit_fma(builder, horner(builder, square, terms[1::2]), values[0], horner(builder, square, terms[::2]))

    return x(x, coefficients), emit


@intrinsic
def reinterpret(_: Any, x: Any) -> Any:
    """A float's bits as a signed integer, or the reverse."""
    other = _SAME_WIDTH[x]
    return other(x), lambda context, builder, _, values: builder.bitcast(values[0], context.get_value_type(other))
