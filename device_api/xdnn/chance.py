"""Random values and dropout. One seed always gives the same values, but they are not those of a card."""

from typing import Any

import numpy as np

from xpusim.device_api.declare import In, Late, Out, Real, Recipe, Size, Value, operator, require, vector_work
from xpusim.device_api.dtypes import FLOATS, T
from xpusim.kernels.elementwise import chance

FAMILY = "elementwise"

# An estimate of the vector operations that draw one number.
_DRAW_STEPS = 8


@operator({T: FLOATS})
def random(y: Out[T], len: Size, min: Value[T], max: Value[T], seed: Value[np.int64]) -> Recipe:
    """Uniform values from `min` up to `max`, which is left out."""
    work = vector_work((_DRAW_STEPS + 2) * len)
    return Recipe(work, chance.uniform, y.writes(len=len), min.number, max.number, seed.number, y.dtype)


@operator({T: FLOATS})
def normal(y: Out[T], mean: Value[T], std: Value[T], len: Size, seed: Value[np.int64]) -> Recipe:
    """Values from a normal distribution."""
    work = vector_work((_DRAW_STEPS + 12) * len)
    return Recipe(work, chance.normal, y.writes(len=len), mean.number, std.number, seed.number)


def _probability(p: Real) -> Late:
    def checked(value: float) -> float:
        require(0 <= value <= 1, f"{p.name} is {value:g}; it must be from 0 to 1")
        return value

    return p.then(checked)


def _drop(x: In[T], y: Out[T], mask: Out[Any], seed: Value[np.uint32], len: int, upscale: bool, p: Real) -> Recipe:
    y.writes(len=len).may_coincide_with(x.reads(len=len))
    work = vector_work((_DRAW_STEPS + 3) * len)
    return Recipe(work, chance.dropout, x, y, mask.writes(len=len), seed.number, _probability(p), upscale)


@operator({T: FLOATS})
def dropout(x: In[T], y: Out[T], mask: Out[T], seed: Value[np.uint32], len: Size, upscale: bool, p: Real) -> Recipe:
    """Zero each element with probability `p`. `mask` is 1 for the rest, which `upscale` divides by 1 - p."""
    return _drop(x, y, mask, seed, len, upscale, p)


@operator({T: FLOATS})
def dropout_v3(
    x: In[T], y: Out[T], mask: Out[np.uint8], seed: Value[np.uint32], len: Size, upscale: bool, p: Real
) -> Recipe:
    """`dropout` with a mask of one byte for each element."""
    return _drop(x, y, mask, seed, len, upscale, p)


@operator({T: FLOATS})
def dropout_grad(mask: In[T], dy: In[T], dx: Out[T], p: Real, len: Size) -> Recipe:
    """dy mask / (1 - p), or zeros if `p` is 1: the gradient of `dropout` with `upscale`."""
    dx.writes(len=len).may_coincide_with(mask.reads(len=len), dy.reads(len=len))
    return Recipe(vector_work(2 * len), chance.dropout_backward, mask, dy, dx, _probability(p))
