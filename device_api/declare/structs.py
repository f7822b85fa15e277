"""Parameter structs and enumerations, declared once for Python and C++."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.declare.parameters import Parameter, Pointee, Types

Enumeration = TypeVar("Enumeration", bound=type[IntEnum])


class DeclaredEnumeration(NamedTuple):
    members: type[IntEnum]
    is_scoped: bool
    is_global: bool


ENUMERATIONS: dict[str, DeclaredEnumeration] = {}
STRUCTS: dict[str, type["Struct"]] = {}


def enumeration(*, is_scoped: bool = False, is_global: bool = False) -> Callable[[Enumeration], Enumeration]:
    """Make it a name of the library. A global one lies outside the C++ namespace."""

    def declare(members: Enumeration) -> Enumeration:
        ENUMERATIONS[members.__name__] = DeclaredEnumeration(members, is_scoped, is_global)
        return members

    return declare


class Struct:
    """A caller builds one and sets its members. A declaration gets a twin, whose members are as they are annotated."""

    _members: ClassVar[Sequence[Parameter]]
    _defaults: ClassVar[Mapping[str, Any]]
    _constructors: ClassVar[Sequence[inspect.Signature]]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        members, name = {member.name: member for member in self._members}, type(self).__name__
        signature = _best_fit(name, self._constructors, members, arguments, keywords)
        vars(self).update({member: copy.copy(default) for member, default in self._defaults.items()})
        vars(self).update(signature.bind(*arguments, **keywords).arguments)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._defaults:
            raise AttributeError(f"{type(self).__name__} has no member {name}")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    @classmethod
    def _of(cls, values: Sequence[Any]) -> Self:
        """From a value for each member."""
        struct = cls.__new__(cls)
        vars(struct).update(zip(cls._defaults, values, strict=True))
        return struct


def _best_fit(
    name: str, signatures: Sequence[inspect.Signature], members: Mapping[str, Parameter], arguments: Any, keywords: Any
) -> inspect.Signature:
    for signature in signatures:
        if fits(signature, members, arguments, keywords):
            return signature
    raise TypeError(f"the arguments fit none of {', '.join(f'{name}{signature}' for signature in signatures)}")


def fits(signature: inspect.Signature, parameters: Mapping[str, Parameter], arguments: Any, keywords: Any) -> bool:
    """Whether the arguments bind, and each is of its parameter's kind."""
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError:
        return False
    return all(parameters[name].accepts(argument) for name, argument in given.items() if name in parameters)


@dataclass(frozen=True)
class StructParameter(Parameter):
    struct: type[Struct]

    has_pointers: ClassVar[bool] = True

    @property
    def has_contents(self) -> bool:
        return any(member.has_contents for member in self.struct._members)

    def accepts(self, argument: Any) -> bool:
        return isinstance(argument, self.struct)

    def convert(self, argument: Any, types: Types) -> Struct:
        """Until the declaration says more, a member that is a pointer need only be good."""
        renamed = ((replace(each, name=f"{self.name}.{each.name}"), value) for each, value in self._paired(argument))
        twin = self.struct._of([member.convert(value, types) for member, value in renamed])
        for part in self.parts(twin):
            if isinstance(part, Operand) and part.use is None:
                part.ignores(first=1)
        return twin

    def key(self, argument: Any, addresses: list[int]) -> Any:
        return tuple([member.key(value, addresses) for member, value in self._paired(argument)])

    def contents(self, argument: Any) -> Any:
        return [member.contents(value) for member, value in self._paired(argument) if member.has_contents]

    def show(self, argument: Any, types: Types) -> str:
        shown = (f"{member.name}={member.show(value, types)}" for member, value in self._paired(argument))
        return f"{{{' '.join(shown)}}}"

    def pointers(self, argument: Any) -> Iterator[tuple[Pointee, Any]]:
        return (pointer for member, value in self._paired(argument) for pointer in member.pointers(value))

    def parts(self, converted: Any) -> list[Any]:
        return [part for member, value in self._paired(converted) for part in member.parts(value)]

    def _paired(self, struct: Any) -> list[tuple[Parameter, Any]]:
        if not self.accepts(struct):
            raise TypeError(f"{self.name} must be a {self.struct.__name__}, not {type(struct).__name__}")
        return [(member, getattr(struct, member.name)) for member in self.struct._members]
