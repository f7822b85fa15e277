"""Single elements along an axis, and updates at points. An index outside its axis, or negative, is `out-of-bounds`.

Updates apply in order, so of two assignments to one place the later stays. In place, only what is named is touched.
"""

import functools
import math
from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    DeviceIndex,
    HostArray,
    In,
    Operand,
    OptionalIn,
    Out,
    Recipe,
    Shape,
    as_shape,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.declare.selection import Indices, Locate
from xpusim.device_api.dtypes import ALL_TYPES, INDICES, NUMBERS, TID, T
from xpusim.device_api.xdnn.shapes import pitches_of, with_size
from xpusim.kernels import indexed, movement
from xpusim.kernels.indexed import Combination
from xpusim.schema.work import Work

FAMILY = "indexing"
_TYPES = {T: ALL_TYPES, TID: INDICES}
_REDUCTIONS: dict[int, Combination] = {0: "assign", 1: "add", 2: "multiply", 4: "max", 5: "min"}
_MEAN = 3

# fmt: off


@operator(_TYPES)
def gather_element(x: In[T], index: In[TID], y: Out[T], xshape: Shape, idxshape: Shape, axis: int) -> Recipe:
    """`y` has the shape of `index`, which says where along `axis` of `x` each element comes from: take-along-axis."""
    locate = _elements(index, xshape, idxshape, axis)
    x.moves(elements=math.prod(xshape)).only_rows(index, 0, locate=locate)
    y.writes(idxshape=idxshape).as_bits()
    return Recipe(vector_work(0), indexed.take_elements, x, index, y, xshape, axis)


@operator(_TYPES)
def scatter_element(
    x: In[T], updates: In[T], index: In[TID], y: Out[T], xshape: Shape, updshape: Shape, idxshape: Shape, axis: int,
    reduction: int = 0, *, in_place: bool,
) -> Recipe:
    """`y` is `x` with each update put where `index` says along `axis`. Updates beyond `idxshape` are left out.

    `reduction` is 0 to assign, 1 to add, 2 to multiply, 4 for the max and 5 for the min. 3 is not implemented.
    """
    if reduction == _MEAN:
        raise not_implemented("reduction is 3, and no public source says what that mean is taken over")
    require(reduction in _REDUCTIONS, f"reduction is {reduction}; it must be from 0 to 5")
    how, locate = _REDUCTIONS[reduction], _elements(index, xshape, idxshape, axis)
    require(_holds(updshape, idxshape), f"idxshape is {list(idxshape)}, which is not within updshape, {list(updshape)}")
    _declare_update(x, updates, y, {"elements": math.prod(xshape)}, {"updshape": updshape}, how, in_place)
    if updshape != idxshape:
        updates.only_part(0, idxshape, pitches_of(updshape))
    if in_place:
        y.only_rows(index, 0, locate=locate)
    return Recipe(vector_work(index.size * (how != "assign")), _put_elements, x, updates, index, y, locate, how)


@operator(_TYPES)
def index_put(
    x: In[T], updates: In[T], index: In[TID], y: Out[T], xshape: Shape, index_shape: Shape, accumulate: bool = False,
    *, in_place: bool,
) -> Recipe:
    """`y` is `x` with `updates` assigned or added where `gather_nd` would read with this `index`."""
    index.reads(index_shape=index_shape)
    return _update_points(x, updates, index, y, xshape, index_shape, "add" if accumulate else "assign", in_place)


@operator(_TYPES)
def scatter_nd(
    x: OptionalIn[T], updates: In[T], y: Out[T], index: DeviceIndex[TID], xshape: HostArray, index_shape: Shape,
    is_overwrite: bool, *, in_place: bool,
) -> Recipe:
    """`index_put`, whose index may be on the host, the device or both. With a null `x` it updates `y` as it is.

    Without `is_overwrite`, updates are added to `y` if `x` is null. Otherwise their sum replaces what `x` has there.
    """
    count = math.prod(index_shape)
    require(index.size == count, f"index.len is {index.size}, but index_shape, {list(index_shape)}, makes {count}")
    how: Combination = "assign" if is_overwrite else "add"
    shape, clears = as_shape("xshape", xshape.values), bool(x) and not is_overwrite
    return _update_points(x, updates, index, y, shape, index_shape, how, in_place or not x, clears)


def _holds(whole: Shape, part: Shape) -> bool:
    return len(whole) == len(part) and all(size <= room for size, room in zip(part, whole))


def _elements(index: In[TID], xshape: Shape, idxshape: Shape, axis: int) -> Locate:
    fits = _holds(with_size(xshape, axis, max(idxshape)), idxshape)
    require(fits, f"idxshape is {list(idxshape)}, which apart from axis {axis} must lie within xshape, {list(xshape)}")
    index.reads(idxshape=idxshape).indexes(f"positions of axis {axis}", xshape[axis])
    return functools.partial(indexed.element_numbers, shape=xshape, axis=axis)


def _declare_update(
    x: Operand[T], updates: In[T], y: Out[T], dims: dict[str, Any], update_dims: dict[str, Any], how: Combination,
    in_place: bool, clears: bool = False,
) -> None:
    if how == "assign":
        (x.ignores if in_place else x.moves)(**dims)
        updates.moves(**update_dims)
        y.writes(**dims).as_bits()
    else:
        if y.type not in NUMBERS:
            raise not_implemented(f"{y.type} can only be assigned")
        (x.ignores if in_place else x.reads)(**dims)
        updates.reads(**update_dims)
        (y.updates if in_place and not clears else y.writes)(**dims)


def _update_points(
    x: Operand[T], updates: In[T], index: Indices, y: Out[T], xshape: Shape, index_shape: Shape, how: Combination,
    in_place: bool, clears: bool = False,
) -> Recipe:
    axes = index_shape[-1]
    require(axes <= len(xshape), f"index_shape ends in {axes}, but xshape has only {len(xshape)} axes")
    index.indexes("positions of its axis", xshape[:axes])
    update_dims = {"points": math.prod(index_shape[:-1]), "row": math.prod(xshape[axes:])}
    _declare_update(x, updates, y, {"xshape": xshape}, update_dims, how, in_place, clears)
    if in_place:
        y.only_rows(index, 0, axes=axes)
    work = Work({"xshape": xshape}, vector_ops=updates.size * (how != "assign"))
    return Recipe(work, _put_points, x, updates, index, y, axes, how, clears)


def _put_elements(
    x: np.ndarray | None, updates: np.ndarray, index: np.ndarray, y: np.ndarray, locate: Locate, how: Combination
) -> None:
    if x is not None:
        movement.strided_copy(x, y)
    used = np.ascontiguousarray(updates[tuple(map(slice, index.shape))])
    indexed.combine_rows(used, locate(index), y.reshape(-1, 1), how)


def _put_points(
    x: np.ndarray | None, updates: np.ndarray, index: np.ndarray, y: np.ndarray, axes: int, how: Combination,
    clears: bool,
) -> None:
    if x is not None:
        movement.strided_copy(x, y)
    rows, table = movement.row_numbers(index, y.shape[:axes]), y.reshape(-1, updates.shape[1])
    if clears:
        table[rows[rows >= 0]] = 0
    indexed.combine_rows(updates, rows, table, how)
