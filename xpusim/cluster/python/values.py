"""A kernel's values as Python holds them, and what its operators mean. `compiled.py` gives the same results."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xpusim.cluster.python.instruction import Kind
from xpusim.device_api.dtypes import type_name
from xpusim.kernels.cluster.layout import BUFFER_SHIFT, ELEMENT_MASK, LANES, OFFSET_SHIFT, Element

FARTHEST_MOVE = 1 << 43
"""In elements. A pointer stops there rather than wrap round into its buffer."""

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "has type": operator.eq,
}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "[]": operator.add,
    "range": operator.add,
    "abs": lambda number, _: abs(number),
    "min": min,
    "max": max,
    **COMPARISONS,
}
"""By symbol. Three are the compiler's own: `[]` is an element's address, `has type` compares element types, and
`range` checks that a loop's bound is an integer."""
_FOR_FLOATS = ("+", "-", "*", "/", "//", "%", "abs", "min", "max")


class Pointer:
    """One with no buffer is null, or stands for its element type. `peek` lets a debugger show its contents."""

    __slots__ = ("peek", "word")

    def __init__(self, word: int, peek: Callable[[int], tuple[str, np.ndarray]] | None = None) -> None:
        self.word, self.peek = word, peek

    @property
    def element(self) -> Element:
        return Element(self.word & ELEMENT_MASK)

    @property
    def is_float(self) -> bool:
        return self.word & ELEMENT_MASK < Element.int8

    def __getitem__(self, index: Any) -> Any:
        return self.peek(self.word)[1][index] if self.peek else None

    def __bool__(self) -> bool:
        raise TypeError("test a pointer with `is None`")

    def __repr__(self) -> str:
        if not self.peek or not self.word >> BUFFER_SHIFT:
            return f"<null {self.element.name} pointer>"
        place, contents = self.peek(self.word)
        return f"<{place}: {np.array2string(contents, threshold=32)}>"


class Vector:
    __slots__ = ("kind", "words")

    def __init__(self, kind: Kind, words: np.ndarray) -> None:
        self.kind, self.words = kind, words

    def __bool__(self) -> bool:
        raise TypeError("a vector is neither true nor false")

    def __repr__(self) -> str:
        return f"<{self.words[:LANES].view(np.float32 if self.kind is Kind.FLOAT_VECTOR else np.int32)}>"


@functools.cache
def element_for(dtype: Any) -> Element:
    name = type_name(dtype)
    if name not in Element.__members__:
        raise TypeError(f"a core has no {name}; its types are {', '.join(Element.__members__)}")
    return Element[name]


def kind_of(value: Any) -> Kind | str:
    if isinstance(value, int | np.integer | np.bool_):
        return Kind.INTEGER
    if isinstance(value, float | np.floating):
        return Kind.FLOAT
    if isinstance(value, Pointer | Vector):
        return Kind.POINTER if isinstance(value, Pointer) else value.kind
    return Kind.NOTHING if value is None else f"a {type(value).__name__}"


def result_kind(symbol: str, left: Kind | str, right: Kind | str) -> Kind:
    """Raises a TypeError for operands that the operator does not take."""
    kinds = (left, right)
    if symbol in ("+", "-", "[]") and kinds == (Kind.POINTER, Kind.INTEGER):
        return Kind.POINTER
    if symbol == "+" and kinds == (Kind.INTEGER, Kind.POINTER):
        return Kind.POINTER
    if symbol in COMPARISONS and kinds == (Kind.POINTER, Kind.POINTER):
        return Kind.INTEGER
    if symbol in COMPARISONS and symbol != "has type" and {*kinds} <= {Kind.INTEGER, Kind.FLOAT}:
        return Kind.INTEGER
    if symbol not in ("/", "[]", "has type") and kinds == (Kind.INTEGER, Kind.INTEGER):
        return Kind.INTEGER
    if symbol in _FOR_FLOATS and {*kinds} <= {Kind.INTEGER, Kind.FLOAT}:
        return Kind.FLOAT
    first, second = (kind.value if isinstance(kind, Kind) else kind for kind in kinds)
    if symbol == "[]":
        raise TypeError(f"only a pointer can be indexed, and only by an integer; this is {first} indexed by {second}")
    advice = "; use the vv and sv instructions" if "vector" in first + second else ""
    operands = first if symbol in ("abs", "range") else f"{first} and {second}"
    raise TypeError(f"`{symbol}` cannot take {operands}{advice}")


def compared_bits(symbol: str) -> int:
    """The mask of the bits of two pointers' words that the comparison looks at."""
    return ELEMENT_MASK if symbol == "has type" else ~ELEMENT_MASK


def apply(symbol: str, left: Any, right: Any) -> Any:
    """Floats are float32, integers wrap at 64 bits, and an integer divided by zero is 0."""
    kinds = kind_of(left), kind_of(right)
    kind, operation = result_kind(symbol, *kinds), OPERATORS[symbol]
    if Kind.FLOAT in (kind, *kinds):
        result = operation(np.float32(left), np.float32(right))
        return result if kind is Kind.FLOAT else int(result)
    if kind is Kind.POINTER:
        pointer, count = (left, right) if isinstance(left, Pointer) else (right, left)
        size = max(min(int(count), FARTHEST_MOVE), -FARTHEST_MOVE) << (pointer.word & 3)
        return Pointer(wrapped(operation(pointer.word, size << OFFSET_SHIFT)), pointer.peek)
    if Kind.POINTER in kinds:
        return int(operation(left.word & compared_bits(symbol), right.word & compared_bits(symbol)))
    if symbol in ("//", "%") and not right:
        return 0
    return wrapped(operation(int(left), int(right) & 63 if symbol in ("<<", ">>") else int(right)))


def wrapped(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def float_word(value: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(value).view(np.int32))
