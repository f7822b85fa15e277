"""Turns a Python function into a handler of calls from C: it reads the inputs, and stores the out-parameters."""

import ctypes
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xpusim.device.calls import Codes, set_last_error
from xpusim.device.memory.addresses import owner_of
from xpusim.device.memory.host import host_address
from xpusim.device_api.arguments import HostAddress
from xpusim.device_api.native.prototypes import CParameter

Handler = Callable[[Sequence[Any]], int]
"""Takes the slots of one call."""
_OUTPUT_TYPES: dict[str, Any] = {"int*": ctypes.c_int, "uint32_t*": ctypes.c_uint32}
_POINTER_OUTPUTS = ("void**", "XPUStream*", "XPUEvent*", "BKCLContext_t*")


class _LentStrings(threading.local):
    def __init__(self) -> None:
        self.by_purpose: dict[object, ctypes.Array[ctypes.c_char]] = {}


_lent = _LentStrings()


def read_string(address: int | None) -> str | None:
    return ctypes.string_at(address).decode(errors="replace") if address else None


def lend_string(purpose: object, text: str | None) -> int:
    """The address of a C string that lasts until this thread next lends one for the same purpose."""
    if text is None:
        return 0
    _lent.by_purpose[purpose] = ctypes.create_string_buffer(text.encode(errors="replace"))
    return ctypes.addressof(_lent.by_purpose[purpose])


def _any_pointer(address: int) -> int | None:
    return None if not address else HostAddress(address) if owner_of(address) is None else address


READERS: dict[str, Callable[[int], Any]] = {
    "void*": _any_pointer,
    "const void*": _any_pointer,
    "const char*": read_string,
    "const size_t*": _any_pointer,
    **dict.fromkeys(("uint64_t", "size_t"), lambda value: value % (1 << 64)),
}


def adapted(
    name: str,
    function: Callable[..., Any],
    parameters: Sequence[CParameter],
    codes: Codes,
    readers: Mapping[str, Callable[[int], Any]] = READERS,
) -> Handler:
    """`function` takes the inputs, and returns its code and then the outputs."""
    inputs = [(i, readers.get(p.type, int)) for i, p in enumerate(parameters) if not p.is_output]
    outputs = [(index, parameter) for index, parameter in enumerate(parameters) if parameter.is_output]

    def call(slots: Sequence[int]) -> int:
        for index, parameter in outputs:
            if not slots[index] or owner_of(slots[index]) is not None:
                set_last_error(f"{name}: {parameter.name} must point to host memory for the result")
                return codes.invalid_parameter
        returned: Any = function(*[read(slots[index]) for index, read in inputs])
        if not outputs:
            return returned
        for (index, parameter), value in zip(outputs, returned[1:]):
            _store(parameter, slots[index], value)
        return returned[0]

    return call


def _store(parameter: CParameter, address: int, value: Any) -> None:
    """A failed call leaves a null pointer, and any other result as it was."""
    if value is None and parameter.type not in _POINTER_OUTPUTS:
        return
    if isinstance(value, bytes):
        ctypes.memmove(address, value, len(value))
        return
    values = (
        value if isinstance(value, list) else [host_address(value) if isinstance(value, np.ndarray) else value or 0]
    )
    (_OUTPUT_TYPES.get(parameter.type, ctypes.c_uint64) * len(values)).from_address(address)[:] = values
