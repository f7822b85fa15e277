"""Follows what was never set through the kernel's registers.

A value that may be unset has a shadow of the same shape, with a one for each bit that is. Copies, and all work on
vectors, carry the shadow along. Any other use of an unset bit is a finding.
"""

import functools
from collections.abc import Sequence

from xpusim.cluster.source.ir.model import BIT_CASTS, COMPARISONS, Instruction, Value, constant
from xpusim.cluster.source.ir.types import BIT, INT8, INT64, VOID, Type, as_integers, integer, vector
from xpusim.cluster.source.translator import placeholders
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.cluster.source.translator.flow import spread
from xpusim.cluster.source.translator.native import CORE, UNSET_CHECK

# The operands whose bits each one only moves about. It does the same to their shadows.
_MOVED = {
    **dict.fromkeys(("phi", "copy", "freeze", "extractvalue", "insertvalue", *BIT_CASTS), slice(None)),
    **dict.fromkeys(("shl", "lshr", "ashr", "extractelement"), slice(1)),
    **dict.fromkeys(("insertelement", "shufflevector"), slice(2)),
    "select": slice(1, None),
}
_BITWISE = ("and", "or", "xor")
_SEEDS = {placeholders.UNSET: 0, placeholders.MARKED: 2}
"""The calls that may give an unset value, each with the index of its operand that numbers the origin."""
_MOST_NAMES = 3


def _carried(instruction: Instruction) -> Sequence[Value]:
    """The operands whose shadows go into that of the result. As in Python, a comparison's mask has none."""
    if instruction.opcode in _MOVED:
        return instruction.operands[_MOVED[instruction.opcode]]
    is_on_vectors = instruction.type.kind == "vector" and instruction.opcode not in (*COMPARISONS, "load")
    if instruction.opcode in _BITWISE or (is_on_vectors and not instruction.callee.startswith("xpusim.")):
        return [each for each in instruction.operands if each.type.count == instruction.type.count]
    return ()


def follow_unset_values(emit: Emitter) -> None:
    seeds = {
        each.name: [emit.origins[int(each.operands[_SEEDS[each.callee]].text)]]
        for each in emit.function
        if each.callee in _SEEDS
    }
    emit.rewrite(lambda _: True, _Shadows(emit, spread(emit.function, seeds, _carried)).replace)


class _Shadows:
    def __init__(self, emit: Emitter, origins: dict[str, set[str]]) -> None:
        self._emit, self._origins = emit, origins
        self._names = {name: emit.fresh(BIT).text for name in origins}

    def _shadow(self, value: Value) -> Value:
        type = as_integers(value.type)
        return Value(type, self._names[value.text]) if value.text in self._names else constant(type, 0)

    def replace(self, emit: Emitter, instruction: Instruction) -> Value | None:
        operands, type = instruction.operands, instruction.type
        match instruction.callee:
            case placeholders.UNSET:
                ones = constant(as_integers(type), -1)
                self._define(instruction, ones)
                return emit.pointer(ones) if type.kind == "pointer" else emit.bitcast(ones, type)
            case placeholders.MARKED:
                self._define(instruction, self._from_mask(operands[1], as_integers(type)))
                return operands[0]
            case placeholders.UNMARKED:
                return operands[0]
            case placeholders.MARKS:
                return self._to_mask(self._shadow(operands[0]))
        carried = _carried(instruction)
        for operand in dict.fromkeys(operands):
            if operand.text in self._origins and operand not in carried and not _is_lenient(instruction, operand):
                self._check(operand)
        emit.keep(instruction)
        if instruction.name in self._origins:
            self._propagate(instruction, carried)
        return None

    def _define(self, instruction: Instruction, shadow: Value) -> None:
        self._emit.keep(Instruction(self._names[instruction.name], "copy", shadow.type, (shadow,), instruction.place))

    def _propagate(self, instruction: Instruction, carried: Sequence[Value]) -> None:
        emit, opcode, type = self._emit, instruction.opcode, as_integers(instruction.type)
        shadows = [self._shadow(each) for each in carried]
        if opcode in ("ptrtoint", "inttoptr"):
            self._define(instruction, emit.resize(shadows[0], type.lane))
        elif opcode in _MOVED:
            operands = list(instruction.operands)
            operands[_MOVED[opcode]] = shadows
            name, place = self._names[instruction.name], instruction.place
            emit.keep(Instruction(name, opcode, type, operands, place, instruction.detail, instruction.labels))
        elif opcode == "and" and carried[1].is_constant:  # This is how a struct in a register gets a new member.
            self._define(instruction, emit.binary("and", shadows[0], carried[1]))
        elif opcode in _BITWISE:
            self._define(instruction, emit.binary("or", *shadows))
        else:
            lanes = functools.reduce(
                functools.partial(emit.binary, "or"), [emit.compare("ne", it, 0) for it in shadows]
            )
            self._define(instruction, emit.resize(lanes, type.lane, signed=True))

    def _check(self, value: Value) -> None:
        emit = self._emit
        emit.instruction_name = " or ".join(sorted(self._origins[value.text])[:_MOST_NAMES])
        bits = emit.bitcast(self._shadow(value), integer(value.type.bits))
        emit.call(UNSET_CHECK, VOID, emit.compare("ne", bits, 0), CORE, emit.site())

    def _from_mask(self, mask: Value, type: Type) -> Value:
        emit = self._emit
        flags = emit.bitcast(emit.resize(mask, integer(type.size)), vector(BIT, type.size))
        bits = emit.bitcast(emit.resize(flags, INT8, signed=True), integer(8 * type.size))
        return emit.bitcast(emit.resize(bits, integer(type.bits)), type)

    def _to_mask(self, shadow: Value) -> Value:
        """Memory knows only whole bytes, so one that holds a set bit field counts as written."""
        emit, size = self._emit, shadow.type.size
        bits = emit.resize(emit.bitcast(shadow, integer(shadow.type.bits)), integer(8 * size))
        flags = emit.compare("eq", emit.bitcast(bits, vector(INT8, size)), -1)
        return emit.resize(emit.bitcast(flags, integer(size)), INT64)


def _is_lenient(instruction: Instruction, operand: Value) -> bool:
    """Whether an unset operand is no finding. Kernels work on whole vectors, past their valid lanes."""
    return operand.type.kind == "vector" and instruction.type.kind == "vector"
