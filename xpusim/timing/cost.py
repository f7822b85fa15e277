"""Estimates how long one launch or copy takes with the device to itself. docs/cost-model.md gives the formulas."""

import math
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec.structs import replace

from xpusim.schema.profile import Matrix, Profile
from xpusim.schema.records import Access, Copy, Memory
from xpusim.schema.work import Product, Work
from xpusim.timing.cores import core_time
from xpusim.timing.traffic import Traffic, is_thin, reading_us

Bound = Literal["matrix", "vector", "memory", "l3", "link", "dma", "launch", "scalar", "barrier"]


class Terms(msgspec.Struct, frozen=True, gc=False):
    """The parts of an estimate. The first four follow one another; the rest overlap, so the longest counts.

    In a cluster kernel, `vector_us` and the last four follow one another too, and overlap the rest as one term.
    """

    launch_us: float
    floor_us: float = 0.0
    scan_us: float = 0.0
    """The extra pass over each operand whose max pointer was null."""
    ramp_us: float = 0.0
    """The first load and the last store of a product, which its arithmetic cannot hide."""
    matrix_us: float = 0.0
    vector_us: float = 0.0
    memory_us: float = 0.0
    l3_us: float = 0.0
    transfer_us: float = 0.0
    scalar_us: float = 0.0
    dma_issue_us: float = 0.0
    dma_wait_us: float = 0.0
    """The part of the DMAs' latency and bytes that the core's arithmetic does not hide."""
    barrier_us: float = 0.0


class Estimate(msgspec.Struct, frozen=True, gc=False):
    cycles: int
    time_us: float
    bytes: int
    """What the operands hold, with an updated one counted twice; for a copy, its length."""
    bandwidth_gbs: float
    bound: Bound
    """The longest overlapping term, or "launch" where the fixed costs exceed it."""
    terms: Terms
    matrix_units: int = 0
    """With `clusters`, how many it keeps from other streams while it runs."""
    clusters: int = 0
    main_traffic: int = 0
    """With `l3_traffic`, the bytes really moved, re-reads and scans included."""
    l3_traffic: int = 0
    sending_us: float = 0.0
    """With `receiving_us`, how long it fills the device's link to its peers in that direction."""
    receiving_us: float = 0.0
    at_source: "Estimate | None" = None
    """What a peer copy asks of the device that it reads."""
    algorithm: str = ""
    """For a collective: "ring", "tree", "direct" or "local"."""


def peak_macs_per_us(profile: Profile, tgemm: str | None) -> float:
    matrix = profile.matrix
    return matrix.units * matrix.rows * matrix.columns * _rate(matrix, tgemm) * profile.clock_mhz


def peak_vector_ops_per_us(profile: Profile) -> float:
    clusters = profile.clusters
    return clusters.count * clusters.cores * clusters.ops_per_cycle * profile.clock_mhz


def estimate_launch(
    profile: Profile,
    work: Work,
    operands: Iterable[Access],
    matrix_units: int | None = None,
    clusters: int | None = None,
) -> Estimate:
    """`matrix_units` and `clusters` are the program's limits; one above what the device has means all of them."""
    matrix, kernel = profile.matrix, profile.kernel
    traffic = Traffic(profile, operands, work.scanned)
    floor_us = kernel.floor_us
    scan_floors_us = kernel.scan_floor_us * len(work.scanned)
    scan_us = scan_floors_us + traffic.scan_us

    units_used = clusters_used = 0
    matrix_us = vector_us = 0.0
    if work.products or work.macs:
        units_used = min(matrix_units or matrix.units, matrix.units)
        matrix_us = work.macs * matrix.units / (units_used * peak_macs_per_us(profile, work.tgemm) * matrix.efficiency)
        rate = _rate(matrix, work.tgemm)
        for product in work.products:
            cycles = array_cycles(matrix, product, rate, units_used)
            if product.gathered:
                unrolled_bytes = traffic.size(product.left) * _ceil_div(product.n, matrix.columns)
                cycles += unrolled_bytes * matrix.unroll_cycles / units_used
            elif is_thin(product):
                floor_us += matrix.thin_us
            matrix_us += cycles / (matrix.efficiency * profile.clock_mhz)
            traffic.add_product(product, units_used)
    available = profile.clusters
    if work.cluster:
        clusters_used = min(work.cluster.clusters, available.count)
    elif work.vector_ops or not units_used:
        clusters_used = min(clusters or available.count, available.count)
        vector_us = work.vector_ops / (clusters_used * available.cores * available.ops_per_cycle * profile.clock_mhz)

    memory_us, l3_us = traffic.time_us["main"], traffic.time_us["l3"]
    ramp_us = _ramp_us(profile, matrix_us, max(memory_us, l3_us))
    fixed_us = kernel.launch_us + floor_us
    longest_us, bound = _longest(matrix_us, vector_us, memory_us, l3_us)
    terms = Terms(kernel.launch_us, floor_us, scan_us, ramp_us, matrix_us, vector_us, memory_us, l3_us)
    if work.cluster:
        cores = core_time(profile, work.cluster, max(memory_us, l3_us))
        terms = replace(
            terms,
            scalar_us=cores.scalar_us,
            vector_us=cores.vector_us,
            dma_issue_us=cores.dma_issue_us,
            dma_wait_us=cores.dma_wait_us,
            barrier_us=cores.barrier_us,
        )
        if cores.total_us > longest_us:
            longest_us = cores.total_us
            bound = "l3" if cores.bound == "memory" and l3_us > memory_us else cores.bound
    time_us = fixed_us + scan_us + ramp_us + longest_us
    return Estimate(
        math.ceil(time_us * profile.clock_mhz),
        time_us,
        traffic.operand_bytes,
        bandwidth_gbs(traffic.operand_bytes, time_us),
        "launch" if fixed_us + scan_floors_us > longest_us else bound,
        terms,
        units_used,
        clusters_used,
        round(traffic.moved["main"]),
        round(traffic.moved["l3"]),
    )


