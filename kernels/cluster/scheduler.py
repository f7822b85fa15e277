"""Runs the clusters one after another, and each one's cores in turn from barrier to barrier."""

from enum import IntEnum

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.buffers import release_down_to
from xpusim.kernels.cluster.fences import complete, count_overlap
from xpusim.kernels.cluster.incidents import MACHINE_CONTEXT, STACK_CONTEXT, report
from xpusim.kernels.cluster.layout import (
    COUNTERS,
    DMA_WAITS,
    FIRST_GROUP,
    FIRST_SHARED,
    FULL_FENCE,
    SCALAR_OPS,
    VECTOR_OPS,
    Problem,
    Record,
    Space,
    Status,
)
from xpusim.kernels.cluster.races import forget_accesses
from xpusim.kernels.cluster.raw import (
    Service,
    address_of,
    buffer_at,
    core_at,
    int64_at,
    machine_of,
    memory_at,
    stack_at,
    subroutine,
    transfer_at,
)
from xpusim.kernels.cluster.stacks import call_address, switch_to_new, switch_to_saved
from xpusim.kernels.cluster.tallies import add_to_path, charge, clear_tallies, close_path, tally
from xpusim.kernels.cluster.turns import count_steps, pass_turn, start_turn
from xpusim.kernels.cluster.waits import check_same_barrier, pause, release, wake_some

FINISHED = -1
_STEPS_PER_SLICE = 1 << 25
"""After so many, Python gets a turn, in which it can see Ctrl-C."""


class Identity(IntEnum):
    core_id = 0
    core_num = 1
    cluster_id = 2
    cluster_num = 3


@Service
def identity(core: Record, site: int, which: int) -> int:
    machine = machine_of(core)
    return (core.index, machine.core_count, machine.cluster, machine.cluster_count)[which]


@Service
def argument(core: Record, site: int, index: int) -> int:
    return int64_at(machine_of(core).arguments)[index]


@Service
def pointer_argument(core: Record, site: int, index: int, like: int) -> int:
    """`like` tells only the compiler whether its elements are floats."""
    return int64_at(machine_of(core).arguments)[index]


@Service
def count_operations(core: Record, site: int, line: int, scalar_ops: int, vector_ops: int) -> int:
    """Vector instructions are only tallied here, as each counts itself."""
    core.counts[SCALAR_OPS] += scalar_ops
    tally(core, line, SCALAR_OPS, scalar_ops)
    tally(core, line, VECTOR_OPS, vector_ops)
    return 0


@Service
def loop_pass(core: Record, site: int, scalar_ops: int) -> int:
    charge(core, site, SCALAR_OPS, scalar_ops)
    core.passes_left -= 1
    return pause(core, site) if core.passes_left < 0 else 0


@Service
def loop_step(core: Record, site: int, step: int) -> int:
    """In C a step of 0 never ends, where Python's `range` would raise."""
    if not step:
        report(core, site, Problem.ENDLESS, 0, 0, 0, 0)
    return step or 1


@Service
def trap(core: Record, site: int) -> int:
    """The kernel stops itself."""
    report(core, site, Problem.TRAP, 0, 0, 0, 0)
    return 0


@inline
def _end_core(core: Record) -> None:
    if core.in_flight:  # No line asks for this wait, so it goes to that of the last DMA.
        charge(core, transfer_at(core.transfers, core.in_flight - 1).site, DMA_WAITS, 1)
    complete(core, FULL_FENCE)
    release_down_to(core, 0)
    for buffer in range(machine_of(core).group_shared_count):
        buffer_at(core.buffers, buffer).uses = 0
    core.status = Status.RETURNED


@Service
def end_core(core: Record) -> int:
    _end_core(core)
    return 0


@inline
def _cycles(machine: Record, counts: list[int]) -> float:
    cycles = 0.0
    for counter in range(COUNTERS):
        cycles += machine.weights[counter] * counts[counter]
    return cycles


@subroutine
def _end_phase(machine: Record) -> bool:
    """Add up the work since the last barrier, and say whether any core waits at another."""
    slowest = first_waiting = core_at(machine.cores, 0)
    most_cycles = -1.0
    for index in range(machine.core_count):
        core = core_at(machine.cores, index)
        count_overlap(core)
        cycles = _cycles(machine, core.counts)
        if cycles > most_cycles:
            slowest, most_cycles = core, cycles
        if first_waiting.status != Status.AT_BARRIER:
            first_waiting = core
        elif core.status == Status.AT_BARRIER:
            check_same_barrier(core, first_waiting)
    add_to_path(machine, slowest)
    for index in range(machine.core_count):
        core = core_at(machine.cores, index)
        clear_tallies(machine, core)
        for counter in range(COUNTERS):
            machine.total[counter] += core.counts[counter]
            core.counts[counter] = 0
        core.counts_at_issue[0] = core.counts_at_issue[1] = core.steps = 0
    return first_waiting.status == Status.AT_BARRIER


