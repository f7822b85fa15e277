"""The vendor's vector instructions as plain data, from which each language makes its own.

An instruction is one of a family's forms on one of its types. No source lists every pair, so a family has each type
that its meaning suits.
"""

from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple


class VectorType(NamedTuple):
    name: str
    """In C it ends with `_t`."""
    element: str
    lanes: int
    is_float: bool


TYPES = {
    each.name: each
    for each in (
        VectorType("float32x16", "float32", 16, True),
        VectorType("float16x32", "float16", 32, True),
        VectorType("bfloat16x32", "bfloat16", 32, True),
        VectorType("int32x16", "int32", 16, False),
        VectorType("uint32x16", "uint32", 16, False),
        VectorType("int16x32", "int16", 32, False),
        VectorType("int8x64", "int8", 64, False),
    )
}

Shape = Literal["load", "store", "binary", "accumulate", "compare", "unary", "extract", "slide", "convert", "constant"]
"""What it takes and gives, before the `held` vector of `_mh` and the mask of `_mz` and `_mh`.

load: (pointer) -> vector. store: (pointer, vector), and `_mh` has no `held`. binary: (a, b) -> vector.
accumulate: (a, b, c) -> vector. compare: (a, b) -> a bit for each lane. unary: (vector) -> vector.
extract: (vector, mask = 1) -> element. slide: (bits, vector) -> vector. convert: (`source` vector) -> vector.
constant: () -> vector.
"""

MASKINGS = ("", "_mz", "_mh")
"""Lanes whose bit is clear in the mask become zero, or are held."""
ROUNDINGS = ("", "_rz", "_ru", "_rd")
"""To nearest, towards zero, up and down."""


class Family(NamedTuple):
    operation: str
    shape: Shape
    pattern: str
    """Its name, before the suffixes for masking and rounding."""
    types: tuple[str, ...]
    python_types: tuple[str, ...] = ()
    """Those of `types` that the Python language has, with no rounding suffix and not in group memory."""
    variants: tuple[str, ...] = ("",)
    """Memories, halves, or `vv` and `sv` for a first operand that is a vector or a scalar."""
    maskings: tuple[str, ...] = ("",)
    python_maskings: tuple[str, ...] = MASKINGS
    rounds: bool = False
    """Whether its float types have the ROUNDINGS."""
    source: str = ""
    """The type that it converts from."""


_ALL, _FLOAT, _INT = tuple(TYPES), ("float32x16",), ("int32x16",)
_INTEGERS = tuple(name for name, each in TYPES.items() if not each.is_float)
_WORDS, _MEMORIES, _FIRSTS, _HALVES = _FLOAT + _INT, ("lm", "sm", "gsm"), ("vv", "sv"), ("l", "h")
_OPERATION, _TYPED = "{variant}{operation}_{type}", "v{operation}_{type}"
_ACCESS, _HALF = "v{operation}_{variant}_{type}", "v{operation}_{variant}"

FAMILIES = (
    Family("load", "load", _ACCESS, _ALL, _WORDS, _MEMORIES, MASKINGS, python_maskings=("", "_mz")),
    Family("store", "store", _ACCESS, _ALL, _WORDS, _MEMORIES, MASKINGS),
    *(
        Family(each, "binary", _OPERATION, _ALL, _WORDS, _FIRSTS, MASKINGS, rounds=True)
        for each in ("add", "sub", "mul")
    ),
    *(Family(each, "binary", _OPERATION, _ALL, _WORDS, _FIRSTS, MASKINGS) for each in ("max", "min")),
    *(Family(each, "binary", _OPERATION, _ALL, _INT, _FIRSTS, MASKINGS) for each in ("and", "or", "xor")),
    Family("sll", "binary", _OPERATION, _INTEGERS, (), ("sv",), MASKINGS),
    Family("mac", "accumulate", _OPERATION, _ALL, _FLOAT, _FIRSTS, MASKINGS, python_maskings=("", "_mz"), rounds=True),
    *(
        Family(each, "compare", _OPERATION, _ALL, _WORDS, _FIRSTS, ("", "_mz"), python_maskings=("",))
        for each in ("eq", "neq", "lt", "le")
    ),
    Family("abs", "unary", _TYPED, _ALL),
    Family("shuffle2", "unary", _TYPED, _ALL),
    Family("extract", "extract", _TYPED, _ALL),
    Family("srlp", "slide", _TYPED, _ALL),
    Family("fix2float", "convert", "v{operation}", _FLOAT, source="int32x16"),
    Family("fp162float", "convert", _HALF, _FLOAT, variants=_HALVES, source="float16x32"),
    Family("bf162float", "convert", _HALF, _FLOAT, variants=_HALVES, source="bfloat16x32"),
    Family("float2fp16", "convert", _HALF, ("float16x32",), variants=_HALVES, source="float32x16"),
    Family("float2bf16", "convert", _HALF, ("bfloat16x32",), variants=_HALVES, source="float32x16"),
    *(Family(each, "constant", "vset_{operation}", _FLOAT, _FLOAT) for each in ("zero", "one")),
    *(Family(each, "constant", "vset_{operation}_int", _INT, _INT) for each in ("zero", "one")),
)


class VectorInstruction(NamedTuple):
    name: str
    family: Family
    type: VectorType
    variant: str
    masking: str
    rounding: str

    @property
    def is_in_python(self) -> bool:
        family = self.family
        has_form = self.masking in family.python_maskings and not self.rounding and self.variant != "gsm"
        return has_form and self.type.name in family.python_types


def vector_instructions() -> Iterator[VectorInstruction]:
    for family in FAMILIES:
        for type_name, variant, masking in product(family.types, family.variants, family.maskings):
            stem = family.pattern.format(operation=family.operation, variant=variant, type=type_name)
            for rounding in ROUNDINGS if family.rounds and TYPES[type_name].is_float else ("",):
                yield VectorInstruction(stem + masking + rounding, family, TYPES[type_name], variant, masking, rounding)