def estimate_copy(profile: Profile, copy: Copy) -> Estimate:
    dma = profile.dma
    bound: Bound = "link"
    if copy.direction == "device_to_device":
        rate, bound = dma.device_gbs, "dma"
    elif copy.direction == "peer":
        rate = dma.peer_gbs
    else:
        rate = dma.pinned_gbs if copy.pinned else dma.pageable_gbs
    transfer_us = copy.bytes / (rate * 1e3)
    time_us = dma.setup_us + transfer_us
    sides = [operand.memory for operand in copy.operands]
    estimate = Estimate(
        math.ceil(time_us * profile.clock_mhz),
        time_us,
        copy.bytes,
        bandwidth_gbs(copy.bytes, time_us),
        "launch" if dma.setup_us > transfer_us else bound,
        Terms(dma.setup_us, transfer_us=transfer_us),
    )
    if copy.direction != "peer":
        return _with_traffic(estimate, sides)
    at_source = replace(_with_traffic(estimate, sides[1:]), sending_us=transfer_us)
    return replace(_with_traffic(estimate, sides[:1]), receiving_us=transfer_us, at_source=at_source)


def _with_traffic(copy: Estimate, sides: list[Memory]) -> Estimate:
    return replace(copy, main_traffic=copy.bytes * sides.count("main"), l3_traffic=copy.bytes * sides.count("l3"))


def array_cycles(matrix: Matrix, product: Product, rate: float, units: int, overlap_folds: bool = True) -> float:
    """Cycles for `product` on weight-stationary arrays. A partial tile costs as much as a whole one."""
    # Small products, such as the groups of a depthwise layer, share a tile along its diagonal.
    packed = max(1, min(matrix.rows // (product.k or 1), matrix.columns // (product.n or 1)))
    tiles = _ceil_div(product.count, packed) * _ceil_div(product.k, matrix.rows) * _ceil_div(product.n, matrix.columns)
    load = matrix.rows / matrix.load_rate
    fill_and_drain = load + matrix.rows + matrix.columns - 2
    if not overlap_folds:
        # SCALE-Sim's figure, which is the number of the last cycle, counting from zero.
        return _ceil_div(tiles, units) * (product.m / rate + fill_and_drain) - 1
    # The next tile loads while the left operand streams through this one.
    sharing_tiles = _ceil_div(tiles, units) * max(product.m / rate, load)
    sharing_rows = tiles * max(_ceil_div(product.m, units) / rate, load)
    return min(sharing_tiles, sharing_rows) + fill_and_drain


def bandwidth_gbs(size: int, time_us: float) -> float:
    return size / (time_us * 1e3) if time_us else 0.0


def _rate(matrix: Matrix, tgemm: str | None) -> float:
    # A trace from other hardware may use a TGEMM that this one lacks.
    return matrix.rates.get(tgemm or "") or min(matrix.rates.values())


def _ramp_us(profile: Profile, matrix_us: float, traffic_us: float) -> float:
    """In a pipeline of several stages, one stage of the shorter side sticks out."""
    stage_us = reading_us(profile.memory, profile.matrix.pipeline_bytes)
    return min(matrix_us, traffic_us) * stage_us / (stage_us + traffic_us) if stage_us else 0.0


def _longest(matrix_us: float, vector_us: float, memory_us: float, l3_us: float) -> tuple[float, Bound]:
    compute: tuple[float, Bound] = (matrix_us, "matrix") if matrix_us > vector_us else (vector_us, "vector")
    traffic: tuple[float, Bound] = (l3_us, "l3") if l3_us > memory_us else (memory_us, "memory")
    return compute if compute[0] > traffic[0] else traffic


def _ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
