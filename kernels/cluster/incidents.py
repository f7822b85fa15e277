"""Notes what a core did wrong."""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.layout import INCIDENT, MACHINE, MAX_INCIDENTS, STACK, Problem, Record, Status, field_offset
from xpusim.kernels.cluster.raw import buffer_of, incident_at, int32_at, machine_of, move_bytes, subroutine
from xpusim.kernels.cluster.stacks import switch_to_saved

STACK_CONTEXT, MACHINE_CONTEXT = field_offset(STACK, "context"), field_offset(MACHINE, "context")
_INCIDENT_BYTES = INCIDENT.itemsize


@inline
def leave_core(core: Record) -> None:
    """Go back from a compiled core's stack to the scheduler's."""
    switch_to_saved(core.stack + STACK_CONTEXT, core.machine + MACHINE_CONTEXT)


@inline
def is_same_place(machine: Record, site: int, other: int) -> bool:
    return int32_at(machine.places)[site] == int32_at(machine.places)[other]


@subroutine
def note_incident(core: Record, site: int, problem: int, use: int, pointer: int, size: int, other: int) -> None:
    """Only the first of each problem at each place is kept. What `other` means depends on the problem."""
    machine = machine_of(core)
    was_halted = machine.is_halted
    if problem >= Problem.NO_ROOM:
        machine.is_halted, core.status = True, Status.TRAPPED
    elif machine.incident_count >= MAX_INCIDENTS - 1:
        return
    if was_halted and problem != Problem.RACE:
        return
    for index in range(machine.incident_count):
        earlier = incident_at(machine.incidents, index)
        if earlier.problem == problem and is_same_place(machine, earlier.site, site):
            return
    incident = incident_at(machine.incidents, machine.incident_count)
    machine.incident_count += 1
    incident.problem = problem
    incident.site = site
    incident.cluster = machine.cluster
    incident.core = core.index
    incident.use = use
    incident.pointer = pointer
    incident.size = size
    incident.buffer_size = buffer_of(core, pointer).size
    incident.other = other
    incident.stamp = core.stamp
    incident.follows_carry = machine.carried_unwritten


@subroutine
def report(core: Record, site: int, problem: int, use: int, pointer: int, size: int, other: int) -> None:
    """`note_incident`, on the core's own stack. A compiled core that can go no further stops here for good."""
    note_incident(core, site, problem, use, pointer, size, other)
    if problem >= Problem.NO_ROOM and machine_of(core).entry:
        leave_core(core)


@inline
def drop_incident(machine: Record, index: int) -> None:
    machine.incident_count -= 1
    place = machine.incidents + index * _INCIDENT_BYTES
    move_bytes(place, place + _INCIDENT_BYTES, (machine.incident_count - index) * _INCIDENT_BYTES)
