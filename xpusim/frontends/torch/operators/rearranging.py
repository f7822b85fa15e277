"""Flips, rolls, joins, padding and triangles."""

import functools

import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import movement
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.torch.aten import Ints, Tensors
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import as_element, dense, numpy_type
from xpusim.schema.arguments import expect


@kernel("flip")
def flip(x: torch.Tensor, flipped: Ints) -> Tensor:
    axes = {axis_of(dim, x.ndim) for dim in flipped}
    expect(len(axes) == len(flipped), f"an axis appears twice in {list(flipped)}")
    return TARGET.written_by("flip", [dense(x)], x.shape, dims(x.shape), sorted(axes))


@kernel("roll")
def roll(x: torch.Tensor, shifts: Ints, rolled: Ints = ()) -> Tensor:
    """With no axes it rolls the flattened tensor."""
    axes = [axis_of(dim, x.ndim) for dim in rolled] or [0]
    expect(len(shifts) == len(axes), f"the shifts {list(shifts)} do not match the axes {list(rolled)}")
    return TARGET.written_by("roll", [dense(x)], x.shape, dims(x.shape if rolled else [x.numel()]), shifts, axes)


@kernel("cat")
def cat(parts: Tensors, dim: int = 0) -> Tensor:
    dtype = functools.reduce(torch.promote_types, (part.dtype for part in parts))
    # torch lets a tensor of shape [0] join any other.
    shaped = [part for part in parts if part.shape != (0,)] or parts
    return movement.concat(TARGET, [dense(part, dtype) for part in shaped], dim)


@kernel("constant_pad_nd")
def pad(x: torch.Tensor, sides: Ints, value: float = 0) -> Tensor:
    before, after = ([*[0] * (x.ndim - len(sides) // 2), *sides[start::2][::-1]] for start in (0, 1))
    return movement.pad(TARGET, dense(x), before, after, as_element(value, numpy_type(x.dtype)))


def triangle(name: str, x: torch.Tensor, diagonal: int = 0) -> Tensor:
    expect(x.ndim >= 2, f"a tensor of shape {tuple(x.shape)} has no triangle")
    return TARGET.written_by(name, [dense(x)], x.shape, x.shape, diagonal)


for _name in ("tril", "triu"):
    kernel(_name)(functools.partial(triangle, _name))
