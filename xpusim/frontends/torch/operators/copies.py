"""Allocation, views, copies, fills and random numbers."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from xpusim.device.memory.small_values import MOST_KEPT_BYTES
from xpusim.device.state import current_state
from xpusim.frontends.lowering import indexing, strided
from xpusim.frontends.lowering.movement import full
from xpusim.frontends.torch import storage, transfers
from xpusim.frontends.torch.devices import index_of, on_its_tensors_device, using
from xpusim.frontends.torch.dispatch import as_on_the_cpu, exactly, overload
from xpusim.frontends.torch.internals import cpu_kernel, negated_view
from xpusim.frontends.torch.moving import fill_with_unknown
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import dense, direct, numpy_type, on_device, store

_VIEWS = ("as_strided", "view", "_reshape_alias", "unfold", "set_.source_Tensor", "set_.source_Storage", "is_set_to")
_TO_COPY = cpu_kernel(overload("_to_copy"))
_RANDOM = (
    *("normal_", "uniform_", "exponential_", "log_normal_", "cauchy_", "geometric_"),
    *("bernoulli_.float", "bernoulli_.Tensor", "random_", "random_.from", "random_.to"),
)


@exactly("empty_strided", crosses_devices=True)
def empty_strided(size: Sequence[int], stride: Sequence[int], dtype: Any = None, **options: Any) -> torch.Tensor:
    if (index := index_of(options.get("device"))) != current_state().thread.device:
        with using(index):
            return empty_strided(size, stride, dtype)
    dtype = dtype or torch.get_default_dtype()
    extent = strided.extent(size, stride)
    memory = storage.new_storage(size if extent == math.prod(size) else [extent], dtype)
    return storage.tensor_on(memory, dtype, size, stride)


@exactly("empty.memory_format", crosses_devices=True)
def empty(size: Sequence[int], memory_format: Any = None, **options: Any) -> torch.Tensor:
    return empty_strided(size, _strides(size, memory_format), **options)


def _strides(size: Sequence[int], memory_format: Any) -> tuple[int, ...]:
    return torch.empty(size, device="meta", memory_format=memory_format).stride()


@exactly("resize_")
def resize(x: torch.Tensor, size: Sequence[int], memory_format: Any = None) -> torch.Tensor:
    if x.shape == tuple(size) and memory_format is None:
        return x
    strides, memory, offset = _strides(size, memory_format), x.untyped_storage(), int(x.storage_offset())
    needed = (offset + strided.extent(size, strides)) * x.itemsize
    if needed > memory.nbytes():
        storage.resize_storage(memory, needed)
    return storage.set_storage(x, memory, offset, size, strides)


@exactly("set_.source_Storage_storage_offset")
def set_storage(x: torch.Tensor, memory: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()) -> Any:
    needed = strided.extent(size, stride or _strides(size, None))
    if needed and (offset + needed) * x.itemsize > memory.nbytes():
        raise RuntimeError(f"a storage of {memory.nbytes()} bytes is too small for a tensor of shape {tuple(size)}")
    return storage.set_storage(x, memory, offset, size, stride)


@exactly("_copy_from", crosses_devices=True)
def copy_from(source: torch.Tensor, out: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    if on_device(source) and on_device(out) and source.device != out.device:
        return _copy_to_peer(source, out)
    return _copy_with_one_device(source, out, non_blocking)


def _copy_to_peer(source: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    if not out.numel():
        return out
    source = source.detach().resolve_neg().contiguous()
    fits = (out.shape, out.dtype) == (source.shape, source.dtype) and out.is_contiguous() and not out.is_neg()
    arrived = out if fits else torch.empty_like(source, device=out.device)
    transfers.copy_to_peer(arrived, source)
    return out if fits else copy_from(arrived, out)


@on_its_tensors_device
def _copy_with_one_device(source: torch.Tensor, out: torch.Tensor, non_blocking: bool) -> torch.Tensor:
    """Either side may be a view that is negated or conjugated only when it is read."""
    if not out.numel():
        return out
    if on_device(out) and out.is_neg():
        copy_from(negated_view(source.detach().to(out.dtype)), negated_view(out.detach()))
    elif not on_device(out):
        _copy_to_host(source, out, non_blocking)
    elif not on_device(source):
        _copy_from_host(source, out, non_blocking)
    elif source.is_neg():
        copy_from(negated_view(source.detach()).neg(), out)
    elif source.dtype == out.dtype:
        store(dense(_movable(source)), _movable(out))
    else:
        store(dense(source), out)
    return out


def _movable(x: torch.Tensor) -> torch.Tensor:
    """xdnn has no float64, but it can move the same bits as int64."""
    return x.detach().view(torch.int64) if x.dtype == torch.float64 else x


def _copy_from_host(source: torch.Tensor, out: torch.Tensor, non_blocking: bool) -> None:
    host = source.detach().to(out.dtype).resolve_neg().expand(out.shape).contiguous()
    out = _movable(out)
    values = direct(out) or TARGET.empty(out.shape, numpy_type(out.dtype))
    transfers.upload(values, host, non_blocking)
    store(values, out)


def _copy_to_host(source: torch.Tensor, out: torch.Tensor, non_blocking: bool) -> None:
    if source.is_neg():
        out.copy_(negated_view(source.detach()).cpu().neg())
    elif (out.shape, out.dtype) == (source.shape, source.dtype) and out.is_contiguous() and not out.is_neg():
        transfers.download(out, dense(_movable(source)), non_blocking)
    else:
        out.copy_(_download(source))


@exactly("_to_copy")
def to_copy(x: torch.Tensor, non_blocking: bool = False, **options: Any) -> torch.Tensor:
    """To the host it always blocks, since torch cannot allocate pinned memory for the result."""
    non_blocking = non_blocking and x.is_cpu
    return _TO_COPY(x, non_blocking=non_blocking, **options)


def _download(x: torch.Tensor) -> torch.Tensor:
    host = torch.empty(x.shape, dtype=x.dtype, device="cpu")
    transfers.download(host, dense(_movable(x)))
    return host


@exactly("_local_scalar_dense")
def item(x: torch.Tensor) -> Any:
    return _download(x).item()


@exactly("record_stream")
def record_stream(x: torch.Tensor, stream: Any) -> None:
    """There is nothing to note: memory is released in the order of every stream that uses it."""


@exactly("fill_.Scalar", "fill_.Tensor", "zero_")
def fill(x: torch.Tensor, value: Any = 0) -> torch.Tensor:
    distinct = tuple(size if step else min(size, 1) for size, step in zip(x.shape, x.stride()))
    if distinct != x.shape:  # An expanded view may be filled, though nothing else may write to it.
        fill(x.as_strided(distinct, x.stride()), value)
        return x
    if on_device(value):
        return x.copy_(value)
    if x.dtype == torch.float64:
        fill(x.detach().view(torch.int64), np.float64(storage.number(value)).view(np.int64))
        return x
    dtype = numpy_type(x.dtype)
    store(full(TARGET, x.shape, storage.as_element(value, dtype), dtype, direct(x)), x)
    return x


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


def _draw(operator: Any, x: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """The host draws, so a seed gives the same numbers as on the CPU."""
    if current_state().settings.timing_only and x.nbytes > MOST_KEPT_BYTES:
        return fill_with_unknown(x)
    parameters = (each.cpu() if on_device(each) else each for each in arguments)
    return x.copy_(operator(torch.empty_like(x, device="cpu"), *parameters, **keywords))


@exactly("randperm.generator_out")
def randperm(count: int, *, generator: Any = None, out: torch.Tensor) -> torch.Tensor:
    return out.resize_(count).copy_(torch.randperm(count, generator=generator, device="cpu"))


for _name in _VIEWS:
    as_on_the_cpu(_name)
for _name in _RANDOM:
    exactly(_name)(functools.partial(_draw, overload(_name)))
# Or torch would resolve such a view by a copy, which comes here again.
_LAZY_VIEWS = torch.library.Library("aten", "IMPL")
for _name in ("Negative", "Conjugate"):
    _LAZY_VIEWS.impl("_copy_from", torch.library.fallthrough_kernel, _name)
