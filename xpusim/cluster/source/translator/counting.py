"""Counts the kernel's own operations, by the Python language's rules, and lets the machine see each pass of a loop."""

from collections import Counter

from xpusim.cluster.source.ir.model import BINARY, COMPARISONS, CONVERSIONS, TERMINATORS, Instruction, Place, Role
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.cluster.source.translator.flow import back_edges
from xpusim.cluster.source.undefined import SERVICE_PREFIX
from xpusim.kernels.cluster import scheduler
from xpusim.kernels.cluster.layout import SCALAR_OPS, VECTOR_BYTES, VECTOR_OPS

_COUNTED = BINARY | COMPARISONS | CONVERSIONS | {"fneg", "load", "store"}
# These count themselves, or are no work.
_UNCOUNTED_CALLS = (SERVICE_PREFIX, "xpusim.", "llvm.lifetime", "llvm.stack", "llvm.mem", "llvm.expect", "llvm.assume")


def count_operations(emit: Emitter) -> None:
    kernel, edges = emit.function, back_edges(emit.function)
    latches = {id(kernel.blocks[latch][-1]) for latch, _ in edges}
    # A loop's test is one operation with its branch, and an index is one with its load or store.
    free = {test.text for _, head in edges for test in kernel.blocks[head][-1].operands}
    free |= {each.name for each in kernel if each.opcode == "getelementptr"} - _used_as_values(emit)
    pending = Counter[tuple[Place, int]]()

    def count(emit: Emitter, instruction: Instruction) -> None:
        # Work is credited to the DMAs in flight and to the phase, so the counts must be there by the next instruction.
        if instruction.opcode in TERMINATORS or instruction.callee.startswith(SERVICE_PREFIX):
            for (place, counter), amount in pending.items():  # Each keeps its place for the tallies. LLVM adds them up.
                emit.at(place).count(counter, amount)
            pending.clear()
            emit.at(instruction.place)
        elif instruction.name not in free and _is_work(instruction):
            types = instruction.type, *(operand.type for operand in instruction.operands)
            counter = VECTOR_OPS if any(type.size >= VECTOR_BYTES for type in types) else SCALAR_OPS
            pending[instruction.place, counter] += 1
        if id(instruction) in latches:
            emit.describe("loop")
            emit.service(scheduler.loop_pass, 1)
        emit.keep(instruction)

    emit.rewrite(lambda _: True, count)


def _used_as_values(emit: Emitter) -> set[str]:
    """All but the registers that only say where to load or store."""
    addresses = {"load": slice(0), "store": slice(1), "getelementptr": slice(1, None)}
    return {
        operand.text for each in emit.function for operand in each.operands[addresses.get(each.opcode, slice(None))]
    }


def _is_work(instruction: Instruction) -> bool:
    if instruction.place[0].role is Role.FREE:
        return False
    if instruction.opcode == "call":
        return not instruction.callee.startswith(_UNCOUNTED_CALLS)
    if instruction.opcode == "getelementptr":
        return any(index.text != "0" for index in instruction.operands[1:])
    return instruction.opcode in _COUNTED
