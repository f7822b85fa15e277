"""torch's tensors in the emulated allocator, and their conversion to and from the dense tensors that xdnn takes."""

import ctypes
import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from xpusim.device.current import current_state
from xpusim.device.issuer import issued_by
from xpusim.device.memory.addresses import slot_of
from xpusim.device.settings import MAX_DEVICE_NUM
from xpusim.device.tensor import Tensor
from xpusim.device_api.dtypes import ALL_TYPES, storage_type
from xpusim.frontends.lowering import strided
from xpusim.frontends.lowering.arithmetic import cast, unary
from xpusim.frontends.lowering.movement import expand, full
from xpusim.frontends.lowering.target import broadcast_shapes
from xpusim.frontends.torch.devices import NAME, using
from xpusim.frontends.torch.internals import (
    cpu_kernel,
    empty_device_tensor,
    from_dlpack,
    storage_at,
    swap_data,
    to_dlpack,
)
from xpusim.frontends.torch.options import TARGET, require
from xpusim.schema.arguments import expect

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, *HALVES)

_BY_INDEX = [torch.device("privateuseone", index) for index in range(MAX_DEVICE_NUM)]
_DEVICES = frozenset(_BY_INDEX)
_DLPACK_EXTENSION, _DLPACK_DEVICE_OFFSET = 12, 8
_CAPSULE_POINTER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_SET_STORAGE = cpu_kernel(torch.ops.aten.set_.source_Storage_storage_offset)

_blocks: dict[int, tuple[Tensor, object]] = {}
"""The memory of each live storage, by its slot, and the weak reference that removes it."""


@functools.cache
def numpy_type(dtype: torch.dtype) -> np.dtype:
    name = str(dtype).removeprefix("torch.")
    require(name in (*ALL_TYPES, "float64"), f"there is no type {dtype}")
    return storage_type(name)


