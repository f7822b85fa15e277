"""Gives a result to the operations that C++ leaves undefined, which could otherwise crash the host."""

from xpusim.cluster.source.ir.builder import Builder
from xpusim.cluster.source.ir.model import Instruction, Role, Value, constant
from xpusim.cluster.source.ir.types import VOID

END_OF_CODE = "xpusim.unreachable"


def guard_operations(build: Builder) -> None:
    build.rewrite(lambda each: each.opcode in _GUARDS, lambda build, each: _GUARDS[each.opcode](build, each))


def _free(build: Builder) -> Builder:
    return build.at((build.place[0]._replace(role=Role.FREE),))


def _division(build: Builder, division: Instruction) -> Value:
    """Dividing by 0 gives 0, and the least integer divided by -1 wraps."""
    dividend, divisor = division.operands
    if divisor.text.isdigit() and int(divisor.text):
        return build.binary(division.opcode, dividend, divisor)
    is_special = is_zero = _free(build).compare("eq", divisor, 0)
    special = constant(division.type, 0)
    if division.opcode.startswith("s"):
        is_special = build.binary("or", is_zero, build.compare("eq", divisor, -1))
    if division.opcode == "sdiv":
        special = build.binary("mul", dividend, divisor)
    safe = build.select(is_special, constant(division.type, 1), divisor)
    result = build.at(division.place).binary(division.opcode, dividend, safe)
    return _free(build).select(is_special, special, result)


def _wrap_last_operand(build: Builder, instruction: Instruction) -> None:
    """Take a shift's distance modulo the width, or a lane's index modulo the number of lanes."""
    first, *_, last = operands = instruction.operands
    limit = first.type.count if instruction.opcode.endswith("element") else first.type.lane.bits
    if not (last.text.isdigit() and int(last.text) < limit):
        instruction.operands = (*operands[:-1], _free(build).binary("urem", last, limit))
    build.keep(instruction)


def _to_integer(build: Builder, conversion: Instruction) -> Value:
    return build.to_integer(conversion.operands[0], conversion.type.lane, signed=conversion.opcode == "fptosi")


def _unreachable(build: Builder, instruction: Instruction) -> None:
    build.call(END_OF_CODE, VOID)
    build.keep(instruction)


_GUARDS = {
    **dict.fromkeys(("sdiv", "udiv", "srem", "urem"), _division),
    **dict.fromkeys(("shl", "lshr", "ashr", "extractelement", "insertelement"), _wrap_last_operand),
    **dict.fromkeys(("fptosi", "fptoui"), _to_integer),
    "unreachable": _unreachable,
}
