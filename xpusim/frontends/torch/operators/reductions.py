"""Reductions, ranking and softmax."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import arithmetic
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.torch.aten import Maybe
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import adopt, dense
from xpusim.schema.arguments import expect


def reduce(name: str, x: torch.Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """No `dim`, or an empty list, is every axis."""
    axes = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    expect(len({axis_of(axis, x.ndim) for axis in axes}) == len(axes), f"an axis appears twice in {list(axes)}")
    if name in ("max", "min"):
        expect(all(x.size(axis) for axis in axes if x.ndim), f"an empty axis has no {name}")
        name = {"max": "any", "min": "all"}[name] if x.dtype == torch.bool else name
    if name in ("sum", "prod"):
        dtype = dtype or accumulated(x)
    expect(name != "mean" or (dtype or x.dtype).is_floating_point, f"a mean takes floats, not {dtype or x.dtype}")
    return arithmetic.reduce(TARGET, name, dense(x, dtype), axes, keepdim)


def truth(name: str, x: torch.Tensor, dim: Any = None, keepdim: bool = False, *, out: Maybe = None) -> Tensor:
    """Here an empty list is no axis, and bytes give bytes unless `out` is bool."""
    found = dense(x, torch.bool) if dim == [] else reduce(name, x, dim, keepdim, dtype=torch.bool)
    return found.view(found.shape, np.uint8) if (x if out is None else out).dtype == torch.uint8 else found


def accumulated(x: torch.Tensor) -> torch.dtype:
    return x.dtype if x.is_floating_point() else torch.int64


def position(name: str, x: torch.Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if name == "min":  # The least integer has no negative, but it has a complement.
        x = -x if x.is_floating_point() else ~x.long()
    values = dense(x, accumulated(x))
    if dim is None:
        return arithmetic.argmax(TARGET, values.view([values.size]), 0, False).view([1] * x.ndim * keepdim)
    return arithmetic.argmax(TARGET, values, dim, keepdim)


def extreme(name: str, x: torch.Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return reduce(name, x, dim, keepdim), position(name, x, dim, keepdim)


@kernel("linalg_vector_norm", "norm.ScalarOpt_dim")
def norm(x: torch.Tensor, order: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if order in (2, None):
        return reduce("L2", x, dim, keepdim, dtype=dtype)
    sizes = x.to(dtype or x.dtype).abs()
    if math.isinf(order):
        return reduce("max" if order > 0 else "min", sizes, dim, keepdim)
    if order == 0:
        return reduce("sum", sizes != 0, dim, keepdim, dtype=sizes.dtype)
    return ((sizes.float() ** order).sum(dim, keepdim) ** (1 / order)).to(sizes.dtype)


@kernel("topk")
def topk(x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, ordered: bool = True) -> tuple[Any, ...]:
    rows = dense(x.transpose(dim, -1))
    *leading, width = dims(rows.shape)
    expect(0 <= k <= width, f"cannot take {k} of {width} values")
    best, indices = (TARGET.empty((*leading, k)[: x.ndim], dtype) for dtype in (rows.dtype, np.int64))
    if best.size:
        TARGET.launch("sorted_topk", rows, best, indices, rows.size // width, width, k, largest)
    return tuple(adopt(each).transpose(dim, -1).contiguous() for each in (best, indices))


@kernel("sort.stable")
def sort(x: torch.Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False) -> tuple[Any, ...]:
    return topk(x, dims(x.shape)[dim], dim, descending)


def softmax(name: str, x: torch.Tensor, dim: int, half_to_float: bool) -> Tensor:
    return arithmetic.softmax(TARGET, dense(x, torch.float32 if half_to_float else None), dim, name)


def softmax_backward(name: str, gradient: torch.Tensor, y: torch.Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    inputs = dense(y, dtype), dense(gradient, dtype)
    return TARGET.written_by(name, inputs, y.shape, dims(y.shape), axis_of(dim, y.ndim))


for _name in ("softmax", "log_softmax"):
    kernel(f"_{_name}")(partial(softmax, _name))
    kernel(f"_{_name}_backward_data")(partial(softmax_backward, f"{_name}_grad"))
kernel("sum.dim_IntList")(partial(reduce, "sum"))
kernel("mean.dim")(partial(reduce, "mean"))
kernel("prod", "prod.dim_int")(partial(reduce, "prod"))
for _name in ("max", "min"):
    kernel(_name, f"a{_name}")(partial(reduce, _name))
    kernel(f"arg{_name}")(partial(position, _name))
    kernel(f"{_name}.dim")(partial(extreme, _name))
for _name in ("all", "any"):
    kernel(_name, f"{_name}.dim", f"{_name}.dims")(partial(truth, _name))
