"""An operator's parameters: what the plan's key, the declaration and the debug log each get of an argument."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from xpusim.device_api.arguments import as_address, is_number, is_pointer, is_sequence
from xpusim.device_api.declare.kinds import MAX_POINTERS, CacheKey, ValueKind, no_key, sequence
from xpusim.device_api.declare.late import Value, scalar_converter
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.dtypes import HALVES, T

Types = Mapping[Any, str]
Pointee = TypeVar | str
"""A template parameter, or the name of a fixed type."""


class Known(Generic[T]):
    """An integer of a template type that the declaration itself needs, so that it is part of the plan's key."""

    def __init__(self, number: int) -> None:
        self.number = number


@dataclass(frozen=True)
class Parameter:
    name: str

    has_pointers: ClassVar[bool] = False

    @property
    def cache_key(self) -> CacheKey:
        return None

    @property
    def has_contents(self) -> bool:
        """Whether the declaration sees host data that is no part of the key, since it changes from batch to batch."""
        return False

    def accepts(self, argument: Any) -> bool:
        """Whether the argument is of its kind, which is what chooses among overloads."""
        raise NotImplementedError

    def convert(self, argument: Any, types: Types) -> Any:
        """To what the declaration gets."""
        raise NotImplementedError

    def key(self, argument: Any, addresses: list[int]) -> Any:
        """Its part of the plan's key. It adds the address of each of its pointers that is not null."""
        return self.cache_key(argument) if self.cache_key else self.convert(argument, {})

    def contents(self, argument: Any) -> Any:
        """If it has any, something that is equal for equal data."""

    def show(self, argument: Any, types: Types) -> str:
        raise NotImplementedError

    def pointers(self, argument: Any) -> Iterator[tuple[Pointee, Any]]:
        """Each device pointer in the argument, after its declared type."""
        return iter(())

    def parts(self, converted: Any) -> list[Any]:
        """The operands, in the order of `key`, and the other stand-ins that make up a converted argument."""
        return [converted]


@dataclass(frozen=True)
class ValueParameter(Parameter):
    kind: ValueKind

    @property
    def cache_key(self) -> CacheKey:
        return self.kind.cache_key

    @property
    def has_contents(self) -> bool:
        return self.kind.is_data

    def accepts(self, argument: Any) -> bool:
        return self.kind.accepts(argument)

    def convert(self, argument: Any, types: Types) -> Any:
        return self.kind.convert(self.name, argument)

    def contents(self, argument: Any) -> Any:
        return repr(self.convert(argument, {}))  # Unlike ==, it tells 0.0 from -0.0.

    def show(self, argument: Any, types: Types) -> str:
        return repr((self.kind.show or self.kind.convert)(self.name, argument))


@dataclass(frozen=True)
class TypedValueParameter(Parameter):
    type: Pointee
    is_late: bool

    @property
    def cache_key(self) -> CacheKey:
        return no_key if self.is_late else repr

    def accepts(self, argument: Any) -> bool:
        return is_number(argument)

    def convert(self, argument: Any, types: Types) -> Value[Any] | Known[Any]:
        type_name = type_of(self.type, types)
        return Value(self.name, type_name) if self.is_late else Known(int(self._scalar(argument, types)))

    def show(self, argument: Any, types: Types) -> str:
        scalar = self._scalar(argument, types)
        return str(np.float32(scalar) if type_of(self.type, types) in HALVES else scalar)

    def _scalar(self, argument: Any, types: Types) -> Any:
        return scalar_converter(self.name, type_of(self.type, types))(argument)


@dataclass(frozen=True)
class MaybeParameter(Parameter):
    """A scalar that the declaration gets as None if the call leaves it out."""

    given: Parameter

    @property
    def cache_key(self) -> CacheKey:
        return lambda argument: None if argument is None else (self.given.key(argument, []),)

    def accepts(self, argument: Any) -> bool:
        return argument is None or self.given.accepts(argument)

    def convert(self, argument: Any, types: Types) -> Any:
        return None if argument is None else self.given.convert(argument, types)

    def show(self, argument: Any, types: Types) -> str:
        return "None" if argument is None else self.given.show(argument, types)


@dataclass(frozen=True)
class ListableParameter(Parameter):
    """One thing with a device pointer, or a `std::vector` of them."""

    is_list: bool = field(default=False, kw_only=True)

    has_pointers: ClassVar[bool] = True

    def entries(self, argument: Any) -> Any:
        return sequence(self.name, argument, MAX_POINTERS) if self.is_list else (argument,)

    def named(self, argument: Any) -> list[tuple[str, Any]]:
        if not self.is_list:
            return [(self.name, argument)]
        return [(f"{self.name}[{index}]", entry) for index, entry in enumerate(self.entries(argument))]

    def parts(self, converted: Any) -> list[Any]:
        return converted if self.is_list else [converted]


@dataclass(frozen=True)
class PointerParameter(ListableParameter):
    role: type[Operand[Any]]
    pointee: Pointee

    def accepts(self, argument: Any) -> bool:
        return is_sequence(argument) if self.is_list else is_pointer(argument)

    def convert(self, argument: Any, types: Types) -> Operand[Any] | list[Operand[Any]]:
        operands = []
        for name, pointer in self.named(argument):
            operand = self.role(name, type_of(self.pointee, types), null=as_address(name, pointer) == 0)
            operands.append(operand if operand.nullable else operand.required())
        return operands if self.is_list else operands[0]

    def key(self, argument: Any, addresses: list[int]) -> Any:
        if self.is_list:
            return tuple([note_pointer(self.name, each, addresses) for each in self.entries(argument)])
        return note_pointer(self.name, argument, addresses)

    def show(self, argument: Any, types: Types) -> str:
        given = ["*" if as_address(name, pointer) else "null" for name, pointer in self.named(argument)]
        return f"[{', '.join(given)}]" if self.is_list else given[0]

    def pointers(self, argument: Any) -> Iterator[tuple[Pointee, Any]]:
        return ((self.pointee, pointer) for pointer in self.entries(argument))


def type_of(pointee: Pointee, types: Types) -> str:
    return pointee if isinstance(pointee, str) else types[pointee]


def note_pointer(name: str, pointer: Any, addresses: list[int]) -> Any:
    """Add its address unless it is null, and return all that a plan may know of it."""
    address = pointer if type(pointer) is int else as_address(name, pointer)
    if address:
        addresses.append(address)
    return (address == 0, pointer.dtype) if hasattr(pointer, "ptr") else address == 0
