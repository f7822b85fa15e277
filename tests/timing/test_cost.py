import csv
import itertools
import math
import random

import numpy as np
import pytest
from msgspec.structs import replace

from tests.timing.products import conv2d_shape, describe_launch, fc_shape
from tests.timing.samples import ROUND, copy, gemm
from xpusim.schema.profile import Dma, FamilyCosts, Kernel, Matrix
from xpusim.schema.profile_files import builtin_profiles, load_profile
from xpusim.schema.records import Access
from xpusim.schema.work import Product, Work
from xpusim.timing.cost import array_cycles, estimate_copy, estimate_launch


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
        (gemm(100, 1, 4, count=9), 1, 300),
        (gemm(400, 8, 16), 4, 100),
        (gemm(1, 80, 16), 1, 160),
        (gemm(100, 8, 16, "bfloat16"), 1, 200),
    ],
    ids=[
        "partial",
        "four tiles",
        "tiles shared",
        "rate",
        "batch",
        "packed",
        "rows shared",
        "load bound",
        "missing tgemm",
    ],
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


# A tall product with n = 512 and k = 4096. The K200's figures were measured on a card of two devices, each with half
# of the rows. The others are the quoted peaks.
PUBLISHED_RATES = [
    ("k200", "int8", 65408 // 2, 228.1 / 2),
    ("k200", "int16", 32704 // 2, 57.4 / 2),
    ("r200", "float16", 65408, 128),
    ("p800", "float16", 65408, 345),
]
# With all three operands in main memory, as they were not on the card, this one is bound by that.
SHORTFALLS = {("k200", "int8"): 0.2}


def tops(m, time_us):
    return 2 * m * 512 * 4096 / time_us / 1e6


@pytest.mark.parametrize(("device", "dtype", "m", "published_tops"), PUBLISHED_RATES)
def test_large_products_approach_the_published_rates(device, dtype, m, published_tops):
    x, w, y = (elements * np.dtype(dtype).itemsize for elements in (m * 4096, 4096 * 512, m * 512))
    operands = Access("x", 1, x, "read"), Access("w", 2, w, "read"), Access("y", 3, y, "write")
    estimate = estimate_launch(load_profile(device), gemm(m, 512, 4096, dtype), operands)
    assert 1 - SHORTFALLS.get((device, dtype), 0.05) <= tops(m, estimate.time_us) / published_tops <= 1.05
    assert estimate.main_traffic >= x + w + y


@pytest.mark.parametrize(("device", "tgemm", "m", "published_tops"), PUBLISHED_RATES)
def test_with_nothing_to_move_the_matrix_units_have_the_published_rates(device, tgemm, m, published_tops):
    estimate = estimate_launch(load_profile(device), gemm(m, 512, 4096, tgemm), ())
    assert tops(m, estimate.time_us) == pytest.approx(published_tops, rel=0.05)


def test_a_family_has_its_own_floor_and_speeds_and_the_others_keep_the_common_ones():
    profile = replace(ROUND, families={"softmax": FamilyCosts(floor_us=9.0, compute_speed=0.5, memory_speed=2.0)})
    operands = [Access("x", 1, 600_000, "read")]
    own, other = (
        estimate_launch(profile, Work(vector_ops=160_000, family=family), operands).terms
        for family in ("softmax", "norm")
    )
    assert (own.floor_us, own.vector_us, own.memory_us) == (9, 8, 3)
    assert (other.floor_us, other.vector_us, other.memory_us) == (2, 4, 6)


def test_a_product_that_names_no_family_still_has_that_of_products():
    profile = replace(ROUND, families={"product": FamilyCosts(floor_us=9.0)})
    assert estimate_launch(profile, gemm(8, 8, 8), ()).terms.floor_us == 9


@pytest.mark.parametrize(
    ("work", "chain_us"),
    [(Work(chain=500), 1), (Work(chain=10**9), 4), (gemm(1, 1, 1500), 3), (Work(chain=500, family="norm"), 5)],
)
def test_a_chain_of_steps_adds_to_the_time_until_it_is_long_enough_to_be_split(work, chain_us):
    kernel = replace(ROUND.kernel, chain_cycles=2.0, longest_chain=2000)
    profile = replace(ROUND, kernel=kernel, families={"norm": FamilyCosts(chain_cycles=10.0)})
    assert estimate_launch(profile, work, ()).time_us - estimate_launch(ROUND, work, ()).time_us == pytest.approx(
        chain_us
    )


@pytest.mark.parametrize(("k", "untransposed", "factor"), [(65, True, 3), (64, True, 1), (65, False, 1)])
def test_only_deep_untransposed_weights_cost_more(k, untransposed, factor):
    profile = replace(ROUND, matrix=replace(ROUND.matrix, deep_k=64, deep_cost=3.0))
    work, operands = describe_launch(fc_shape(32, 32, k), "int8", "int8", False)
    work = replace(work, products=(replace(work.products[0], untransposed=untransposed),))
    slow, usual = (estimate_launch(each, work, operands).terms for each in (profile, ROUND))
    assert (slow.matrix_us, slow.memory_us) == pytest.approx((factor * usual.matrix_us, factor * usual.memory_us))


@pytest.mark.parametrize(("scans_floats", "scan_us"), [(False, 0), (True, 5)])
def test_a_float_tgemm_scans_only_where_the_device_does(scans_floats, scan_us):
    profile = replace(ROUND, matrix=replace(ROUND.matrix, scans_floats=scans_floats))
    estimate = estimate_launch(profile, Work(unscaled=("x",)), [Access("x", 1, 500_000, "read")])
    assert estimate.terms.scan_us == scan_us


@pytest.mark.parametrize(("tiles_each_tap", "tiles"), [(False, 2), (True, 9)])
def test_a_convolution_of_few_channels_wastes_rows_if_each_tap_has_its_own_tiles(tiles_each_tap, tiles):
    matrix = replace(ROUND.matrix, tiles_each_tap=tiles_each_tap)
    product = Product(1000, 8, 27, "x", "w", "y", taps=9, gathered=True)
    assert array_cycles(matrix, product, 1.0, 1) == tiles * 1000 + 16 + 16 + 8 - 2


def test_a_peer_copy_has_a_set_up_of_its_own_and_a_polled_one_takes_whole_ticks():
    profile = replace(ROUND, dma=replace(ROUND.dma, peer_setup_us=60.0, device_tick_us=100.0))
    copies = copy(4000, "peer"), copy(4000), copy(4000, "device_to_device"), copy(10**6, "device_to_device")
    assert [estimate_copy(profile, each).time_us for each in copies] == [62, 5, 100, 200]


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


def with_matrix(**changes):
    return replace(ROUND, matrix=replace(ROUND.matrix, **changes))


def layer_estimate(profile, shape, dtype="int8", in_l3="", **limits):
    work, operands = describe_launch(shape, dtype, "int8", max_pointers=False)
    operands = [replace(operand, memory="l3") if operand.name in in_l3 else operand for operand in operands]
    return estimate_launch(profile, work, operands, **limits)


def test_without_overlap_the_array_term_is_scale_sims(shared):
    with open(shared / "data/scalesim-cycles.csv") as file:
        runs = [row for row in csv.DictReader(file) if row.pop("dataflow") == "ws"]
    assert len(runs) > 15
    for run in runs:
        rows, columns, m, n, k, cycles = map(int, run.values())
        array = Matrix(units=1, rows=rows, columns=columns, rates={"int8": 1.0})
        assert array_cycles(array, Product(m, n, k, "x", "w", "y"), 1.0, 1, overlap_folds=False) == cycles


@pytest.mark.parametrize(
    ("buffer_bytes", "accumulator_bytes", "x_passes", "w_passes"),
    [(500_000, 64, 1, 1), (125_000, 64, 4, 1), (64, 250_000, 2, 8)],
    ids=["weights fit", "weights in four panels", "results in blocks of 500"],
)
def test_operands_that_do_not_fit_are_read_again(buffer_bytes, accumulator_bytes, x_passes, w_passes):
    profile = with_matrix(buffer_bytes=buffer_bytes, accumulator_bytes=accumulator_bytes)
    estimate = layer_estimate(profile, fc_shape(4000, 1000, 2000))
    moved = x_passes * 8_000_000 + w_passes * 2_000_000 + 4_000_000
    assert (estimate.main_traffic, estimate.bytes) == (moved, 14_000_000)
    assert estimate.terms.memory_us == pytest.approx(moved / 100_000)


def test_the_operand_in_l3_is_the_one_to_read_again():
    profile = with_matrix(buffer_bytes=62_500, accumulator_bytes=64)
    for in_l3 in "xw":
        estimate = layer_estimate(profile, fc_shape(1000, 1000, 1000), in_l3=in_l3)
        assert (estimate.main_traffic, estimate.l3_traffic) == (2_000_000, 4_000_000)


def test_a_factor_of_two_products_is_read_for_each():
    work = Work(products=(Product(8, 8, 8, "dy", "w", "dx"), Product(8, 8, 8, "x", "dy", "dw")))
    operands = [Access(name, 0, 100, "read") for name in ("dy", "w", "x")]
    assert estimate_launch(ROUND, work, operands).main_traffic == 400


def test_scans_are_traffic_and_each_has_a_floor():
    profile = replace(ROUND, kernel=replace(ROUND.kernel, scan_floor_us=10))
    estimate = layer_estimate(profile, fc_shape(100, 100, 500), "float16")
    assert (estimate.terms.scan_us, estimate.main_traffic) == (pytest.approx(22), 420_000)
    assert estimate.bound == "launch"


def test_reads_and_writes_are_priced_apart():
    profile = replace(ROUND, memory=replace(ROUND.memory, efficiency=0.5, write_cost=3))
    operands = [Access("x", 1, 100_000, "read"), Access("y", 2, 200_000, "write"), Access("z", 3, 50_000, "update")]
    assert estimate_launch(profile, Work(), operands).terms.memory_us == pytest.approx(2 + 12 + 4)


def test_one_stage_of_the_pipeline_is_not_hidden():
    # 3 MB of operands and a stage of 1 MB make four stages.
    estimate = layer_estimate(with_matrix(pipeline_bytes=1e6), fc_shape(1000, 1000, 1000))
    assert estimate.terms.ramp_us == pytest.approx(30 / 4)
    assert estimate.time_us == pytest.approx(3 + 30 / 4 + estimate.terms.matrix_us)


def test_only_a_convolution_pays_for_gathering():
    gathering = with_matrix(gather_cost=3, unroll_cycles=0.5)
    pointwise, same_product = conv2d_shape(1, 100, 10, 100, 16, 1, 1, 1, 0, 1, 1), fc_shape(1000, 16, 100)
    plain, gathered = (layer_estimate(gathering, shape).terms for shape in (same_product, pointwise))
    assert plain == layer_estimate(ROUND, pointwise).terms
    assert gathered.memory_us - plain.memory_us == pytest.approx(2)
    assert gathered.matrix_us - plain.matrix_us == pytest.approx(100_000 * 2 * 0.5 / 4 / 1000)


def test_only_a_product_with_a_side_of_one_is_thin():
    profile = with_matrix(thin_us=5, thin_cost=2)
    plain, thin = (layer_estimate(each, fc_shape(1, 100, 100)).terms for each in (ROUND, profile))
    assert (thin.floor_us, thin.memory_us) == (7, pytest.approx(2 * plain.memory_us))
    assert layer_estimate(profile, fc_shape(2, 100, 100)) == layer_estimate(ROUND, fc_shape(2, 100, 100))


@pytest.mark.parametrize("device", builtin_profiles())
def test_more_work_or_fewer_units_never_take_less_time(device):
    profile, rng = load_profile(device), random.Random(1)
    for _ in range(300):
        sizes = [int(2 ** rng.uniform(1, 15)) for _ in range(3)]
        time_us = layer_estimate(profile, fc_shape(*sizes)).time_us
        assert layer_estimate(profile, fc_shape(*sizes), matrix_units=1).time_us >= time_us * (1 - 1e-12)
        sizes[rng.randrange(3)] += int(2 ** rng.uniform(0, 12))
        assert layer_estimate(profile, fc_shape(*sizes)).time_us > time_us


def test_a_copy_moves_its_bytes_in_each_memory_that_it_touches():
    sides = Access("src", 1, 500, "read"), Access("dst", 2, 500, "write", memory="l3")
    within, peer = (replace(copy(500, direction), operands=sides) for direction in ("device_to_device", "peer"))
    assert (estimate_copy(ROUND, within).main_traffic, estimate_copy(ROUND, within).l3_traffic) == (500, 500)
    assert estimate_copy(ROUND, peer).main_traffic + estimate_copy(ROUND, peer).l3_traffic == 500
