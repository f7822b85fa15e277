"""Results whose length depends on values. The caller counts them first, with `nonzero_count`.

Only the results that there are get written. More than the caller made room for is an `out-of-bounds` finding.
"""

from typing import TypeVar

import numpy as np

from xpusim.device_api.declare import NULL, In, OptionalOut, Out, Recipe, Shape, Size, operator, require, vector_work
from xpusim.device_api.dtypes import ALL_TYPES, INDICES, TID, T
from xpusim.kernels import movement

FAMILY = "indexing"
TMID = TypeVar("TMID")

# fmt: off


@operator({T: ALL_TYPES, TID: INDICES})
def nonzero_count(x: In[T], y: Out[TID], len: Size, workspace: OptionalOut[TID] = NULL) -> Recipe:
    """Write how many elements are not zero. NaN is one of them. `workspace` is not used."""
    workspace.ignores(first=1)
    return Recipe(vector_work(len), movement.count_nonzero, x.reads(len=len), y.writes(count=1))


@operator({T: ALL_TYPES, TID: ("int64", "int32"), TMID: INDICES})
def nonzero_compute(
    x: In[T], y: Out[TID], xshape: Shape, nonzero_count: Size, workspace: OptionalOut[TMID] = NULL
) -> Recipe:
    """A row of `y` for the position of each element that is not zero, in order. `workspace` is not used."""
    workspace.ignores(first=1)
    x.reads(xshape=xshape)
    y.writes(nonzero_count=nonzero_count, rank=len(xshape)).only_found()
    return Recipe(vector_work(x.size), movement.nonzero, x, y)


@operator({T: ALL_TYPES})
def masked_select(
    x: In[T], mask: In[np.bool_], y: Out[T], x_shape: Shape, mask_shape: Shape, true_count: Size
) -> Recipe:
    """The elements of `x` where `mask` holds, in order. The two have one shape."""
    require(x_shape == mask_shape, f"x_shape is {list(x_shape)}, but mask_shape is {list(mask_shape)}")
    x.moves(x_shape=x_shape)
    mask.reads(mask_shape=mask_shape).as_bits()
    y.writes(true_count=true_count).as_bits().only_found()
    return Recipe(vector_work(x.size), movement.masked_select, x, mask, y)
