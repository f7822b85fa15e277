"""The kinds of argument that are plain values: numbers, vectors, strings and members of enumerations."""

import ctypes
import functools
import numbers
import typing
from collections.abc import Callable, Sized
from enum import IntEnum
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from xpusim.device.calls import require
from xpusim.device_api.arguments import as_int64, as_integer, as_scalar, is_integer, is_number, is_sequence
from xpusim.device_api.declare.late import Activation, Late, Real, activation, as_activation, as_real, real
from xpusim.device_api.enums import Activation_t

MAX_RANK = 32
MAX_POINTERS = 4096
"""In one list, as `concat` and `split` take them."""
_MAX_DATA = 1 << 24

Size = Annotated[int, "positive"]
Vector = tuple[int, ...]
Shape = Annotated[Vector, "positive"]
Shapes = tuple[Shape, ...]
HostVector = Annotated[Vector, "data"]
"""Integers that change from batch to batch, such as lengths. They are in neither the plan's key nor the trace."""
HostVectors = tuple[HostVector, ...]
Floats = tuple[float, ...]
Opaque = Annotated[Any, "opaque"]
"""Anything at all, for a function that is declared only so that its callers compile."""
Number = int | float
"""Whichever the caller passes. Only the kernel gets it."""
CacheKey = Callable[[Any], Any] | None
"""All that a plan may know of an argument, if that is not the argument itself."""


def _size(name: str, value: Any) -> int:
    number = as_int64(name, value)
    require(number > 0, f"{name} is {number}; it must be positive")
    return number


def _number(name: str, value: Any) -> int | float:
    return as_int64(name, value) if isinstance(as_scalar(value), numbers.Integral) else as_real(name, value)


def sequence(name: str, value: Any, most: int) -> Any:
    if not isinstance(value, Sized):
        raise TypeError(f"{name} must be a sequence, not {value!r}")
    require(len(value) <= most, f"{name} has {len(value)} entries, and the limit is {most}")
    return value


def _vector(name: str, value: Any) -> Vector:
    return tuple(as_int64(f"{name}[{i}]", element) for i, element in enumerate(sequence(name, value, MAX_POINTERS)))


def as_shape(name: str, value: Any) -> Vector:
    shape = _vector(name, sequence(name, value, MAX_RANK))
    require(shape, f"{name} is empty; a scalar's shape is [1]")
    require(min(shape) > 0, f"{name} is {list(shape)}; every dimension must be positive")
    return shape


def _shapes(name: str, value: Any) -> tuple[Vector, ...]:
    return tuple(as_shape(f"{name}[{i}]", shape) for i, shape in enumerate(sequence(name, value, MAX_POINTERS)))


def _activation_key(value: Any) -> tuple[int, bool]:
    act = as_activation(value)
    return act.type, _is_nonzero(act.parameter)


def _is_nonzero(value: Any) -> bool:
    return ctypes.c_float(value).value != 0


def no_key(value: Any) -> None:
    return None


def _member_of(enumeration: type[IntEnum]) -> Callable[[str, Any], IntEnum]:
    def member(name: str, value: Any) -> IntEnum:
        number = as_integer(name, value)
        require(number in list(enumeration), f"{name} is {number}, which is no {enumeration.__name__}")
        return enumeration(number)

    return member


def _entries(convert: Callable[[str, Any], Any]) -> Callable[[str, Any], tuple[Any, ...]]:
    def entries(name: str, value: Any) -> tuple[Any, ...]:
        return tuple(convert(f"{name}[{i}]", entry) for i, entry in enumerate(sequence(name, value, _MAX_DATA)))

    return entries


def _text(choices: tuple[str, ...]) -> Callable[[str, Any], str]:
    def text(name: str, value: Any) -> str:
        require(value is not None, f"{name} is null")
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a string, not {value!r}")
        require(not choices or value in choices, f"{name} is {value!r}; it must be one of {', '.join(choices)}")
        return value

    return text


def _is_flag(value: Any) -> bool:
    return isinstance(as_scalar(value), bool | np.bool_) or is_integer(value)


def _is_activation(value: Any) -> bool:
    return isinstance(value, Activation_t) or is_integer(value)


class ValueKind(NamedTuple):
    label: str
    """What the stubs, the reference and the C++ headers look it up by."""
    accepts: Callable[[Any], bool]
    convert: Callable[[str, Any], Any]
    """To what the declaration gets."""
    cache_key: CacheKey = None
    show: Callable[[str, Any], Any] | None = None
    """To what the debug log shows, if the converted value is neither that nor its own key."""
    is_data: bool = False
    """Whether only its length is in the key."""
    enumeration: type[IntEnum] | None = None
    """That of the value or, if it is data, of its entries."""


def _data(label: str, convert: Callable[[str, Any], Any], enumeration: type[IntEnum] | None = None) -> ValueKind:
    return ValueKind(label, is_sequence, _entries(convert), len, _entries(convert), True, enumeration)


def _late_number(name: str, value: Any) -> Late:
    return Late(name, functools.partial(_number, name))


_KINDS: dict[Any, ValueKind] = {
    int: ValueKind("int", is_integer, as_int64),
    Size: ValueKind("int", is_integer, _size),
    bool: ValueKind("bool", _is_flag, lambda name, value: as_integer(name, value) != 0),
    Vector: ValueKind("vector", is_sequence, _vector, tuple),
    Shape: ValueKind("vector", is_sequence, as_shape, tuple),
    Shapes: ValueKind("vectors", is_sequence, _shapes, lambda shapes: tuple(map(tuple, shapes))),
    HostVector: _data("vector", as_int64),
    HostVectors: _data("vectors", _entries(as_int64)),
    Floats: _data("floats", as_real),
    float: ValueKind("float", is_number, as_real, lambda value: repr(ctypes.c_float(value).value), as_real),
    Real: ValueKind("float", is_number, real, _is_nonzero, as_real),
    Number: ValueKind("number", is_number, _late_number, no_key, _number),
    Activation: ValueKind(
        "Activation_t", _is_activation, activation, _activation_key, lambda _, value: as_activation(value)
    ),
    Opaque: ValueKind("any", lambda value: True, lambda name, value: None, no_key),
}


def kind_of(annotation: Any) -> ValueKind | None:
    """A string is `str` or a `Literal` of its choices. An enumeration may come in a list."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is str or origin is Literal:
        return ValueKind("str", lambda value: isinstance(value, str), _text(arguments))
    entry = arguments[0] if origin is list else annotation
    if not (isinstance(entry, type) and issubclass(entry, IntEnum)):
        return _KINDS.get(annotation)
    if origin is list:
        return _data(entry.__name__, _member_of(entry), entry)
    return ValueKind(entry.__name__, is_integer, _member_of(entry), enumeration=entry)
