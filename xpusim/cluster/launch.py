"""A launch of a cluster kernel as a command: run it, report what it did wrong, and find what it touched."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from xpusim.checks.faults import KERNEL_EXCEPTION, TIMEOUT, fail_kernel
from xpusim.checks.unwritten import Holes, describe_origins, origins_of, unwritten_runs
from xpusim.cluster import plain
from xpusim.cluster.diagnosis import diagnose
from xpusim.cluster.lowered import LoweredKernel
from xpusim.cluster.machine import Argument, GlobalMemory, Machine, PointerArgument
from xpusim.device.calls import Call, Refused
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.extent import Extent
from xpusim.device.streams import Stream
from xpusim.device.submit import Command
from xpusim.kernels.cluster.layout import CAME_UNWRITTEN, LANES, Problem
from xpusim.schema.records import Access, Launch
from xpusim.schema.work import ClusterWork, CoreWork, Work
from xpusim.timing.cores import cycle_weights
from xpusim.timing.cost import estimate_launch
from xpusim.trace.writer import encode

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


class ClusterCommand(Command):
    """What it touches, and its work, are known only once it has run."""

    executable: Executable
    grid: Grid
    arguments: Sequence[Argument]
    work: Work
    """What is known beforehand."""
    counted: ClusterWork | None = None
    accesses: tuple[Access, ...] = ()

    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        limits = call.state.profile.clusters
        shape = limits.cores, limits.local_bytes, limits.shared_bytes
        machine = _idle_machines.pop() if _idle_machines and _idle_machines[0].shape == shape else Machine(*shape)
        try:
            _run(call, machine, self.executable, self.grid, self.arguments)
            has_trapped = _report(call, machine, self.executable.lowered, self.arguments, stream.device)
        except BaseException:
            machine.undo_writes()
            raise
        self.counted = machine.work()
        self.touched, self.accesses = _footprint(machine, self.arguments)
        holes = []
        if has_trapped:
            machine.undo_writes()
        else:
            self.outputs = [claim for claim in self.touched if claim.extent.writes]
            holes = _holes(machine, self.touched)
        machine.unload()
        _idle_machines[:] = [] if machine.state["is_halted"] else [machine]
        return holes

    def record(self, call: Call, stream: Stream) -> bytes:
        counted = self.counted or ClusterWork(self.grid.clusters, self.grid.cores, 0, 0, 0, CoreWork(), CoreWork())
        operations = self.work.vector_ops or counted.total.scalar_ops + LANES * counted.total.vector_instructions
        work = msgspec.structs.replace(self.work, cluster=counted, vector_ops=operations)
        estimate = estimate_launch(call.state.profile, work, self.accesses)
        cost = estimate.cycles, round(estimate.bandwidth_gbs, 3)
        place = call.name, stream.device, stream.id, call.site
        call.state.last_kernel_cycles[stream.device] = estimate.cycles
        return encode(Launch(*place, work, self.accesses, *cost, host=call.state.thread.host))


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
        if problem is Problem.UNWRITTEN and incident["other"] & CAME_UNWRITTEN:
            details += tuple(describe_origins(_origins(_footprint(machine, arguments)[0])))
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


def _footprint(machine: Machine, arguments: Sequence[Argument]) -> tuple[list[Claim], tuple[Access, ...]]:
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


def _holes(machine: Machine, touched: Sequence[Claim]) -> list[Holes]:
    """Where the kernel wrote bytes that were themselves unwritten."""
    written = {claim.buffer for claim in touched if claim.extent.writes}
    left = [(memory, machine.left_unwritten(memory)) for memory in machine.globals if memory.buffer in written]
    if not any(len(runs) for _, runs in left):
        return []
    return [Holes(memory.buffer, runs.ravel() + memory.start, _origins(touched)) for memory, runs in left]


def _origins(touched: Sequence[Claim]) -> tuple[str, ...]:
    """Of all the unwritten bytes that the kernel read."""
    return origins_of((claim.buffer, unwritten_runs(claim)) for claim in touched if not claim.extent.writes)
