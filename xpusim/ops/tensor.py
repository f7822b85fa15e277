"""A dense array in device memory."""

import math
from collections.abc import Sequence
from typing import Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from xpusim.device_api.runtime.constants import XPUMemcpyKind, XPUMemoryKind
from xpusim.device_api.runtime.copies import xpu_memcpy
from xpusim.device_api.runtime.owned import OwnedAllocation
from xpusim.ops.calling import check, whole_numbers
from xpusim.schema.errors import InvalidArgument

_MEMORY_KINDS = {"main": XPUMemoryKind.XPU_MEM_MAIN, "l3": XPUMemoryKind.XPU_MEM_L3}


class Tensor:
    """Row-major, and freed when dropped. Make one with `to_device` or `empty`; it serves as a device pointer too."""

    __slots__ = ("__weakref__", "_allocation", "dtype", "ptr", "shape")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, allocation: OwnedAllocation | None) -> None:
        self.shape = shape
        self.dtype = dtype
        self.ptr: int = (allocation and allocation.address) or 0
        """The device address, which is null if there are no elements."""
        self._allocation = allocation

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def view(self, shape: Sequence[int], dtype: DTypeLike | None = None, offset: int = 0) -> "Tensor":
        """The same memory from byte `offset` on, with another shape or type. It keeps the allocation alive."""
        view = Tensor(whole_numbers("shape", shape, least=0), self.dtype if dtype is None else np.dtype(dtype), None)
        if view.size:
            if not 0 <= offset <= self.nbytes - view.nbytes:
                raise InvalidArgument(f"a view of {view.nbytes} bytes from byte {offset} does not fit in {self.nbytes}")
            view.ptr, view._allocation = self.ptr + offset, self._allocation
        return view

    def numpy(self) -> np.ndarray:
        """A copy on the host, made once the default stream of the tensor's device has drained."""
        host = np.empty(self.shape, self.dtype)
        if self._allocation:
            check(self._allocation.download(host, self.ptr, host.nbytes))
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
    if memory not in _MEMORY_KINDS:
        raise InvalidArgument(f"memory is {memory!r}; it must be 'main' or 'l3'")
    if nbytes := math.prod(sizes) * element.itemsize:
        allocation = OwnedAllocation(nbytes, _MEMORY_KINDS[memory])
        check(allocation.code)
    return Tensor(sizes, element if element.isnative else element.newbyteorder(), allocation)


def to_device(array: ArrayLike, *, memory: Literal["main", "l3"] = "main") -> Tensor:
    """A copy of `array` on the current device."""
    host = np.asarray(array)
    tensor = empty(host.shape, host.dtype, memory=memory)
    if host.size:
        host = np.ascontiguousarray(host, tensor.dtype)
        check(xpu_memcpy(tensor, host, host.nbytes, XPUMemcpyKind.XPU_HOST_TO_DEVICE))
    return tensor
