"""Operators that only move data."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.target import Shape, Target, axis_of, broadcast_shapes, dims
from xpusim.schema.arguments import expect


def full(target: Target, shape: Sequence[int], value: Any, dtype: Any, out: Tensor | None = None) -> Tensor:
    out = out or target.empty(shape, dtype)
    if out.size:
        target.launch("constant", out, out.size, value)
    return out


def reshape(target: Target, x: Tensor, shape: Sequence[int]) -> Tensor:
    return target.bounded_by(x.view(shape), x)


def transpose(target: Target, x: Tensor, order: Sequence[int]) -> Tensor:
    """One that moves only axes of size 1 is a view."""
    shape = [x.shape[axis] for axis in order]
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved) or not x.size:
        return reshape(target, x, shape)
    return target.bounded_by(target.written_by("transpose", [x], shape, x.shape, order), x)


def expand(target: Target, x: Tensor, shape: Sequence[int]) -> Tensor:
    if x.size == math.prod(shape):
        return reshape(target, x, shape)
    return target.bounded_by(target.written_by("broadcast", [x], shape, dims(x.shape), dims(shape)), x)


def concat(target: Target, parts: Sequence[Tensor], axis: int) -> Tensor:
    out = target.empty(_joined_shape(axis, *[part.shape for part in parts]), parts[0].dtype)
    if filled := [part for part in parts if part.size]:
        target.launch("concat", filled, out, [part.shape for part in filled], axis_of(axis, out.ndim))
    return out


@functools.lru_cache(maxsize=1024)
def _joined_shape(axis: int, *shapes: Shape) -> Shape:
    first = shapes[0]
    axis = axis_of(axis, len(first))
    others = {(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}
    expect(first and len(others) == 1, f"the shapes {list(shapes)} do not join on axis {axis}")
    return *first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :]


def split(target: Target, x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
    axis = axis_of(axis, x.ndim)
    parts = [target.empty((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype) for size in sizes]
    if filled := [part for part in parts if part.size]:
        target.launch("split", x, filled, x.shape, [part.shape[axis] for part in filled], axis)
    return parts


def take_ranges(target: Target, x: Tensor, ranges: Sequence[range]) -> Tensor:
    """A range of positions for each axis."""
    if tuple(ranges) == tuple(map(range, x.shape[: len(ranges)])):
        return x
    out = target.empty(tuple(map(len, ranges)), x.dtype)
    if out.size:
        target.launch("strided_slice", x, out, x.shape, *_slice_bounds(*ranges))
    return out


@functools.lru_cache(maxsize=1024)
def _slice_bounds(*ranges: range) -> tuple[Shape, Shape, Shape]:
    """The starts, ends and steps."""
    steps = tuple(each.step if len(each) > 1 else 1 for each in ranges)
    ends = tuple(each[-1] + (1 if step > 0 else -1) for each, step in zip(ranges, steps))
    return tuple(each[0] for each in ranges), ends, steps


def pad(target: Target, x: Tensor, before: Sequence[int], after: Sequence[int], value: Any = 0) -> Tensor:
    shape = [sum(sizes) for sizes in zip(before, x.shape, after)]
    if any(size + min(first, 0) + min(last, 0) <= 0 for first, size, last in zip(before, x.shape, after)):
        return full(target, shape, value, x.dtype)
    return target.written_by("pad", [x], shape, x.shape, before, after, value)


def gather(target: Target, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """As `np.take`, but no index may be negative."""
    axis = axis_of(axis, x.ndim)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return target.written_by("gather", [x, indices], shape, dims(x.shape), indices.size, axis)


def where(target: Target, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    shape = broadcast_shapes(condition.shape, x.shape, y.shape)
    out = target.empty(shape, x.dtype)
    if out.size:
        chosen = expand(target, x, shape), expand(target, y, shape)
        target.launch("select", condition, *chosen, out, dims(condition.shape), dims(shape))
    return out
