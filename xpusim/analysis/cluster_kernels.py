"""Totals for each cluster kernel: how it used the cores, and where its time went."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from xpusim.analysis.report import ClusterKernel, KernelLine, TimedCommand
from xpusim.schema.profile import Profile
from xpusim.schema.work import Bound, ClusterWork, CoreWork
from xpusim.timing.cores import line_times, own_cycles

_CORE_TERMS = ("scalar", "vector", "dma_issue", "dma_wait", "barrier")


def cluster_kernels(commands: Iterable[TimedCommand], profile: Profile) -> list[ClusterKernel]:
    """A row for each name and launch shape, longest first."""
    groups: defaultdict[tuple[str, int, int], list[tuple[TimedCommand, ClusterWork]]] = defaultdict(list)
    for command in commands:
        if command.work and (kernel := command.work.cluster):
            groups[command.name, kernel.clusters, kernel.cores].append((command, kernel))
    rows = (_row(calls, profile) for calls in groups.values())
    return sorted(rows, key=lambda row: (-row.time_us, row.name))


def imbalance(kernels: Iterable[ClusterWork], profile: Profile) -> float:
    """The slowest path's load over the mean of the cores that were launched."""
    slowest = mean = 0.0
    for kernel, calls in Counter(kernels).items():
        slowest += calls * own_cycles(profile, kernel.slowest)
        mean += calls * own_cycles(profile, kernel.total) / (kernel.clusters * kernel.cores)
    return slowest / mean if mean else 1.0


def _row(calls: list[tuple[TimedCommand, ClusterWork]], profile: Profile) -> ClusterKernel:
    commands, kernels = zip(*calls)
    time_by_bound: defaultdict[Bound, float] = defaultdict(float)
    for command in commands:
        time_by_bound[command.bound] += command.time_us
    terms = [command.terms for command in commands]
    split_us = {"fixed": sum(each.launch_us + each.floor_us for each in terms)}
    split_us |= {name: sum(getattr(each, f"{name}_us") for each in terms) for name in _CORE_TERMS}
    dmas = sum(kernel.total.dmas for kernel in kernels)
    return ClusterKernel(
        name=commands[0].name,
        clusters=kernels[0].clusters,
        cores=kernels[0].cores,
        calls=len(calls),
        busy_cores=round(sum(kernel.busy_cores for kernel in kernels) / len(calls)),
        imbalance=imbalance(kernels, profile),
        dmas=dmas,
        mean_dma_bytes=sum(kernel.total.dma_bytes for kernel in kernels) // (dmas or 1),
        local_bytes=max(kernel.local_bytes for kernel in kernels),
        shared_bytes=max(kernel.shared_bytes for kernel in kernels),
        time_us=sum(time_by_bound.values()),
        split_us=split_us,
        bound=max(time_by_bound, key=time_by_bound.__getitem__),
        lines=_lines(calls, profile),
    )


def _lines(calls: Sequence[tuple[TimedCommand, ClusterWork]], profile: Profile) -> tuple[KernelLine, ...]:
    """There are none if a launch did work and has no lines, because they would not add up."""
    alike = Counter((kernel, max(command.terms.memory_us, command.terms.l3_us)) for command, kernel in calls)
    splits: defaultdict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(_CORE_TERMS, 0.0))
    for (kernel, traffic_us), count in alike.items():
        lines = kernel.lines()
        if not lines and kernel.total != CoreWork():
            return ()
        for (site, _), times in zip(lines, line_times(profile, kernel, [line for _, line in lines], traffic_us)):
            for term, time_us in zip(_CORE_TERMS, times):
                splits[site][term] += count * time_us
    rows = (KernelLine(site, sum(split.values()), split) for site, split in splits.items())
    return tuple(sorted((row for row in rows if row.time_us), key=lambda row: -row.time_us))
