"""A cluster kernel behind a custom operator's declaration."""

from collections.abc import Sequence
from typing import Any

from xpusim.cluster.machine.arguments import PointerArgument
from xpusim.cluster.machine.launch import Grid
from xpusim.cluster.python.kernels import Kernel, launch_on_values
from xpusim.device.calls import Call
from xpusim.device.memory.claim import Claim
from xpusim.device.streams import Stream
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare import Operand, Operator
from xpusim.device_api.declare.command import OperatorCommand
from xpusim.device_api.declare.operator import Sequel
from xpusim.kernels.cluster.layout import MAX_CORES, Element, Use

_USES = {"read": Use.READ, "write": Use.WRITE, "update": Use.READ | Use.WRITE}


class KernelOperator(Operator):
    """Launches the kernel on all the cores of the context's clusters."""

    kernel: Kernel

    def _submit(
        self,
        call: Call,
        context: ContextState,
        stream: Stream,
        command: OperatorCommand,
        given: tuple[Any, ...],
        values: Sequence[Any],
    ) -> Sequel:
        grid = Grid(context.ncluster(), min(call.state.profile.clusters.cores, MAX_CORES))
        words = command.plan.kernel_arguments(list(map(_held_to, command.plan.operands, command.claims)), values)
        launch_on_values(call, stream, self.kernel, grid, words, command.plan.work, command.inputs)
        return None


def _held_to(operand: Operand[Any], claim: Claim) -> PointerArgument:
    """A kernel's pointer that may reach only its declared extent, for its declared use."""
    bounds, slack = (claim.offset, claim.offset, claim.stop), claim.buffer.reserved - claim.stop
    return PointerArgument(operand.name, Element[operand.type], claim.buffer, *bounds, slack, _USES[claim.extent.use])
