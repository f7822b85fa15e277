"""Operators that make values from nothing: constants, ranges and random numbers."""

import functools
from typing import Any

import numpy as np
import torch

from xpusim.device.current import current_state
from xpusim.device.memory.small_values import MOST_KEPT_BYTES
from xpusim.frontends.lowering import indexing
from xpusim.frontends.lowering.movement import full
from xpusim.frontends.torch.aten import overload
from xpusim.frontends.torch.dispatch import exactly
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import as_element, direct, number, numpy_type, on_device, store, unexpanded_shape
from xpusim.frontends.torch.transfers import fill_with_unknown
from xpusim.schema.arguments import expect

_RANDOM = (
    *("normal_", "uniform_", "exponential_", "log_normal_", "cauchy_", "geometric_"),
    *("bernoulli_.float", "bernoulli_.Tensor", "random_", "random_.from", "random_.to"),
)


@exactly("fill_.Scalar", "fill_.Tensor", "zero_")
def fill(x: torch.Tensor, value: Any = 0) -> torch.Tensor:
    if (distinct := unexpanded_shape(x)) != x.shape:  # Only a fill may write to an expanded view.
        fill(x.as_strided(distinct, x.stride()), value)
        return x
    if on_device(value):
        return x.copy_(value)
    if x.dtype == torch.float64:
        fill(x.detach().view(torch.int64), np.float64(number(value)).view(np.int64))
        return x
    dtype = numpy_type(x.dtype)
    store(full(TARGET, x.shape, as_element(value, dtype), dtype, direct(x)), x)
    return x


@exactly("_efficientzerotensor")
def zeros(size: Any, **options: Any) -> torch.Tensor:
    return torch.zeros(size, **options)


@exactly("eye.out", "eye.m_out")
def eye(rows: int, columns: int | None = None, *, out: torch.Tensor) -> torch.Tensor:
    out.resize_(rows, rows if columns is None else columns).zero_().diagonal().fill_(1)
    return out


@exactly("arange.start_out")
def arange(start: float, end: float, step: float = 1, *, out: torch.Tensor) -> torch.Tensor:
    """As on the CPU, an integer type drops the fractions, and only int64 does so before it counts."""
    bounds = map(int, (start, end, step)) if out.dtype == torch.int64 else (start, end, step)
    count = len(torch.arange(*bounds, device="meta"))
    if not out.is_floating_point():
        start, step = int(start), int(step)
    dtype = np.int64 if isinstance(start, int) and isinstance(step, int) else np.float32
    store(indexing.arange(TARGET, start, step, count, dtype), out.resize_(count))
    return out


@exactly("linspace.out")
def linspace(first: float, last: float, count: int, *, out: torch.Tensor) -> torch.Tensor:
    expect(count >= 0, f"cannot make {count} steps")
    require(out.is_floating_point() or out.dtype in (torch.int32, torch.int64), f"there are no steps in {out.dtype}")
    dtype = numpy_type(out.dtype)
    ends = as_element(first, dtype), as_element(last, dtype)
    store(TARGET.written_by("linspace", [], [count], *ends, count, dtype=dtype), out.resize_(count))
    return out


def _draw(operator: Any, x: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """The host draws, so a seed gives the same numbers as on the CPU."""
    if current_state().settings.timing_only and x.nbytes > MOST_KEPT_BYTES:
        return fill_with_unknown(x)
    parameters = (each.cpu() if on_device(each) else each for each in arguments)
    return x.copy_(operator(torch.empty_like(x, device="cpu"), *parameters, **keywords))


@exactly("randperm.generator_out")
def randperm(count: int, *, generator: Any = None, out: torch.Tensor) -> torch.Tensor:
    return out.resize_(count).copy_(torch.randperm(count, generator=generator, device="cpu"))


for _name in _RANDOM:
    exactly(_name)(functools.partial(_draw, overload(_name)))
