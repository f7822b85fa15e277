"""Python values as C arguments. What a C++ compiler would reject raises TypeError."""

import ctypes
import inspect
import operator
from collections.abc import Sized
from typing import Any, Protocol

import numpy as np

from xpusim.device.calls import Call, Refused, require
from xpusim.device.memory.addresses import HOST_BUFFER, owner_of

_ADDRESS_SPACE = 1 << 47
_MAY_BE_WHOLE = (float, np.floating, np.bool_)


class TensorLike(Protocol):
    @property
    def ptr(self) -> int: ...

    @property
    def dtype(self) -> Any: ...


Pointer = int | TensorLike | None
"""A device pointer: a byte address, a tensor, or None for null."""
HostPointer = Any
"""Any contiguous buffer."""


class HostAddress(int):
    """Host memory that a C program passed. Its length has to be trusted, and it may not outlive the call."""


def in_order(name: str, signature: inspect.Signature, arguments: Any, keywords: Any) -> tuple[Any, ...]:
    """A value for each parameter of the function `name`, with defaults filled in."""
    try:
        bound = signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    bound.apply_defaults()
    return tuple(bound.arguments.values())


def as_scalar(value: Any) -> Any:
    """A 0-D array stands for its element."""
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


def is_integer(value: Any) -> bool:
    """A bool is no integer here, since these predicates tell overloads apart."""
    return isinstance(as_scalar(value), int | np.integer) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    return is_integer(value) or isinstance(as_scalar(value), float | np.floating)


def is_pointer(value: Any) -> bool:
    return value is None or hasattr(value, "ptr") or is_integer(value)


def is_sequence(value: Any) -> bool:
    return isinstance(as_scalar(value), Sized) and not (isinstance(value, str) or hasattr(value, "ptr"))


def as_integer(name: str, value: Any) -> int:
    if type(value) is int:
        return value
    value = as_scalar(value)
    if isinstance(value, _MAY_BE_WHOLE) and float(value).is_integer():
        return int(value)
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def as_int64(name: str, value: Any) -> int:
    number = as_integer(name, value)
    if not -(1 << 63) <= number < 1 << 63:
        raise Refused(f"{name} is {number}, which overflows 64 bits")
    return number


def as_address(name: str, pointer: Any) -> int:
    if pointer is None:
        return 0
    if hasattr(pointer, "ptr"):
        return pointer.ptr
    if isinstance(pointer, (int, np.integer)):
        return int(pointer)
    if not isinstance(pointer, np.ndarray):
        _as_memoryview(name, pointer, "a device pointer")
    return HOST_BUFFER


def host_bytes(call: Call, name: str, pointer: HostPointer, size: int, *, writable: bool) -> np.ndarray:
    """The first `size` bytes of a host buffer."""
    if isinstance(pointer, HostAddress):
        require(size <= _ADDRESS_SPACE, f"size is {size}, which no host buffer has")
        return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(pointer)), np.uint8)
    array = np.asarray(pointer if isinstance(pointer, np.ndarray) else _host_buffer(call, name, pointer))
    if not array.flags.forc:
        raise Refused(f"{name} is not contiguous")
    if array.dtype.hasobject:
        raise Refused(f"{name} holds Python objects, not data")
    if writable and not array.flags.writeable:
        raise Refused(f"{name} is read-only")
    if array.nbytes < size:
        needs = f"the call {'writes' if writable else 'reads'} {size} bytes of {name}"
        call.refuse("out-of-bounds", name, f"{needs}, but the host buffer has only {array.nbytes}")
    return array.ravel("K").view(np.uint8)[:size]


def _host_buffer(call: Call, name: str, pointer: HostPointer) -> memoryview:
    if pointer is None:
        raise Refused(f"{name} is null")
    if isinstance(pointer, ctypes.c_void_p | ctypes.c_char_p | ctypes._Pointer):
        pointer = ctypes.cast(pointer, ctypes.c_void_p).value or 0  # Its buffer is the address, not the data.
    if isinstance(pointer, int | np.integer) or hasattr(pointer, "ptr"):
        if owner_of(as_address(name, pointer)) is None:
            raise Refused(f"{name} is a bare address, whose length is unknown; pass the host buffer itself")
        call.refuse("host-pointer", name, f"{name} must be a host buffer for this kind of copy, but is on the device")
    return _as_memoryview(name, pointer, "a host buffer")


def _as_memoryview(name: str, value: Any, expected: str) -> memoryview:
    try:
        return memoryview(value)
    except TypeError:
        raise TypeError(f"{name} must be {expected}, not {type(value).__name__}") from None
