"""An operator's parameters, read from its declaration's annotations."""

import inspect
import numbers
import typing
from collections.abc import Callable
from enum import IntEnum
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np

from xpusim.device.calls import require
from xpusim.device_api.arguments import as_integer
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.dtypes import type_name
from xpusim.device_api.enums import Activation_t

Size = Annotated[int, "positive"]
Vector = tuple[int, ...]


def _integer(name: str, value: Any) -> int:
    number = as_integer(name, value)
    require(-(1 << 63) <= number < 1 << 63, f"{name} is {number}, which overflows 64 bits")
    return number


def _size(name: str, value: Any) -> int:
    number = _integer(name, value)
    require(number > 0, f"{name} is {number}; it must be positive")
    return number


def _real(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    with np.errstate(over="ignore"):
        return float(np.float32(float(value)))


def _vector(name: str, value: Any) -> Vector:
    if not hasattr(value, "__len__"):
        raise TypeError(f"{name} must be a sequence of integers, not {value!r}")
    return tuple(_integer(f"{name}[{index}]", element) for index, element in enumerate(value))


def _activation(name: str, value: Any) -> Activation_t:
    return Activation_t(value.type, value.parameter) if isinstance(value, Activation_t) else Activation_t(value)


def _member_of(enumeration: type[IntEnum]) -> Callable[[str, Any], IntEnum]:
    def member(name: str, value: Any) -> IntEnum:
        number = as_integer(name, value)
        require(number in list(enumeration), f"{name} is {number}, which is no {enumeration.__name__}")
        return enumeration(number)

    return member


class ValueKind(NamedTuple):
    convert: Callable[[str, Any], Any]
    cache_key: Callable[[Any], Any] | None = None
    """For values that cannot be hashed, or that compare equal yet differ, as 0.0 and -0.0 do."""


_VALUE_KINDS: dict[Any, ValueKind] = {
    int: ValueKind(_integer),
    Size: ValueKind(_size),
    bool: ValueKind(lambda name, value: as_integer(name, value) != 0),
    float: ValueKind(_real, repr),
    Vector: ValueKind(_vector, tuple),
    Activation_t: ValueKind(_activation, repr),
}


class ValueParameter(NamedTuple):
    name: str
    annotation: Any
    kind: ValueKind


class PointerParameter(NamedTuple):
    name: str
    role: type[Operand[Any]]
    pointee: TypeVar | str
    """A template parameter, or the name of a fixed type."""


Parameter = ValueParameter | PointerParameter


def describe_parameter(parameter: inspect.Parameter) -> Parameter:
    annotation = parameter.annotation
    if annotation in _VALUE_KINDS:
        return ValueParameter(parameter.name, annotation, _VALUE_KINDS[annotation])
    role = typing.get_origin(annotation) or annotation
    if issubclass(role, IntEnum):
        return ValueParameter(parameter.name, annotation, ValueKind(_member_of(role)))
    (pointee,) = typing.get_args(annotation) or (np.float32,)
    return PointerParameter(parameter.name, role, pointee if isinstance(pointee, TypeVar) else type_name(pointee))
