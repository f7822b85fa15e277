"""A dense array in device memory."""

import math
import operator
from collections.abc import Sequence
from typing import Literal, NoReturn

import msgspec
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from xpusim.device.allocating import allocate_here, release_in_stream_order
from xpusim.device.calls import RUNTIME_CODES, Call, Refused, check, current_device, perform
from xpusim.device.copies import HostSide, claim_source, claim_target, download, host_side, upload
from xpusim.device.finalizers import finalizer
from xpusim.device.releases import drop
from xpusim.schema.arguments import whole_numbers
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.records import Memory


class _Allocation(msgspec.Struct):
    """It never leaks. When it is dropped it is released in stream order: with no wait, and no race."""

    address: int
    device: int
    finalizer: object


class Tensor:
    """Row-major, and freed when dropped. Make one with `to_device` or `empty`; it serves as a device pointer too."""

    __slots__ = ("__weakref__", "_allocation", "dtype", "nbytes", "ptr", "shape", "size")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, allocation: _Allocation | None) -> None:
        self.shape = shape
        self.dtype = dtype
        self.size: int = math.prod(shape)
        self.nbytes: int = self.size * dtype.itemsize
        self.ptr: int = allocation.address if allocation else 0
        """The device address, which is null if there are no elements."""
        self._allocation = allocation

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def view(self, shape: Sequence[int], dtype: DTypeLike | None = None, offset: int = 0) -> "Tensor":
        """The same memory from byte `offset` on, with another shape or type. It keeps the allocation alive."""
        view = Tensor(whole_numbers("shape", shape, least=0), self.dtype if dtype is None else np.dtype(dtype), None)
        if view.size:
            if not 0 <= offset <= self.nbytes - view.nbytes:
                raise InvalidArgument(f"a view of {view.nbytes} bytes from byte {offset} does not fit in {self.nbytes}")
            view.ptr, view._allocation = self.ptr + operator.index(offset), self._allocation
        return view

    def numpy(self) -> np.ndarray:
        """A copy on the host, made once the default stream of the tensor's device has drained."""
        host = np.empty(self.shape, self.dtype)
        if self._allocation:
            check(perform("xpu_memcpy", RUNTIME_CODES, _download, host, self.ptr, self._allocation.device)[0])
        return host

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Tensor cannot be copied or pickled; use its numpy(), and xpusim.to_device")

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, ptr={self.ptr:#x})"


def empty(
    shape: int | Sequence[int], dtype: DTypeLike = np.float32, *, memory: Literal["main", "l3"] = "main"
) -> Tensor:
    """An unwritten tensor on the current device."""
    sizes, element, allocation = whole_numbers("shape", shape, least=0), np.dtype(dtype), None
    if element.kind not in "biuf" and element.name != "bfloat16":
        raise InvalidArgument(f"the device has no type {element}")
    if memory not in ("main", "l3"):
        raise InvalidArgument(f"memory is {memory!r}; it must be 'main' or 'l3'")
    if nbytes := math.prod(sizes) * element.itemsize:
        code, allocation = perform("xpu_malloc", RUNTIME_CODES, _allocate, nbytes, memory)
        check(code)
    return Tensor(sizes, element if element.isnative else element.newbyteorder(), allocation)


def to_device(array: ArrayLike, *, memory: Literal["main", "l3"] = "main") -> Tensor:
    """A copy of `array` on the current device."""
    host = np.asarray(array)
    tensor = empty(host.shape, host.dtype, memory=memory)
    if host.size:
        host = np.ascontiguousarray(host, tensor.dtype)
        check(perform("xpu_memcpy", RUNTIME_CODES, _upload, tensor.ptr, host)[0])
    return tensor


def _allocate(call: Call, size: int, memory: Memory) -> _Allocation:
    if size >> 64:
        raise Refused(f"size is {size}; it must fit in 64 bits")
    buffer = allocate_here(call, size, memory, may_leak=False)
    ending = finalizer(drop, call.state, release_in_stream_order, buffer.address, "released with its tensor")
    return _Allocation(buffer.address, buffer.device, ending)


def _upload(call: Call, address: int, host: np.ndarray) -> None:
    stream = call.state.default_streams[current_device(call)]
    target = claim_target(call, address, host.nbytes, stream)
    upload(call, stream, target, host_side(call, "src", host.reshape(-1).view(np.uint8)), blocks_host=True)


def _download(call: Call, host: np.ndarray, address: int, device: int) -> None:
    """On the tensor's device, whichever is current. A tensor of another simulation may be on one that this lacks."""
    streams = call.state.default_streams
    stream = streams[min(device, len(streams) - 1)]
    source = claim_source(call, address, host.nbytes, stream)
    download(call, stream, HostSide(host.reshape(-1).view(np.uint8)), source, blocks_host=True)
