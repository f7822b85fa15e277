"""Reading and writing the elements that indices or masks select."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import indexing, movement, strided
from xpusim.frontends.lowering.selection import Selection
from xpusim.frontends.lowering.target import axis_of, broadcast_shapes, dims
from xpusim.frontends.torch.aten import Maybe
from xpusim.frontends.torch.dispatch import exactly, kernel
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import dense, is_number, require_arithmetic, span_of, unexpanded_shape
from xpusim.schema.arguments import expect

_ASSIGN, _ADD = 0, 1


@kernel("index_select")
def index_select(x: torch.Tensor, dim: int, index: torch.Tensor) -> Tensor:
    expect(index.ndim <= 1, f"the index must be a vector, not of shape {tuple(index.shape)}")
    return movement.gather(TARGET, dense(x), _index(index).view(dims(index.shape)[: x.ndim]), dim)


@kernel("embedding_dense_backward")
def embedding_backward(gradient: torch.Tensor, ids: torch.Tensor, rows: int, padding: int, by_count: bool) -> Tensor:
    require(not by_count, "scale_grad_by_freq")
    values, shape = dense(gradient), (rows, gradient.shape[-1])
    if not values.size:
        return movement.full(TARGET, shape, 0, values.dtype)
    return TARGET.written_by("embedding_grad", [values, dense(ids)], shape, *shape, ids.numel(), padding)


def _index(index: torch.Tensor) -> Tensor:
    """One with no dimensions stands for one with a single element."""
    expect(index.dtype in (torch.int32, torch.int64) or not index.numel(), f"an index cannot be {index.dtype}")
    return dense(index).view(dims(index.shape))


def _element_index(x: torch.Tensor, dim: int, index: torch.Tensor) -> tuple[Tensor, int]:
    """The index of a gather or a scatter, and its axis."""
    axis, shape, positions = axis_of(dim, x.ndim), dims(x.shape), _index(index)
    others = (size <= room for each, (size, room) in enumerate(zip(positions.shape, shape)) if each != axis)
    fits = not positions.size or (positions.ndim == len(shape) and all(others))
    expect(fits, f"an index of shape {positions.shape} does not fit a tensor of shape {shape}")
    return positions, axis


@kernel("gather")
def gather(x: torch.Tensor, dim: int, index: torch.Tensor, *, sparse_grad: bool = False) -> Tensor:
    positions, axis = _element_index(x, dim, index)
    return TARGET.written_by("gather_element", [dense(x), positions], index.shape, dims(x.shape), positions.shape, axis)


def scatter(
    reduction: int, x: torch.Tensor, dim: int, index: torch.Tensor, source: Any, *, out: Maybe = None
) -> Tensor:
    (positions, axis), values = _element_index(x, dim, index), dense(x)
    if not positions.size:
        return values
    if reduction != _ASSIGN:
        require_arithmetic(x.dtype)
    covered = source if is_number(source) else source[tuple(map(slice, index.shape[: source.ndim]))]
    if not is_number(source):
        expect(dims(covered.shape) == positions.shape, f"the source, {tuple(source.shape)}, is smaller than the index")
    updates = movement.expand(TARGET, dense(covered, x.dtype), positions.shape)
    result = values if out is x else TARGET.empty(x.shape, values.dtype)
    updates, positions = (indexing.apart_from(TARGET, each, result) for each in (updates, positions))
    shapes = dims(x.shape), positions.shape, positions.shape
    TARGET.launch("scatter_element", values, updates, positions, result, *shapes, axis, reduction)
    return result


def _selection(x: torch.Tensor, indices: Sequence[Maybe], from_end: bool = True) -> Selection:
    given = {axis: each.to(x.device) for axis, each in enumerate(indices) if each is not None}
    dtype = functools.reduce(torch.promote_types, (each.dtype for each in given.values()))
    for each in given.values():
        expect(each.dtype in (torch.int32, torch.int64) or not each.numel(), f"an index cannot be {each.dtype}")
    view = strided.Strided(span_of(x), 0, tuple(x.shape), x.stride())
    return Selection(view, {axis: dense(each, dtype) for axis, each in given.items()}, from_end)


def _is_mask(index: Maybe) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _without_masks(x: torch.Tensor, indices: Sequence[Any]) -> list[Maybe]:
    """A mask stands for the positions where it holds, along as many axes as it has."""
    plain: list[Maybe] = []
    for each in indices:
        if _is_mask(each):
            covered = x.shape[len(plain) : len(plain) + each.ndim]
            expect(each.shape == covered, f"a mask of {tuple(each.shape)} does not fit {tuple(x.shape)}")
        plain += each.nonzero().unbind(1) if _is_mask(each) else [each]
    expect(len(plain) <= x.ndim, f"{len(plain)} indices are too many for a tensor of shape {tuple(x.shape)}")
    return plain


@kernel("index.Tensor")
def index(x: torch.Tensor, indices: Sequence[Maybe]) -> Tensor:
    return _selection(x, _without_masks(x, indices)).read(TARGET)


def _put(x: torch.Tensor, chosen: Selection, values: Any, accumulate: bool = False) -> torch.Tensor:
    if accumulate:
        require_arithmetic(x.dtype)
    expect(unexpanded_shape(x) == x.shape, "cannot write to a view that repeats its elements")
    if not is_number(values):
        values = values.to(x.device).squeeze(tuple(range(values.ndim - len(chosen.shape))))
        fits = broadcast_shapes(tuple(values.shape), chosen.shape) == chosen.shape
        expect(fits, f"values of shape {tuple(values.shape)} do not fit the selection, {chosen.shape}")
    chosen.write(TARGET, movement.expand(TARGET, dense(values, x.dtype), chosen.shape), accumulate)
    return x


@exactly("_index_put_impl_")
def index_put(
    x: torch.Tensor, indices: Sequence[Any], values: torch.Tensor, accumulate: bool = False, unsafe: bool = False
) -> torch.Tensor:
    mask, *others = indices
    if _is_mask(mask) and not others and values.numel() == 1 and not accumulate:
        expect(mask.shape == x.shape[: mask.ndim], f"a mask of {tuple(mask.shape)} does not fit {tuple(x.shape)}")
        return x.masked_fill_(mask.to(x.device, torch.bool)[(..., *[None] * (x.ndim - mask.ndim))], values.reshape(()))
    return _put(x, _selection(x, _without_masks(x, indices)), values, accumulate)


def _along(x: torch.Tensor, dim: int, index: torch.Tensor, out: Maybe, from_end: bool = False) -> tuple[Any, Selection]:
    """The tensor to update, which is a copy unless the operator is in place, and these positions of one axis of it."""
    expect(index.ndim <= 1, f"the index must be a vector, not of shape {tuple(index.shape)}")
    result = x if out is x else x.clone()
    return result, _selection(torch.atleast_1d(result), [*[None] * axis_of(dim, x.ndim), index.reshape(-1)], from_end)


def _update_along(
    accumulate: bool,
    x: torch.Tensor,
    dim: int,
    index: torch.Tensor,
    source: Any,
    *,
    alpha: float = 1,
    out: Maybe = None,
) -> Maybe:
    result, chosen = _along(x, dim, index, out)
    expect(dims(source.shape) == chosen.shape, f"the source has shape {tuple(source.shape)}, not {chosen.shape}")
    expect(source.dtype == x.dtype, f"the source must be {x.dtype}, not {source.dtype}")
    _put(result, chosen, source if alpha == 1 else source * alpha, accumulate)
    return None if out is x else result


@kernel("index_fill.int_Scalar", "index_fill.int_Tensor")
def index_fill(x: torch.Tensor, dim: int, index: torch.Tensor, value: Any, *, out: Maybe = None) -> Maybe:
    expect(not getattr(value, "ndim", 0), "the value must have no dimensions")
    result = _put(*_along(x, dim, index, out, from_end=True), value)
    return None if out is x else result


@kernel("take")
def take(x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    expect(index.dtype == torch.int64, f"the index must be int64, not {index.dtype}")
    return x.flatten()[index.flatten()].view(index.shape)


@kernel("put")
def put(x: torch.Tensor, index: torch.Tensor, source: torch.Tensor, accumulate: bool = False) -> torch.Tensor:
    expect(index.dtype == torch.int64, f"the index must be int64, not {index.dtype}")
    expect(index.numel() == source.numel(), f"there are {index.numel()} positions, but {source.numel()} values")
    return x.flatten().index_put([index.flatten()], source.flatten(), accumulate).view(x.shape)


kernel("scatter.src", "scatter.value")(functools.partial(scatter, _ASSIGN))
kernel("scatter_add")(functools.partial(scatter, _ADD))
kernel("index_copy")(functools.partial(_update_along, False))
kernel("index_add")(functools.partial(_update_along, True))
