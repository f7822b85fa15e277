"""Estimates how long one launch or copy takes with the device to itself. docs/cost-model.md gives the formulas."""

import math
from collections.abc import Iterable
from typing import Literal

import msgspec

from xpusim.schema.profile import Matrix, Profile
from xpusim.schema.records import Access, Copy
from xpusim.schema.work import Product, Work

Bound = Literal["matrix", "vector", "memory", "l3", "link", "dma", "launch"]


class Terms(msgspec.Struct, frozen=True, gc=False):
    """The parts of an estimate. The first three follow one another; the rest overlap, so the longest counts."""

    launch_us: float
    floor_us: float = 0.0
    scan_us: float = 0.0
    """The extra pass over each operand whose max pointer was null."""
    matrix_us: float = 0.0
    vector_us: float = 0.0
    memory_us: float = 0.0
    l3_us: float = 0.0
    transfer_us: float = 0.0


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


def peak_macs_per_us(profile: Profile, tgemm: str | None) -> float:
    matrix = profile.matrix
    rate = matrix.rates.get(tgemm or "") or min(matrix.rates.values())
    return matrix.units * matrix.rows * matrix.columns * rate * profile.clock_mhz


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
    main_bytes = l3_bytes = 0
    scan_us = 0.0
    for operand in operands:
        traffic = 2 * operand.bytes if operand.mode == "update" else operand.bytes
        if operand.memory == "l3":
            l3_bytes += traffic
            pool = profile.l3
        else:
            main_bytes += traffic
            pool = profile.memory
        if operand.name in work.scanned:
            scan_us += _transfer_us(operand.bytes, pool.bandwidth_gbs)
    memory_us = _transfer_us(main_bytes, profile.memory.bandwidth_gbs)
    l3_us = _transfer_us(l3_bytes, profile.l3.bandwidth_gbs)

    units_used = clusters_used = 0
    matrix_us = vector_us = 0.0
    if work.products:
        matrix = profile.matrix
        units_used = min(matrix_units or matrix.units, matrix.units)
        # A trace from other hardware may use a TGEMM that this one lacks.
        rate = matrix.rates.get(work.tgemm or "") or min(matrix.rates.values())
        for product in work.products:
            matrix_us += array_cycles(matrix, product, rate, units_used) / profile.clock_mhz
    if work.vector_ops or not work.products:
        available = profile.clusters
        clusters_used = min(clusters or available.count, available.count)
        vector_us = work.vector_ops / (clusters_used * available.cores * available.ops_per_cycle * profile.clock_mhz)

    kernel = profile.kernel
    fixed_us = kernel.launch_us + kernel.floor_us
    longest_us, bound = _longest(matrix_us, vector_us, memory_us, l3_us)
    return _estimate(
        profile,
        fixed_us + scan_us + longest_us,
        main_bytes + l3_bytes,
        "launch" if fixed_us > longest_us else bound,
        Terms(kernel.launch_us, kernel.floor_us, scan_us, matrix_us, vector_us, memory_us, l3_us),
        units_used,
        clusters_used,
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
    transfer_us = _transfer_us(copy.bytes, rate)
    return _estimate(
        profile,
        dma.setup_us + transfer_us,
        copy.bytes,
        "launch" if dma.setup_us > transfer_us else bound,
        Terms(dma.setup_us, transfer_us=transfer_us),
    )


def array_cycles(matrix: Matrix, product: Product, rate: float, units: int) -> float:
    """Cycles for `product` on weight-stationary arrays. A partial tile costs as much as a whole one."""
    tiles = product.count * _ceil_div(product.k, matrix.rows) * _ceil_div(product.n, matrix.columns)
    # The next tile loads, a row each cycle, while the left operand streams through this one.
    sharing_tiles = _ceil_div(tiles, units) * max(product.m / rate, matrix.rows)
    sharing_rows = tiles * max(_ceil_div(product.m, units) / rate, matrix.rows)
    fill_and_drain = 2 * matrix.rows + matrix.columns - 2
    return min(sharing_tiles, sharing_rows) + fill_and_drain


def _longest(matrix_us: float, vector_us: float, memory_us: float, l3_us: float) -> tuple[float, Bound]:
    compute: tuple[float, Bound] = (matrix_us, "matrix") if matrix_us > vector_us else (vector_us, "vector")
    traffic: tuple[float, Bound] = (l3_us, "l3") if l3_us > memory_us else (memory_us, "memory")
    return compute if compute[0] > traffic[0] else traffic


def _estimate(
    profile: Profile, time_us: float, size: int, bound: Bound, terms: Terms, matrix_units: int = 0, clusters: int = 0
) -> Estimate:
    cycles = math.ceil(time_us * profile.clock_mhz)
    return Estimate(cycles, time_us, size, bandwidth_gbs(size, time_us), bound, terms, matrix_units, clusters, size)


def bandwidth_gbs(size: int, time_us: float) -> float:
    return size / (time_us * 1e3) if time_us else 0.0


def _transfer_us(size: int, gbs: float) -> float:
    return size / (gbs * 1e3)


def _ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
