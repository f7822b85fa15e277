"""A core's turn: starting it, and counting its steps when it ends."""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.incidents import note_incident
from xpusim.kernels.cluster.layout import BARRIERS, DMA_BYTES, DMAS, SCALAR_OPS, VECTOR_OPS, Problem, Record, Status
from xpusim.kernels.cluster.raw import core_at

_PASSES_BETWEEN_PAUSES = 4096


@inline
def start_turn(machine: Record, core: Record) -> None:
    machine.running, core.passes_left = core.index, _PASSES_BETWEEN_PAUSES


@inline
def count_steps(machine: Record, core: Record) -> None:
    """Steps are in rough proportion to the time that emulating them takes, whatever the profile."""
    counts = core.counts
    steps = (
        counts[SCALAR_OPS] + 4 * counts[VECTOR_OPS] + 32 * (counts[DMAS] + counts[BARRIERS]) + counts[DMA_BYTES] // 16
    )
    machine.steps += steps - core.steps
    core.steps = steps
    if machine.steps - machine.steps_before_cluster > machine.max_steps and core.status != Status.RETURNED:
        note_incident(core, core.site, Problem.ENDLESS, 0, 0, machine.max_steps, 0)


@inline
def pass_turn(machine: Record, core: Record, is_started: bool) -> bool:
    """Give the turn to the next core without the scheduler, and say whether that was possible.

    That core must be ready, and in the middle of the kernel if `is_started`, or else at its beginning.
    """
    if core.index + 1 == machine.core_count:
        return False
    following = core_at(machine.cores, core.index + 1)
    if following.status != Status.READY or following.is_started != is_started:
        return False
    count_steps(machine, core)
    if machine.is_halted:
        return False
    start_turn(machine, following)
    return True
