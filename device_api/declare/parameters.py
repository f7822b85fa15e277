"""An operator's parameters, read from its declaration's annotations."""

import inspect
import numbers
import typing
from collections.abc import Callable, Mapping, Sized
from enum import IntEnum
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import numpy as np

from xpusim.device.calls import require
from xpusim.device_api.arguments import as_address, as_integer
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.dtypes import HALVES, T, storage_type, type_name
from xpusim.device_api.enums import Activation_t

MAX_RANK = 32
MAX_POINTERS = 4096
"""In one list, as `concat` and `split` take them."""

Size = Annotated[int, "positive"]
Vector = tuple[int, ...]
Shape = Annotated[Vector, "positive"]
Shapes = tuple[Shape, ...]
Number = int | float
"""Whichever the caller passes."""
Types = Mapping[Any, str]
CacheKey = Callable[[Any], Any] | None
"""For arguments that cannot be hashed, or that compare equal yet differ, as 0.0 and -0.0 do."""


class Value(Generic[T]):
    """A scalar argument of a template type, converted as C++ converts it."""

    def __init__(self, name: str, type_name: str, value: Any) -> None:
        dtype = storage_type(type_name)
        if dtype.kind in "iu":
            # A float converts too, towards zero.
            whole = int(value) if isinstance(value, float | np.floating) and np.isfinite(value) else value
            value = _integer(name, whole)
            require(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max, f"{name} is {value}, which is no {type_name}")
        else:
            value = _real(name, value)
        with np.errstate(over="ignore"):
            stored = np.array(value).astype(dtype)
        self.number: Any = stored.astype(np.float32)[()] if type_name in HALVES else stored[()]
        """A NumPy scalar of the type that a kernel gets such data in."""
        self.bits: Any = stored.view(f"u{dtype.itemsize}")[()]

    def __repr__(self) -> str:
        return str(self.number)


def _integer(name: str, value: Any) -> int:
    number = as_integer(name, value)
    require(-(1 << 63) <= number < 1 << 63, f"{name} is {number}, which overflows 64 bits")
    return number


def _size(name: str, value: Any) -> int:
    number = _integer(name, value)
    require(number > 0, f"{name} is {number}; it must be positive")
    return number


def _real(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real | np.generic):
        raise TypeError(f"{name} must be a number, not {value!r}")
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def _number(name: str, value: Any) -> int | float:
    return _integer(name, value) if isinstance(value, numbers.Integral) else _real(name, value)


def _sequence(name: str, value: Any, most: int) -> Any:
    if not isinstance(value, Sized):
        raise TypeError(f"{name} must be a sequence, not {value!r}")
    require(len(value) <= most, f"{name} has {len(value)} entries, and the limit is {most}")
    return value


def _vector(name: str, value: Any) -> Vector:
    return tuple(_integer(f"{name}[{i}]", element) for i, element in enumerate(_sequence(name, value, MAX_POINTERS)))


def _shape(name: str, value: Any) -> Vector:
    shape = _vector(name, _sequence(name, value, MAX_RANK))
    require(shape, f"{name} is empty; a scalar's shape is [1]")
    require(min(shape) > 0, f"{name} is {list(shape)}; every dimension must be positive")
    return shape


def _shapes(name: str, value: Any) -> tuple[Vector, ...]:
    return tuple(_shape(f"{name}[{i}]", shape) for i, shape in enumerate(_sequence(name, value, MAX_POINTERS)))


def _activation(name: str, value: Any) -> Activation_t:
    return Activation_t(value.type, value.parameter) if isinstance(value, Activation_t) else Activation_t(value)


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
    cache_key: CacheKey = None


_VALUE_KINDS: dict[Any, ValueKind] = {
    int: ValueKind("int", _integer),
    Size: ValueKind("int", _size),
    bool: ValueKind("bool", lambda name, value: as_integer(name, value) != 0),
    float: ValueKind("float", _real, repr),
    Number: ValueKind("number", _number, repr),
    Vector: ValueKind("vector", _vector, tuple),
    Shape: ValueKind("vector", _shape, tuple),
    Shapes: ValueKind("vectors", _shapes, lambda shapes: tuple(map(tuple, shapes))),
    Activation_t: ValueKind("Activation_t", _activation, repr),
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


class TypedValueParameter(NamedTuple):
    name: str
    type: TypeVar
    cache_key: CacheKey = repr

    def convert(self, argument: Any, types: Types) -> Value[Any]:
        return Value(self.name, types[self.type], argument)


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
    if role is Value:
        return TypedValueParameter(name, of)
    return PointerParameter(name, role, of if isinstance(of, TypeVar) else type_name(of), is_list)
