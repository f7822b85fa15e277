"""Reading and writing strided views with xdnn, whose operators take only dense tensors."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.arithmetic import binary, unary
from xpusim.frontends.lowering.indexing import apart_from, arange, put_rows
from xpusim.frontends.lowering.movement import expand, gather, take_ranges, transpose
from xpusim.frontends.lowering.target import Shape, Target
from xpusim.schema.arguments import expect


class Strided(NamedTuple):
    """Some elements, at least one, of a 1-D tensor. `offset` and `strides` count elements, and none is negative."""

    memory: Tensor
    offset: int
    shape: Sequence[int]
    strides: Sequence[int]

    def block(self, shape: Sequence[int], start: int) -> Tensor:
        return self.memory.view(shape, offset=start * self.memory.dtype.itemsize)

    def span(self) -> Tensor:
        return self.block([extent(self.shape, self.strides)], self.offset)


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from a view's first to its last."""
    return 0 if 0 in shape else 1 + sum(map(operator.mul, shape, strides)) - sum(strides)


def read(target: Target, view: Strided) -> Tensor:
    """The view's values in row-major order. It shares the view's memory if nothing has to move."""
    layout = _layout(view.memory.size, view.offset, tuple(view.shape), tuple(view.strides))
    if layout.is_dense:
        values = view.block(layout.shape, view.offset)
    elif sliced := layout.sliced:
        values = take_ranges(target, view.block(sliced.shape, sliced.start), sliced.ranges)
    else:
        values = gather(target, view.span(), _positions(target, layout), 0)
    if layout.is_permuted:
        values = transpose(target, values.view(layout.shape), [layout.axes.index(axis) for axis in sorted(layout.axes)])
    if layout.size == math.prod(view.shape):
        return values.view(view.shape)
    distinct = [size if axis in layout.axes else 1 for axis, size in enumerate(view.shape)]
    return expand(target, values.view(distinct), view.shape)


def write(target: Target, view: Strided, values: Tensor) -> None:
    """Store `values`, which have the view's shape and type, and leave the elements between as they are."""
    layout = _layout(view.memory.size, view.offset, tuple(view.shape), tuple(view.strides))
    expect(layout.size == values.size, "cannot write to a view that repeats its elements")
    kept = sorted(layout.axes)
    order = [kept.index(axis) for axis in layout.axes]
    values = transpose(target, values.view([view.shape[axis] for axis in kept]), order)
    if not layout.sliced:
        put_rows(target, view.span(), _positions(target, layout), values)
    elif layout.is_dense:
        unary(target, "copy", values, out=view.span())
    else:
        block, ranges = view.block(layout.sliced.shape, layout.sliced.start), layout.sliced.ranges
        bounds = [each.start for each in ranges], [each.stop for each in ranges], [1] * block.ndim, range(block.ndim)
        target.launch("set_value", block, apart_from(target, values, block), block, block.shape, [values.size], *bounds)


class _Slice(NamedTuple):
    """A dense block, and the ranges of it that a view holds."""

    start: int
    shape: Shape
    ranges: tuple[range, ...]


class _Layout(NamedTuple):
    """The axes of a view that step through memory, longest stride first, and the view of those alone."""

    axes: Shape
    shape: Shape
    strides: Shape
    size: int
    sliced: _Slice | None
    is_dense: bool
    is_permuted: bool


@functools.lru_cache(maxsize=1024)
def _layout(memory_size: int, offset: int, view_shape: Shape, view_strides: Shape) -> _Layout:
    stepping = [axis for axis, size in enumerate(view_shape) if size > 1 and view_strides[axis]]
    axes = sorted(stepping, key=lambda axis: -view_strides[axis])
    shape, strides = (tuple(each[axis] for axis in axes) for each in (view_shape, view_strides))
    size, sliced = math.prod(shape), _as_slice(memory_size, offset, shape, strides)
    is_dense = sliced is not None and extent(shape, strides) == size
    return _Layout(tuple(axes), shape, strides, size, sliced, is_dense, axes != stepping)


def _as_slice(memory_size: int, offset: int, view_shape: Shape, view_strides: Shape) -> _Slice | None:
    sizes, strides = [*view_shape, 1], [*view_strides, 1]
    if any(outer % inner for outer, inner in itertools.pairwise(strides)):
        return None
    shape = (sizes[0], *(outer // inner for outer, inner in itertools.pairwise(strides)))
    # A block that starts at the view may run past the memory's end; one that starts with the view's row does not.
    for lead in (0, offset % strides[0]):
        starts = [0, *(lead % outer // inner for outer, inner in itertools.pairwise(strides))]
        ranges = tuple(range(start, start + size) for start, size in zip(starts, sizes))
        fits = offset - lead + math.prod(shape) <= memory_size
        if fits and all(each.stop <= size for each, size in zip(ranges, shape)):
            return _Slice(offset - lead, shape, ranges)
    return None


def _positions(target: Target, layout: _Layout) -> Tensor:
    """Where each of a view's elements lies in its span."""
    positions = arange(target, 0, layout.strides[0], layout.shape[0])
    for size, stride in zip(layout.shape[1:], layout.strides[1:]):
        positions = binary(target, "add", positions.view([positions.size, 1]), arange(target, 0, stride, size))
    return positions.view([positions.size])
