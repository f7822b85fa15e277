"""A launch of a cluster kernel as a command: run it, report what it did wrong, and find what it touched."""

import ctypes
import functools
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from xpusim.checks.faults import KERNEL_EXCEPTION, TIMEOUT, fail_kernel
from xpusim.checks.unwritten import Holes, describe_origins, origins_of, unwritten_runs
from xpusim.cluster.machine.arguments import Argument, loaded_pointer
from xpusim.cluster.machine.description import KernelDescription
from xpusim.cluster.machine.diagnosis import STEPS_VARIABLE, diagnose, whereabouts
from xpusim.cluster.machine.machine import MAX_LOADED_POINTERS, Footprint, Machine, Shape
from xpusim.device.calls import Call, Refused, require
from xpusim.device.issuer import issuer
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.extent import Extent
from xpusim.device.streams import Stream
from xpusim.device.submit import Command, submit
from xpusim.kernels.cluster.layout import CAME_UNWRITTEN, FIRST_LOADED, LANES, MAX_CLUSTERS, MAX_CORES, Problem
from xpusim.schema.profile_files import PROFILE_OF_GENERATION
from xpusim.schema.records import Access, Launch
from xpusim.schema.work import ClusterWork, CoreWork, Work
from xpusim.timing.cores import cycle_weights
from xpusim.timing.cost import Estimate, estimate_launch
from xpusim.trace.writer import encode

MAX_ARGUMENTS = FIRST_LOADED - 1
MAX_STEPS = 1_000_000_000
MAX_PLAIN_STEPS = 5_000_000
_ENDLESS = 1 << 62
_FIRST_TO_INDEX_GLOBAL = 3
_TRAPS_IF_AN_ERROR = (Problem.OVERRUN, Problem.BARRIERS_DIFFER, Problem.NOT_LOCKED)
_MODES: tuple[Literal["read", "write"], ...] = ("read", "write")
_TIMEOUTS = (Problem.ENDLESS, Problem.STUCK_AT_LOCK)

_Trap = tuple[str, int]
"""What happened, and the code that the next wait returns."""

_idle_machines: list[Machine] = []
"""At most one: setting up its stacks takes longer than a small launch."""
_last_estimates = weakref.WeakKeyDictionary[KernelDescription, tuple[tuple[Any, ...], Estimate]]()


class Grid(NamedTuple):
    clusters: int
    cores: int


def launch(
    call: Call,
    stream: Stream,
    kernel: KernelDescription,
    grid: Grid,
    arguments: Sequence[Argument],
    work: Work,
    inputs: Sequence[Claim] = (),
) -> None:
    """`work` is what is known beforehand, and `inputs` must have been written."""
    profile, generation = call.state.profile, kernel.options.generation
    is_full_run = not call.state.settings.timing_only
    require(is_full_run, "a cluster kernel is costed by running it, so a timing-only run cannot take it")
    if generation is not None and generation != profile.api.generation:
        raise Refused(
            f"{kernel.name} is built for generation {generation}, but {profile.name} is of generation "
            f"{profile.api.generation}; use a profile such as {PROFILE_OF_GENERATION[generation]}"
        )
    require(1 <= grid.clusters <= MAX_CLUSTERS, f"nclusters is {grid.clusters}; it must be from 1 to {MAX_CLUSTERS}")
    most = min(profile.clusters.cores, MAX_CORES)
    require(1 <= grid.cores <= most, f"ncores is {grid.cores}; on {profile.name} it must be from 1 to {most}")
    require(len(arguments) <= MAX_ARGUMENTS, f"a kernel takes at most {MAX_ARGUMENTS} arguments")
    submit(call, stream, _ClusterCommand(inputs, (), (), kernel, grid, arguments, work, _step_limit(kernel)))


def _step_limit(kernel: KernelDescription) -> int:
    if kernel.options.max_steps:
        return min(kernel.options.max_steps, _ENDLESS)
    if not (text := os.environ.get(STEPS_VARIABLE)):
        return MAX_STEPS if isinstance(kernel.entry, int) else MAX_PLAIN_STEPS
    is_valid = text.isdecimal() and len(text) < 100 and int(text) > 0
    require(is_valid, f"{STEPS_VARIABLE} is {text!r}; it must be a whole number, 1 or more")
    return min(int(text), _ENDLESS)


