"""Types, laid out as on x86-64."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["void", "integer", "float", "pointer", "vector", "array", "struct"]


@dataclass(frozen=True, eq=False)
class Type:
    """An LLVM type. Each exists only once, so types are compared with `is`."""

    text: str
    kind: Kind
    bits: int
    alignment: int
    members: tuple["Type", ...] = ()
    """A struct's, or the one element of a vector or an array."""
    count: int = 0
    offsets: tuple[int, ...] = ()

    def __str__(self) -> str:
        return self.text

    @property
    def size(self) -> int:
        """The bytes that a store writes."""
        return -(-self.bits // 8)

    @property
    def stride(self) -> int:
        return self.size + -self.size % self.alignment

    @property
    def is_aggregate(self) -> bool:
        return self.kind in ("array", "struct")

    @property
    def lane(self) -> "Type":
        return self.members[0] if self.kind == "vector" else self

    def with_lanes(self, lane: "Type") -> "Type":
        return vector(lane, self.count) if self.kind == "vector" else lane

    def member(self, index: int) -> "Type":
        return self.members[index if self.kind == "struct" else 0]

    def leaves(self, offset: int = 0, path: tuple[int, ...] = ()) -> Iterator["Leaf"]:
        if not self.is_aggregate:
            yield Leaf(self, offset, path)
            return
        for index in range(self.count):
            start = self.offsets[index] if self.kind == "struct" else index * self.members[0].stride
            yield from self.member(index).leaves(offset + start, (*path, index))


class Leaf(NamedTuple):
    """A scalar or a vector inside an aggregate."""

    type: Type
    offset: int
    path: tuple[int, ...]


def _natural_alignment(bits: int) -> int:
    return 1 << ((bits - 1) // 8).bit_length()


@functools.cache
def integer(bits: int) -> Type:
    return Type(f"i{bits}", "integer", bits, min(_natural_alignment(bits), 16))


@functools.cache
def vector(lane: Type, count: int) -> Type:
    bits = count * lane.bits
    return Type(f"<{count} x {lane}>", "vector", bits, _natural_alignment(bits), (lane,), count)


@functools.cache
def array(element: Type, count: int) -> Type:
    return Type(f"[{count} x {element}]", "array", 8 * count * element.stride, element.alignment, (element,), count)


@functools.cache
def struct(members: tuple[Type, ...], is_packed: bool) -> Type:
    offsets, size = [], 0
    for member in members:
        offsets.append(size if is_packed else size + -size % member.alignment)
        size = offsets[-1] + member.stride
    alignment = 1 if is_packed else max((member.alignment for member in members), default=1)
    text, bits = f"{{{', '.join(map(str, members))}}}", 8 * (size + -size % alignment)
    return Type(f"<{text}>" if is_packed else text, "struct", bits, alignment, members, len(members), tuple(offsets))


@functools.cache
def as_integers(type: Type) -> Type:
    """The same shape, with integers for floats and pointers."""
    if type.kind == "struct":
        return struct(tuple(map(as_integers, type.members)), type.text.startswith("<"))
    if type.kind == "array":
        return array(as_integers(type.members[0]), type.count)
    return type.with_lanes(integer(type.lane.bits))


VOID, POINTER = Type("void", "void", 0, 1), Type("ptr", "pointer", 64, 8)
BIT, INT8, INT16, INT32, INT64 = map(integer, (1, 8, 16, 32, 64))
_FLOAT_BITS = {"half": 16, "float": 32, "double": 64, "bfloat": 16, "x86_fp80": 80, "fp128": 128}
_FLOATS = {text: Type(text, "float", bits, _natural_alignment(bits)) for text, bits in _FLOAT_BITS.items()}
HALF, FLOAT, DOUBLE = _FLOATS["half"], _FLOATS["float"], _FLOATS["double"]
BY_KEYWORD = {"void": VOID, "ptr": POINTER, **_FLOATS}
