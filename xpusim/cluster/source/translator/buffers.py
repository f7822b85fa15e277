"""Makes a buffer of each variable that is in memory. Its address is then a constant."""

from dataclasses import dataclass, field

from xpusim.cluster.source.ir.model import TOKEN, Instruction, Unsupported, Value, constant, symbol_of
from xpusim.cluster.source.ir.types import INT64, POINTER
from xpusim.cluster.source.names import plain_name
from xpusim.cluster.source.translator import placeholders
from xpusim.cluster.source.translator.emitter import Emitter, Storage
from xpusim.cluster.source.translator.native import HOST_CONSTANT
from xpusim.kernels.cluster import buffers, ranges
from xpusim.kernels.cluster.addresses import buffer_address
from xpusim.kernels.cluster.layout import BUFFER_IDS, FIRST_GROUP, FIRST_LOCAL, FIRST_SHARED, Element
from xpusim.kernels.cluster.raw import Service

_IDS = {
    "shared variables and constant tables": range(FIRST_SHARED, FIRST_GROUP),
    "group variables": range(FIRST_GROUP, FIRST_LOCAL),
    "local variables in memory": range(FIRST_LOCAL, BUFFER_IDS),
}
_SHARED, _GROUP, _LOCAL = _IDS
_ANNOTATED: dict[bytes | None, tuple[str, Service]] = {
    b"xpusim.shared": (_SHARED, buffers.declare_shared),
    b"xpusim.group_shared": (_GROUP, buffers.declare_group_shared),
}
_ELEMENTS = {1: Element.int8, 2: Element.int16, 4: Element.int32, 8: Element.int64}
_SCOPE_CALLS = ("llvm.lifetime", "llvm.stacksave", "llvm.stackrestore", placeholders.PIN)


@dataclass
class Buffers:
    names: dict[int, str] = field(default_factory=dict)
    element_bytes: dict[int, int] = field(default_factory=dict)

    @property
    def shared_count(self) -> int:
        return self._count(_SHARED)

    @property
    def group_count(self) -> int:
        return self._count(_GROUP)

    def _count(self, kind: str) -> int:
        return sum(buffer_id in _IDS[kind] for buffer_id in self.names)

    def add(self, emit: Emitter, kind: str, storage: Storage) -> int:
        if (count := self._count(kind)) == len(_IDS[kind]):
            raise Unsupported(emit.place, f"with its calls inlined, the kernel has over {count} {kind}")
        buffer_id, first = _IDS[kind][count], next(storage.type.leaves(), None)
        size = first.type.lane.size if first else 1
        self.names[buffer_id] = storage.name
        self.element_bytes[buffer_id] = size if size in _ELEMENTS and not storage.type.stride % size else 1
        return buffer_id

    def declare(self, emit: Emitter, service: Service, buffer_id: int, storage: Storage, count: Value) -> None:
        size = self.element_bytes[buffer_id]
        emit.at((storage.frame, *emit.place[1:]) if storage.frame else emit.place).describe("declaration")
        elements = emit.binary("mul", emit.word(count), storage.type.stride // size)
        pointer = emit.service(service, buffer_id, elements, _ELEMENTS[size])
        emit.service(ranges.note_simd, pointer, int(storage.is_simd))


def _address(buffer_id: int) -> Value:
    return Value(POINTER, f"inttoptr (i64 {buffer_address(buffer_id)} to ptr)")


def declare_locals(emit: Emitter, table: Buffers) -> None:
    """A buffer takes local memory for as long as its variable is in scope."""
    allocations = {each.name: each for each in emit.function if each.opcode == "alloca"}
    storages = {name: storage for name in allocations if (storage := emit.storage(name))}
    ids = {name: table.add(emit.at(allocations[name].place), _LOCAL, storage) for name, storage in storages.items()}
    scoped = {each.operands[0].text for each in emit.function if each.callee.startswith("llvm.lifetime.start")}

    def declare(name: str) -> None:
        table.declare(emit, buffers.declare_local, ids[name], storages[name], allocations[name].operands[0])

    def replace(emit: Emitter, instruction: Instruction) -> Value | None:
        callee, subject = instruction.callee, instruction.operands[0].text if instruction.operands else ""
        emit.describe("scope")
        if instruction.opcode == "alloca":
            if instruction.name not in scoped:
                declare(instruction.name)
            return _address(ids[instruction.name])
        if callee.startswith("llvm.stacksave"):
            return emit.pointer(emit.service(buffers.enter_scope))
        if callee.startswith("llvm.stackrestore"):
            emit.service(buffers.leave_scope, instruction.operands[0])
        elif callee.startswith("llvm.lifetime.start") and subject in ids:
            declare(subject)
        elif callee.startswith("llvm.lifetime.end") and subject in ids:
            emit.service(buffers.end_local, ids[subject])
        return None

    emit.rewrite(lambda each: each.opcode == "alloca" or each.callee.startswith(_SCOPE_CALLS), replace)


def declare_globals(emit: Emitter, table: Buffers) -> None:
    """Declare the globals that the kernel uses, at its start. One in no shared memory is a constant table."""
    ids: dict[str, int] = {}

    def bound(value: Value) -> Value:
        if not value.symbols or value.text.startswith(f"@{HOST_CONSTANT}"):
            return value
        tokens = (address_of(symbol_of(each)) if each[0] == "@" else each for each in TOKEN.findall(value.text))
        return Value(value.type, " ".join(tokens))

    def address_of(symbol: str) -> str:
        if symbol not in ids:
            place = emit.place
            declare(symbol)
            emit.at(place)
        return _address(ids[symbol]).text

    def declare(symbol: str) -> None:
        storage, variable = emit.storage(symbol), emit.module.variable(symbol)
        if not storage or not variable:
            what = (
                f"the address of {plain_name(symbol)} is kept, but a kernel's calls must be known when it is compiled"
            )
            raise Unsupported(emit.place, what)
        if not variable.initializer:
            raise Unsupported(emit.place, f"{plain_name(symbol)} is not defined in this file's device code")
        kind, service = _ANNOTATED.get(emit.module.annotations.get(symbol), (_SHARED, buffers.declare_constant))
        ids[symbol] = buffer_id = table.add(emit, kind, storage)
        if service is buffers.declare_constant:
            emit.service(service, buffer_id, storage.type.stride, emit.host_constant(bound(variable.initializer)))
        else:
            table.declare(emit.at(emit.place[:1]), service, buffer_id, storage, constant(INT64, 1))

    for instruction in emit.function:
        emit.at(instruction.place)
        instruction.operands = [bound(operand) for operand in instruction.operands]
    emit.prepend()
