"""Notes what a core did wrong."""

from xpusim.kernels.cluster.layout import CORE, MACHINE, MAX_INCIDENTS, Problem, Record, field_offset
from xpusim.kernels.cluster.raw import address_of, buffer_of, incident_at, machine_of, subroutine
from xpusim.kernels.cluster.stacks import switch_to_saved

CORE_CONTEXT, MACHINE_CONTEXT = field_offset(CORE, "context"), field_offset(MACHINE, "context")


@subroutine
def report(core: Record, site: int, problem: int, use: int, pointer: int, size: int, other: int) -> None:
    """Only the first of each problem at each site is kept. What `other` means depends on the problem."""
    machine = machine_of(core)
    if machine.is_halted:
        return
    if problem >= Problem.NO_ROOM:
        machine.is_halted = True
    elif machine.incident_count == MAX_INCIDENTS - 1:
        return
    for index in range(machine.incident_count):
        earlier = incident_at(machine.incidents, index)
        if earlier.site == site and earlier.problem == problem:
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
    # A compiled core stops here for good. Only the step limit is reported from the scheduler's own stack.
    if machine.is_halted and machine.entry and not (problem == Problem.ENDLESS and size):
        switch_to_saved(address_of(core) + CORE_CONTEXT, core.machine + MACHINE_CONTEXT)
