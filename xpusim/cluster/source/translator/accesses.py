"""Turns the kernel's loads, stores and copies into services."""

from xpusim.cluster.machine.description import SiteKind
from xpusim.cluster.source.ir.model import Instruction, Role, Unsupported, Value, constant
from xpusim.cluster.source.ir.types import POINTER, Type
from xpusim.cluster.source.translator import placeholders
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.cluster.source.translator.flow import UNKNOWN
from xpusim.cluster.source.translator.native import STAGE
from xpusim.kernels.cluster import addresses, ranges
from xpusim.kernels.cluster.layout import SCALAR_OPS, VECTOR_BYTES

_COPIES = ("llvm.memcpy", "llvm.memmove", "llvm.memset")
_WORD = 4


def drop_unset_stores(emit: Emitter) -> None:
    """Remove the store of "unset" into each variable that stayed in memory, where it starts unwritten anyway."""
    starts = {each.name: each.place for each in emit.function if each.callee == placeholders.UNSET}
    emit.rewrite(lambda it: it.opcode == "store" and starts.get(it.operands[0].text) == it.place, lambda *_: None)


def check_accesses(emit: Emitter) -> None:
    emit.rewrite(lambda each: each.opcode in _HANDLERS or each.callee.startswith(_COPIES), _replace)


def _replace(emit: Emitter, instruction: Instruction) -> Value | None:
    emit.describe("access", SiteKind.ELEMENT)
    return _HANDLERS.get(instruction.opcode, _copy)(emit, instruction)


def _carries_marks(access: Instruction, type: Type) -> bool:
    """Whether the access may move unwritten bytes, and so keeps them marked instead of reporting them."""
    return type.is_aggregate or type.kind == "vector" or access.place[0].role is Role.MOVE


def _extent(access: Instruction, type: Type) -> tuple[int, int]:
    """The size, and the alignment that the card needs. Shipped kernels keep 64-bit integers at any word."""
    if type.size > VECTOR_BYTES:
        raise Unsupported(access.place, f"a core cannot load or store {type.size} bytes at once")
    needed = VECTOR_BYTES if type.size == VECTOR_BYTES else 1 if access.place[0].role is Role.MOVE else _WORD
    return type.size, min(access.alignment, type.alignment, needed)


def _load(emit: Emitter, load: Instruction) -> Value:
    (pointer,) = load.operands
    if not _carries_marks(load, load.type):
        if _extent(load, load.type) == (_WORD, _WORD):
            return emit.from_word(emit.service(ranges.read_word, pointer), load.type)
        return emit.load(load.type, emit.pointer(emit.service(ranges.read_range, pointer, *_extent(load, load.type))))
    source = " or ".join(target.name for target in emit.targets(pointer)) or "memory"
    result = constant(load.type, 0)
    for type, offset, path in load.type.leaves():
        unwritten = emit.service(ranges.load_marked, emit.offset(pointer, offset), *_extent(load, type), STAGE)
        part = emit.stage_in(type, unwritten, f"a copy of a part of {source}")
        result = emit.make("insertvalue", load.type, result, part, detail=", ".join(map(str, path))) if path else part
    return result


def _store(emit: Emitter, store: Instruction) -> None:
    value, pointer = store.operands
    for type, offset, path in value.type.leaves():
        part = emit.make("extractvalue", type, value, detail=", ".join(map(str, path))) if path else value
        part = _as_the_host_sees(emit, part) if type is POINTER else part
        where = emit.offset(pointer, offset), *_extent(store, type), STAGE
        if _carries_marks(store, value.type):
            emit.service(ranges.store_marked, *where, emit.stage_out(part))
        elif _extent(store, type) == (_WORD, _WORD):
            emit.service(ranges.write_word, pointer, part)
        else:
            emit.store(part, STAGE)
            emit.service(ranges.write_range, *where)


def _copy(emit: Emitter, call: Instruction) -> None:
    target, source, size, _ = call.operands
    is_fill = call.callee.startswith("llvm.memset")
    emit.describe("memset" if is_fill else "the copy")
    emit.service(ranges.fill_range if is_fill else ranges.copy_range, target, emit.word(source, signed=False), size)
    words = emit.binary("udiv", emit.binary("add", emit.word(size), _WORD - 1), _WORD)
    emit.count(SCALAR_OPS, emit.binary("mul", words, 1 if is_fill else 2))


def _as_the_host_sees(emit: Emitter, pointer: Value) -> Value:
    """Turn a pointer into its device address.

    A pointer that came as an argument holds a tag and a buffer's id. It must lose them before it is stored, made an
    integer, or compared with a pointer that the kernel loaded.
    """
    if pointer.is_constant or emit.targets(pointer):
        return pointer
    unmarked = emit.placeholder(placeholders.UNMARKED, POINTER, pointer)
    changed_bits = emit.binary("xor", emit.service(addresses.device_address, unmarked), emit.word(unmarked))
    return emit.pointer(emit.binary("xor", emit.word(pointer), changed_bits))  # So it stays unset if it was.


def _expose_addresses(emit: Emitter, instruction: Instruction) -> None:
    operands = instruction.operands
    if operands[0].type is POINTER and not any(each.is_constant for each in operands):
        roots = set().union(*map(emit.roots, operands))
        if instruction.opcode == "ptrtoint" or len(roots) > 1 or UNKNOWN in roots:
            instruction.operands = [_as_the_host_sees(emit, each) for each in operands]
    emit.keep(instruction)


_HANDLERS = {"load": _load, "store": _store, "icmp": _expose_addresses, "ptrtoint": _expose_addresses}
