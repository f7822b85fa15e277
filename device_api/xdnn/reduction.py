"""Reductions, ranking and softmax. A negative axis counts from the end, and NaN propagates."""

from collections.abc import Sequence

from xpusim.device_api.declare import (
    Dims,
    In,
    Operator,
    OptionalOut,
    Out,
    Real,
    Recipe,
    Shape,
    Size,
    Vector,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, NUMBERS, TID, TX, TY, T
from xpusim.device_api.xdnn.arithmetic import SOFTMAX_STEPS
from xpusim.device_api.xdnn.shapes import around
from xpusim.kernels import reduction
from xpusim.schema.work import Work

FAMILY = "reduction"
_TRUTHS = ("bool", "int8")


def _axis_of(xshape: Vector, axis: int, name: str = "axis") -> int:
    rank = len(xshape)
    require(-rank <= axis < rank, f"{name} is {axis}, but xshape {list(xshape)} has axes 0 to {rank - 1}")
    return axis % rank


def _around(xshape: Vector, axis: int) -> Dims:
    return around(xshape, _axis_of(xshape, axis))


def _softmax_work(steps: int, lines: In[T]) -> Work:
    return vector_work(steps * lines.size, "softmax", chain=lines.shape[1])


def _reduction(name: str, result: str, types: Sequence[str] = NUMBERS, operations: int = 1) -> Operator:
    doc = f"{result}\n\nIt reduces the axes `rdims`, which come in any order. With none, each element stands alone."

    @operator({T: types}, name=f"reduce_{name}", doc=doc)
    def reduce(x: In[T], y: Out[T], xshape: Shape, rdims: Vector) -> Recipe:
        axes = {_axis_of(xshape, axis, f"rdims[{position}]") for position, axis in enumerate(rdims)}
        require(len(axes) == len(rdims), f"rdims {list(rdims)} names an axis twice")
        x.reads(xshape=xshape)
        y.writes(yshape=tuple(1 if axis in axes else size for axis, size in enumerate(xshape)))
        return Recipe(vector_work(operations * x.size, chain=x.size // (y.size or 1)), reduction.reduce, name, x, y)

    return reduce


reduce_sum = _reduction("sum", "The sum. Floats add up in float64, and integers wrap.", (*NUMBERS, "int8"))
reduce_mean = _reduction("mean", "The mean. For integers it rounds towards zero.")
reduce_max = _reduction("max", "The largest value.")
reduce_min = _reduction("min", "The smallest value.")
reduce_prod = _reduction("prod", "The product. Floats multiply in float64, and integers wrap.")
reduce_L2 = _reduction("L2", "The root of the sum of squares. For integers it rounds down and saturates.", operations=2)
reduce_all = _reduction("all", "Whether every value is true, as 1 or 0. Any byte but zero is true.", _TRUTHS)
reduce_any = _reduction("any", "Whether any value is true, as 1 or 0. Any byte but zero is true.", _TRUTHS)


@operator({TX: NUMBERS, TY: ("int64", "int32")})
def argmax(x: In[TX], y: Out[TY], xshape: Shape, axis: int) -> Recipe:
    """The position along `axis` of the first largest value, or of the first NaN."""
    dims = _around(xshape, axis)
    x.reads(**dims)
    y.writes(outer=dims["outer"], inner=dims["inner"])
    return Recipe(vector_work(2 * x.size, chain=x.shape[1]), reduction.argmax, x, y)


# fmt: off
@operator({T: NUMBERS, TID: INDICES})
def sorted_topk(
    x: In[T], y: Out[T], index: OptionalOut[TID], m: Size, n: Size, k: Size, largest: bool = True,
    precision: bool = False,
) -> Recipe:
    """The `k` largest or smallest values of each of `m` rows, best first, and their positions.

    Equal values keep their order, and a NaN counts as the largest. `precision` is not implemented.
    """
    require(k <= n, f"k is {k}, but a row has only n = {n} values")
    if precision:
        raise not_implemented("the meaning of precision is not known")
    x.reads(m=m, n=n)
    y.writes(m=m, k=k)
    index.writes(m=m, k=k)
    return Recipe(vector_work(x.size * k.bit_length(), chain=n), reduction.top_k, x, y, index, largest)
# fmt: on


@operator({T: FLOATS})
def softmax(x: In[T], y: Out[T], xshape: Shape, axis: int) -> Recipe:
    """exp(x) over its sum along `axis`. A line that holds +inf, or nothing but -inf, becomes NaN."""
    x.reads(**_around(xshape, axis))
    y.writes(**x.dims).may_coincide_with(x)
    return Recipe(_softmax_work(SOFTMAX_STEPS, x), reduction.softmax, x, y)


@operator({T: FLOATS})
def softmax_grad(y: In[T], dy: In[T], dx: Out[T], xshape: Shape, axis: int, input_scale: float = 1.0) -> Recipe:
    """The gradient of `softmax`, from its **output** `y`. An `input_scale` other than 1 is not implemented."""
    y.reads(**_around(xshape, axis))
    dy.reads(**y.dims)
    dx.writes(**y.dims).may_coincide_with(y, dy)
    if input_scale != 1:
        raise not_implemented(f"input_scale is {input_scale}, and the meaning of any value but 1 is not known")
    return Recipe(_softmax_work(4, y), reduction.softmax_backward, y, dy, dx)


@operator({T: FLOATS})
def log_softmax(x: In[T], y: Out[T], xshape: Shape, axis: int) -> Recipe:
    """The logarithm of `softmax`, which stays finite where that would round to zero."""
    x.reads(**_around(xshape, axis))
    y.writes(**x.dims).may_coincide_with(x)
    return Recipe(_softmax_work(SOFTMAX_STEPS, x), reduction.softmax, x, y, True)


@operator({T: FLOATS})
def log_softmax_grad(y: In[T], dy: In[T], dx: Out[T], xshape: Shape, axis: int) -> Recipe:
    """The gradient of `log_softmax`, from its **output** `y`."""
    y.reads(**_around(xshape, axis))
    dy.reads(**y.dims)
    dx.writes(**y.dims).may_coincide_with(y, dy)
    return Recipe(_softmax_work(4, y), reduction.log_softmax_backward, y, dy, dx)


@operator({T: FLOATS, TID: INDICES})
def sorted_softmax_topk(x: In[T], y: Out[T], index: Out[TID], xshape: Shape, axis: int, k: Size) -> Recipe:
    """The `k` largest values of `softmax` along `axis`, best first, and their positions."""
    outer, length, inner = x.reads(**_around(xshape, axis)).shape
    require(k <= length, f"k is {k}, but the axis has only {length} values")
    y.writes(outer=outer, k=k, inner=inner)
    index.writes(**y.dims)
    return Recipe(_softmax_work(SOFTMAX_STEPS + k.bit_length(), x), reduction.softmax_top_k, x, y, index)


@operator({T: FLOATS})
def l2_norm(x: In[T], y: Out[T], norm: OptionalOut[T], xshape: Shape, axis: int, eps: Real) -> Recipe:
    """x / norm, where norm is sqrt(eps + the sum of squares along `axis`)."""
    outer, _, inner = x.reads(**_around(xshape, axis)).shape
    y.writes(**x.dims).may_coincide_with(x)
    work = vector_work(3 * x.size, "norm", chain=x.shape[1])
    return Recipe(work, reduction.l2_norm, x, y, norm.writes(outer=outer, kept=1, inner=inner), eps)
