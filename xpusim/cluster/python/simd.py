"""The vector instructions, whose names follow a pattern."""

from typing import Any

from xpusim.cluster.machine.description import SiteKind
from xpusim.cluster.machine.vector_families import VectorInstruction, vector_instructions
from xpusim.cluster.python.instruction import Instruction, Kind, Parameter, device
from xpusim.kernels.cluster import vectors
from xpusim.kernels.cluster.layout import ALL_LANES, LANES, Element, Space
from xpusim.kernels.cluster.vectors import Masking
from xpusim.kernels.cluster.wide import Operation

_SPACES = {"lm": Space.LOCAL, "sm": Space.SHARED}
_OPERATIONS = {operation.name.rstrip("_"): operation for operation in Operation}
_CONSTANTS = {"zero": 0, "one": 1}
_POINTER, _MASK = Parameter("ptr", Kind.POINTER), Parameter("mask", Kind.INTEGER, -1)


def _instruction(entry: VectorInstruction) -> Instruction:
    name, shape, element = entry.name, entry.family.shape, Element[entry.type.element]
    kind = Kind.FLOAT_VECTOR if entry.type.is_float else Kind.INT_VECTOR
    masking = Masking.HOLD if entry.masking == "_mh" else Masking.ZERO
    mask = _MASK if entry.masking else ALL_LANES
    if shape == "constant":
        return Instruction(name, vectors.fill_vector, element, _CONSTANTS[entry.family.operation], result=kind)
    if shape == "load":
        operands = _SPACES[entry.variant], False, _POINTER, mask
        return Instruction(name, vectors.load_vector, *operands, result=kind, site_kind=SiteKind.VECTOR_LOAD)
    if shape == "store":
        stored = Parameter("vector", kind)
        return Instruction(name, vectors.store_vector, _SPACES[entry.variant], False, masking, _POINTER, stored, mask)
    service, first = (
        (vectors.scalar_with_vector, Kind.NUMBER) if entry.variant == "sv" else (vectors.vector_with_vector, kind)
    )
    has_third = shape == "accumulate" or masking is Masking.HOLD
    inputs = Parameter("a", first), Parameter("b", kind), *[Parameter("c", kind)] * has_third
    result = Kind.INTEGER if shape == "compare" else kind
    return Instruction(
        name, service, element, _OPERATIONS[entry.family.operation], masking, *inputs, mask, result=result
    )


PATTERNED = {each.name: _instruction(each) for each in vector_instructions() if each.is_in_python}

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


vload2_lm.site_kind = SiteKind.VECTOR_LOAD


@device
def vstore2_lm(ptr: Any, low: Any, high: Any) -> None:
    """Store two float32 vectors, rounded to the pointer's type."""
    _store_floats(ptr, low)
    _store_floats(ptr + LANES, high)
