"""Functions of one array, conversions and fills. Float32 functions are within 4 ulp, and `y` may be `x`."""

from collections.abc import Sequence

import numpy as np

from xpusim.device_api.declare import (
    In,
    Operator,
    Out,
    Real,
    Recipe,
    Size,
    Value,
    older_name,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, HALVES, NUMBERS, TX, TY, WITH_DOUBLE, T
from xpusim.kernels import elementwise

FAMILY = "elementwise"
_MOST_DECIMALS = int(np.log10(np.finfo(np.float32).max))


def _function(name: str, steps: int, doc: str, types: Sequence[str] = FLOATS) -> Operator:
    """`steps` is an estimate of the vector operations for each element."""

    def declaration(x: In[T], y: Out[T], len: Size) -> Recipe:
        y.writes(len=len).may_coincide_with(x.reads(len=len))
        return Recipe(vector_work(steps * len), elementwise.unary, name, x, y)

    return operator({T: types}, name=name, doc=doc)(declaration)


abs = _function("abs", 1, "|x|. The lowest integer stays as it is.", NUMBERS)
neg = _function("neg", 1, "-x. The lowest integer stays as it is.", NUMBERS)
square = _function("square", 1, "x^2. Integers wrap.", NUMBERS)
sign = _function("sign", 2, "-1, 0 or 1. NaN stays NaN.", NUMBERS)
floor = _function("floor", 1, "Round down.")
ceil = _function("ceil", 1, "Round up.")
reciprocal = _function("reciprocal", 1, "1 / x")
sqrt = _function("sqrt", 1, "The square root.")
rsqrt = _function("rsqrt", 2, "1 / sqrt(x)")
exp = _function("exp", 2, "e^x")
log = _function("log", 2, "The natural logarithm.")
exp2 = _function("exp2", 2, "2^x")
log1p = _function("log1p", 4, "log(1 + x), exact for small x too.")
erf = _function("erf", 6, "The error function.")
sin = _function("sin", 6, "The sine of an angle in radians.")
cos = _function("cos", 6, "The cosine of an angle in radians.")
tan = _function("tan", 8, "The tangent of an angle in radians.")
arcsin = _function("arcsin", 8, "The inverse sine.")
arccos = _function("arccos", 8, "The inverse cosine.")
arctan = _function("arctan", 8, "The inverse tangent.")
sinh = _function("sinh", 5, "The hyperbolic sine.")
cosh = _function("cosh", 5, "The hyperbolic cosine.")
asinh = _function("asinh", 6, "The inverse hyperbolic sine.")
acosh = _function("acosh", 6, "The inverse hyperbolic cosine.")
atanh = _function("atanh", 6, "The inverse hyperbolic tangent.")
logical_not = _function("logical_not", 1, "not x. Any byte but zero is true.", ["bool"])


def _predicate(name: str, doc: str) -> Operator:
    def declaration(x: In[T], y: Out[TY], len: Size) -> Recipe:
        return Recipe(vector_work(2 * len), elementwise.unary, name, x.reads(len=len), y.writes(len=len))

    return operator({T: NUMBERS, TY: ("bool", "int8")}, name=name, doc=doc)(declaration)


isnan = _predicate("isnan", "Whether x is NaN.")
isinf = _predicate("isinf", "Whether x is infinite.")
isfinite = _predicate("isfinite", "Whether x is neither infinite nor NaN.")


@operator({T: FLOATS})
def round(x: In[T], y: Out[T], len: Size, decimals: int) -> Recipe:
    """Round to that many decimal places, which may be negative. A tie goes to the even neighbour."""
    require(-_MOST_DECIMALS <= decimals <= _MOST_DECIMALS, f"decimals is {decimals}, beyond the range of float32")
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    if not decimals:
        return Recipe(vector_work(len), elementwise.unary, "rint", x, y)
    factor, divisor = (np.float32(10.0 ** max(power, 0)) for power in (decimals, -decimals))
    return Recipe(vector_work(3 * len), elementwise.unary, "round", x, y, factor, divisor)


@operator({T: FLOATS})
def nan_to_num(x: In[T], y: Out[T], len: Size, nan: Value[T], pos_inf: Value[T], neg_inf: Value[T]) -> Recipe:
    """Replace NaN and each infinity with its value."""
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    values = nan.number, pos_inf.number, neg_inf.number
    return Recipe(vector_work(6 * len), elementwise.unary, "nan_to_num", x, y, *values)


@operator({T: NUMBERS})
def scale(x: In[T], y: Out[T], len: Size, bias_after_scale: bool, scale: Real, bias: Real) -> Recipe:
    """x scale + bias, or (x + bias) scale. Integers are scaled in float64, and converted back as by `cast`."""
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    return Recipe(vector_work(2 * len), elementwise.scale, x, y, scale, bias, bias_after_scale)


@operator({T: (*NUMBERS, "int8")})
def clip(x: In[T], y: Out[T], len: Size, min: Value[T], max: Value[T]) -> Recipe:
    """Raise x to `min`, then lower it to `max`. NaN stays NaN."""
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    return Recipe(vector_work(2 * len), elementwise.unary, "clip", x, y, min.number, max.number)


@operator({TX: WITH_DOUBLE, TY: WITH_DOUBLE})
def cast(x: In[TX], y: Out[TY], len: Size) -> Recipe:
    """Convert to another type. `y` may be `x` only if the two types have one size.

    A float becomes an integer by rounding towards zero and saturating, and NaN becomes 0. Integers wrap.
    """
    x.converts(len=len)
    y.writes(len=len)
    if x.dtype.itemsize == y.dtype.itemsize:
        y.may_coincide_with(x)
    for half, other in ((x, y), (y, x)):
        if half.type in HALVES and other.type == "float32":
            half.as_bits()
            return Recipe(vector_work(len), elementwise.convert_half, half.type, x, y)
    return Recipe(vector_work(len), elementwise.cast, x, y)


clip_v2 = older_name("clip_v2", clip)
cast_v2 = older_name("cast_v2", cast)


@operator({T: WITH_DOUBLE})
def constant(x: Out[T], len: Size, value: Value[T]) -> Recipe:
    """Set every element to `value`."""
    x.writes(len=len).as_bits()
    return Recipe(vector_work(0), elementwise.constant, x, value.bits)


@operator({T: NUMBERS})
def range(y: Out[T], begin: Value[T], step: Value[T], len: Size) -> Recipe:
    """y[i] = begin + i step, so rounding errors do not build up. Integers wrap."""
    y.writes(len=len)
    return Recipe(vector_work(len), elementwise.sequence, y, begin.number, step.number)


@operator({T: NUMBERS})
def linspace(y: Out[T], first: Value[T], last: Value[T], len: Size) -> Recipe:
    """Evenly spaced values from `first` to `last`, both included. Integers round towards zero."""
    return Recipe(vector_work(2 * len), elementwise.linspace, y.writes(len=len), first.number, last.number)
