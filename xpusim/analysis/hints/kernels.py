"""Hints for cluster kernels: each rewrites the slowest path's counts as a change to the source would.

A hint's site is the kernel's line that it concerns most, or the launch's if the trace has no lines.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import astuple, replace

from xpusim.analysis.cluster_kernels import imbalance
from xpusim.analysis.hints.changes import Candidate, Change, Run
from xpusim.analysis.render.formatting import byte_size, short_site
from xpusim.analysis.report import HintKind
from xpusim.schema.profile import Profile
from xpusim.schema.records import Launch
from xpusim.schema.work import ClusterWork, CoreWork, LineWork, Work
from xpusim.timing.cores import LANES, line_times, own_cycles, waves
from xpusim.timing.cost import estimate_launch

_LEAST_GAIN = 0.1
"""Of the launch's own time. The rewrites are idealised, so a smaller gain may not be there to have."""
_LEAST_OVERLOAD = 1.5
"""The slowest path over an even share. Whole tiles never divide exactly."""
_MOST_BUFFERS = 8
"""Local memory is taken to have room for DMAs of this fraction of it, however full it is."""

_Rewrite = tuple[ClusterWork, str]
"""The kernel as it would be, and the advice, with `{name}` for the kernel's name."""
_Rewriter = Callable[[ClusterWork, int, Profile], _Rewrite | None]
"""Takes a kernel and its number of operands, at least 1."""


class _Gain(NamedTuple):
    saving_us: float
    work: Work
    advice: str


class _Calls(NamedTuple):
    """The launches of one line that are alike."""

    launch: Launch
    time_us: float
    by_index: dict[int, Launch]


def cluster_candidates(run: Run) -> Iterator[Candidate]:
    lines: defaultdict[tuple[str, str], dict[tuple[int, int], _Calls]] = defaultdict(dict)
    for activity in run.activities:
        launch, estimate = activity.record, activity.estimate
        if type(launch) is Launch and launch.work.cluster and estimate:
            alike = lines[launch.site, launch.name]
            calls = alike.setdefault((id(launch.work), id(estimate)), _Calls(launch, estimate.time_us, {}))
            calls.by_index[activity.index] = launch
    for (site, _), alike in lines.items():
        for kind, rewriter in _REWRITERS.items():
            gains = [(calls, gain) for calls in alike.values() if (gain := _gain(calls, rewriter, run.profile))]
            guess_us = sum(gain.saving_us * len(run.critical.intersection(calls.by_index)) for calls, gain in gains)
            if guess_us:
                yield _candidate(guess_us, kind, gains, site, run.profile)


def _gain(calls: _Calls, rewriter: _Rewriter, profile: Profile) -> _Gain | None:
    launch = calls.launch
    assert launch.work.cluster is not None
    if (rewrite := rewriter(launch.work.cluster, len(launch.operands) or 1, profile)) is None:
        return None
    kernel, advice = rewrite
    work = replace(launch.work, cluster=kernel)
    saving_us = calls.time_us - estimate_launch(profile, work, launch.operands, launch.matrix_units).time_us
    return _Gain(saving_us, work, advice.format(name=launch.name)) if saving_us > _LEAST_GAIN * calls.time_us else None


def _candidate(
    guess_us: float, kind: HintKind, gains: list[tuple[_Calls, _Gain]], launch_site: str, profile: Profile
) -> Candidate:
    """The line and the advice's figures are those of the launch that gains most."""
    calls, best = max(gains, key=lambda each: each[1].saving_us)
    assert calls.launch.work.cluster is not None
    if (site := _line_concerned(kind, calls.launch.work.cluster, profile)) is None:
        return Candidate(guess_us, launch_site, partial(_change, kind, best.advice, gains))
    advice = f"{best.advice} It is launched at {short_site(launch_site)}."
    return Candidate(guess_us, site, partial(_change, kind, advice, gains))


def _line_concerned(kind: HintKind, kernel: ClusterWork, profile: Profile) -> str | None:
    """Of lines that are level, the one that takes longest."""
    if not (lines := kernel.lines()):
        return None
    times = map(sum, line_times(profile, kernel, [line for _, line in lines], traffic_us=0.0))
    ranks = [(_CONCERNS[kind](line), time_us) for (_, line), time_us in zip(lines, times)]
    return lines[ranks.index(max(ranks))][0]


def _change(kind: HintKind, advice: str, gains: list[tuple[_Calls, _Gain]], run: Run, site: str) -> Change:
    edits = {
        index: replace(launch, work=gain.work) for calls, gain in gains for index, launch in calls.by_index.items()
    }
    return Change(kind, advice, len(edits), edits)


