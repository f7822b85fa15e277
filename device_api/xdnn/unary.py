"""Functions of one array, conversions and fills. Float32 functions are within 4 ulp, and `y` may be `x`."""

from collections.abc import Sequence

from xpusim.device_api.declare import In, Operator, Out, Real, Recipe, Size, Value, older_name, operator, vector_work
from xpusim.device_api.dtypes import FLOATS, HALVES, NUMBERS, TX, TY, WITH_DOUBLE, T
from xpusim.kernels import elementwise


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
