"""Reads one instruction."""

import functools
from collections.abc import Callable

from xpusim.cluster.source.ir.cursor import Cursor, Unreadable, register
from xpusim.cluster.source.ir.model import (
    BINARY,
    BIT_CASTS,
    COMPARISONS,
    CONVERSIONS,
    Instruction,
    Place,
    Value,
    constant,
    symbol_of,
)
from xpusim.cluster.source.ir.types import BIT, INT64, POINTER, VOID, Type, vector


def read_instruction(cursor: Cursor, place: Place) -> Instruction:
    name = ""
    if cursor.next.startswith("%"):
        name, _ = register(cursor.take()), cursor.take()
    if cursor.next in ("tail", "musttail", "notail"):
        cursor.take()
    instruction = Instruction(name, cursor.take(), VOID, (), place)
    if instruction.opcode not in _READERS:
        raise Unreadable
    _READERS[instruction.opcode](cursor, instruction)
    return instruction


def _operands(cursor: Cursor) -> list[Value]:
    operands = []
    while cursor.has_more() and cursor.at_type():
        operands.append(cursor.typed_value())
    return operands


def _binary(cursor: Cursor, into: Instruction) -> None:
    left = cursor.typed_value()
    cursor.expect(",")
    into.type, into.operands = left.type, (left, cursor.value(left.type))


def _comparison(cursor: Cursor, into: Instruction) -> None:
    into.detail = cursor.take()
    _binary(cursor, into)
    into.type = into.type.with_lanes(BIT)


def _cast(cursor: Cursor, into: Instruction) -> None:
    into.operands = (cursor.typed_value(),)
    cursor.expect("to")
    into.type = cursor.type()


def _plain(result: Callable[..., Type]) -> Callable[[Cursor, Instruction], None]:
    """`result` gives its type from those of its operands."""

    def read(cursor: Cursor, into: Instruction) -> None:
        into.operands = _operands(cursor)
        into.type = result(*(operand.type for operand in into.operands))

    return read


def _member(cursor: Cursor, into: Instruction) -> None:
    into.operands, indices = _operands(cursor), []
    while cursor.has_more():
        indices.append(int(cursor.take()))
    into.type, into.detail = into.operands[0].type, ", ".join(map(str, indices))
    if into.opcode == "extractvalue":
        into.type = functools.reduce(Type.member, indices, into.type)


def _memory(cursor: Cursor, into: Instruction) -> None:
    first = VOID if into.opcode == "store" else cursor.type()
    into.operands = _operands(cursor)
    cursor.attributes()
    into.alignment = cursor.alignment
    if into.opcode in ("load", "store"):
        into.type = first
    else:
        into.type, into.subject, into.operands = POINTER, first, into.operands or [constant(INT64, 1)]
    if not into.operands:
        raise Unreadable


def _phi(cursor: Cursor, into: Instruction) -> None:
    into.type, values, labels = cursor.type(), [], []
    while cursor.has_more():
        cursor.expect("[")
        values.append(cursor.value(into.type))
        cursor.expect(",")
        labels.append(cursor.label())
        cursor.expect("]")
    into.operands, into.labels = values, labels


def _branch(cursor: Cursor, into: Instruction) -> None:
    """A switch's first label is its default, and each later operand is the case of the label at its index."""
    values, labels = [], []
    while cursor.has_more("]"):
        if cursor.next == "label":
            labels.append(cursor.label())
            cursor.accept("[")
        else:
            values.append(cursor.typed_value())
    into.operands, into.labels = values, labels


def _return(cursor: Cursor, into: Instruction) -> None:
    into.operands = () if cursor.accept("void") else (cursor.typed_value(),)


def _call(cursor: Cursor, into: Instruction) -> None:
    into.type, arguments = cursor.type(), []
    if cursor.accept("("):
        into.fixed_parameters = 0
        while cursor.has_more(")") and not cursor.accept("..."):
            cursor.type()
            into.fixed_parameters += 1
        cursor.accept(")")
    callee = cursor.value(POINTER).text
    if callee[0] not in "@%":
        raise Unreadable
    cursor.expect("(")
    while cursor.has_more(")"):
        arguments.append(cursor.typed_value())
    into.detail, into.operands = symbol_of(callee) if callee[0] == "@" else callee, arguments


_READERS: dict[str, Callable[[Cursor, Instruction], None]] = {
    **dict.fromkeys(BINARY, _binary),
    **dict.fromkeys(COMPARISONS, _comparison),
    **dict.fromkeys(BIT_CASTS | CONVERSIONS, _cast),
    **dict.fromkeys(("fneg", "freeze", "insertelement"), _plain(lambda first, *_: first)),
    **dict.fromkeys(("extractvalue", "insertvalue"), _member),
    **dict.fromkeys(("alloca", "load", "store", "getelementptr"), _memory),
    **dict.fromkeys(("br", "switch", "unreachable"), _branch),
    "select": _plain(lambda _, chosen, __: chosen),
    "extractelement": _plain(lambda lanes, _: lanes.lane),
    "shufflevector": _plain(lambda lanes, _, picks: vector(lanes.lane, picks.count)),
    "phi": _phi,
    "ret": _return,
    "call": _call,
}
