"""One launch of a cluster kernel on the device: run it, report what it did wrong, and record it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from xpusim.checks.faults import KERNEL_EXCEPTION, TIMEOUT, fail_kernel, kernel_runs, maybe_flip
from xpusim.cluster import plain
from xpusim.cluster.diagnosis import diagnose
from xpusim.cluster.lowered import LoweredKernel
from xpusim.cluster.machine import Argument, GlobalMemory, Machine, PointerArgument
from xpusim.device.calls import Call, Refused
from xpusim.device.memory.extent import Extent
from xpusim.device.ordering import issue
from xpusim.device.pointers import Claim
from xpusim.device.streams import Stream
from xpusim.kernels.cluster.layout import LANES, Problem
from xpusim.schema.records import Access, Launch
from xpusim.schema.work import ClusterWork, CoreWork, Work
from xpusim.timing.cores import cycle_weights
from xpusim.timing.cost import estimate_launch

_TRAPS_IF_AN_ERROR = (Problem.OVERRUN, Problem.BARRIERS_DIFFER)

_idle_machines: list[Machine] = []
"""At most one: setting up its stacks takes longer than a small launch."""


class Executable(NamedTuple):
    lowered: LoweredKernel
    entry: int | plain.Entry
    """A compiled kernel's address."""
    max_steps: int


class Grid(NamedTuple):
    clusters: int
    cores: int
    stream: Stream


def launch(call: Call, executable: Executable, grid: Grid, arguments: Sequence[Argument], work: Work) -> None:
    """`work` has what is known beforehand, and the launch adds its counts."""
    state, stream = call.state, grid.stream
    counted = ClusterWork(grid.clusters, grid.cores, 0, 0, 0, CoreWork(), CoreWork())
    claims: list[Claim] = []
    accesses: tuple[Access, ...] = ()
    if kernel_runs(call, stream.device):
        limits = state.profile.clusters
        shape = limits.cores, limits.local_bytes, limits.shared_bytes
        machine = _idle_machines.pop() if _idle_machines and _idle_machines[0].shape == shape else Machine(*shape)
        try:
            _run(call, machine, executable, grid, arguments)
            has_trapped = _report(call, machine, executable.lowered, arguments, stream.device)
        except BaseException:
            machine.undo_writes()
            raise
        counted = machine.work()
        claims, accesses = _footprint(machine, arguments, keeps_writes=not has_trapped)
        if has_trapped:
            machine.undo_writes()
        elif state.triggers and (outputs := [claim for claim in claims if claim.extent.writes]):
            maybe_flip(call, outputs[0])
        machine.unload()
        _idle_machines[:] = [] if machine.state["is_halted"] else [machine]
    issue(call, stream, claims)
    operations = work.vector_ops or counted.total.scalar_ops + LANES * counted.total.vector_instructions
    work = msgspec.structs.replace(work, cluster=counted, vector_ops=operations)
    estimate = estimate_launch(state.profile, work, accesses)
    state.last_kernel_cycles[stream.device] = estimate.cycles
    cost = estimate.cycles, round(estimate.bandwidth_gbs, 3)
    state.trace.append(
        Launch(call.name, stream.device, stream.id, call.site, work, accesses, *cost, host=state.thread.host)
    )


def _run(call: Call, machine: Machine, executable: Executable, grid: Grid, arguments: Sequence[Argument]) -> None:
    lowered, entry, max_steps = executable
    machine.load(
        arguments,
        entry=entry if isinstance(entry, int) else 0,
        cluster_count=grid.clusters,
        core_count=grid.cores,
        shared_count=lowered.shared_count,
        max_steps=max_steps,
        weights=cycle_weights(call.state.profile),
    )
    if isinstance(entry, int):
        machine.run_compiled()
    else:
        plain.run(machine, lowered, entry, grid.cores)


def _report(call: Call, machine: Machine, lowered: LoweredKernel, arguments: Sequence[Argument], device: int) -> bool:
    """Log the findings, and say whether the kernel trapped. An error that is no trap refuses the launch."""
    trap = refusal = None
    for incident in machine.incidents():
        problem, kind, argument, site, details = diagnose(incident, lowered, arguments, call.state.profile)
        is_error = call.state.report(kind, call.name, argument, site, (*details, f"it was launched at {call.site}"))
        if problem >= Problem.NO_ROOM or (is_error and problem in _TRAPS_IF_AN_ERROR):
            outcome, code = ("timed out", TIMEOUT) if problem is Problem.ENDLESS else ("trapped", KERNEL_EXCEPTION)
            trap = trap or (f"{outcome} at {site}: {details[0]}", code)
        elif is_error and kind != "race":
            refusal = refusal or Refused(f"{kind} at {site}: {details[0]}")
    if trap:
        fail_kernel(call, device, *trap)
    elif refusal:
        raise refusal
    return trap is not None


def _footprint(
    machine: Machine, arguments: Sequence[Argument], keeps_writes: bool
) -> tuple[list[Claim], tuple[Access, ...]]:
    """The bytes that the kernel touched, for the race check between streams and for the trace."""
    claims: list[Claim] = []
    accesses = []
    pointers = [(index, pointer) for index, pointer in enumerate(arguments) if isinstance(pointer, PointerArgument)]
    moved = [(pointer, machine.bytes_moved(index)) for index, pointer in pointers]
    for memory in machine.globals:
        for is_write in (False, True):
            movers = [(pointer, sizes[is_write]) for pointer, sizes in moved if pointer.buffer is memory.buffer]
            if not (movers := [(pointer, size) for pointer, size in movers if size]):
                continue
            buffer, runs = memory.buffer, machine.touched(memory, is_write) + memory.start
            start, span = int(runs[0, 0]), int(runs[-1, 1] - runs[0, 0])
            for pointer, size in movers:
                place = start, buffer.memory, None if span == size else span
                accesses.append(Access(pointer.name, buffer.id, size, "write" if is_write else "read", *place))
            claims += _claims(memory, movers[0][0].name, runs, is_write)
            if is_write and keeps_writes:
                _mark_written(memory, runs, machine.left_unwritten(memory) + memory.start)
    return claims, tuple(accesses)


def _claims(memory: GlobalMemory, name: str, runs: np.ndarray, is_write: bool) -> Iterator[Claim]:
    """An extent's runs are of one length, so there is a claim for each length."""
    whole = Extent(name, "write" if is_write else "read", int(runs[-1, 1] - runs[0, 0]))
    start, stop = int(runs[0, 0]), int(runs[-1, 1])
    if len(runs) == 1:
        yield Claim(whole, memory.buffer, start, stop)
        return
    lengths = runs[:, 1] - runs[:, 0]
    for length in np.unique(lengths).tolist():
        starts = (runs[lengths == length, 0] - start).tobytes()
        yield Claim(msgspec.structs.replace(whole, run_bytes=length, starts=starts), memory.buffer, start, stop)


def _mark_written(memory: GlobalMemory, runs: np.ndarray, left_unwritten: np.ndarray) -> None:
    """Each run that was left unwritten lies inside one of `runs`."""
    written, edges = memory.buffer.written, left_unwritten.ravel().tolist()
    for start, stop in runs.tolist():
        written.add(start, stop)
        if edges:
            written.remove_from_run(edges[bisect_left(edges, start) : bisect_right(edges, stop)])
