"""Operators whose result's shape depends on values. The device counts, and the host waits for the count."""

from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.torch.aten import Maybe
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import adopt, dense
from xpusim.schema.arguments import expect


def _count(values: Tensor) -> int:
    if not values.size:
        return 0
    return int(adopt(TARGET.written_by("nonzero_count", [values], (), values.size, dtype=np.int64)).item())


@kernel("nonzero")
def nonzero(x: torch.Tensor) -> Tensor:
    values = dense(x)
    count = _count(values)
    return TARGET.written_by("nonzero_compute", [values], (count, x.ndim), values.shape, count, dtype=np.int64)


@kernel("nonzero_static")
def nonzero_static(x: torch.Tensor, *, size: int, fill_value: int = -1) -> torch.Tensor:
    expect(size >= 0, f"size is {size}; it cannot be negative")
    found = x.nonzero()[:size]
    return torch.cat([found, found.new_full((size - len(found), x.ndim), fill_value)])


@kernel("masked_select")
def masked_select(x: torch.Tensor, mask: torch.Tensor) -> Tensor:
    expect(mask.dtype == torch.bool, f"the mask must be bool, not {mask.dtype}")
    values, chosen = map(dense, torch.broadcast_tensors(x, mask))
    shape, count = dims(values.shape), _count(chosen)
    return TARGET.written_by("masked_select", [values, chosen], [count], shape, shape, count)


@kernel("masked_scatter")
def masked_scatter(x: torch.Tensor, mask: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    expect(mask.dtype == torch.bool, f"the mask must be bool, not {mask.dtype}")
    expect(x.dtype == source.dtype, f"the source must be {x.dtype}, not {source.dtype}")
    x, mask = torch.broadcast_tensors(x, mask)
    places = mask.flatten().nonzero()[:, 0]
    expect(len(places) <= source.numel(), f"the mask takes {len(places)} values, but there are {source.numel()}")
    return x.flatten().scatter(0, places, source.flatten()[: len(places)]).view(x.shape)


@kernel("repeat_interleave.Tensor")
def repeat_interleave(repeats: torch.Tensor, *, output_size: int | None = None) -> torch.Tensor:
    """Each position, as often as `repeats` says."""
    expect(repeats.ndim == 1, f"repeats must be a vector, not of shape {tuple(repeats.shape)}")
    if not len(repeats):
        return repeats.clone()
    ends = repeats.cumsum(0)
    total, least = torch.stack([ends[-1], repeats.min()]).tolist()
    expect(least >= 0, f"repeats holds {least}; none can be negative")
    # A total of 0 is also what a timing-only run reads.
    expect(output_size in (None, total) or not total, f"output_size is {output_size}, but repeats add up to {total}")
    places = torch.arange(total if output_size is None else output_size, device=repeats.device)
    return torch.searchsorted(ends, places, right=True).to(repeats.dtype)


@kernel("bincount")
def bincount(x: torch.Tensor, weights: Maybe = None, minlength: int = 0) -> torch.Tensor:
    expect(x.ndim == 1 and not x.is_floating_point(), f"bincount takes a vector of integers, not {x.dtype} {x.shape}")
    require(weights is None or weights.dtype == torch.float32, "the sums would be float64")
    x = x.long()
    least, most = torch.stack([x.min(), x.max()]).tolist() if len(x) else (0, -1)
    expect(min(least, minlength) >= 0, f"the least value is {least} and minlength is {minlength}; neither can be < 0")
    weights = torch.ones_like(x) if weights is None else weights
    return weights.new_zeros(max(most + 1, minlength)).index_add_(0, x, weights)


def _comparable(x: torch.Tensor) -> torch.Tensor:
    """xdnn neither sorts nor compares the narrow integers."""
    return x if x.is_floating_point() else x.long()


def _runs(rows: torch.Tensor, with_inverse: bool, with_counts: bool) -> tuple[torch.Tensor, ...]:
    """The first of each run of equal rows, the run of each row, and the length of each run."""
    inverse, counts = (rows.new_empty(0, dtype=torch.int64) for _ in range(2))
    if not len(rows):
        return rows.clone(), inverse, counts
    keys = _comparable(rows)
    differs = keys[1:] != keys[:-1]
    is_first = torch.cat([differs.new_ones(1), differs.flatten(1).any(1) if rows.ndim > 1 else differs])
    starts = is_first.nonzero()[:, 0]
    if with_inverse:
        inverse = is_first.cumsum(0) - 1
    if with_counts:
        counts = starts.diff(append=starts.new_full([1], len(rows)))
    return rows.index_select(0, starts), inverse, counts


def _distinct(
    x: torch.Tensor, dim: int | None, sorts: bool, with_inverse: bool, with_counts: bool
) -> tuple[torch.Tensor, ...]:
    expect(dim is None or x.ndim, "a tensor with no dimensions has no axis")
    rows = x.flatten() if dim is None else x.movedim(axis_of(dim, x.ndim), 0)
    expect(rows.numel() or not len(rows), f"the slices of a tensor of shape {tuple(x.shape)} are empty")
    order = _lexical_order(rows.reshape(len(rows), -1)) if sorts and len(rows) else None
    values, inverse, counts = _runs(rows if order is None else rows.index_select(0, order), with_inverse, with_counts)
    if with_inverse and order is not None:
        inverse = inverse.scatter(0, order, inverse)
    if dim is None:
        return values, inverse.view(x.shape) if with_inverse else inverse, counts
    return values.movedim(0, dim).contiguous(), inverse, counts


def _lexical_order(rows: torch.Tensor) -> torch.Tensor:
    *earlier, last = _comparable(rows).unbind(1)
    order = last.argsort(stable=True)
    for column in reversed(earlier):
        order = order.index_select(0, column.index_select(0, order).argsort(stable=True))
    return order


@kernel("_unique2")
def unique(x: torch.Tensor, ordered: bool = True, with_inverse: bool = False, with_counts: bool = False) -> Any:
    return _distinct(x, None, True, with_inverse, with_counts)


@kernel("_unique")
def unique_without_counts(x: torch.Tensor, *options: bool) -> Any:
    return unique(x, *options)[:2]


@kernel("unique_dim")
def unique_slices(x: torch.Tensor, dim: int, *options: bool) -> Any:
    """As on the CPU, it gives all three results whatever is asked."""
    return _distinct(x, dim, True, True, True)


@kernel("unique_consecutive")
def unique_consecutive(x: torch.Tensor, with_inverse: bool = False, with_counts: bool = False, dim: Any = None) -> Any:
    return _distinct(x, dim, False, with_inverse, with_counts)
