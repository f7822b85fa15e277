"""Scalar operations that Numba lacks, and that LLVM can vectorise."""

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

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        total, *rest = (
            context.cast(builder, builder.extract_value(values[1], power), coefficients.dtype, x)
            for power in reversed(range(coefficients.count))
        )
        for coefficient in rest:
            total = _emit_fma(builder, total, values[0], coefficient)
        return total

    return x(x, coefficients), emit


@intrinsic
def reinterpret(_: Any, x: Any) -> Any:
    """A float's bits as a signed integer, or the reverse."""
    other = _SAME_WIDTH[x]
    return other(x), lambda context, builder, _, values: builder.bitcast(values[0], context.get_value_type(other))
