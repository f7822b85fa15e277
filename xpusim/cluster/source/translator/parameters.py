"""A kernel's parameters as the source has them, and as x86-64's calling convention splits them."""

from typing import NamedTuple

from xpusim.cluster.source.ir.builder import Builder
from xpusim.cluster.source.ir.debug import Node
from xpusim.cluster.source.ir.model import Instruction, Unsupported, Value, constant
from xpusim.cluster.source.ir.types import INT8, INT64, POINTER, VOID, array
from xpusim.cluster.source.translator import placeholders
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.kernels.cluster import addresses, fences, ranges, scheduler
from xpusim.kernels.cluster.layout import LOCAL_FENCE, Element

_WORD = 8
_HALVES = {"half": "float16", "float16": "float16", "bfloat16": "bfloat16", "bfloat16_t": "bfloat16"}
_ENCODINGS = {"DW_ATE_float": "float", "DW_ATE_signed": "int", "DW_ATE_unsigned": "uint"}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")


class Parameter(NamedTuple):
    name: str
    size: int
    is_pointer: bool
    element: Element | None
    """The type of the number that it is or points to."""


def replace_parameters(build: Builder, subprogram: Node) -> list[Parameter]:
    """Take away the kernel's parameters, and have it fetch each argument from the machine. Returns what they were."""
    kernel, parameters = build.function, []
    names = {each.number("arg"): each.text("name") for each in subprogram["retainedNodes"]}
    registers = list(reversed(kernel.parameters))
    for index, type in enumerate(each.unaliased for each in list(subprogram["type"]["types"])[1:]):
        is_pointer = type.text("tag") in _POINTERS
        element = _element(type["baseType"].unaliased if is_pointer else type)
        name, size = names.get(index + 1) or f"argument_{index + 1}", type.number("size") // 8 or _WORD
        parameters.append(Parameter(name, size, is_pointer, element))
        if is_pointer:
            _define(build, registers.pop(), build.placeholder(placeholders.POINTER_ARGUMENT, POINTER, index))
        elif "PassByReference" in type.text("flags") or not _is_empty(type):
            _fetch_value(build, registers, index, size, "PassByReference" in type.text("flags"))
    if registers:
        raise Unsupported(kernel.place, "xpusim cannot tell how this kernel's arguments are passed")
    kernel.parameters, kernel.copied = [], {}
    build.prepend()
    return parameters


def _fetch_value(build: Builder, registers: list[Value], index: int, size: int, is_by_reference: bool) -> None:
    if registers and (is_by_reference or registers[-1].text in build.function.copied):
        copy = registers.pop()
        type, alignment = build.function.copied.get(copy.text, (array(INT8, size), _WORD))
        one = (constant(INT64, 1),)
        build.keep(Instruction(copy.text, "alloca", POINTER, one, build.place, subject=type, alignment=alignment))
        build.placeholder(placeholders.COPY_ARGUMENT, VOID, copy, index, size)
        return
    offset = 0
    while offset < size:
        if not registers:
            raise Unsupported(build.place, "xpusim cannot tell how this kernel's arguments are passed")
        part = registers.pop()
        _define(build, part, build.placeholder(placeholders.VALUE_ARGUMENT, part.type, index, offset))
        offset += max(part.type.stride, _WORD)


def _define(build: Builder, register: Value, value: Value) -> None:
    build.keep(Instruction(register.text, "copy", register.type, (value,), build.place))


def _element(type: Node) -> Element | None:
    if (encoding := type.text("encoding").removesuffix("_char")) == "DW_ATE_boolean":
        return Element.bool
    name = f"{_ENCODINGS.get(encoding)}{type.number('size')}" if encoding else _HALVES.get(type.name, "")
    return Element.__members__.get(name)


def _is_empty(type: Node) -> bool:
    if type.text("tag") not in ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"):
        return False
    parts = (each for each in type["elements"] if each.text("tag") in ("DW_TAG_member", "DW_TAG_inheritance"))
    return all("StaticMember" in part.text("flags") or _is_empty(part["baseType"].unaliased) for part in parts)


def fetch_arguments(emit: Emitter) -> None:
    """The machine gives a pointer for a pointer, and the host's address of any other argument."""
    emit.rewrite(lambda each: each.callee in _FETCHES, _fetch)


def _fetch(emit: Emitter, call: Instruction) -> Value | None:
    if call.callee == placeholders.COPY_ARGUMENT:
        copy, index, size = call.operands
        emit.service(ranges.write_range, copy, size, 1, emit.service(scheduler.argument, index))
        emit.service(fences.fence, LOCAL_FENCE)  # It was there before the kernel began.
        return None
    word = emit.service(scheduler.argument, call.operands[0])
    if call.callee == placeholders.POINTER_ARGUMENT:
        return emit.pointer(emit.service(addresses.tagged_address, word))
    return emit.load(call.type, emit.offset(emit.pointer(word), int(call.operands[1].text)))


_FETCHES = (placeholders.POINTER_ARGUMENT, placeholders.VALUE_ARGUMENT, placeholders.COPY_ARGUMENT)