def _growth(size: int, kernel: ClusterWork, profile: Profile) -> int:
    """How many times `size` bytes local memory has room for."""
    capacity = profile.clusters.local_bytes
    return max(capacity // max(kernel.local_bytes, size), capacity // _MOST_BUFFERS // size, 1)


def _merge_dmas(kernel: ClusterWork, operands: int, profile: Profile) -> _Rewrite | None:
    path = kernel.slowest
    if not (size := path.dma_bytes // (path.dmas or 1)):
        return None
    # Each operand needs a DMA of its own.
    factor = min(_growth(size, kernel, profile), path.dmas // operands)
    if factor < 2:
        return None
    # DMAs that share a fence share its wait already, so waits become fewer only if each can bring in more.
    wait_factor = min(factor, _growth(max(path.dma_bytes // (path.dma_waits or 1), size), kernel, profile))
    merged = replace(path, dmas=math.ceil(path.dmas / factor), dma_waits=math.ceil(path.dma_waits / wait_factor))
    return replace(kernel, slowest=merged), (
        f"Merge the DMAs of {{name}}: its slowest core makes {path.dmas:,} of {byte_size(size)} on average, "
        f"and local memory has room for {byte_size(size * factor)} at a time."
    )


def _spread(kernel: ClusterWork, operands: int, profile: Profile) -> _Rewrite | None:
    device, path = profile.clusters, kernel.slowest
    cores = device.count * device.cores
    if own_cycles(profile, path) * waves(profile, kernel) < _LEAST_OVERLOAD * own_cycles(profile, kernel.total) / cores:
        return None
    share = CoreWork(*(math.ceil(count / cores) for count in astuple(kernel.total)))
    share = replace(
        share,
        dmas=max(share.dmas, min(path.dmas, operands)),
        dma_waits=max(share.dma_waits, min(path.dma_waits, operands)),
        barriers=path.barriers,
    )
    return replace(kernel, clusters=device.count, cores=device.cores, slowest=share), (
        f"Spread {{name}} evenly over all {device.count} x {device.cores} cores: of the {kernel.clusters} x "
        f"{kernel.cores} launched, {kernel.busy_cores:,} had work, and the slowest had "
        f"{imbalance([kernel], profile):.1f} times the mean."
    )


def _double_buffer(kernel: ClusterWork, operands: int, profile: Profile) -> _Rewrite | None:
    path = kernel.slowest
    tiles = path.dmas // operands
    overlapped = path.overlapped_scalar_ops + path.overlapped_vector_instructions
    if tiles < 2 or 2 * overlapped > path.scalar_ops + path.vector_instructions:
        return None
    has_room = 2 * kernel.local_bytes <= profile.clusters.local_bytes
    pieces = 1 if has_room else 2
    tiles *= pieces
    # One fence for each tile and one for the last store. One tile's arithmetic has no DMA to hide.
    buffered = replace(
        path,
        dmas=path.dmas * pieces,
        dma_waits=min(path.dma_waits * pieces, tiles + 1),
        overlapped_scalar_ops=path.scalar_ops - path.scalar_ops // tiles,
        overlapped_vector_instructions=path.vector_instructions - path.vector_instructions // tiles,
    )
    return replace(kernel, slowest=buffered), (
        f"Double-buffer {{name}}{'' if has_room else ' in tiles of half the size'}: its slowest core waits for DMA "
        f"{path.dma_waits:,} times, and could compute on one tile while GM2LM_ASYNC fetches the next."
    )


def _vectorise(kernel: ClusterWork, operands: int, profile: Profile) -> _Rewrite | None:
    path = kernel.slowest
    # Loops and addresses stay scalar, for which each vector instruction and DMA is allowed this many operations.
    kept = LANES * (path.vector_instructions + path.dmas)
    if path.scalar_ops <= kept:
        return None
    added = math.ceil((path.scalar_ops - kept) / LANES)
    vectorised = replace(
        path,
        scalar_ops=kept,
        vector_instructions=path.vector_instructions + added,
        overlapped_scalar_ops=kept * path.overlapped_scalar_ops // path.scalar_ops,
        overlapped_vector_instructions=(
            path.overlapped_vector_instructions + added * path.overlapped_scalar_ops // path.scalar_ops
        ),
    )
    return replace(kernel, slowest=vectorised), (
        f"Use {LANES}-lane vector operations in {{name}}: its slowest core runs {path.scalar_ops:,} scalar operations "
        f"and {path.vector_instructions:,} vector instructions."
    )


_REWRITERS: dict[HintKind, _Rewriter] = {
    "merge-dmas": _merge_dmas,
    "spread": _spread,
    "double-buffer": _double_buffer,
    "vectorise": _vectorise,
}
_CONCERNS: dict[HintKind, Callable[[LineWork], int]] = {
    "merge-dmas": attrgetter("dmas"),
    "spread": lambda line: 0,
    "double-buffer": attrgetter("dma_waits"),
    "vectorise": attrgetter("scalar_ops"),
}
"""The count of which a hint's line has most. Spreading concerns all lines alike."""
