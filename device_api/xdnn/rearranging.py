"""Flips, rolls, grids and triangles, and the running sum. Axes count from 0; a negative one is refused."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from xpusim.device_api.declare import (
    In,
    Out,
    Recipe,
    Shape,
    Shapes,
    Size,
    Vector,
    as_shape,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import NUMBERS, WITH_DOUBLE, T
from xpusim.device_api.xdnn.shapes import around, require_axis, with_size
from xpusim.kernels import movement, sequences

FAMILY = "movement"
_ANY_TYPE = {T: WITH_DOUBLE}
_NO_ARITHMETIC = vector_work(0)


@operator(_ANY_TYPE)
def flip(x: In[T], y: Out[T], xshape: Shape, axis: Vector) -> Recipe:
    """Reverse the order along each of these axes."""
    require(len(set(axis)) == len(axis), f"axis is {list(axis)}, which names one twice")
    kept = list(map(range, xshape))
    for each in axis:
        require_axis(xshape, each)
        kept[each] = kept[each][::-1]
    x.moves(xshape=xshape)
    y.writes(xshape=xshape).as_bits()
    return Recipe(_NO_ARITHMETIC, movement.slice_out, x, y, kept)


@operator(_ANY_TYPE)
def roll(x: In[T], y: Out[T], xshape: Shape, shifts: Vector, axis: Vector) -> Recipe:
    """Move the elements `shifts` places on along these axes. What falls off the end comes back at the start."""
    require(len(shifts) == len(axis), f"shifts has {len(shifts)} entries, but axis has {len(axis)}")
    totals = [0] * len(xshape)
    for each, shift in zip(axis, shifts):
        require_axis(xshape, each)
        totals[each] = (totals[each] + shift) % xshape[each]
    x.moves(xshape=xshape)
    y.writes(xshape=xshape).as_bits()
    return Recipe(_NO_ARITHMETIC, _roll, x, y, totals)


@operator(_ANY_TYPE)
def pixel_shuffle(x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size, r: Size, is_nchw: bool) -> Recipe:
    """Each r x r consecutive channels of a pixel become a square of pixels, so `y` is [n, c / r^2, h r, w r]."""
    require(c % (r * r) == 0, f"c is {c}, which is no multiple of r squared, {r * r}")
    channels = (c // (r * r), r, r)
    if is_nchw:
        x.moves(n=n, c=channels, h=h, w=w)
    else:
        x.moves(n=n, h=h, w=w, c=channels)
    order = (0, 1, 4, 2, 5, 3)  # As it happens, for either layout.
    y.writes(shuffled=tuple(x.shape[axis] for axis in order)).as_bits()
    return Recipe(_NO_ARITHMETIC, movement.transpose, x, y, order)


@operator(_ANY_TYPE)
def meshgrid(xs: list[In[T]], ys: list[Out[T]], xshapes: Shapes) -> Recipe:
    """Each output has an axis for each of the vectors `xs`, and repeats its own vector along all the others."""
    counts = len(xs), len(ys), len(xshapes)
    require(min(counts) == max(counts) > 0, f"xs, ys and xshapes have {counts} entries; each needs one for each vector")
    require(all(len(shape) == 1 for shape in xshapes), f"xshapes is {list(map(list, xshapes))}; each needs one axis")
    grid = as_shape("the grid", [length for (length,) in xshapes])
    for axis, (x, y) in enumerate(zip(xs, ys)):
        x.moves(length=grid[axis])
        y.writes(**around(grid, axis)).as_bits()
    return Recipe(_NO_ARITHMETIC, _spread, *xs, *ys)


@operator(_ANY_TYPE)
def unbind(x: In[T], ys: list[Out[T]], xshape: Shape, axis: int = 0) -> Recipe:
    """Each position along `axis` goes to an output of its own."""
    piece = with_size(xshape, axis, 1)
    require(len(ys) == xshape[axis], f"ys has {len(ys)} entries, but axis {axis} has {xshape[axis]} elements")
    x.moves(xshape=xshape)
    for y in ys:
        y.writes(piece=piece).as_bits()
    return Recipe(_NO_ARITHMETIC, movement.split, x, axis, [1] * len(ys), *ys)


@operator(_ANY_TYPE)
def tril(x: In[T], y: Out[T], xshape: Shape, diagonal: int) -> Recipe:
    """In the last two axes, keep the elements whose column - row is at most `diagonal`. The rest become 0."""
    return _triangle(x, y, xshape, diagonal, False)


@operator(_ANY_TYPE)
def triu(x: In[T], y: Out[T], xshape: Shape, diagonal: int) -> Recipe:
    """In the last two axes, keep the elements whose column - row is at least `diagonal`. The rest become 0."""
    return _triangle(x, y, xshape, diagonal, True)


@operator({T: NUMBERS})
def cumsum(x: In[T], y: Out[T], xshape: Shape, reverse: bool, exclusive: bool, axis: int) -> Recipe:
    """Running sums along `axis`, from its end if `reverse`. If `exclusive`, each leaves out its own element."""
    x.reads(**around(xshape, axis))
    y.writes(**x.dims).may_coincide_with(x)
    return Recipe(vector_work(x.size), sequences.running_sum, x, y, reverse, exclusive)


def _triangle(x: In[T], y: Out[T], xshape: Shape, diagonal: int, is_upper: bool) -> Recipe:
    require(len(xshape) >= 2, f"xshape is {list(xshape)}; it needs at least two axes")
    x.moves(batch=math.prod(xshape[:-2]), rows=xshape[-2], columns=xshape[-1])
    y.writes(**x.dims).as_bits().may_coincide_with(x)
    return Recipe(_NO_ARITHMETIC, sequences.triangle, x, y, diagonal, is_upper)


def _roll(x: np.ndarray, y: np.ndarray, shifts: Sequence[int]) -> None:
    whole = [(slice(None), slice(None))]
    moves = ([(slice(-by), slice(by, None)), (slice(-by, None), slice(by))] if by else whole for by in shifts)
    for block in itertools.product(*moves):
        source, target = zip(*block)
        movement.strided_copy(x[source], y[target])


def _spread(*vectors_then_grids: np.ndarray) -> None:
    for vector, grid in zip(vectors_then_grids, vectors_then_grids[len(vectors_then_grids) // 2 :]):
        movement.broadcast(vector[:, None], grid)
