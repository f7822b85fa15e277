"""Estimates how long one launch or copy takes with the device to itself. docs/cost-model.md gives the formulas."""

import math
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from xpusim.schema.profile import FamilyCosts, Matrix, Profile
from xpusim.schema.records import Access, Copy, Memory
from xpusim.schema.work import Bound, Product, Work, family_of
from xpusim.timing.cores import core_time
from xpusim.timing.traffic import Traffic, is_deep, is_thin, reading_us

_NO_DIFFERENCE = FamilyCosts()


class Terms(msgspec.Struct, frozen=True, gc=False):
    """The parts of an estimate. The first four and `chain_us` follow one another; of the rest, the longest counts.

    In a cluster kernel, `vector_us` and the four from `scalar_us` follow one another, and count as one term.
    """

    launch_us: float
    floor_us: float = 0.0
    """For a copy, its wait for the driver's next poll, if it began just at one."""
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
    chain_us: float = 0.0
    """The steps that must follow one another, however many units there are."""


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
    tick_us: float = 0.0
    """If not 0, it ends only at a multiple of this time."""


def peak_macs_per_us(profile: Profile, tgemm: str | None) -> float:
    matrix = profile.matrix
    return matrix.units * matrix.rows * matrix.columns * _rate(matrix, tgemm) * profile.clock_mhz


def peak_vector_ops_per_us(profile: Profile) -> float:
    clusters = profile.clusters
    return clusters.count * clusters.cores * clusters.ops_per_cycle * profile.clock_mhz


def scanned_operands(profile: Profile, work: Work) -> tuple[str, ...]:
    """The factors that this device reads once more, to find their maxima."""
    return work.scanned + work.unscaled if profile.matrix.scans_floats else work.scanned


def estimate_launch(
    profile: Profile,
    work: Work,
    operands: Iterable[Access],
    matrix_units: int | None = None,
    clusters: int | None = None,
) -> Estimate:
    """`matrix_units` and `clusters` are the program's limits; one above what the device has means all of them."""
    matrix, kernel = profile.matrix, profile.kernel
    family = profile.families.get(family_of(work) or "", _NO_DIFFERENCE)
    scanned = scanned_operands(profile, work)
    traffic = Traffic(profile, operands, scanned)
    floor_us = kernel.floor_us if family.floor_us is None else family.floor_us
    chain_us = _chain_us(profile, family, work)
    scan_floors_us = kernel.scan_floor_us * len(scanned)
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
            if is_deep(matrix, product):
                cycles *= matrix.deep_cost
            matrix_us += cycles / (matrix.efficiency * profile.clock_mhz)
            traffic.add_product(product, units_used)
    available = profile.clusters
    if work.cluster:
        clusters_used = min(work.cluster.clusters, available.count)
    elif work.vector_ops or not units_used:
        clusters_used = min(clusters or available.count, available.count)
        vector_us = work.vector_ops / (clusters_used * available.cores * available.ops_per_cycle * profile.clock_mhz)

    matrix_us, vector_us = matrix_us / family.compute_speed, vector_us / family.compute_speed
    memory_us, l3_us = traffic.time_us["main"] / family.memory_speed, traffic.time_us["l3"] / family.memory_speed
    ramp_us = _ramp_us(profile, matrix_us, max(memory_us, l3_us))
    fixed_us = kernel.launch_us + floor_us + chain_us
    longest_us, bound = _longest(matrix_us, vector_us, memory_us, l3_us)
    terms = Terms(
        kernel.launch_us, floor_us, scan_us, ramp_us, matrix_us, vector_us, memory_us, l3_us, chain_us=chain_us
    )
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
    setup_us = dma.setup_us + dma.peer_setup_us * (copy.direction == "peer")
    tick_us = dma.device_tick_us * (copy.direction == "device_to_device")
    time_us = next_tick_us(setup_us + transfer_us, tick_us)
    polling_us = time_us - (setup_us + transfer_us)
    sides = [operand.memory for operand in copy.operands]
    estimate = Estimate(
        math.ceil(time_us * profile.clock_mhz),
        time_us,
        copy.bytes,
        bandwidth_gbs(copy.bytes, time_us),
        "launch" if setup_us + polling_us > transfer_us else bound,
        Terms(setup_us, polling_us, transfer_us=transfer_us),
        tick_us=tick_us,
    )
    if copy.direction != "peer":
        return _with_traffic(estimate, sides)
    at_source = replace(_with_traffic(estimate, sides[1:]), sending_us=transfer_us)
    return replace(_with_traffic(estimate, sides[:1]), receiving_us=transfer_us, at_source=at_source)


def next_tick_us(now_us: float, tick_us: float) -> float:
    return math.ceil(now_us / tick_us) * tick_us if tick_us else now_us


def end_alone_us(start_us: float, estimate: Estimate) -> float:
    """When a launch or a copy ends, if it has the device to itself."""
    if not estimate.tick_us:
        return start_us + estimate.time_us
    return next_tick_us(start_us + before_polling(estimate).time_us, estimate.tick_us)


def before_polling(estimate: Estimate) -> Estimate:
    """The part in which a command does its work."""
    return replace(estimate, time_us=estimate.time_us - estimate.terms.floor_us) if estimate.tick_us else estimate


def _with_traffic(copy: Estimate, sides: list[Memory]) -> Estimate:
    return replace(copy, main_traffic=copy.bytes * sides.count("main"), l3_traffic=copy.bytes * sides.count("l3"))


def array_cycles(matrix: Matrix, product: Product, rate: float, units: int, overlap_folds: bool = True) -> float:
    """Cycles for `product` on weight-stationary arrays. A partial tile costs as much as a whole one."""
    # Small products, such as the groups of a depthwise layer, share a tile along its diagonal.
    packed = max(1, min(matrix.rows // (product.k or 1), matrix.columns // (product.n or 1)))
    taps = product.taps if matrix.tiles_each_tap and product.k % product.taps == 0 else 1
    deep = taps * _ceil_div(product.k // taps, matrix.rows)
    tiles = _ceil_div(product.count, packed) * deep * _ceil_div(product.n, matrix.columns)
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


def _chain_us(profile: Profile, family: FamilyCosts, work: Work) -> float:
    cycles = profile.kernel.chain_cycles if family.chain_cycles is None else family.chain_cycles
    if not cycles:
        return 0.0
    steps = max([product.k for product in work.products], default=work.chain)
    return min(steps, profile.kernel.longest_chain) * cycles / profile.clock_mhz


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