@functools.cache
def torch_type(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


def require_arithmetic(dtype: torch.dtype) -> None:
    require(dtype in (*FLOATS, torch.int32, torch.int64), f"there is no arithmetic in {dtype}")


def on_device(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device in _DEVICES


def is_in_use() -> bool:
    return bool(_blocks)


def new_storage(shape: Sequence[int], dtype: torch.dtype = torch.uint8) -> torch.UntypedStorage:
    return _storage_of(TARGET.empty(shape, numpy_type(dtype)))


def _storage_of(block: Tensor) -> torch.UntypedStorage:
    storage = _pointing_to(block)
    _hold(block, storage)
    return storage


def _pointing_to(block: Tensor) -> Any:
    device = _BY_INDEX[current_state().thread.device]
    return storage_at(block.ptr, device, block.nbytes)


def _hold(block: Tensor, storage: torch.UntypedStorage) -> None:
    if block.ptr:
        # torch keeps the Python object for as long as any view or saved activation uses the storage.
        # The callback runs no Python code, in which a Ctrl-C would be swallowed.
        slot = slot_of(block.ptr)
        _blocks[slot] = block, weakref.ref(storage, functools.partial(_blocks.pop, slot))


def resize_storage(storage: Any, size: int) -> Any:
    """It keeps the bytes that fit, and every view follows it. FSDP frees parameters so, and brings them back."""
    expect(size >= 0, f"a storage cannot have {size} bytes")
    old_size, old_address = storage.nbytes(), storage.data_ptr()
    if size == old_size:
        return storage
    with using(storage.device), issued_by("torch"):
        block = TARGET.empty([size], np.uint8)
        if kept := min(size, old_size):
            unary(TARGET, "copy", _block_at(old_address).view([kept], np.uint8), out=block.view([kept]))
        for memory in (TARGET.empty([0], np.uint8), block):  # torch swaps unequal sizes only if one is 0.
            swap_data(storage, _pointing_to(memory))
    _hold(block, storage)
    if old_address:
        del _blocks[slot_of(old_address)]
    vars(storage).pop("_kept", None)
    return storage


def _block_at(address: int) -> Tensor:
    try:
        return _blocks[slot_of(address)][0]
    except KeyError:
        raise RuntimeError("the tensor has no memory: its storage was resized to nothing") from None


def tensor_on(storage: Any, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int] = ()) -> torch.Tensor:
    """With no strides it is contiguous."""
    index = storage.device.index
    blank = _blank_on(index, dtype) if index else empty_device_tensor((0,), dtype)
    return set_storage(blank, storage, 0, shape, strides)


def _blank_on(index: int, dtype: torch.dtype) -> torch.Tensor:
    """torch makes tensors only for device 0, but DLPack can say that an empty one is elsewhere."""
    capsule = to_dlpack(torch.empty(0, dtype=dtype, device="cpu"))
    place = (ctypes.c_int32 * 2).from_address(_CAPSULE_POINTER(capsule, b"dltensor") + _DLPACK_DEVICE_OFFSET)
    place[0], place[1] = _DLPACK_EXTENSION, index
    return from_dlpack(capsule)


def set_storage(
    tensor: torch.Tensor, storage: Any, offset: int, shape: Sequence[int], strides: Sequence[int] = ()
) -> torch.Tensor:
    _SET_STORAGE(tensor, storage, offset, shape, strides)
    return tensor


def adopt(values: Tensor) -> torch.Tensor:
    """A result as a torch tensor with memory of its own."""
    if slot_of(values.ptr) in _blocks:
        values = unary(TARGET, "copy", values)
    if current_state().thread.device or not values.size:
        return tensor_on(_storage_of(values), torch_type(values.dtype), values.shape)
    # This takes half the time, but torch makes such a tensor only on device 0, and with other strides if it is empty.
    tensor = empty_device_tensor(values.shape, torch_type(values.dtype))
    storage = tensor.untyped_storage()
    swap_data(storage, _pointing_to(values))
    _hold(values, storage)
    return tensor


def dense(value: Any, dtype: torch.dtype | None = None) -> Tensor:
    """A tensor or a number in row-major order, converted to `dtype`. It is the tensor's own memory if it can be."""
    if is_number(value):
        element = numpy_type(dtype or value.dtype)
        return full(TARGET, (), as_element(value, element), element)
    values = direct(value) or strided.read(TARGET, _strided(value))
    return values if dtype in (None, value.dtype) else cast(TARGET, values, numpy_type(dtype))


def optional(tensor: torch.Tensor | None, dtype: torch.dtype | None = None) -> Tensor | None:
    return None if tensor is None else dense(tensor, dtype)


def is_number(value: Any) -> bool:
    """torch lets a CPU tensor with no dimensions stand for a number."""
    return not isinstance(value, torch.Tensor) or (value.is_cpu and not value.ndim)


def number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


def as_element(value: Any, dtype: np.dtype) -> Any:
    value = number(value)
    if dtype.kind not in "iu":
        return bool(value) if dtype.kind == "b" else float(value)
    expect(math.isfinite(value), f"{value} is no {dtype}")
    require(np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max, f"{value} is no {dtype}")  # The CPU may wrap it.
    return int(value)


def direct(tensor: torch.Tensor) -> Tensor | None:
    """The tensor's own memory, if that is in row-major order."""
    if not on_device(tensor):
        raise RuntimeError(f"expected all tensors to be on {NAME}, but one is on {tensor.device}")
    if not tensor.is_contiguous():
        return None
    address, shape, dtype = tensor.data_ptr(), tensor.shape, numpy_type(tensor.dtype)
    if 0 in shape:
        return TARGET.empty(shape, dtype)
    block = _block_at(address)
    is_whole = block.ptr == address and block.shape == shape and block.dtype == dtype
    return block if is_whole else block.view(shape, dtype, address - block.ptr)


def span_of(x: torch.Tensor) -> Tensor:
    """The memory from a tensor's first element to its last."""
    return dense(x.as_strided([strided.extent(x.shape, x.stride())], [1]))


def unexpanded_shape(tensor: torch.Tensor) -> tuple[int, ...]:
    """With 1 for each axis along which it only repeats."""
    return tuple(size if step else min(size, 1) for size, step in zip(tensor.shape, tensor.stride()))


def reusable(out: torch.Tensor | None, shape: Sequence[int], dtype: Any) -> Tensor | None:
    """The memory of `out`, if a kernel can put a result of this shape and NumPy type straight there."""
    return direct(out) if out is not None and out.shape == shape and numpy_type(out.dtype) == dtype else None


def store(values: Tensor, out: torch.Tensor) -> None:
    """Write to `out`, converting and broadcasting."""
    memory, shape = direct(out), tuple(out.shape)
    if memory and (memory.ptr, memory.shape, memory.dtype) == (values.ptr, values.shape, values.dtype):
        return
    expect(broadcast_shapes(values.shape, shape) == shape, f"a result of shape {values.shape} does not fit in {shape}")
    if memory and memory.size == values.size and slot_of(memory.ptr) != slot_of(values.ptr):
        unary(TARGET, "copy" if memory.dtype == values.dtype else "cast", values, out=memory)
    elif out.numel():
        strided.write(TARGET, _strided(out), expand(TARGET, cast(TARGET, values, numpy_type(out.dtype)), shape))


def _strided(tensor: torch.Tensor) -> strided.Strided:
    block = _block_at(tensor.data_ptr())
    memory = block.view([block.nbytes // tensor.itemsize], numpy_type(tensor.dtype))
    return strided.Strided(memory, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride())
