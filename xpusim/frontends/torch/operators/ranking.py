"""Order statistics, searches in sorted data, histograms and sampling, from sorts and running sums."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from xpusim.device.current import current_state
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.storage import is_number
from xpusim.schema.arguments import expect


def _picked(x: Tensor, dim: int, keepdim: bool, ranked: tuple[Tensor, Tensor], place: Tensor) -> tuple[Tensor, ...]:
    """One place along `dim` of a sort's values and indices."""
    picked = (each.gather(dim, place) for each in ranked)
    return tuple(each if keepdim or not x.ndim else each.squeeze(dim) for each in picked)


def _length(x: Tensor, dim: int) -> int:
    length = dims(x.shape)[axis_of(dim, x.ndim)]
    expect(length, f"axis {dim} of a tensor of shape {tuple(x.shape)} is empty")
    return length


@kernel("kthvalue")
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    expect(1 <= k <= _length(x, dim), f"k is {k}, but there are {_length(x, dim)} values")
    least = x.topk(k, dim, largest=False)
    if not x.ndim:
        return tuple(least)
    return tuple((each.narrow(dim, -1, 1) if keepdim else each.select(dim, -1)).clone() for each in least)


def median(skips_nan: bool, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle values. A sort puts NaN last."""
    if dim is None:
        return median(skips_nan, x.flatten(), 0)[0] if x.numel() else x.new_full((), math.nan)
    length, numbers = _length(x, dim), (x == x).sum(dim, keepdim=True)
    middle = (numbers - 1).clamp_min(0) // 2
    place = middle if skips_nan else torch.where(numbers < length, numbers, middle)
    return _picked(x, dim, keepdim, x.sort(dim=dim, stable=True), place)


@kernel("mode")
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    """The least of the commonest values, and its last position."""
    _length(x, dim)
    ranked = x.sort(dim=dim, stable=True)
    if not x.ndim:
        return tuple(ranked)
    rows = ranked[0].transpose(dim, -1).contiguous()
    seen = torch.arange(rows.shape[-1], device=x.device) - torch.searchsorted(rows, rows)
    return _picked(x, dim, keepdim, ranked, seen.argmax(-1, keepdim=True).transpose(dim, -1))


@kernel("searchsorted.Tensor", "searchsorted.Scalar")
def searchsorted(
    table: Tensor, x: Any, *, out_int32: bool = False, right: bool = False, side: Any = None, sorter: Any = None
) -> Tensor:
    """A binary search, with one step for all values at a time."""
    expect(side in (None, "right") or (side == "left" and not right), f"side is {side!r}, and right is {right}")
    dtype = torch.result_type(table, x)
    x = torch.full((), x, dtype=dtype, device=table.device) if is_number(x) else x
    fits = table.ndim == 1 or (table.ndim > 1 and table.shape[:-1] == x.shape[:-1])
    expect(fits, f"values of shape {tuple(x.shape)} do not fit a table of shape {tuple(table.shape)}")
    table = (table if sorter is None else table.gather(-1, sorter)).to(dtype)
    wanted, length = (x.flatten() if table.ndim == 1 else x).to(dtype), table.shape[-1]
    low, high = (torch.full_like(wanted, each, dtype=torch.int64) for each in (0, length))
    for _ in range(length.bit_length()):
        middle = (low + high) // 2
        met = table.gather(-1, middle.clamp_max(length - 1))
        is_before = (met > wanted if right or side == "right" else met >= wanted) | (low == high)
        low, high = torch.where(is_before, low, middle + 1), torch.where(is_before, middle, high)
    return low.reshape(x.shape).to(torch.int32 if out_int32 else torch.int64)


@kernel("bucketize.Tensor", "bucketize.Scalar")
def bucketize(x: Any, edges: Tensor, **options: bool) -> Tensor:
    expect(edges.ndim == 1, f"the boundaries must be a vector, not of shape {tuple(edges.shape)}")
    return searchsorted(edges, x, **options)


@kernel("histc")
def histc(x: Tensor, bins: int = 100, low: float = 0, high: float = 0) -> Tensor:
    """It takes integers too, as other accelerators do."""
    expect(bins > 0, f"bins is {bins}; it must be positive")
    values = x.flatten().float()
    if low == high and x.numel():
        low, high = torch.stack([values.min(), values.max()]).tolist()
    if low == high:
        low, high = low - 1, high + 1
    expect(low < high and math.isfinite(high - low), f"the range from {low} to {high} is not finite and rising")
    places = ((values - low) * bins / (high - low)).long().clamp(0, bins - 1)
    counted = ((values >= low) & (values <= high)).long()
    return counted.new_zeros(bins).index_add_(0, places, counted).to(x.dtype)


@kernel("multinomial")
def multinomial(weights: Tensor, count: int, replacement: bool = False, *, generator: Any = None) -> Tensor:
    """The host draws what the CPU's kernel would, and the device chooses, so a seed gives the CPU's samples."""
    expect(weights.ndim in (1, 2), f"the weights must be a vector or a matrix, not of shape {tuple(weights.shape)}")
    expect(weights.is_floating_point(), f"the weights must be floats, not {weights.dtype}")
    classes = weights.shape[-1]
    expect(count > 0 and classes and (replacement or count <= classes), f"cannot draw {count} of {classes} classes")
    if weights.numel():
        most = weights.amax(-1)
        is_valid = ((weights.amin(-1) >= 0) & (most > 0) & (most < math.inf)).all()
        is_unknown = current_state().settings.timing_only
        expect(is_unknown or is_valid.item(), "each row of weights must be finite, not negative, and not all zero")
    if count == 1 or not replacement:
        # The class whose exponential clock rings first.
        speeds = weights / torch.empty_like(weights).exponential_(generator=generator)
        return speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count).indices
    totals = weights.float().cumsum(-1)
    draws = torch.rand(*weights.shape[:-1], count, dtype=torch.float64, generator=generator, device="cpu")
    return torch.searchsorted(totals / totals[..., -1:], draws.float().to(weights.device))


kernel("median", "median.dim")(partial(median, False))
kernel("nanmedian", "nanmedian.dim")(partial(median, True))
