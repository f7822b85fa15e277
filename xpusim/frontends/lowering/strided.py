"""Reading and writing strided views with xdnn, whose operators take only dense tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.arithmetic import binary, unary
from xpusim.frontends.lowering.indexing import apart_from, arange, put_rows
from xpusim.frontends.lowering.movement import expand, gather, take_ranges, transpose
from xpusim.frontends.lowering.target import Target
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
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))


def read(target: Target, view: Strided) -> Tensor:
    """The view's values in row-major order. It shares the view's memory if nothing has to move."""
    axes, ordered = _in_memory_order(view)
    if ordered.span().size == math.prod(ordered.shape) and _as_slice(ordered):
        values = ordered.span()
    elif sliced := _as_slice(ordered):
        values = take_ranges(target, *sliced)
    else:
        values = gather(target, ordered.span(), _positions(target, ordered), 0)
    values = transpose(target, values.view(ordered.shape), [axes.index(axis) for axis in sorted(axes)])
    distinct = [size if axis in axes else 1 for axis, size in enumerate(view.shape)]
    return expand(target, values.view(distinct), view.shape)


def write(target: Target, view: Strided, values: Tensor) -> None:
    """Store `values`, which have the view's shape and type, and leave the elements between as they are."""
    axes, ordered = _in_memory_order(view)
    expect(math.prod(ordered.shape) == values.size, "cannot write to a view that repeats its elements")
    kept = sorted(axes)
    values = transpose(target, values.view([view.shape[axis] for axis in kept]), [kept.index(axis) for axis in axes])
    span, sliced = ordered.span(), _as_slice(ordered)
    if not sliced:
        put_rows(target, span, _positions(target, ordered), values)
    elif span.size == values.size:
        unary(target, "copy", values, out=span)
    else:
        block, ranges = sliced
        bounds = [each.start for each in ranges], [each.stop for each in ranges], [1] * block.ndim, range(block.ndim)
        target.launch("set_value", block, apart_from(target, values, block), block, block.shape, [values.size], *bounds)


def _in_memory_order(view: Strided) -> tuple[list[int], Strided]:
    """The axes that step through memory, longest stride first, and the view of those alone."""
    stepping = (axis for axis, size in enumerate(view.shape) if size > 1 and view.strides[axis])
    axes = sorted(stepping, key=lambda axis: -view.strides[axis])
    return axes, view._replace(shape=[view.shape[axis] for axis in axes], strides=[view.strides[axis] for axis in axes])


def _as_slice(view: Strided) -> tuple[Tensor, list[range]] | None:
    """A dense block and the ranges of it that the view holds, if there is such a block."""
    sizes, strides = [*view.shape, 1], [*view.strides, 1]
    if any(outer % inner for outer, inner in itertools.pairwise(strides)):
        return None
    shape = [sizes[0], *(outer // inner for outer, inner in itertools.pairwise(strides))]
    # A block that starts at the view may run past the memory's end; one that starts with the view's row does not.
    for lead in (0, view.offset % strides[0]):
        starts = [0, *(lead % outer // inner for outer, inner in itertools.pairwise(strides))]
        ranges = [range(start, start + size) for start, size in zip(starts, sizes)]
        fits = view.offset - lead + math.prod(shape) <= view.memory.size
        if fits and all(each.stop <= size for each, size in zip(ranges, shape)):
            return view.block(shape, view.offset - lead), ranges
    return None


def _positions(target: Target, view: Strided) -> Tensor:
    """Where each of the view's elements lies in its span."""
    positions = arange(target, 0, view.strides[0], view.shape[0])
    for size, stride in zip(view.shape[1:], view.strides[1:]):
        positions = binary(target, "add", positions.view([positions.size, 1]), arange(target, 0, stride, size))
    return positions.view([positions.size])