@subroutine
def _begin_phase(machine: Record, is_first: bool) -> None:
    machine.epoch += 1
    machine.phase_epoch, machine.met_unwritten = machine.epoch, False
    for index in range(machine.core_count):
        core = core_at(machine.cores, index)
        if is_first or core.status == Status.AT_BARRIER:
            release(core)


@subroutine
def _end_cluster(machine: Record) -> None:
    is_slowest = _cycles(machine, machine.path) > _cycles(machine, machine.slowest)
    for counter in range(COUNTERS):
        if is_slowest:
            machine.slowest[counter] = machine.path[counter]
        machine.path[counter] = 0
    close_path(machine, is_slowest)
    for index in range(machine.core_count):
        core = core_at(machine.cores, index)
        machine.busy_cores += core.is_busy or core.unfenced_high != 0
        core.is_busy = False
    for index in range(machine.group_shared_count):
        buffer_at(machine.buffers, FIRST_GROUP + index).uses = 0
    for index in range(machine.shared_count):
        buffer_at(machine.buffers, FIRST_SHARED + index).uses = 0
    forget_accesses(memory_at(machine.memories, Space.SHARED))
    forget_accesses(memory_at(machine.memories, Space.GROUP))
    machine.shared_used = machine.group_used = machine.lock_holder = machine.epoch = 0
    machine.steps_before_cluster = machine.steps
    machine.cluster += 1


@subroutine
def _next_core(machine: Record) -> int:
    if machine.epoch:
        count_steps(machine, core_at(machine.cores, machine.running))
    while machine.cluster < machine.cluster_count:
        if not machine.epoch:
            _begin_phase(machine, True)
        # Unwritten bytes may have caused a trap. The other cores then have their turns, to show who writes them.
        while machine.running < machine.core_count and (not machine.is_halted or machine.met_unwritten):
            core = core_at(machine.cores, machine.running)
            if core.status == Status.READY:
                start_turn(machine, core)
                return machine.running
            machine.running += 1
        machine.running = 0
        if machine.has_partial_waits and not machine.is_halted and wake_some(machine):
            continue
        if _end_phase(machine) and not machine.is_halted:
            _begin_phase(machine, False)
        else:
            _end_cluster(machine)
            if machine.is_halted:
                break
    return FINISHED


@Service
def next_core(any_core: Record) -> int:
    """For plain Python: the index of the core that runs next, or FINISHED."""
    return _next_core(machine_of(any_core))


@inline
def _trade_workspaces(core: Record, heir: Record) -> None:
    core.local_start, heir.local_start = heir.local_start, core.local_start
    core.buffers, heir.buffers = heir.buffers, core.buffers
    core.transfers, heir.transfers = heir.transfers, core.transfers
    core.stack, heir.stack = heir.stack, core.stack


@Service
def serve_forever(any_core: Record) -> int:
    """The bottom of a stack, on which whichever core has it runs the compiled kernel."""
    machine = machine_of(any_core)
    while True:
        core = core_at(machine.cores, machine.running)
        core.is_started = True
        call_address(machine.entry, address_of(core))
        _end_core(core)
        core.is_started = False
        if pass_turn(machine, core, False):
            # The next core starts right here. That needs no switch, and all that it touches is in the host's cache.
            _trade_workspaces(core, core_at(machine.cores, machine.running))
        else:
            pause(core, core.site)


@Service
def run_slice(any_core: Record) -> int:
    """Run a compiled kernel for a moment, or until it has a `Need`. Returns FINISHED if it has."""
    machine = machine_of(any_core)
    here, last_step = address_of(machine) + MACHINE_CONTEXT, machine.steps + _STEPS_PER_SLICE
    while machine.steps < last_step:
        # A core that had a need goes on with its turn.
        if not machine.need and _next_core(machine) == FINISHED:
            return FINISHED
        stack = stack_at(core_at(machine.cores, machine.running).stack, 0)
        if stack.first_context:
            first_context, stack.first_context = stack.first_context, 0
            switch_to_new(here, first_context)
        else:
            switch_to_saved(here, address_of(stack) + STACK_CONTEXT)
        if machine.need:
            break
    return 0
