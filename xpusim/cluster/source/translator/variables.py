"""Prepares a function's variables for promotion to registers, which would otherwise hide their bugs."""

import itertools
import re
from typing import NamedTuple

from xpusim.cluster.source.ir.builder import Builder
from xpusim.cluster.source.ir.model import Frame, Function, Instruction, Role, Value
from xpusim.cluster.source.ir.module import Module
from xpusim.cluster.source.ir.types import VOID, Type
from xpusim.cluster.source.translator import placeholders

_NUMBERED = re.compile(r"%variable\.(\d+)\.")
_MOST_LEAVES = 256
# Clang's names for the steps that pass a struct in registers, or update a bit field.
_MOVED = re.compile(r"%bf\.(load|set|clear)|coerce")


class Variable(NamedTuple):
    name: str
    frame: Frame


def variable_number(register: str) -> int | None:
    """The number that `prepare_variables` put in the name. It survives, as LLVM only adds to the end of a name."""
    return int(found[1]) if (found := _NUMBERED.match(register)) else None


def prepare_variables(build: Builder, module: Module, variables: list[Variable]) -> None:
    """Number each variable, keep the arrays in memory, and start the others with a value that stands for unset."""
    allocations = {each.name: each for each in build.function if each.opcode == "alloca"}
    renamed: dict[str, str] = {}

    def declare(build: Builder, declaration: Instruction) -> None:
        (pointer,), node = declaration.operands, module.node(declaration.detail)
        if pointer.text in renamed or not (allocation := allocations.get(pointer.text)):
            return
        number = len(variables)
        variables.append(Variable(node.text("name") or "a temporary", declaration.place[0]))
        renamed[pointer.text] = f"%variable.{number}."
        if _has_array(allocation.subject) or not allocation.operands[0].is_constant:
            build.placeholder(placeholders.PIN, VOID, pointer)  # Promotion would delete an overrun at a fixed index.
        elif not node.number("arg") and "Artificial" not in node.text("flags"):
            for leaf in itertools.islice(allocation.subject.leaves(), _MOST_LEAVES):
                build.store(
                    build.placeholder(placeholders.UNSET, leaf.type, number), build.offset(pointer, leaf.offset)
                )

    build.rewrite(lambda each: each.opcode == "declare", declare)
    for instruction in build.function:
        instruction.name = renamed.get(instruction.name, instruction.name)
        instruction.operands = [Value(each.type, renamed.get(each.text, each.text)) for each in instruction.operands]


def _has_array(type: Type) -> bool:
    """Arrays of vectors are meant for registers, and a struct's last bytes may be clang's padding."""
    if type.kind == "array":
        element = type.members[0]
        return _has_array(element) if element.kind == "array" else element.kind != "vector"
    members = type.members[:-1] if type.text.startswith("<{") else type.members
    return type.kind == "struct" and any(map(_has_array, members))


def mark_moves(function: Function) -> None:
    """Promotion turns copies of structs into loads and stores, which must still carry unwritten bytes."""
    structs = {each.name for each in function if each.opcode == "alloca" and each.subject.kind == "struct"}
    for each in function:
        is_move = each.callee.startswith(("llvm.memcpy", "llvm.memmove"))
        if each.opcode in ("load", "store"):
            names = each.name, *(operand.text for operand in each.operands)
            is_move = names[-1] in structs or any(map(_MOVED.search, names))
        if is_move:
            each.place = (each.place[0]._replace(role=Role.MOVE),)
