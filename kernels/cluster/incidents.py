"""Notes what a core did wrong."""

from xpusim.kernels.cluster.layout import MAX_INCIDENTS, Problem, Record
from xpusim.kernels.cluster.raw import buffer_of, incident_at, machine_of, subroutine


@subroutine
def report(core: Record, site: int, problem: int, use: int, pointer: int, size: int, other: int) -> None:
    """Only the first of each problem at each site is kept. What `other` means depends on the problem."""
    machine = machine_of(core)
    if machine.is_halted:
        return
    if problem >= Problem.NO_ROOM:
        # The core goes on, harmlessly, as far as its next loop pass or barrier.
        machine.is_halted = True
        core.passes_left = 0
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
