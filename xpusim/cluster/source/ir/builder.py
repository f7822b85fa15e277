"""Makes instructions, and rewrites a function one instruction at a time."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, Self

from xpusim.cluster.source.ir.model import Function, Instruction, Place, Value, constant
from xpusim.cluster.source.ir.types import BIT, INT8, INT32, INT64, POINTER, VOID, Type, vector


class Builder:
    """Makes a function's instructions. An operand that is a Python number takes the other operand's type."""

    def __init__(self, function: Function, prefix: str) -> None:
        self.function, self.place = function, function.place
        self._names = (f"%{prefix}.{number}." for number in itertools.count())
        self._made: list[Instruction] = []

    def rewrite(self, wanted: Callable[[Instruction], object], replace: Callable[[Self, Instruction], Any]) -> None:
        """Swap each wanted instruction for those that `replace` makes. A value that it returns becomes the result."""
        for label, block in self.function.blocks.items():
            self._made = []
            for instruction in block:
                if not wanted(instruction):
                    self.keep(instruction)
                    continue
                self.place = instruction.place
                if (result := replace(self, instruction)) and instruction.name:
                    self.keep(Instruction(instruction.name, "copy", instruction.type, (result,), self.place))
            self.function.blocks[label] = self._made
        self._made, self.place = [], self.function.place

    def prepend(self) -> None:
        """Put what was made since the last rewrite at the start of the function."""
        self.function.entry[:0], self._made = self._made, []

    def keep(self, instruction: Instruction) -> None:
        self._made.append(instruction)

    def fresh(self, type: Type) -> Value:
        return Value(type, "" if type is VOID else next(self._names))

    def make(self, opcode: str, type: Type, *operands: Value, **fields: Any) -> Value:
        result = self.fresh(type)
        self.keep(Instruction(result.text, opcode, type, operands, self.place, **fields))
        return result

    def at(self, place: Place) -> Self:
        self.place = place
        return self

    def binary(self, opcode: str, left: Value, right: Value | int) -> Value:
        return self.make(opcode, left.type, left, _like(left, right))

    def compare(self, predicate: str, left: Value, right: Value | int) -> Value:
        opcode = "fcmp" if left.type.lane.kind == "float" else "icmp"
        return self.make(opcode, left.type.with_lanes(BIT), left, _like(left, right), detail=predicate)

    def select(self, condition: Value, chosen: Value, other: Value | int) -> Value:
        return self.make("select", chosen.type, condition, chosen, _like(chosen, other))

    def cast(self, opcode: str, value: Value, lane: Type) -> Value:
        """Convert a scalar, or each lane of a vector, to the type `lane`."""
        return value if value.type.lane is lane else self.make(opcode, value.type.with_lanes(lane), value)

    def bitcast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.make("bitcast", type, value)

    def resize(self, value: Value, lane: Type, *, signed: bool = False) -> Value:
        return self.cast("trunc" if lane.bits < value.type.lane.bits else "sext" if signed else "zext", value, lane)

    def shuffle(self, first: Value, second: Value, lanes: Iterable[int]) -> Value:
        picks = [f"i32 {lane}" for lane in lanes]
        order = Value(vector(INT32, len(picks)), f"<{', '.join(picks)}>")
        return self.make("shufflevector", vector(first.type.lane, len(picks)), first, second, order)

    def splat(self, scalar: Value, count: int) -> Value:
        lanes = self.bitcast(scalar, vector(scalar.type, 1))
        return self.shuffle(lanes, lanes, [0] * count)

    def offset(self, pointer: Value, size: int) -> Value:
        return self.make("getelementptr", POINTER, pointer, constant(INT64, size), subject=INT8) if size else pointer

    def load(self, type: Type, pointer: Value) -> Value:
        return self.make("load", type, pointer)

    def store(self, value: Value, pointer: Value) -> None:
        self.make("store", VOID, value, pointer)

    def call(self, symbol: str, type: Type, *arguments: Value | int) -> Value:
        operands = (each if isinstance(each, Value) else constant(INT64, each) for each in arguments)
        return self.make("call", type, *operands, detail=symbol)

    def placeholder(self, name: str, type: Type, *arguments: Value | int) -> Value:
        """A call that a later pass replaces. One name serves for all types."""
        types = " ".join(str(each.type) for each in arguments if isinstance(each, Value))
        return self.call(f"{name} {type} {types}", type, *arguments)

    def llvm(self, name: str, *arguments: Value) -> Value:
        """One of LLVM's own functions, whose result is like its first argument."""
        return self.call(f"llvm.{name}.{_mangled(arguments[0].type)}", arguments[0].type, *arguments)

    def to_integer(self, value: Value, lane: Type, *, signed: bool = True) -> Value:
        """It saturates, and NaN gives 0."""
        type = value.type.with_lanes(lane)
        return self.call(f"llvm.fpto{'s' if signed else 'u'}i.sat.{_mangled(type)}.{_mangled(value.type)}", type, value)


def _like(model: Value, operand: Value | int) -> Value:
    return operand if isinstance(operand, Value) else constant(model.type, operand)


def _mangled(type: Type) -> str:
    return f"{f'v{type.count}' if type.kind == 'vector' else ''}{type.lane.kind[0]}{type.lane.bits}"
