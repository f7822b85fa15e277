"""Flips and rolls."""

from collections.abc import Sequence
from typing import Any

import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import dense
from xpusim.schema.arguments import expect


def _rearranged(name: str, x: torch.Tensor, shape: Sequence[int], *parameters: Any) -> Tensor:
    values = dense(x)
    result = TARGET.empty(values.shape, values.dtype)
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
