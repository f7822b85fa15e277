"""A tensor's memory and layout: making, resizing and viewing it."""

import math
from typing import Any

import torch

from xpusim.device.current import current_state
from xpusim.frontends.lowering import strided
from xpusim.frontends.torch import storage
from xpusim.frontends.torch.aten import Ints
from xpusim.frontends.torch.devices import index_of, using
from xpusim.frontends.torch.dispatch import as_on_the_cpu, exactly

_VIEWS = ("as_strided", "view", "_reshape_alias", "unfold", "set_.source_Tensor", "set_.source_Storage", "is_set_to")


@exactly("empty_strided", crosses_devices=True)
def empty_strided(size: Ints, stride: Ints, dtype: Any = None, **options: Any) -> torch.Tensor:
    if (index := index_of(options.get("device"))) != current_state().thread.device:
        with using(index):
            return empty_strided(size, stride, dtype)
    dtype = dtype or torch.get_default_dtype()
    extent = strided.extent(size, stride)
    memory = storage.new_storage(size if extent == math.prod(size) else [extent], dtype)
    return storage.tensor_on(memory, dtype, size, stride)


@exactly("empty.memory_format", crosses_devices=True)
def empty(size: Ints, memory_format: Any = None, **options: Any) -> torch.Tensor:
    return empty_strided(size, _strides(size, memory_format), **options)


def _strides(size: Ints, memory_format: Any) -> tuple[int, ...]:
    return torch.empty(size, device="meta", memory_format=memory_format).stride()


@exactly("resize_")
def resize(x: torch.Tensor, size: Ints, memory_format: Any = None) -> torch.Tensor:
    if x.shape == tuple(size) and memory_format is None:
        return x
    strides, memory, offset = _strides(size, memory_format), x.untyped_storage(), int(x.storage_offset())
    needed = (offset + strided.extent(size, strides)) * x.itemsize
    if needed > memory.nbytes():
        storage.resize_storage(memory, needed)
    return storage.set_storage(x, memory, offset, size, strides)


@exactly("set_.source_Storage_storage_offset")
def set_storage(x: torch.Tensor, memory: Any, offset: int, size: Ints, stride: Ints = ()) -> Any:
    needed = strided.extent(size, stride or _strides(size, None))
    if needed and (offset + needed) * x.itemsize > memory.nbytes():
        raise RuntimeError(f"a storage of {memory.nbytes()} bytes is too small for a tensor of shape {tuple(size)}")
    return storage.set_storage(x, memory, offset, size, stride)


@exactly("record_stream")
def record_stream(x: torch.Tensor, stream: Any) -> None:
    """There is nothing to note: memory is released in the order of every stream that uses it."""


for _name in _VIEWS:
    as_on_the_cpu(_name)
