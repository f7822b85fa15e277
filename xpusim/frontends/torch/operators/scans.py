"""Running sums, products and extremes. xdnn has only the sum, so the others double their reach at each step."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.torch.aten import Maybe
from xpusim.frontends.torch.dispatch import differentiable, exactly, kernel
from xpusim.frontends.torch.operators.reductions import accumulated
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import HALVES, dense, reusable
from xpusim.schema.arguments import expect


@kernel("cumsum")
def cumsum(x: torch.Tensor, dim: int, *, dtype: Any = None, out: Maybe = None) -> Tensor:
    values, axis = dense(x, dtype or accumulated(x)), axis_of(dim, x.ndim)
    result = reusable(out, values.shape, values.dtype) or TARGET.empty(values.shape, values.dtype)
    if result.size:
        TARGET.launch("cumsum", values, result, dims(x.shape), False, False, axis)
    return result


def _shifts(rows: torch.Tensor) -> Iterator[int]:
    return (1 << step for step in range(max(len(rows) - 1, 0).bit_length()))


def _rows(x: torch.Tensor, dim: int) -> torch.Tensor:
    """With the axis first, so that each step works on dense blocks."""
    return torch.atleast_1d(x).transpose(axis_of(dim, x.ndim), 0).clone(memory_format=torch.contiguous_format)


def _restored(rows: torch.Tensor, x: torch.Tensor, dim: int) -> torch.Tensor:
    return rows.transpose(dim, 0).reshape(x.shape).contiguous()


@kernel("cumprod")
def cumprod(x: torch.Tensor, dim: int, *, dtype: Any = None) -> torch.Tensor:
    x = x.to(dtype or accumulated(x))
    rows = _rows(x.float() if x.dtype in HALVES else x, dim)
    for shift in _shifts(rows):
        rows[shift:] = rows[:-shift] * rows[shift:]
    return _restored(rows, x, dim).to(x.dtype)


@differentiable("logcumsumexp")
def logcumsumexp(x: torch.Tensor, dim: int) -> torch.Tensor:
    """Each sum is relative to the largest term so far. Autograd follows these steps, and so loses no digits either."""
    expect(x.is_floating_point(), f"logcumsumexp takes floats, not {x.dtype}")
    rows = _rows(x.float() if x.dtype in HALVES else x, dim)
    peaks = rows.detach().cummax(0).values
    sums = _share(rows, peaks)
    for shift in _shifts(rows):
        sums = torch.cat([sums[:shift], sums[shift:] + sums[:-shift] * _share(peaks[:-shift], peaks[shift:])])
    return _restored(peaks + sums.log(), x, dim).to(x.dtype)


def _share(x: torch.Tensor, peak: torch.Tensor) -> torch.Tensor:
    return (x - peak).masked_fill(peak.isinf() & (x == peak), 0).exp()


def running_extreme(
    is_as_good: Callable[..., torch.Tensor], x: torch.Tensor, values: torch.Tensor, indices: torch.Tensor, dim: int
) -> None:
    """A NaN beats any number, and of equals the later wins."""
    require(x.dtype != torch.float64, "there is no arithmetic in float64")
    rows = _rows(x, dim)
    places = torch.arange(len(rows), device=x.device).view(-1, *[1] * (rows.ndim - 1)).expand(rows.shape).clone()
    for shift in _shifts(rows):
        stays = is_as_good(rows[shift:], rows[:-shift]) | rows[shift:].isnan()
        for each in (rows, places):
            each[shift:] = torch.where(stays, each[shift:], each[:-shift])
    values.copy_(_restored(rows, x, dim))
    indices.copy_(_restored(places, x, dim))


exactly("_cummax_helper")(partial(running_extreme, torch.ge))
exactly("_cummin_helper")(partial(running_extreme, torch.le))
