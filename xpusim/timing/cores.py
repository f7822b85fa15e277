"""The time of a cluster kernel's cores. docs/cost-model.md gives the formulas."""

import math
from collections.abc import Sequence
from operator import add, mul
from typing import Literal, NamedTuple

from msgspec.structs import astuple

from xpusim.schema.profile import Profile
from xpusim.schema.work import ClusterWork, CoreWork, LineWork

LANES = 16
CoreBound = Literal["scalar", "vector", "dma", "barrier", "memory"]


class CoreTime(NamedTuple):
    """The slowest path through a kernel. Its parts follow one another."""

    scalar_us: float
    vector_us: float
    dma_issue_us: float
    dma_wait_us: float
    barrier_us: float
    total_us: float
    bound: CoreBound


def cycle_weights(profile: Profile) -> tuple[float, ...]:
    """The cycles that one unit of each `CoreWork` field adds, in field order."""
    clusters = profile.clusters
    return (
        1 / clusters.scalar_ops_per_cycle,
        LANES / clusters.ops_per_cycle,
        clusters.dma_issue_cycles,
        1 / clusters.dma_bytes_per_cycle,
        clusters.dma_latency_cycles,
        0.0,
        0.0,
        clusters.barrier_cycles,
    )


def own_cycles(profile: Profile, work: CoreWork) -> float:
    """A measure of load: the work with nothing overlapped, and without the barriers that every core meets."""
    return float(sum(map(mul, cycle_weights(profile)[:-1], astuple(work))))


def waves(profile: Profile, kernel: ClusterWork) -> int:
    """How many turns the launch's clusters and cores need on this device."""
    return math.ceil(kernel.clusters / profile.clusters.count) * math.ceil(kernel.cores / profile.clusters.cores)


def core_time(profile: Profile, kernel: ClusterWork, traffic_us: float) -> CoreTime:
    """`traffic_us` is the time that the memories need for the whole launch's bytes."""
    path, scale = kernel.slowest, waves(profile, kernel) / profile.clock_mhz
    scalar_op_us, instruction_us, issue_us, byte_us, latency_us, _, _, barrier_us = (
        cycles * scale for cycles in cycle_weights(profile)
    )
    scalar_us, vector_us = path.scalar_ops * scalar_op_us, path.vector_instructions * instruction_us
    issuing_us, barriers_us = path.dmas * issue_us, path.barriers * barrier_us
    latencies_us, own_bytes_us = path.dma_waits * latency_us, path.dma_bytes * byte_us

    in_flight_us = latencies_us + max(own_bytes_us, traffic_us)
    overlapped_us = path.overlapped_scalar_ops * scalar_op_us + path.overlapped_vector_instructions * instruction_us
    wait_us = max(in_flight_us - min(overlapped_us, scalar_us + vector_us), 0.0)

    # DMAs that arithmetic hides only in part still set the pace, so all of their time counts against the other causes.
    moving: CoreBound = "memory" if wait_us and traffic_us > max(own_bytes_us, issuing_us + latencies_us) else "dma"
    causes: dict[CoreBound, float] = {
        "scalar": scalar_us,
        "vector": vector_us,
        moving: issuing_us + (in_flight_us if wait_us else 0.0),
        "barrier": barriers_us,
    }
    parts = scalar_us, vector_us, issuing_us, wait_us, barriers_us
    return CoreTime(*parts, sum(parts), max(causes, key=causes.__getitem__))


def line_times(
    profile: Profile, kernel: ClusterWork, lines: Sequence[LineWork], traffic_us: float
) -> list[tuple[float, ...]]:
    """For each line, its part of the five terms of `core_time`. Each term is shared out by the counts that cause it."""
    whole, path, device = core_time(profile, kernel, traffic_us), kernel.slowest, profile.clusters
    scale = waves(profile, kernel) / profile.clock_mhz
    own_bytes_us = path.dma_bytes / device.dma_bytes_per_cycle * scale
    sizes = [line.total_dma_bytes if traffic_us > own_bytes_us else line.dma_bytes for line in lines]
    latencies = _shared_out(path.dma_waits * device.dma_latency_cycles * scale, [line.dma_waits for line in lines])
    in_flight = list(map(add, latencies, _shared_out(max(own_bytes_us, traffic_us), sizes)))
    terms = (
        _shared_out(whole.scalar_us, [line.scalar_ops for line in lines]),
        _shared_out(whole.vector_us, [line.vector_instructions for line in lines]),
        _shared_out(whole.dma_issue_us, [line.dmas for line in lines]),
        _shared_out(whole.dma_wait_us, in_flight),
        _shared_out(whole.barrier_us, [line.barriers for line in lines]),
    )
    return list(zip(*terms))


def _shared_out(time_us: float, weights: Sequence[float]) -> list[float]:
    """Evenly if all the weights are 0, as they can be where a kernel trapped in the middle of a line."""
    total = sum(weights)
    return [time_us * (weight / total if total else 1 / len(weights)) for weight in weights]
