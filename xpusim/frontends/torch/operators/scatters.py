"""Scatters that reduce, and bags of embeddings, which are made of them."""

import math
from typing import Any

import torch
from torch import Tensor

from xpusim.frontends.lowering.target import axis_of
from xpusim.frontends.torch.aten import Maybe
from xpusim.frontends.torch.dispatch import differentiable, kernel
from xpusim.frontends.torch.operators.indexing import scatter
from xpusim.frontends.torch.storage import adopt, require_arithmetic
from xpusim.ops.attributes import choice
from xpusim.schema.arguments import expect

# xdnn's number for each reduction, and the value that changes nothing.
_REDUCTIONS = {"sum": (1, 0), "mean": (1, 0), "prod": (2, 1), "amax": (4, -math.inf), "amin": (5, math.inf)}


@kernel("scatter_reduce.two")
def scatter_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, *, include_self: bool = True) -> Any:
    require_arithmetic(x.dtype)
    how = {"max": "amax", "min": "amin"}.get(how, how)
    code, neutral = _REDUCTIONS[choice("reduce", how, *_REDUCTIONS)]
    if not x.is_floating_point() and math.isinf(neutral):
        neutral = torch.iinfo(x.dtype).max if neutral > 0 else torch.iinfo(x.dtype).min
    result = adopt(scatter(code, x if include_self else x.scatter(dim, index, neutral), dim, index, source))
    if how != "mean":
        return result
    counts = torch.full_like(x, include_self, dtype=torch.int32)
    counts = counts.scatter_add_(dim, index, torch.ones_like(index, dtype=torch.int32)).clamp_min_(1)
    return torch.div(result, counts, rounding_mode=None if x.is_floating_point() else "floor")


@kernel("scatter.reduce", "scatter.value_reduce")
def scatter_combining(x: Tensor, dim: int, index: Tensor, source: Any, *, reduce: str) -> Any:
    how = "sum" if choice("reduce", reduce, "add", "multiply") == "add" else "prod"
    return scatter(_REDUCTIONS[how][0], x, dim, index, source)


@kernel("index_reduce")
def index_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, *, include_self: bool = True) -> Any:
    axis, rows = axis_of(dim, x.ndim), torch.atleast_1d(source)
    shape = (*x.shape[:axis], index.numel(), *x.shape[axis + 1 :])
    expect(index.ndim <= 1 and rows.shape == shape, f"the source has shape {tuple(source.shape)}, not {shape}")
    spread = index.reshape(-1, *[1] * (rows.ndim - 1 - axis)).expand(shape)
    return scatter_reduce(x, dim, spread, rows, how, include_self=include_self)


@differentiable("_embedding_bag")
@differentiable("_embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    ids: Tensor,
    starts: Tensor,
    by_count: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Maybe = None,
    has_end: bool = False,
    padding: int = -1,
) -> tuple[Tensor, ...]:
    """The other three results are scratch for torch's own gradient."""
    count, how = len(starts) - has_end, ("sum", "mean", "amax")[mode]
    rows = torch.embedding(table, ids, padding, by_count, sparse)
    rows = rows if weights is None else rows * weights[:, None]
    bags = torch.searchsorted(starts, torch.arange(len(ids), device=ids.device), right=True) - 1
    # Padding goes to a spare bag.
    bags = bags.masked_fill(ids == padding, count)[:, None].expand(rows.shape)
    reduced = rows.new_zeros(count + 1, table.shape[1]).scatter_reduce(0, bags, rows, how, include_self=False)
    if how == "amax" and rows.requires_grad:
        reduced = _first_maxima(rows, bags, reduced.detach())
    return reduced[:count].clone(), *(ids.new_empty(0) for _ in range(3))


def _first_maxima(rows: Tensor, bags: Tensor, maxima: Tensor) -> Tensor:
    """The same values, but each from one row, since `scatter_reduce` would split its gradient among ties."""
    values, spare = rows.detach(), len(rows)  # An empty bag takes a spare row of zeros.
    wins = (values == maxima.gather(0, bags)) | values.isnan()
    places = torch.where(wins, torch.arange(spare, device=rows.device)[:, None], spare)
    firsts = places.new_full(maxima.shape, spare).scatter_reduce_(0, bags, places, "amin")
    return torch.constant_pad_nd(rows, (0, 0, 0, 1)).gather(0, firsts)
