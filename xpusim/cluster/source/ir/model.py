"""Values, instructions and functions, and where in the source they come from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from xpusim.cluster.source.ir.types import VOID, Type

INTEGER_ARITHMETIC = {"add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "shl", "lshr", "ashr", "and", "or", "xor"}
BINARY = INTEGER_ARITHMETIC | {"fadd", "fsub", "fmul", "fdiv", "frem"}
BIT_CASTS = {"trunc", "zext", "sext", "bitcast", "ptrtoint", "inttoptr"}
CONVERSIONS = {"fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp"}
COMPARISONS = {"icmp", "fcmp"}
TERMINATORS = {"br", "switch", "ret", "unreachable"}

TOKEN = re.compile(r'[%@c]?"[^"]*"|[-+%@!#$.\w]+|\S')
_LIBRARY = re.compile(r"/xpu/(kernel|xpusim)/[^/]*$|/include/c\+\+/")


class Role(Enum):
    PLAIN = auto()
    MOVE = auto()
    """It copies bytes, which may be unwritten, without looking at them."""
    FREE = auto()
    """The translator added it, so it costs nothing."""


class Frame(NamedTuple):
    file: str
    line: int
    column: int
    function: str
    role: Role = Role.PLAIN

    @property
    def is_library(self) -> bool:
        return bool(_LIBRARY.search(self.file))


Place = tuple[Frame, ...]
"""An instruction's own frame, and then those of the calls that it was inlined into."""


def users_frames(place: Place) -> Place:
    return tuple(frame for frame in place if not frame.is_library) or place[-1:]


class Unsupported(Exception):
    def __init__(self, place: Place, what: str) -> None:
        super().__init__(", called from ".join(f"{at.file}:{at.line}" for at in users_frames(place)) + f": {what}")


class Value(NamedTuple):
    type: Type
    text: str
    """A register's name, with its %, or a constant."""

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def is_constant(self) -> bool:
        return not self.text.startswith("%")

    @property
    def symbols(self) -> list[str]:
        """The variables and functions that a constant names."""
        return [symbol_of(token) for token in TOKEN.findall(self.text) if token[0] == "@"] if "@" in self.text else []


def symbol_of(token: str) -> str:
    return token[1:].strip('"')


def constant(type: Type, number: float) -> Value:
    if not number:
        return Value(type, "zeroinitializer" if type.kind != "integer" else "0")
    text = f"{number:.1f}" if type.lane.kind == "float" else str(int(number))
    return Value(type, f"splat ({type.lane} {text})" if type.kind == "vector" else text)


@dataclass(slots=True)
class Instruction:
    """Besides LLVM's opcodes there is `copy`, and `declare`, which starts the source variable in `detail`."""

    name: str
    opcode: str
    type: Type
    operands: Sequence[Value]
    place: Place
    detail: str = ""
    """A comparison's predicate, the indices into an aggregate, or the symbol or register that is called."""
    labels: Sequence[str] = ()
    """Where a terminator goes, or a phi comes from."""
    subject: Type = VOID
    """What an `alloca` holds, or a `getelementptr` steps over."""
    alignment: int = 1
    fixed_parameters: int | None = None
    """How many parameters come before the `...`, if the callee is variadic."""

    @property
    def result(self) -> Value:
        return Value(self.type, self.name)

    @property
    def callee(self) -> str:
        """The name that it calls, or "" if it is no call. A placeholder's name comes without its types."""
        return self.detail.partition(" ")[0] if self.opcode == "call" else ""


@dataclass
class Function:
    symbol: str
    result: Type
    parameters: list[Value]
    place: Place
    blocks: dict[str, list[Instruction]] = field(default_factory=dict)
    """By label, starting with the entry."""
    copied: dict[str, tuple[Type, int]] = field(default_factory=dict)
    """The type and alignment of what each `byval` parameter points to."""

    def __iter__(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks.values() for instruction in block)

    @property
    def entry(self) -> list[Instruction]:
        return next(iter(self.blocks.values()))


class Global(NamedTuple):
    type: Type
    initializer: Value | None
    alignment: int
    debug_node: str
