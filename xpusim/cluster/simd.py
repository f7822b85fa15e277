"""The vector instructions, whose names follow a pattern."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from xpusim.cluster.instruction import Instruction, Kind, Parameter, device
from xpusim.kernels.cluster import vectors
from xpusim.kernels.cluster.layout import ALL_LANES, LANES, Element, Space
from xpusim.kernels.cluster.vectors import Masking
from xpusim.kernels.cluster.wide import Operation

_TYPES = {"float32x16": (Element.float32, Kind.FLOAT_VECTOR), "int32x16": (Element.int32, Kind.INT_VECTOR)}
_SPACES = {"lm": Space.LOCAL, "sm": Space.SHARED}
_POINTER, _MASK = Parameter("ptr", Kind.POINTER), Parameter("mask", Kind.INTEGER, -1)
_MASKINGS: dict[str, tuple[Masking, int | Parameter]] = {
    "": (Masking.ZERO, ALL_LANES),
    "_mz": (Masking.ZERO, _MASK),
    "_mh": (Masking.HOLD, _MASK),
}
_ONLY_FOR = dict.fromkeys((Operation.and_, Operation.or_, Operation.xor), "int32x16") | {Operation.mac: "float32x16"}


def _loads_and_stores() -> Iterator[Instruction]:
    for (memory, space), (type_name, (_, kind)), suffix in product(_SPACES.items(), _TYPES.items(), _MASKINGS):
        (masking, mask), name = _MASKINGS[suffix], f"{memory}_{type_name}{suffix}"
        stored = Parameter("vector", kind)
        yield Instruction(f"vstore_{name}", vectors.store_vector, space, False, masking, _POINTER, stored, mask)
        if masking is Masking.ZERO:
            yield Instruction(f"vload_{name}", vectors.load_vector, space, False, _POINTER, mask, result=kind)


def _arithmetic() -> Iterator[Instruction]:
    for operation, (type_name, (element, kind)), suffix in product(Operation, _TYPES.items(), _MASKINGS):
        (masking, mask), compares = _MASKINGS[suffix], operation >= Operation.eq
        accumulates, holds = operation is Operation.mac, masking is Masking.HOLD
        if _ONLY_FOR.get(operation, type_name) != type_name or (compares and suffix) or (accumulates and holds):
            continue
        others = [Parameter("b", kind), *[Parameter("c", kind)] * (accumulates or holds)]
        for prefix, service, first in (
            ("vv", vectors.vector_with_vector, Parameter("a", kind)),
            ("sv", vectors.scalar_with_vector, Parameter("a", Kind.NUMBER)),
        ):
            name, result = (
                f"{prefix}{operation.name.rstrip('_')}_{type_name}{suffix}",
                Kind.INTEGER if compares else kind,
            )
            yield Instruction(name, service, element, operation, masking, first, *others, mask, result=result)


def _constants() -> Iterator[Instruction]:
    for (word, value), (suffix, type_name) in product((("zero", 0), ("one", 1)), zip(("", "_int"), _TYPES)):
        element, kind = _TYPES[type_name]
        yield Instruction(f"vset_{word}{suffix}", vectors.fill_vector, element, value, result=kind)


PATTERNED = {each.__name__: each for each in (*_loads_and_stores(), *_arithmetic(), *_constants())}

_load_floats = Instruction(
    "vload2_lm", vectors.load_vector, Space.LOCAL, True, _POINTER, ALL_LANES, result=Kind.FLOAT_VECTOR
)
_store_floats = Instruction(
    "vstore2_lm",
    vectors.store_vector,
    Space.LOCAL,
    True,
    Masking.ZERO,
    _POINTER,
    Parameter("vector", Kind.FLOAT_VECTOR),
    ALL_LANES,
)


@device
def vload2_lm(ptr: Any) -> tuple[Any, Any]:
    """32 floats of any width from local memory, as two float32 vectors."""
    return _load_floats(ptr), _load_floats(ptr + LANES)


@device
def vstore2_lm(ptr: Any, low: Any, high: Any) -> None:
    """Store two float32 vectors, rounded to the pointer's type."""
    _store_floats(ptr, low)
    _store_floats(ptr + LANES, high)
