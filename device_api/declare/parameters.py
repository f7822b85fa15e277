"""An operator's parameters, read from its declaration's annotations."""

import ctypes
import functools
import inspect
import numbers
import typing
from collections.abc import Callable, Mapping, Sized
from enum import IntEnum
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import numpy as np

from xpusim.device.calls import require
from xpusim.device_api.arguments import as_address, as_int64, as_integer, as_scalar
from xpusim.device_api.declare.late import (
    Activation,
    Late,
    Real,
    Value,
    activation,
    as_activation,
    as_real,
    real,
    scalar_converter,
)
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.dtypes import HALVES, T, type_name

MAX_RANK = 32
MAX_POINTERS = 4096
"""In one list, as `concat` and `split` take them."""

Size = Annotated[int, "positive"]
Vector = tuple[int, ...]
Shape = Annotated[Vector, "positive"]
Shapes = tuple[Shape, ...]
Number = int | float
"""Whichever the caller passes. Only the kernel gets it."""
Types = Mapping[Any, str]
CacheKey = Callable[[Any], Any] | None
"""All that a plan may know of an argument, if that is not the argument itself."""


class Known(Generic[T]):
    """An integer of a template type that the declaration itself needs, so that it is part of the plan's key."""

    def __init__(self, number: int) -> None:
        self.number = number


def _size(name: str, value: Any) -> int:
    number = as_int64(name, value)
    require(number > 0, f"{name} is {number}; it must be positive")
    return number


def _number(name: str, value: Any) -> int | float:
    return as_int64(name, value) if isinstance(as_scalar(value), numbers.Integral) else as_real(name, value)


def _sequence(name: str, value: Any, most: int) -> Any:
    if not isinstance(value, Sized):
        raise TypeError(f"{name} must be a sequence, not {value!r}")
    require(len(value) <= most, f"{name} has {len(value)} entries, and the limit is {most}")
    return value


def _vector(name: str, value: Any) -> Vector:
    return tuple(as_int64(f"{name}[{i}]", element) for i, element in enumerate(_sequence(name, value, MAX_POINTERS)))


def _shape(name: str, value: Any) -> Vector:
    shape = _vector(name, _sequence(name, value, MAX_RANK))
    require(shape, f"{name} is empty; a scalar's shape is [1]")
    require(min(shape) > 0, f"{name} is {list(shape)}; every dimension must be positive")
    return shape


def _shapes(name: str, value: Any) -> tuple[Vector, ...]:
    return tuple(_shape(f"{name}[{i}]", shape) for i, shape in enumerate(_sequence(name, value, MAX_POINTERS)))


def _activation_key(value: Any) -> tuple[int, bool]:
    act = as_activation(value)
    return act.type, _is_nonzero(act.parameter)


def _is_nonzero(value: Any) -> bool:
    return ctypes.c_float(value).value != 0


def _no_key(value: Any) -> None:
    return None


def _member_of(enumeration: type[IntEnum]) -> Callable[[str, Any], IntEnum]:
    def member(name: str, value: Any) -> IntEnum:
        number = as_integer(name, value)
        require(number in list(enumeration), f"{name} is {number}, which is no {enumeration.__name__}")
        return enumeration(number)

    return member


class ValueKind(NamedTuple):
    label: str
    """What the stubs, the reference and the C++ headers look it up by."""
    convert: Callable[[str, Any], Any]
    """To what the declaration gets."""
    cache_key: CacheKey = None
    show: Callable[[str, Any], Any] | None = None
    """To what the debug log shows, if the converted value is neither that nor its own key."""


_VALUE_KINDS: dict[Any, ValueKind] = {
    int: ValueKind("int", as_int64),
    Size: ValueKind("int", _size),
    bool: ValueKind("bool", lambda name, value: as_integer(name, value) != 0),
    Vector: ValueKind("vector", _vector, tuple),
    Shape: ValueKind("vector", _shape, tuple),
    Shapes: ValueKind("vectors", _shapes, lambda shapes: tuple(map(tuple, shapes))),
    float: ValueKind("float", as_real, lambda value: repr(ctypes.c_float(value).value), as_real),
    Real: ValueKind("float", real, _is_nonzero, as_real),
    Number: ValueKind("number", lambda name, _: Late(name, functools.partial(_number, name)), _no_key, _number),
    Activation: ValueKind("Activation_t", activation, _activation_key, lambda _, value: as_activation(value)),
}

Pointee = TypeVar | str
"""A template parameter, or the name of a fixed type."""


class ValueParameter(NamedTuple):
    name: str
    kind: ValueKind

    @property
    def cache_key(self) -> CacheKey:
        return self.kind.cache_key

    def convert(self, argument: Any, types: Types) -> Any:
        return self.kind.convert(self.name, argument)

    def show(self, argument: Any, types: Types) -> str:
        return repr((self.kind.show or self.kind.convert)(self.name, argument))


class TypedValueParameter(NamedTuple):
    name: str
    type: TypeVar
    is_late: bool

    @property
    def cache_key(self) -> CacheKey:
        return _no_key if self.is_late else repr

    def convert(self, argument: Any, types: Types) -> Value[Any] | Known[Any]:
        type_name = types[self.type]
        return Value(self.name, type_name) if self.is_late else Known(int(self._scalar(argument, types)))

    def show(self, argument: Any, types: Types) -> str:
        scalar = self._scalar(argument, types)
        return str(np.float32(scalar) if types[self.type] in HALVES else scalar)

    def _scalar(self, argument: Any, types: Types) -> Any:
        return scalar_converter(self.name, types[self.type])(argument)


class PointerParameter(NamedTuple):
    name: str
    role: type[Operand[Any]]
    pointee: Pointee
    is_list: bool = False
    cache_key: CacheKey = None

    def pointers(self, argument: Any) -> Any:
        return _sequence(self.name, argument, MAX_POINTERS) if self.is_list else (argument,)

    def convert(self, argument: Any, types: Types) -> Operand[Any] | list[Operand[Any]]:
        operands = []
        for index, pointer in enumerate(self.pointers(argument)):
            name = f"{self.name}[{index}]" if self.is_list else self.name
            operand = self.role(name, types.get(self.pointee, str(self.pointee)), null=as_address(name, pointer) == 0)
            operands.append(operand if operand.nullable else operand.required())
        return operands if self.is_list else operands[0]


Parameter = ValueParameter | TypedValueParameter | PointerParameter


def describe_parameter(parameter: inspect.Parameter) -> Parameter:
    name, annotation = parameter.name, parameter.annotation
    if annotation in _VALUE_KINDS:
        return ValueParameter(name, _VALUE_KINDS[annotation])
    if is_list := typing.get_origin(annotation) is list:
        (annotation,) = typing.get_args(annotation)
    role = typing.get_origin(annotation) or annotation
    if issubclass(role, IntEnum):
        return ValueParameter(name, ValueKind(role.__name__, _member_of(role)))
    (of,) = typing.get_args(annotation) or (np.float32,)
    if role in (Value, Known):
        return TypedValueParameter(name, of, is_late=role is Value)
    return PointerParameter(name, role, of if isinstance(of, TypeVar) else type_name(of), is_list)
