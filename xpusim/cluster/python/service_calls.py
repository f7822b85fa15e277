"""The LLVM code of an instruction in a compiled kernel: a call of its service, or the shortcut past that call."""

import functools
from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from xpusim.cluster.python.instruction import VECTORS, Instruction, Kind, Parameter
from xpusim.cluster.python.language import COUNT
from xpusim.kernels.base.ir import FLOAT32, INT32, INT64
from xpusim.kernels.base.numba_internals import cgutils
from xpusim.kernels.cluster.inlining import CoreCode, Shortcut, call_directly, define_shortcut
from xpusim.kernels.cluster.layout import CORE, LANES, REGISTER_WORDS, SCALAR_OPS, VECTOR_OPS, field_offset
from xpusim.kernels.cluster.shortcuts import SHORTCUTS, Register
from xpusim.kernels.cluster.wide import INTEGERS

VECTOR = ir.LiteralStructType([INTEGERS, INT32])
"""The fields of a `Register`."""


def symbol_of(instruction: Instruction) -> str:
    return f"xpusim_cluster_{instruction.service.name}"


def _operands(instruction: Instruction, builder: Any, passed: Sequence[Any]) -> tuple[list[Any], dict[int, Register]]:
    """The service's words, and its vectors by the numbers of their registers."""
    words, vectors, arguments = [], {}, iter(passed)
    for operand in instruction.operands:
        if not isinstance(operand, Parameter):
            words.append(INT64(int(operand)))
        elif operand.kind in VECTORS:
            vectors[instruction.register_of(operand)] = Register(*cgutils.unpack_tuple(builder, next(arguments)))
        elif operand.kind is Kind.NUMBER:
            number = next(arguments)
            is_float = number.type == FLOAT32
            words += [INT64(int(is_float)), builder.sext(builder.bitcast(number, INT32), INT64) if is_float else number]
        else:
            words.append(next(arguments))
    return words, vectors


def _places_of_register(builder: Any, core: Any, index: int) -> Register:
    code, start = CoreCode(builder, core), field_offset(CORE, "registers") + 4 * REGISTER_WORDS * index
    return Register(code.at(core, INTEGERS, start), code.at(core, INT32, start + 4 * LANES))


def _call_service(instruction: Instruction, builder: Any, core: Any, site: Any, *passed: Any) -> Any:
    words, vectors = _operands(instruction, builder, passed)
    for index, vector in vectors.items():
        for part, place in zip(vector, _places_of_register(builder, core, index)):
            builder.store(part, place, align=4)
    word = call_directly(builder, symbol_of(instruction), [core, site, *words])
    if instruction.result not in VECTORS:
        return word
    parts = [builder.load(place, align=4) for place in _places_of_register(builder, core, 0)]
    return cgutils.make_anonymous_struct(builder, parts)


def _take_shortcut(instruction: Instruction, way: Shortcut, site: Any, *passed: Any) -> Any:
    words, vectors = _operands(instruction, way.builder, passed)
    result = SHORTCUTS[instruction.service](way, site, *words, *vectors.values())
    return cgutils.make_anonymous_struct(way.builder, result) if instruction.result in VECTORS else result


def _emit_count(code: CoreCode, site: Any, line: Any, scalar_ops: Any, vector_ops: Any) -> None:
    """`scheduler.count_operations`. The amounts are constants, so LLVM drops the addition of a 0."""
    code.count(INT64(SCALAR_OPS), scalar_ops)
    code.tally(line, INT64(SCALAR_OPS), scalar_ops)
    code.tally(line, INT64(VECTOR_OPS), vector_ops)


def emit_instruction(
    instruction: Instruction, is_inlined: bool, context: Any, builder: Any, signature: Any, values: Any
) -> Any:
    record, *arguments = cgutils.unpack_tuple(builder, values[0])
    core, call = builder.ptrtoint(record, INT64), functools.partial(_call_service, instruction)
    if instruction is COUNT:
        _emit_count(CoreCode(builder, core), *arguments)
    elif instruction.service in SHORTCUTS:
        parameters = [each.type for each in (core, *arguments)]
        function_type = ir.FunctionType(VECTOR if instruction.result in VECTORS else INT64, parameters)
        name, usual = f"{instruction.__name__} {function_type}", functools.partial(_take_shortcut, instruction)
        shortcut = define_shortcut(builder.module, name, function_type, usual, call, is_inlined)
        result = builder.call(shortcut, [core, *arguments])
        builder.function.attributes.add("optsize")  # Unrolling loops of shortcuts takes long, and gains little.
    else:
        result = call(builder, core, *arguments)
    if instruction.result is Kind.NOTHING:
        return context.get_dummy_value()
    is_float = context.get_value_type(signature.return_type) == FLOAT32
    return builder.bitcast(builder.trunc(result, INT32), FLOAT32) if is_float else result
