"""Allocation, views, copies, fills and random numbers."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from xpusim.device.calls import check
from xpusim.device.tensor import Tensor
from xpusim.device_api.runtime.constants import XPUMemcpyKind
from xpusim.device_api.runtime.copies import xpu_memcpy
from xpusim.frontends.lowering import indexing, strided
from xpusim.frontends.lowering.movement import full
from xpusim.frontends.torch import storage
from xpusim.frontends.torch.dispatch import exactly, overload
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import dense, direct, numpy_type, on_device, store

_VIEWS = ("as_strided", "view", "_reshape_alias", "unfold", "set_.source_Tensor", "set_.source_Storage", "is_set_to")
_RANDOM = (
    *("normal_", "uniform_", "exponential_", "log_normal_", "cauchy_", "geometric_"),
    *("bernoulli_.float", "bernoulli_.Tensor", "random_", "random_.from", "random_.to"),
)


@exactly("empty_strided")
def empty_strided(size: Sequence[int], stride: Sequence[int], dtype: Any = None, **options: Any) -> torch.Tensor:
    storage.check_index(options.get("device"))
    dtype = dtype or torch.get_default_dtype()
    extent = strided.extent(size, stride)
    memory = storage.new_storage(size if extent == math.prod(size) else [extent], dtype)
    return storage.tensor_on(memory, dtype, size, stride)


@exactly("empty.memory_format")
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
        old, memory = memory, storage.new_storage([needed])
        source, start = (storage.tensor_on(each, torch.uint8, [old.nbytes()]) for each in (old, memory))
        start.copy_(source)
    return storage.set_storage(x, memory, offset, size, strides)


@exactly("set_.source_Storage_storage_offset")
def set_storage(x: torch.Tensor, memory: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()) -> Any:
    needed = strided.extent(size, stride or _strides(size, None))
    if needed and (offset + needed) * x.itemsize > memory.nbytes():
        raise RuntimeError(f"a storage of {memory.nbytes()} bytes is too small for a tensor of shape {tuple(size)}")
    return storage.set_storage(x, memory, offset, size, stride)


@exactly("_copy_from")
def copy_from(source: torch.Tensor, out: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    if not out.numel():
        return out
    if source.dtype == out.dtype == torch.float64:
        # xdnn has no float64, but it can move the same bits as int64.
        copy_from(source.detach().view(torch.int64), out.detach().view(torch.int64))
        return out
    if not on_device(out):
        return out.copy_(_download(dense(source)))
    if on_device(source):
        store(dense(source), out)
        return out
    host = source.detach().to(out.dtype).expand(out.shape).contiguous()
    values = direct(out) or TARGET.empty(out.shape, numpy_type(out.dtype))
    check(xpu_memcpy(values, _bytes_of(host), values.nbytes, XPUMemcpyKind.XPU_HOST_TO_DEVICE))
    store(values, out)
    return out


@exactly("_to_copy")
def to_copy(x: torch.Tensor, non_blocking: bool = False, **options: Any) -> torch.Tensor:
    """Always blocking, or torch would ask the device for pinned memory."""
    return overload("_to_copy").redispatch(storage.METADATA_ONLY, x, **options)


def _download(values: Tensor) -> torch.Tensor:
    host = torch.empty(values.shape, dtype=storage.torch_type(values.dtype), device="cpu")
    check(xpu_memcpy(_bytes_of(host), values, values.nbytes, XPUMemcpyKind.XPU_DEVICE_TO_HOST))
    return host


def _bytes_of(host: torch.Tensor) -> Any:
    return host.as_strided([host.numel()], [1]).view(torch.uint8).numpy()


@exactly("_local_scalar_dense")
def item(x: torch.Tensor) -> Any:
    return _download(dense(x)).item()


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
    if out.dtype == torch.int64:  # As on the CPU.
        start, end, step = int(start), int(end), int(step)
    count = len(torch.arange(start, end, step, device="meta"))
    dtype = np.int64 if isinstance(start, int) and isinstance(step, int) else np.float32
    store(indexing.arange(TARGET, start, step, count, dtype), out.resize_(count))
    return out


def _draw(operator: Any, x: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """The host draws, so a seed gives the same numbers as on the CPU."""
    parameters = (each.cpu() if on_device(each) else each for each in arguments)
    return x.copy_(operator(torch.empty_like(x, device="cpu"), *parameters, **keywords))


@exactly("randperm.generator_out")
def randperm(count: int, *, generator: Any = None, out: torch.Tensor) -> torch.Tensor:
    return out.resize_(count).copy_(torch.randperm(count, generator=generator, device="cpu"))


for _name in _VIEWS:
    exactly(_name)(functools.partial(overload(_name).redispatch, storage.METADATA_ONLY))
for _name in _RANDOM:
    exactly(_name)(functools.partial(_draw, overload(_name)))
