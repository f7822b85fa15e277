"""Has the kernel tally its scalar and vector operations by source line, once for each line of a block."""

from collections import Counter

from xpusim.cluster.machine.description import Line
from xpusim.cluster.source.ir.model import TERMINATORS, Instruction
from xpusim.cluster.source.translator.emitter import Emitter, users_line
from xpusim.cluster.source.translator.native import COUNT, service_symbol
from xpusim.kernels.cluster import ranges, waits
from xpusim.kernels.cluster.layout import VECTOR_OPS

_VECTOR_SERVICES = {service_symbol(ranges.load_vector_bytes), service_symbol(ranges.store_vector_bytes)}
# A barrier ends a phase, which has a slowest core of its own.
_BARRIERS = set(map(service_symbol, (waits.barrier, waits.own_group_barrier, waits.groups_barrier, waits.lock)))


def tally_lines(emit: Emitter) -> None:
    """Add a tally by line to the counts that the other passes have put in, so it has to run after them."""
    pending = Counter[tuple[Line, int]]()

    def tally(emit: Emitter, instruction: Instruction) -> None:
        if instruction.callee == COUNT:
            _, counter, amount = instruction.operands
            if amount.is_constant:
                pending[users_line(instruction.place), int(counter.text)] += int(amount.text)
            else:
                emit.tally(users_line(instruction.place), int(counter.text), amount)
        elif instruction.callee in _VECTOR_SERVICES:
            pending[users_line(instruction.place), VECTOR_OPS] += 1
        elif instruction.opcode in TERMINATORS or instruction.callee in _BARRIERS:
            for key, count in pending.items():
                emit.tally(*key, count)
            pending.clear()
        emit.keep(instruction)

    emit.rewrite(lambda _: True, tally)
