"""PyTorch's indices as the row numbers that `gather` and `index_put` take. The vendor's library lacks this."""

import functools

import numpy as np

from xpusim.device_api.declare import In, Out, Recipe, Shape, Shapes, Vector, operator, require, vector_work
from xpusim.device_api.dtypes import INDICES, TID
from xpusim.device_api.xdnn.shapes import aligned

FAMILY = "indexing"
_STEPS_PER_INDEX = 4

# fmt: off


@operator({TID: INDICES}, name="plugin.locate")
def locate(
    indices: list[In[TID]], y: Out[np.int64], index_shapes: Shapes, sizes: Vector, strides: Vector,
    yshape: Shape, steps: Vector, from_end: bool,
) -> Recipe:
    """The sum of each index times its stride, and of each coordinate of `y` times its step.

    The indices broadcast to `yshape`, and each must be below its size. With `from_end`, a negative one counts from it.
    """
    counts = len(indices), len(index_shapes), len(sizes), len(strides)
    require(min(counts) == max(counts) > 0, f"indices, index_shapes, sizes and strides have {counts} entries")
    require(len(steps) == len(yshape), f"steps has {len(steps)} entries, but yshape has {len(yshape)}")
    for index, shape, size in zip(indices, index_shapes, sizes):
        lined_up, _, whole = aligned(index_shape=shape, yshape=yshape)
        require(whole == yshape, f"an index of shape {list(shape)} does not broadcast to yshape, {list(yshape)}")
        index.reads(index_shape=lined_up).index_check = functools.partial(_stray_index, size, from_end)
    y.writes(yshape=yshape)
    work = vector_work((_STEPS_PER_INDEX * len(indices) + len(steps)) * y.size)
    return Recipe(work, _locate, y, sizes, strides, steps, from_end, *indices)


# fmt: on


def _is_stray(index: np.ndarray, size: int, from_end: bool) -> np.ndarray:
    return (index < -size * from_end) | (index >= size)


def _stray_index(size: int, from_end: bool, index: np.ndarray) -> str | None:
    strays = index[_is_stray(index, size, from_end)]
    return f"index {strays[0]} is outside an axis of {size} positions" if len(strays) else None


def _locate(y: np.ndarray, sizes: Vector, strides: Vector, steps: Vector, from_end: bool, *indices: np.ndarray) -> None:
    """A stray index gives -1, which names no row."""
    y[...] = sum(np.ix_(*(np.arange(size) * step for size, step in zip(y.shape, steps))))
    for index, size, stride in zip(indices, sizes, strides):
        y += (index.astype(np.int64) + size * (index < 0)) * stride
    for index, size in zip(indices, sizes):
        np.copyto(y, -1, where=_is_stray(index, size, from_end))
