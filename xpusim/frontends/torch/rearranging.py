"""Flips, rolls and triangles."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import dense, reusable
from xpusim.schema.arguments import expect


def _rearranged(name: str, x: torch.Tensor, shape: Sequence[int], *parameters: Any, out: Any = None) -> Tensor:
    values = dense(x)
    result = reusable(out, values.shape, values.dtype) or TARGET.empty(values.shape, values.dtype)
    if result.size:
        TARGET.launch(name, values, result, dims(shape), *parameters)
    return result


@kernel("flip")
def flip(x: torch.Tensor, flipped: Sequence[int]) -> Tensor:
    axes = {axis_of(dim, x.ndim) for dim in flipped}
    expect(len(axes) == len(flipped), f"an axis appears twice in {list(flipped)}")
    return _rearranged("flip", x, x.shape, sorted(axes))


@kernel("roll")
def roll(x: torch.Tensor, shifts: Sequence[int], rolled: Sequence[int] = ()) -> Tensor:
    """With no axes it rolls the flattened tensor."""
    axes = [axis_of(dim, x.ndim) for dim in rolled] or [0]
    expect(len(shifts) == len(axes), f"the shifts {list(shifts)} do not match the axes {list(rolled)}")
    return _rearranged("roll", x, x.shape if rolled else [x.numel()], shifts, axes)


def triangle(name: str, x: torch.Tensor, diagonal: int = 0, *, out: torch.Tensor | None = None) -> Tensor:
    expect(x.ndim >= 2, f"a tensor of shape {tuple(x.shape)} has no triangle")
    return _rearranged(name, x, x.shape, diagonal, out=out)


for _name in ("tril", "triu"):
    kernel(_name)(partial(triangle, _name))
