"""Cross entropy and accuracy over `m` rows of `n` classes, and the checks that training makes on its gradients.

A hard label is a class for each row. One equal to `ignore_index` gives zeros, and any other that is no class is an
`out-of-bounds` finding. A soft label is a weight for each class, and a weight of 0 adds nothing to the loss.
"""

import numpy as np

from xpusim.device_api.declare import In, OptionalOut, Out, Real, Recipe, Size, operator, vector_work
from xpusim.device_api.dtypes import FLOATS, INDICES, TID, TY, T
from xpusim.kernels import reduction
from xpusim.kernels.reduction import losses

FAMILY = "reduction"
_HARD = {T: FLOATS, TID: INDICES}


def _classes(label: In[TID], m: int, n: int, ignore_index: int) -> In[TID]:
    return label.reads(m=m).indexes("classes", n, skipped=ignore_index)


# fmt: off


@operator(_HARD)
def hard_cross_entropy(
    prob: In[T], label: In[TID], loss: Out[T], matched: OptionalOut[T], m: Size, n: Size, ignore_index: int
) -> Recipe:
    """-log(prob[label]) for each row. `matched` takes prob[label]."""
    arrays = prob.reads(m=m, n=n), _classes(label, m, n, ignore_index), loss.writes(m=m), matched.writes(m=m)
    return Recipe(vector_work(3 * m), losses.hard_loss, *arrays, ignore_index)


@operator({T: FLOATS})
def soft_cross_entropy(prob: In[T], label: In[T], loss: Out[T], m: Size, n: Size) -> Recipe:
    """-sum(label log(prob)) for each row."""
    arrays = prob.reads(m=m, n=n), label.reads(m=m, n=n), loss.writes(m=m)
    return Recipe(vector_work(4 * m * n), losses.soft_loss, *arrays)


@operator(_HARD)
def hard_softmax_with_cross_entropy(
    x: In[T], label: In[TID], softmax: Out[T], loss: Out[T], ignore_index: int, m: Size, n: Size
) -> Recipe:
    """The softmax of each row of logits, and its `hard_cross_entropy`. `softmax` may be `x`."""
    softmax.writes(m=m, n=n).may_coincide_with(x.reads(m=m, n=n))
    arrays = x, _classes(label, m, n, ignore_index), softmax, loss.writes(m=m)
    return Recipe(vector_work(5 * m * n + 3 * m, "softmax", chain=n), losses.softmax_loss, *arrays, ignore_index)


@operator({T: FLOATS})
def soft_softmax_with_cross_entropy(x: In[T], label: In[T], softmax: Out[T], loss: Out[T], m: Size, n: Size) -> Recipe:
    """The softmax of each row of logits, and its `soft_cross_entropy`. `softmax` may be `x`."""
    softmax.writes(m=m, n=n).may_coincide_with(x.reads(m=m, n=n))
    work = vector_work(8 * m * n, "softmax", chain=n)
    return Recipe(work, losses.softmax_loss, x, label.reads(m=m, n=n), softmax, loss.writes(m=m))


@operator(_HARD)
def hard_softmax_with_cross_entropy_grad(
    dloss: In[T], label: In[TID], softmax: In[T], dx: Out[T], ignore_index: int, use_softmax: bool, m: Size, n: Size
) -> Recipe:
    """The logits' gradient, dloss (softmax - one-hot). Without `use_softmax` it is that of `hard_cross_entropy`."""
    dx.writes(m=m, n=n).may_coincide_with(softmax.reads(m=m, n=n))
    arrays = dloss.reads(m=m), _classes(label, m, n, ignore_index), softmax, dx
    return Recipe(vector_work(use_softmax * m * n + 2 * m), losses.hard_backward, *arrays, ignore_index, use_softmax)


@operator({T: FLOATS})
def soft_softmax_with_cross_entropy_grad(
    dloss: In[T], label: In[T], softmax: In[T], dx: Out[T], use_softmax: bool, m: Size, n: Size
) -> Recipe:
    """The logits' gradient, dloss (softmax - label). Without `use_softmax` it is that of `soft_cross_entropy`."""
    dx.writes(m=m, n=n).may_coincide_with(softmax.reads(m=m, n=n))
    arrays = dloss.reads(m=m), label.reads(m=m, n=n), softmax, dx
    return Recipe(vector_work(2 * m * n), losses.soft_backward, *arrays, use_softmax)


@operator({T: INDICES})
def one_hot(
    x: In[T], y: Out[np.float32], len: Size, depth: Size,
    on_value: Real = 1.0, off_value: Real = 0.0,  # type: ignore[assignment]
) -> Recipe:
    """A row of `depth` for each class in `x`, with `on_value` at that class and `off_value` elsewhere."""
    x.reads(len=len).indexes("classes", depth)
    return Recipe(vector_work(len), losses.one_hot, x, y.writes(len=len, depth=depth), on_value, off_value)


@operator({T: INDICES, TID: INDICES})
def accuracy(
    guesses: In[T], label: In[T], m: Size, k: Size, correct: Out[TID], total: Out[TID], ratio: Out[np.float32]
) -> Recipe:
    """How many of `m` rows have their label among their `k` guesses, `m` itself, and the ratio of the two."""
    results = (each.writes(scalar=1) for each in (correct, total, ratio))
    return Recipe(vector_work(2 * m * k), losses.accuracy, guesses.reads(m=m, k=k), label.reads(m=m), *results)


# fmt: on


@operator({T: FLOATS, TY: FLOATS})
def square_reduce_sum(x: In[T], y: Out[TY], len: Size, is_sqrt: bool = False) -> Recipe:
    """One value: the sum of the squares, or with `is_sqrt` its root."""
    fold = "L2" if is_sqrt else "squares"
    return Recipe(vector_work(2 * len), reduction.reduce, fold, x.reads(len=len), y.writes(scalar=1))


@operator({T: FLOATS})
def check_nan_or_inf(x: In[T], found: Out[np.bool_], len: Size) -> Recipe:
    """Write whether any element is NaN or infinite."""
    return Recipe(vector_work(2 * len), losses.find_non_finite, x.reads(len=len), found.writes(scalar=1))


@operator({T: FLOATS})
def check_finite_unscale(x: In[T], y: Out[T], len: Size, factor: Real, found: Out[np.bool_]) -> Recipe:
    """y = x factor, and `check_nan_or_inf` of `x`. `y` may be `x`."""
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    return Recipe(vector_work(3 * len), losses.find_non_finite, x, found.writes(scalar=1), y, factor)
