"""A kernel's `printf`. The host's own prints it, with a format that has been checked against the values."""

import re
from collections.abc import Iterator

from xpusim.cluster.source.ir.model import Instruction, Unsupported, Value, constant
from xpusim.cluster.source.ir.types import DOUBLE, INT8, INT16, INT32, POINTER, array
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.cluster.source.undefined import SERVICE_PREFIX
from xpusim.kernels.cluster import addresses

PRINTF = f"{SERVICE_PREFIX}printf"

_CONVERSION = re.compile(rb"%([-+ #0]*(?:\d{1,4}|\*)?(?:\.(?:\d{0,4}|\*))?)(hh|h|ll|[ljztL])?(.?)", re.DOTALL)
_NARROWED = {b"hh": INT8, b"h": INT16, b"": INT32}


def expand_printf(emit: Emitter, call: Instruction) -> Value:
    values = iter(call.operands[1:])
    arguments: list[Value] = []

    def convert(conversion: re.Match[bytes]) -> bytes:
        style, length, letter = conversion.groups(b"")
        if letter == b"%":
            return b"%%"
        arguments.extend(emit.resize(_next(emit, values, "integer"), INT32) for _ in range(style.count(b"*")))
        if letter and letter in b"diuoxX":
            value, is_signed = _next(emit, values, "integer"), letter in b"di"
            arguments.append(emit.word(emit.resize(value, _NARROWED.get(length, value.type)), signed=is_signed))
            return b"%" + style + b"ll" + letter
        arguments.append(_other_argument(emit, values, letter))
        return b"%" + style + letter

    format = _on_the_host(emit, _CONVERSION.sub(convert, _literal(emit, call.operands[0])))
    result = emit.make("call", INT32, format, *arguments, detail="printf", fixed_parameters=1)
    emit.call("fflush", INT32, constant(POINTER, 0))
    return result


def _other_argument(emit: Emitter, values: Iterator[Value], letter: bytes) -> Value:
    if letter == b"c":
        return emit.resize(_next(emit, values, "integer"), INT32)
    if letter == b"s":
        return _on_the_host(emit, _literal(emit, _next(emit, values, "pointer")))
    if letter == b"p":
        return emit.service(addresses.device_address, _next(emit, values, "pointer"))
    if letter and letter in b"aAeEfFgG":
        value = _next(emit, values, "float")
        return emit.cast("fptrunc" if value.type.bits > DOUBLE.bits else "fpext", value, DOUBLE)
    raise Unsupported(emit.place, f"a kernel's printf has no conversion %{letter.decode(errors='replace')}")


def _next(emit: Emitter, values: Iterator[Value], kind: str) -> Value:
    if not (value := next(values, None)) or value.type.kind != kind:
        raise Unsupported(emit.place, f"the format of this printf needs a value of {kind} type that it is not given")
    return value


def _literal(emit: Emitter, pointer: Value) -> bytes:
    text = emit.module.string(pointer.symbols[0]) if pointer.text.startswith("@") else None
    if text is None:
        raise Unsupported(emit.place, "the format and the strings of a kernel's printf must be literals")
    return text


def _on_the_host(emit: Emitter, text: bytes) -> Value:
    escaped = "".join(f"\\{byte:02X}" for byte in text)
    return emit.host_constant(Value(array(INT8, len(text) + 1), f'c"{escaped}\\00"'))
