"""The scratch and the few operators of a `kCPU` context, which wrappers' reference paths and Paddle-Lite use."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xpusim.device.calls import Call, Refused, require
from xpusim.device.memory.addresses import owner_of
from xpusim.device.memory.buffer import UNWRITTEN_BYTE
from xpusim.device_api.arguments import HostPointer, as_int64, host_bytes
from xpusim.device_api.dtypes import FLOATS, storage_type
from xpusim.device_api.workspace import ALIGNMENT
from xpusim.kernels import reduction
from xpusim.schema.codes import Error_t

_View = Callable[[str, HostPointer, str, int], np.ndarray]
"""A host array, from a parameter's name, its pointer, its type and a count of elements."""


class HostScratch:
    def __init__(self, size: int) -> None:
        try:
            whole = np.full(size + ALIGNMENT, UNWRITTEN_BYTE, np.uint8)
        except ValueError:
            raise MemoryError from None
        self.bytes = whole[-whole.ctypes.data % ALIGNMENT :][:size]
        self.address: int = self.bytes.ctypes.data

    def release(self, call: Call) -> None:
        """Its memory goes with the object."""


def run_on_host(call: Call, types: Sequence[str], arguments: Sequence[Any], scratch: Sequence[object]) -> None:
    """Run an operator on host memory. Like the host's other work, it takes no simulated time and leaves no record."""
    if call.name not in _OPERATORS:
        raise Refused(f"a kCPU context has only {', '.join(_OPERATORS)}", Error_t.NOT_IMPLEMENT)

    def view(name: str, pointer: HostPointer, type: str, count: int) -> np.ndarray:
        return _elements(call, name, _within(scratch, pointer), type, count)

    with np.errstate(all="ignore"):
        _OPERATORS[call.name](view, types, arguments)


def _convert(view: _View, types: Sequence[str], arguments: Sequence[Any]) -> None:
    x, y, length = arguments
    count = _positive("len", length)
    source, target = view("x", x, types[0], count), view("y", y, types[-1], count)
    target[:] = _converted(source, target.dtype)


def _sorted_topk(view: _View, types: Sequence[str], arguments: Sequence[Any]) -> None:
    x, y, index, *sizes, largest, precision = arguments
    m, n, k = map(_positive, "mnk", sizes)
    require(k <= n, f"k is {k}, but a row has only n = {n} values")
    if precision:
        raise Refused("the meaning of precision is not known", Error_t.NOT_IMPLEMENT)
    source, target = view("x", x, types[0], m * n).reshape(m, n), view("y", y, types[0], m * k).reshape(m, k)
    is_null = index is None or (isinstance(index, int) and not index)
    positions = None if is_null else view("index", index, types[1], m * k).reshape(m, k)
    reduction.top_k(source.astype(np.float32) if types[0] in FLOATS else source, target, positions, bool(largest))


_OPERATORS = {"cast": _convert, "copy": _convert, "sorted_topk": _sorted_topk}


def _positive(name: str, given: Any) -> int:
    size = as_int64(name, given)
    require(size > 0, f"{name} is {size}; it must be positive")
    return size


def _within(scratch: Sequence[object], pointer: HostPointer) -> HostPointer:
    """For an address inside host scratch, the rest of that scratch as an array, so that its length can be checked."""
    if isinstance(pointer, int):
        if owner_of(pointer) is not None:
            return int(pointer)  # No longer a trusted host address.
        for each in scratch:
            if isinstance(each, HostScratch) and 0 <= pointer - each.address < each.bytes.size:
                return each.bytes[pointer - each.address :]
    return pointer


def _elements(call: Call, name: str, pointer: HostPointer, type: str, count: int) -> np.ndarray:
    dtype = storage_type(type)
    if isinstance(pointer, np.ndarray) and pointer.dtype not in (dtype, np.uint8):
        raise TypeError(f"{call.name}: {name} is a {pointer.dtype} array, where {type} is needed")
    return host_bytes(call, name, pointer, count * dtype.itemsize, writable=name != "x").view(dtype)


def _converted(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """As `cast` does on the device: half types go through float32, and floats saturate."""
    if values.dtype == dtype:
        return values
    if values.dtype.name in FLOATS or dtype.name in FLOATS:
        values = values.astype(np.float32)
    if values.dtype.kind != "f" or dtype.kind not in "iu":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    wide = np.nan_to_num(values.astype(np.float64))
    return np.where(wide >= limits.max, dtype.type(limits.max), np.maximum(wide, limits.min).astype(dtype))