class _ClusterCommand(Command):
    """What it touches, and its work, are known only once it has run."""

    kernel: KernelDescription
    grid: Grid
    arguments: Sequence[Argument]
    work: Work
    max_steps: int
    counted: ClusterWork | None = None
    accesses: tuple[Access, ...] = ()
    bad_pointer: _Trap | None = None

    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        limits = call.state.profile.clusters
        cores = min(limits.cores, MAX_CORES)
        shape = Shape(cores, limits.local_bytes, limits.shared_bytes, limits.groups, limits.group_bytes)
        machine = _idle_machines.pop() if _idle_machines and _idle_machines[0].shape == shape else Machine(shape)
        try:
            self._run_on(machine, call, stream.device)
            trap = _report(call, machine, self.kernel, self.bad_pointer)
        except BaseException:
            machine.undo_writes()
            raise
        self.counted = machine.work()
        footprints = machine.footprints()
        self.touched, self.accesses = _touched(machine, footprints)
        holes = []
        if trap:
            fail_kernel(call, stream.device, *trap)
            machine.undo_writes()
        else:
            self.outputs = [claim for claim in self.touched if claim.extent.writes]
            holes = _holes(machine, footprints, self.touched)
        machine.unload()
        _idle_machines[:] = [] if machine.state.is_halted else [machine]
        return holes

    def _run_on(self, machine: Machine, call: Call, device: int) -> None:
        kernel, entry, profile = self.kernel, self.kernel.entry, call.state.profile
        machine.load(
            self.arguments,
            functools.partial(self._bind_loaded, weakref.proxy(machine), call, device),
            kernel.line_table,
            entry=entry if isinstance(entry, int) else 0,
            places=ctypes.addressof(kernel.places),
            cluster_count=self.grid.clusters,
            core_count=self.grid.cores,
            shared_count=kernel.shared_count,
            group_shared_count=kernel.group_shared_count,
            indexes_global=profile.api.generation >= _FIRST_TO_INDEX_GLOBAL,
            inserts_fences=kernel.options.inserts_fences,
            max_steps=self.max_steps,
            weights=cycle_weights(profile),
        )
        if isinstance(entry, int):
            machine.run_compiled()
        else:
            entry(machine)

    def _bind_loaded(self, machine: Machine, call: Call, device: int, address: int, site_index: int) -> None:
        state, site = machine.state, self.kernel.sites[site_index]
        if state.is_halted:
            machine.halt()
            return
        core, count = f"cluster {state.cluster}, core {state.running}", state.loaded_count
        in_kernel = _CallInKernel(
            call.state, call.name, str(site), call.codes, False, core, whereabouts(site, call.site)
        )
        try:
            if count == MAX_LOADED_POINTERS:
                what = f"a launch can follow loaded pointers into at most {count} allocations or blocks"
                in_kernel.refuse("over-capacity", None, what)
            machine.add_loaded(*loaded_pointer(in_kernel, device, f"loaded_pointer_{count + 1}", address % (1 << 64)))
        except Refused as refusal:
            self.bad_pointer = f"trapped at {site}: {core}: {refusal}", KERNEL_EXCEPTION
            machine.halt()

    def record(self, call: Call, stream: Stream) -> bytes:
        counted = self.counted or ClusterWork(self.grid.clusters, self.grid.cores, 0, 0, 0, CoreWork(), CoreWork())
        operations = self.work.vector_ops or counted.total.scalar_ops + LANES * counted.total.vector_instructions
        work = msgspec.structs.replace(self.work, cluster=counted, vector_ops=operations)
        estimate = _estimate(self.kernel, call.state.profile, work, self.accesses)
        cost = estimate.cycles, round(estimate.bandwidth_gbs, 3)
        place = call.name, stream.device, stream.id, call.site
        call.state.last_kernel_cycles[stream.device] = estimate.cycles
        return encode(Launch(*place, work, self.accesses, *cost, frontend=issuer.frontend, host=call.state.thread.host))


