"""Joining and selecting."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import indexing, movement
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.torch.data_dependent import without_masks
from xpusim.frontends.torch.dispatch import exactly, kernel
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import adopt, as_element, dense, is_number, numpy_type, store
from xpusim.schema.arguments import expect


@kernel("cat")
def cat(parts: Sequence[torch.Tensor], dim: int = 0) -> Tensor:
    dtype = functools.reduce(torch.promote_types, (part.dtype for part in parts))
    # torch lets a tensor of shape [0] join any other.
    shaped = [part for part in parts if part.shape != (0,)] or parts
    return movement.concat(TARGET, [dense(part, dtype) for part in shaped], dim)


@kernel("constant_pad_nd")
def pad(x: torch.Tensor, sides: Sequence[int], value: float = 0) -> Tensor:
    before, after = ([*[0] * (x.ndim - len(sides) // 2), *sides[start::2][::-1]] for start in (0, 1))
    return movement.pad(TARGET, dense(x), before, after, as_element(value, numpy_type(x.dtype)))


@kernel("index_select")
def index_select(x: torch.Tensor, dim: int, index: torch.Tensor) -> Tensor:
    expect(index.ndim <= 1, f"the index must be a vector, not of shape {tuple(index.shape)}")
    return movement.gather(TARGET, dense(x), _index(index).view(dims(index.shape)[: x.ndim]), dim)


@kernel("embedding_dense_backward")
def embedding_backward(gradient: torch.Tensor, ids: torch.Tensor, rows: int, padding: int, by_count: bool) -> Tensor:
    require(not by_count, "scale_grad_by_freq")
    values = dense(gradient)
    if not values.size:
        return movement.full(TARGET, (rows, values.shape[-1]), 0, values.dtype)
    table = TARGET.empty((rows, values.shape[-1]), values.dtype)
    TARGET.launch("embedding_grad", values, dense(ids), table, *table.shape, ids.numel(), padding)
    return table


def _index(index: torch.Tensor) -> Tensor:
    """One with no dimensions stands for one with a single element."""
    expect(index.dtype in (torch.int32, torch.int64) or not index.numel(), f"an index cannot be {index.dtype}")
    return dense(index).view(dims(index.shape))


def _flat_positions(x: torch.Tensor, dim: int, index: torch.Tensor) -> Tensor:
    """Where in row-major `x` the elements lie that a gather or a scatter names."""
    if not index.numel():
        return TARGET.empty(index.shape, np.int64)
    return indexing.element_positions(TARGET, dims(x.shape), _index(index), axis_of(dim, x.ndim)).view(index.shape)


@kernel("gather")
def gather(x: torch.Tensor, dim: int, index: torch.Tensor, *, sparse_grad: bool = False) -> Tensor:
    return movement.gather(TARGET, dense(x).view([x.numel()]), _flat_positions(x, dim, index), 0)


def _plus_scattered(x: torch.Tensor, shape: Sequence[int], axis: int, index: Tensor, values: Tensor) -> torch.Tensor:
    if not values.size:
        return x.clone()
    added = TARGET.empty(x.shape, values.dtype)
    TARGET.launch("gather_grad", values, index, added, shape, index.size, axis)
    return x + adopt(added)


def _corner(source: Any, index: torch.Tensor) -> Any:
    """The part of a scatter's source that the index covers."""
    return source if is_number(source) else source[tuple(map(slice, index.shape))].expand(index.shape)


@kernel("scatter_add")
def scatter_add(x: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    return _plus_scattered(x, [x.numel()], 0, _flat_positions(x, dim, index), dense(_corner(source, index), x.dtype))


@kernel("index_add")
def index_add(
    x: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor, *, alpha: float = 1
) -> torch.Tensor:
    if not x.ndim:
        return index_add(x[None], dim, index, source.reshape(-1), alpha=alpha).reshape(())
    axis = axis_of(dim, x.ndim)
    shape = (*x.shape[:axis], index.numel(), *x.shape[axis + 1 :])
    expect(source.shape == shape, f"the source has shape {tuple(source.shape)}, not {shape}")
    return _plus_scattered(x, x.shape, axis, _index(index), dense(source if alpha == 1 else source * alpha, x.dtype))


@kernel("scatter.src", "scatter.value")
def scatter(x: torch.Tensor, dim: int, index: torch.Tensor, source: Any) -> Tensor:
    values = movement.expand(TARGET, dense(_corner(source, index), x.dtype), index.shape)
    return indexing.scatter(TARGET, dense(x), _flat_positions(x, dim, index), values)


def _is_mask(index: torch.Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


@kernel("index.Tensor")
def index(x: torch.Tensor, indices: Sequence[torch.Tensor | None]) -> Tensor:
    given = {axis: each.to(x.device) for axis, each in enumerate(without_masks(x, indices)) if each is not None}
    axes = list(given)
    # As in NumPy, the index's axes come first if the indexed ones are not neighbours.
    first = axes[0] if axes[-1] - axes[0] + 1 == len(axes) else 0
    moved, last = x.movedim(axes, list(range(first, first + len(axes)))), first + len(axes)
    offsets = []
    for count, (axis, each) in enumerate(given.items(), 1):
        size, stride = x.shape[axis], math.prod(moved.shape[first + count : last])
        from_start = dense(torch.where(each < 0, each + size, each))
        offsets.append(adopt(indexing.offsets(TARGET, from_start, size, stride)))
    table = dense(moved).view((*moved.shape[:first], math.prod(moved.shape[first:last]), *moved.shape[last:]))
    return movement.gather(TARGET, table, dense(functools.reduce(torch.add, offsets)), first)


@exactly("_index_put_impl_")
def index_put(
    x: torch.Tensor, indices: Sequence[Any], values: torch.Tensor, accumulate: bool = False, unsafe: bool = False
) -> torch.Tensor:
    mask, *others = indices
    if mask is not None and _is_mask(mask) and not others and values.numel() == 1 and not accumulate:
        expect(mask.shape == x.shape[: mask.ndim], f"a mask of {tuple(mask.shape)} does not fit {tuple(x.shape)}")
        return x.masked_fill_(mask.to(x.device, torch.bool)[(..., *[None] * (x.ndim - mask.ndim))], values.reshape(()))
    positions = index(torch.arange(x.numel(), device=x.device).view(x.shape), indices)
    surplus = max(values.ndim - positions.ndim, 0)
    spread = dense(values.to(x.device).squeeze(tuple(range(surplus))).expand(positions.shape), x.dtype)
    if accumulate:
        return x.copy_(_plus_scattered(x, [x.numel()], 0, positions, spread))
    store(indexing.scatter(TARGET, dense(x), positions, spread), x)
    return x
