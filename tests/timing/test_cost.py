import itertools
import math
import random

import pytest
from msgspec.structs import replace

from tests.timing.samples import ROUND, copy, gemm
from xpusim.schema.profile import Dma, Kernel
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Access
from xpusim.schema.work import Work
from xpusim.timing.cost import estimate_copy, estimate_launch


def matrix_cycles(work, units=None, profile=ROUND):
    return estimate_launch(profile, work, (), matrix_units=units).terms.matrix_us * profile.clock_mhz


def test_memory_bound_launch_counts_an_update_twice():
    operands = [Access("x", 1, 300_000, "read"), Access("y", 2, 200_000, "update")]
    estimate = estimate_launch(ROUND, Work(vector_ops=40_000), operands)
    assert (estimate.bytes, estimate.time_us, estimate.cycles, estimate.bound) == (700_000, 10, 10_000, "memory")
    assert estimate.bandwidth_gbs == 70


def test_l3_and_main_memory_work_side_by_side():
    operands = [Access("x", 1, 500_000, "read"), Access("y", 2, 4_000_000, "write", memory="l3")]
    estimate = estimate_launch(ROUND, Work(), operands)
    assert (estimate.terms.memory_us, estimate.terms.l3_us, estimate.time_us, estimate.bound) == (5, 10, 13, "l3")


@pytest.mark.parametrize(("limit", "used", "time_us"), [(None, 4, 13), (1, 1, 43), (99, 4, 13)])
def test_vector_work_is_shared_by_the_clusters(limit, used, time_us):
    estimate = estimate_launch(ROUND, Work(vector_ops=400_000), (), clusters=limit)
    assert (estimate.clusters, estimate.matrix_units, estimate.time_us, estimate.bound) == (used, 0, time_us, "vector")


def test_a_tiny_launch_is_bound_by_its_fixed_costs():
    estimate = estimate_launch(ROUND, Work(vector_ops=4), [Access("x", 1, 16, "read")])
    assert estimate.bound == "launch"
    assert estimate.time_us == pytest.approx(3, abs=1e-3)


def test_a_null_max_pointer_costs_a_pass_that_overlaps_nothing():
    work = gemm(100_000, 32, 16)
    operands = [Access("x", 1, 700_000, "read"), Access("w", 2, 100_000, "read")]
    given, scanned = (estimate_launch(ROUND, each, operands) for each in (work, replace(work, scanned=("x",))))
    assert given.bound == "matrix"
    assert scanned.time_us - given.time_us == pytest.approx(7)
    assert scanned.bytes == given.bytes


def test_one_tile_takes_as_long_as_a_wavefront_needs_to_cross_the_array():
    # After the 16 cycles of loading, row i of the input reaches cell (r, c) in cycle i + r + c.
    last_cycle = max(map(sum, itertools.product(range(100), range(16), range(8))))
    assert matrix_cycles(gemm(100, 8, 16), units=1) == pytest.approx(16 + last_cycle + 1)


@pytest.mark.parametrize(
    ("work", "units", "streaming_cycles"),
    [
        (gemm(100, 1, 1), 1, 100),
        (gemm(100, 9, 17), 1, 400),
        (gemm(100, 9, 17), 4, 100),
        (gemm(100, 8, 16, "int16"), 1, 200),
        (gemm(100, 8, 16, count=3), 1, 300),
        (gemm(400, 8, 16), 4, 100),
        (gemm(1, 80, 16), 1, 160),
        (gemm(100, 8, 16, "bfloat16"), 1, 200),
    ],
    ids=["partial", "four tiles", "tiles shared", "rate", "batch", "rows shared", "load bound", "missing tgemm"],
)
def test_tiling(work, units, streaming_cycles):
    assert matrix_cycles(work, units) == pytest.approx(streaming_cycles + 38)


def test_no_product_beats_the_peak_and_more_units_never_hurt():
    rng = random.Random(0)
    for _ in range(300):
        m, n, k = (int(2 ** rng.uniform(0, 14)) for _ in range(3))
        cycles = [matrix_cycles(gemm(m, n, k), units) for units in (1, 2, 3, 4)]
        assert cycles == sorted(cycles, reverse=True)
        assert cycles[-1] >= m * n * k / (4 * 16 * 8)


@pytest.mark.parametrize(
    ("device", "tgemm", "published_tops"),
    [("k200", "int8", 228.1 / 2), ("k200", "int16", 57.4 / 2), ("r200", "float16", 128), ("p800", "float16", 345)],
)
def test_large_products_approach_the_published_rates(device, tgemm, published_tops):
    estimate = estimate_launch(load_profile(device), gemm(65408, 512, 4096, tgemm), ())
    assert 2 * 65408 * 512 * 4096 / estimate.time_us / 1e6 == pytest.approx(published_tops, rel=0.05)


def test_enormous_work_has_a_finite_estimate():
    assert math.isfinite(estimate_launch(ROUND, gemm(2**62, 2**62, 2**62), ()).time_us)


@pytest.mark.parametrize(
    ("direction", "pinned", "time_us", "bound"),
    [
        ("host_to_device", False, 41, "link"),
        ("device_to_host", True, 21, "link"),
        ("peer", False, 11, "link"),
        ("device_to_device", False, 5, "dma"),
    ],
)
def test_copies(direction, pinned, time_us, bound):
    estimate = estimate_copy(ROUND, copy(40_000, direction, pinned=pinned))
    assert (estimate.time_us, estimate.bytes, estimate.bound) == (time_us, 40_000, bound)


def test_nothing_to_do_with_no_overheads_takes_no_time():
    ideal = replace(ROUND, kernel=Kernel(launch_us=0, floor_us=0), dma=Dma(engines=1, setup_us=0))
    for estimate in (estimate_launch(ideal, Work(), ()), estimate_copy(ideal, copy(0))):
        assert (estimate.time_us, estimate.bandwidth_gbs) == (0, 0)
