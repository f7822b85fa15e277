"""Where a core waits for others: the barriers of a cluster and of its groups, and the cluster's lock.

A service that may wait returns 1 if the core has to pause. A compiled core has done so by then.
"""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.fences import outlast_barrier
from xpusim.kernels.cluster.incidents import STACK_CONTEXT, is_same_place, leave_core, note_incident, report
from xpusim.kernels.cluster.layout import BARRIERS, MAX_GROUPS, Problem, Record, Status
from xpusim.kernels.cluster.raw import Service, core_at, int64_at, machine_of, subroutine
from xpusim.kernels.cluster.stacks import switch_to_saved
from xpusim.kernels.cluster.stamps import GUARDED, stamp_for
from xpusim.kernels.cluster.tallies import charge
from xpusim.kernels.cluster.turns import pass_turn


@inline
def pause(core: Record, site: int) -> int:
    """A compiled core goes back to the scheduler. A plain one has to do that itself, when this returns 1."""
    core.site = site
    if machine_of(core).entry:
        leave_core(core)
    return 1


@inline
def _wait_for_groups(core: Record, site: int, groups: int) -> int:
    charge(core, site, BARRIERS, 1)
    core.status, core.awaited_groups = Status.AT_BARRIER, groups
    machine, core.site = machine_of(core), site
    machine.has_partial_waits |= groups != 0
    if machine.entry and pass_turn(machine, core, True):  # Going by way of the scheduler takes two switches.
        switch_to_saved(core.stack + STACK_CONTEXT, core_at(machine.cores, machine.running).stack + STACK_CONTEXT)
        return 1
    return pause(core, site)


@Service
def barrier(core: Record, site: int) -> int:
    return _wait_for_groups(core, site, 0)


@Service
def own_group_barrier(core: Record, site: int) -> int:
    return _wait_for_groups(core, site, 1 << core.index % machine_of(core).group_count)


@Service
def groups_barrier(core: Record, site: int, mask: int) -> int:
    """A core whose group is not in the mask goes straight on."""
    count = machine_of(core).group_count
    return _wait_for_groups(core, site, mask & (1 << count) - 1) if mask >> core.index % count & 1 else 0


@inline
def _give_lock(core: Record) -> None:
    machine_of(core).lock_holder = core.index + 1
    core.stamp |= GUARDED


@Service
def lock(core: Record, site: int) -> int:
    machine = machine_of(core)
    if not machine.lock_holder:
        _give_lock(core)
        return 0
    core.status, core.link, machine.has_partial_waits = Status.AT_LOCK, 0, True
    return pause(core, site)


@Service
def unlock(core: Record, site: int) -> int:
    machine = machine_of(core)
    if machine.lock_holder == core.index + 1:
        machine.lock_holder = 0
        core.stamp &= ~GUARDED
    else:
        report(core, site, Problem.NOT_LOCKED, 0, 0, 0, 0)
    return 0


@subroutine
def release(core: Record) -> None:
    """Start a core, or let it past its barrier, in the machine's epoch."""
    machine = machine_of(core)
    core.status, core.link = Status.READY, 0
    core.stamp = stamp_for(machine.epoch, machine.cluster, core.index)
    if machine.lock_holder == core.index + 1:
        core.stamp |= GUARDED
    if core.in_flight:
        outlast_barrier(core)


@inline
def check_same_barrier(core: Record, first: Record) -> None:
    if core.awaited_groups != first.awaited_groups or not is_same_place(machine_of(core), core.site, first.site):
        note_incident(core, core.site, Problem.BARRIERS_DIFFER, 0, 0, first.index, first.site)


@inline
def _have_all_come(machine: Record, groups: int) -> bool:
    for index in range(machine.core_count):
        core = core_at(machine.cores, index)
        is_there = core.status == Status.AT_BARRIER and core.awaited_groups == groups
        if groups >> index % machine.group_count & 1 and not is_there and core.status != Status.RETURNED:
            return False
    return True


@inline
def _join_clocks(machine: Record, groups: int) -> None:
    """Each of the groups has now waited for the others, and for whatever they had waited for."""
    clocks, count = int64_at(machine.group_clocks), machine.group_count
    if machine.epoch == machine.phase_epoch:
        for entry in range(count * MAX_GROUPS):
            clocks[entry] = 0
    machine.epoch += 1
    for other in range(count):
        latest = machine.epoch if groups >> other & 1 else 0
        for group in range(count):
            if groups >> group & 1:
                latest = max(latest, clocks[group * MAX_GROUPS + other])
        for group in range(count):
            if groups >> group & 1:
                clocks[group * MAX_GROUPS + other] = latest


@subroutine
def _release_groups(machine: Record, groups: int) -> None:
    """Each group may have come to a barrier of its own, as a producer and a consumer do."""
    _join_clocks(machine, groups)
    for group in range(machine.group_count):
        first = -1
        for index in range(group, machine.core_count if groups >> group & 1 else 0, machine.group_count):
            core = core_at(machine.cores, index)
            if core.status == Status.AT_BARRIER:
                first = index if first < 0 else first
                check_same_barrier(core, core_at(machine.cores, first))
                release(core)


@subroutine
def wake_some(machine: Record) -> bool:
    """When no core is ready: wake those that need not wait for the whole cluster, and say whether there were any."""
    has_woken, stuck = False, -1
    for index in range(machine.core_count):
        core = core_at(machine.cores, index)
        if core.status == Status.AT_LOCK and not machine.lock_holder:
            _give_lock(core)
            core.status, has_woken = Status.READY, True
        elif core.status == Status.AT_LOCK and stuck < 0:
            stuck = index
        elif core.status == Status.AT_BARRIER and core.awaited_groups and _have_all_come(machine, core.awaited_groups):
            _release_groups(machine, core.awaited_groups)
            has_woken = True
    if stuck >= 0 and not has_woken:
        core, holder = core_at(machine.cores, stuck), core_at(machine.cores, machine.lock_holder - 1)
        where = -1 if holder.status == Status.RETURNED else holder.site
        note_incident(core, core.site, Problem.STUCK_AT_LOCK, 0, 0, holder.index, where)
    return has_woken