def _estimate(kernel: KernelDescription, *launch: Any) -> Estimate:
    """`estimate_launch`, unless the kernel's last launch was the same."""
    if not (last := _last_estimates.get(kernel)) or last[0] != launch:
        last = _last_estimates[kernel] = launch, estimate_launch(*launch)
    return last[1]


class _CallInKernel(Call, gc=False):
    """Gives the host's checks of a pointer the place in the kernel."""

    core: str = ""
    notes: tuple[str, ...] = ()

    def flag(self, kind: str, argument: str | None, *details: str) -> None:
        what, *facts = details
        if self.state.report(kind, self.name, argument, self.site, (f"{self.core}: {what}", *facts, *self.notes)):
            raise Refused(f"{kind}: {'; '.join(details)}")


def _report(call: Call, machine: Machine, kernel: KernelDescription, bad_pointer: _Trap | None) -> _Trap | None:
    """Log the findings, and return the trap if there was one. An error that is no trap refuses the launch."""
    trap = refusal = None
    for incident in machine.incidents():
        problem, site = incident.problem, kernel.sites[incident.site]
        kind, argument, details = diagnose(incident, kernel, machine.pointers, call.state.profile)
        if problem is Problem.UNWRITTEN and incident.other & CAME_UNWRITTEN:
            details += tuple(describe_origins(_origins(_touched(machine, machine.footprints())[0])))
        details += whereabouts(site, call.site)
        is_lenient = problem in (Problem.EQUAL_WRITES, Problem.NOT_SIMD)
        is_error = kind and call.state.report(kind, call.name, argument, str(site), details, lenient=is_lenient)
        if problem >= Problem.NO_ROOM or (is_error and problem in _TRAPS_IF_AN_ERROR):
            outcome, code = ("timed out", TIMEOUT) if problem in _TIMEOUTS else ("trapped", KERNEL_EXCEPTION)
            trap = trap or (f"{outcome} at {site}: {details[0]}", code)
        elif is_error and kind != "race":
            refusal = refusal or Refused(f"{kind} at {site}: {details[0]}")
    if refusal and not (trap or bad_pointer):
        raise refusal
    return trap or bad_pointer


def _touched(machine: Machine, footprints: Sequence[Footprint]) -> tuple[list[Claim], tuple[Access, ...]]:
    """The bytes that the kernel touched, for the race check between streams and for the trace."""
    claims: list[Claim] = []
    accesses = []
    for memory, footprint in zip(machine.globals, footprints):
        for mode, movers, edges in zip(_MODES, machine.movers(memory), footprint):
            if not movers:
                continue
            buffer, start = memory.buffer, edges.item(0)
            span = edges.item(-1) - start
            for name, size in movers:
                accesses.append(
                    Access(name, buffer.id, size, mode, start, buffer.memory, None if span == size else span)
                )
            whole = Claim(Extent(movers[0][0], mode, span), buffer, start, start + span)
            claims += [whole] if len(edges) == 2 else _claims_by_length(whole, edges.reshape(-1, 2))
    return claims, tuple(accesses)


def _claims_by_length(whole: Claim, runs: np.ndarray) -> Iterator[Claim]:
    """An extent's runs are of one length, so there is a claim for each length."""
    lengths = runs[:, 1] - runs[:, 0]
    for length in np.unique(lengths).tolist():
        starts = (runs[lengths == length, 0] - whole.offset).tobytes()
        extent = msgspec.structs.replace(whole.extent, run_bytes=length, starts=starts)
        yield Claim(extent, whole.buffer, whole.offset, whole.stop)


def _holes(machine: Machine, footprints: Sequence[Footprint], touched: Sequence[Claim]) -> list[Holes]:
    """Where the kernel wrote bytes that were themselves unwritten."""
    if not any(len(each.left_unwritten) for each in footprints):
        return []
    written = [(memory, each) for memory, each in zip(machine.globals, footprints) if len(each.written)]
    return [Holes(memory.buffer, each.left_unwritten, _origins(touched)) for memory, each in written]


def _origins(touched: Sequence[Claim]) -> tuple[str, ...]:
    """Of all the unwritten bytes that the kernel read."""
    return origins_of((claim.buffer, unwritten_runs(claim)) for claim in touched if not claim.extent.writes)
