"""Data movement. These move bits of any type, and where the input was never written, neither is the output.

Axes count from 0; a negative one is refused.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    In,
    Operand,
    OptionalOut,
    Out,
    Recipe,
    Shape,
    Shapes,
    Size,
    Value,
    Vector,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import WITH_DOUBLE, T
from xpusim.device_api.xdnn.shapes import pitches_of, require_axis, with_size
from xpusim.kernels import movement

FAMILY = "movement"
_ANY_TYPE = {T: WITH_DOUBLE}
_NO_ARITHMETIC = vector_work(0)
_MOST_RUNS = 1 << 16

# fmt: off


@operator(_ANY_TYPE)
def copy(x: In[T], y: Out[T], len: Size) -> Recipe:
    """Copy `len` elements from `x` to `y`. The source comes first, unlike that of `memcpy_device`."""
    x.moves(len=len)
    y.writes(len=len).as_bits().may_coincide_with(x)
    return Recipe(_NO_ARITHMETIC, movement.strided_copy, x, y)


@operator(_ANY_TYPE)
def broadcast(x: In[T], y: Out[T], xshape: Shape, yshape: Shape) -> Recipe:
    """Tile `x`: each size of `y` is a multiple of that of `x`. Shapes of different rank line up on the right."""
    fits = len(xshape) <= len(yshape) and not any(goal % size for size, goal in zip(xshape[::-1], yshape[::-1]))
    require(fits, f"xshape is {list(xshape)}, which does not broadcast to yshape, {list(yshape)}, in whole repeats")
    x.moves(xshape=xshape)
    y.writes(yshape=yshape).as_bits()
    if x.size == y.size:
        y.may_coincide_with(x)
    return Recipe(_NO_ARITHMETIC, movement.tile, x, y)


@operator(_ANY_TYPE)
def transpose(x: In[T], y: Out[T], xshape: Shape, permute: Vector) -> Recipe:
    """Axis `i` of `y` is axis `permute[i]` of `x`. It does not work in place."""
    axes = list(range(len(xshape)))
    require(sorted(permute) == axes, f"permute is {list(permute)}; it must hold each of {axes} once")
    x.moves(xshape=xshape)
    y.writes(permuted=tuple(xshape[axis] for axis in permute)).as_bits()
    return Recipe(_NO_ARITHMETIC, movement.transpose, x, y, permute)


@operator(_ANY_TYPE)
def concat(xs: list[In[T]], y: Out[T], xshapes: Shapes, axis: int) -> Recipe:
    """Join the tensors along `axis`. Their other dimensions must agree. Leave out any that are empty."""
    _require_one_each("xs", xs, "xshapes", xshapes)
    common = with_size(xshapes[0], axis, 1)
    for index, (x, shape) in enumerate(zip(xs, xshapes)):
        require(
            len(shape) == len(common) and with_size(shape, axis, 1) == common,
            f"xshapes[{index}] is {list(shape)} and xshapes[0] is {list(xshapes[0])}; only axis {axis} may differ",
        )
        x.moves(xshape=shape)
    y.writes(joined=with_size(common, axis, sum(shape[axis] for shape in xshapes))).as_bits()
    return Recipe(_NO_ARITHMETIC, movement.concat, y, axis, *xs)


@operator(_ANY_TYPE)
def split(x: In[T], ys: list[OptionalOut[T]], xshape: Shape, sizes: Vector, axis: int) -> Recipe:
    """Cut `x` along `axis` into pieces of these sizes, which add up to that axis.

    A piece whose pointer is null is skipped, and only such a one may be empty.
    """
    _require_one_each("ys", ys, "sizes", sizes)
    for y, size in zip(ys, sizes):
        require(size > 0 or (size == 0 and not y), f"sizes holds {size}; each must be positive")
        y.writes(piece=with_size(xshape, axis, size)).as_bits()
    require(sum(sizes) == xshape[axis], f"sizes add up to {sum(sizes)}, but axis {axis} has {xshape[axis]} elements")
    if not any(ys):
        x.ignores(xshape=xshape)
        return Recipe(_NO_ARITHMETIC)
    x.moves(xshape=xshape)
    if not all(ys):
        _only_pieces(x, axis, sizes, list(map(bool, ys)))
    return Recipe(_NO_ARITHMETIC, movement.split, x, axis, sizes, *ys)


@operator(_ANY_TYPE)
def slice(x: In[T], y: Out[T], xshape: Shape, starts: Vector, ends: Vector) -> Recipe:
    """Copy from `starts` up to `ends` on every axis. An end past the axis is cut back; a negative bound is refused."""
    return _slice(x, y, xshape, starts, ends, (1,) * len(xshape))


@operator(_ANY_TYPE)
def strided_slice(
    x: In[T], y: Out[T], xshape: Shape, starts: Vector, ends: Vector, strides: Vector, offset: int = 0
) -> Recipe:
    """`slice` with a step on each axis. Bounds never count from the end, as Python's do.

    With a negative stride, an end of -1 runs down through element 0. An `offset` is not implemented.
    """
    if offset:
        raise not_implemented(f"offset is {offset}, and only 0 is implemented")
    return _slice(x, y, xshape, starts, ends, strides)


@operator(_ANY_TYPE)
def set_value(
    x: In[T], value: In[T], y: Out[T], xshape: Shape, value_shape: Shape, starts: Vector, ends: Vector, steps: Vector,
    axes: Vector, decrease_axes: Vector = (), none_axes: Vector = (), *, in_place: bool,
) -> Recipe:
    """`y` is `x` with `value` broadcast to a slice of it. If `y` is `x`, only that slice is touched.

    Along each of `axes` the bounds are those of a Python slice. `value` sees the slice without its `decrease_axes`,
    and with an axis of one element before each of `none_axes`. A flat `value` may also list the slice's elements.
    """
    kept = list(map(range, xshape))
    require(len(set(axes)) == len(axes), f"axes {list(axes)} names an axis twice")
    for name, vector in {"starts": starts, "ends": ends, "steps": steps}.items():
        _require_one_each(name, vector, "axes", axes)
    for axis, start, end, step in zip(axes, starts, ends, steps):
        require_axis(xshape, axis)
        require(step != 0, "steps holds 0")
        positions = kept[axis][start:end:step]
        kept[axis] = positions if len(positions) != 1 else range(positions.start, positions.start + 1)

    y.writes(xshape=xshape).as_bits().may_coincide_with(x)
    (x.ignores if in_place else x.moves)(xshape=xshape)
    if not all(kept):
        value.ignores(value_shape=value_shape)
        if in_place:
            y.ignores(xshape=xshape)
            return Recipe(_NO_ARITHMETIC)
    else:
        value.moves(value_shape=_lined_up(value_shape, tuple(map(len, kept)), decrease_axes, none_axes))
        if in_place:
            _only_positions(y, kept)
    return Recipe(_NO_ARITHMETIC, movement.assign, x, value, y, kept)


@operator(_ANY_TYPE)
def pad(
    x: In[T], y: Out[T], xshape: Shape, pad_left: Vector, pad_right: Vector,
    value: Value[T] = 0,  # type: ignore[assignment]
) -> Recipe:
    """Put that many of `value` before and after `x` on each axis. A negative pad crops."""
    _require_one_per_axis(xshape, pad_left=pad_left, pad_right=pad_right)
    kept = [range(max(-left, 0), size + min(right, 0)) for size, left, right in zip(xshape, pad_left, pad_right)]
    require(all(kept), f"pads of {list(pad_left)} and {list(pad_right)} crop away all of {list(xshape)}")
    _only_positions(x.moves(xshape=xshape), kept)
    y.writes(padded=tuple(map(sum, zip(xshape, pad_left, pad_right)))).as_bits()
    return Recipe(_NO_ARITHMETIC, movement.pad, x, y, kept, [max(left, 0) for left in pad_left], value.bits)


@operator(_ANY_TYPE)
def select(cond: In[np.bool_], x: In[T], y: In[T], z: Out[T], cond_shape: Shape, xshape: Shape) -> Recipe:
    """`z` is `x` where `cond` holds and `y` elsewhere. All three have `xshape`, to which `cond` is broadcast."""
    _require_broadcast("cond_shape", cond_shape, "xshape", xshape)
    cond.reads(cond_shape=cond_shape).as_bits()
    x.moves(xshape=xshape)
    y.moves(xshape=xshape)
    z.writes(xshape=xshape).as_bits().may_coincide_with(x, y)
    if z.type == cond.type and z.size == cond.size:
        z.may_coincide_with(cond)
    return Recipe(vector_work(z.size), movement.select, cond, x, y, z)


def _slice(x: In[T], y: Out[T], xshape: Shape, starts: Vector, ends: Vector, strides: Vector) -> Recipe:
    _require_one_per_axis(xshape, starts=starts, ends=ends, strides=strides)
    kept = [_positions(axis, *bounds) for axis, bounds in enumerate(zip(xshape, starts, ends, strides))]
    _only_positions(x.moves(xshape=xshape), kept)
    y.writes(sliced=tuple(map(len, kept))).as_bits()
    return Recipe(_NO_ARITHMETIC, movement.slice_out, x, y, kept)


def _positions(axis: int, size: int, start: int, end: int, stride: int) -> range:
    require(stride != 0, f"strides[{axis}] is 0")
    bounds = f"axis {axis}, of {size} elements, is sliced from {start} to {end} in steps of {stride}"
    require(start >= 0 and end >= -(stride < 0), f"{bounds}; bounds do not count from the end")
    positions = range(start, min(end, size), stride) if stride > 0 else range(min(start, size - 1), end, stride)
    require(positions, f"{bounds}, which leaves nothing")
    return positions


def _only_positions(x: Operand[T], kept: Sequence[range]) -> None:
    pitches = pitches_of(x.shape)
    start = sum(positions.start * pitch for positions, pitch in zip(kept, pitches))
    strides = [positions.step * pitch for positions, pitch in zip(kept, pitches)]
    x.only_part(start, [len(positions) for positions in kept], strides)


def _only_pieces(x: Operand[T], axis: int, sizes: Vector, wanted: Sequence[bool]) -> None:
    """Mark only the `wanted` pieces of `x` as touched.

    `only_part` takes runs of one length, so each piece is cut into runs of the sizes' greatest common divisor. If that
    makes too many, all of `x` counts.
    """
    unit, inner = math.gcd(*sizes), math.prod(x.shape[axis + 1 :])
    if x.shape[axis] // unit <= _MOST_RUNS:
        pieces = itertools.compress(itertools.pairwise((0, *itertools.accumulate(sizes))), wanted)
        starts = [position * inner for start, stop in pieces for position in range(start, stop, unit)]
        x.only_part(starts, (math.prod(x.shape[:axis]), unit * inner), (x.shape[axis] * inner, 1))


def _lined_up(value_shape: Shape, sliced: Shape, decrease_axes: Vector, none_axes: Vector) -> Shape:
    """The value's shape on the axes of the slice."""
    for axis in decrease_axes:
        require(with_size(sliced, axis, 1) == sliced, f"axis {axis} is dropped, but {sliced[axis]} of it are selected")
    seen: list[int | None] = []
    for axis in range(len(sliced)):
        seen += [None] * none_axes.count(axis) + [axis] * (axis not in decrease_axes)
    seen += [None] * (len(none_axes) - seen.count(None))
    shape = tuple(1 if axis is None else sliced[axis] for axis in seen)
    if value_shape == (math.prod(sliced),):
        return sliced
    _require_broadcast("value_shape", value_shape, "the slice", (1,) * (len(value_shape) - len(shape)) + shape)
    sizes = dict(zip(reversed(seen), reversed(value_shape)))
    return tuple(sizes.get(axis, 1) for axis in range(len(sliced)))


def _require_broadcast(name: str, shape: Shape, full_name: str, full: Shape) -> None:
    fits = len(shape) <= len(full) and all(size in (1, goal) for size, goal in zip(shape[::-1], full[::-1]))
    require(fits, f"{name} is {list(shape)}, which does not broadcast to {full_name}, {list(full)}")


def _require_one_per_axis(xshape: Shape, **vectors: Vector) -> None:
    for name, vector in vectors.items():
        _require_one_each(name, vector, "xshape", xshape)


def _require_one_each(name: str, entries: Sequence[Any], other_name: str, others: Sequence[Any]) -> None:
    require(entries, f"{name} is empty")
    require(len(entries) == len(others), f"{name} has {len(entries)} entries, but {other_name} has {len(others)}")
