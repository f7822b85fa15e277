"""What a `kCPU` context can do, which is what wrappers' own reference paths ask of it: scratch, `cast` and `copy`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpusim.device.calls import Call, Refused, require
from xpusim.device.memory.addresses import owner_of
from xpusim.device_api.arguments import HostPointer, as_int64, host_bytes
from xpusim.device_api.dtypes import FLOATS, storage_type
from xpusim.schema.codes import Error_t

_OPERATORS = ("cast", "copy")
_ALIGNMENT = 64
_UNWRITTEN = 0xFF


class HostScratch:
    def __init__(self, size: int) -> None:
        try:
            whole = np.full(size + _ALIGNMENT, _UNWRITTEN, np.uint8)
        except ValueError:
            raise MemoryError from None
        self.bytes = whole[-whole.ctypes.data % _ALIGNMENT :][:size]
        self.address: int = self.bytes.ctypes.data

    def release(self, call: Call) -> None:
        """Its memory goes with the object."""


def run_on_host(call: Call, types: Sequence[str], arguments: Sequence[Any], scratch: Sequence[object]) -> None:
    """It takes no simulated time and leaves no record, like the rest of the host's own work."""
    if call.name not in _OPERATORS:
        raise Refused(f"a kCPU context has only {' and '.join(_OPERATORS)}", Error_t.NOT_IMPLEMENT)
    x, y, length = arguments
    count = as_int64("len", length)
    require(count > 0, f"len is {count}; it must be positive")
    source = _elements(call, "x", _within(scratch, x), types[0], count)
    target = _elements(call, "y", _within(scratch, y), types[-1], count)
    with np.errstate(all="ignore"):
        target[:] = _converted(source, target.dtype)


def _within(scratch: Sequence[object], pointer: HostPointer) -> HostPointer:
    """The rest of the scratch that an address is in, whose length is known."""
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
    return host_bytes(call, name, pointer, count * dtype.itemsize, writable=name == "y").view(dtype)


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
