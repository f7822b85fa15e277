"""Cluster kernels and shapeless multiply-adds. ROUND's fixed costs are 3 us, and its memory moves 100 bytes a ns."""

import pytest
from msgspec.structs import replace

from tests.timing.samples import ROUND, cluster_kernel
from xpusim.schema.work import Work
from xpusim.timing.cores import cycle_weights
from xpusim.timing.cost import Terms, estimate_launch
from xpusim.timing.timeline import finish_us, replay


def estimate(launch, profile=ROUND):
    return estimate_launch(profile, launch.work, launch.operands)


def test_the_weights_are_in_the_order_of_the_counts():
    assert cycle_weights(ROUND) == (1, 8, 10, 1 / 8, 500, 0, 0, 100)


def test_each_count_has_its_term():
    counts = {"scalar_ops": 2000, "vector_instructions": 500, "dmas": 20, "dma_bytes": 8000, "dma_waits": 10}
    result = estimate(cluster_kernel(1, 5, **counts, overlapped_scalar_ops=1000, barriers=3))
    expected = Terms(1, 2, vector_us=4, memory_us=0.4, scalar_us=2, dma_issue_us=0.2, dma_wait_us=5, barrier_us=0.3)
    for field in Terms.__struct_fields__:
        assert getattr(result.terms, field) == pytest.approx(getattr(expected, field)), field
    assert (result.time_us, result.clusters, result.matrix_units) == (pytest.approx(14.5), 1, 0)


TILED = {"dmas": 20, "dma_bytes": 80_000, "dma_waits": 10}


@pytest.mark.parametrize(
    ("kernel", "time_us", "bound"),
    [
        (cluster_kernel(), 3, "launch"),
        (cluster_kernel(scalar_ops=5000, vector_instructions=500), 3 + 5 + 4, "scalar"),
        (cluster_kernel(barriers=50), 3 + 5, "barrier"),
        (cluster_kernel(dmas=2000, dma_bytes=8000, dma_waits=2000), 3 + 20 + 1000 + 1.6, "dma"),
        # One core's DMA needs 10 us for its bytes; the memory needs 16 us for those of twenty, and L3 4 us.
        (cluster_kernel(1, 1, **TILED), 3 + 0.2 + 5 + 10, "dma"),
        (cluster_kernel(**TILED), 3 + 0.2 + 5 + 16, "memory"),
        (cluster_kernel(**TILED, memory="l3"), 3 + 0.2 + 5 + 10, "dma"),
        (cluster_kernel(**TILED, vector_instructions=2000), 3 + 16 + 0.2 + 21, "memory"),
        (cluster_kernel(**TILED, vector_instructions=2000, overlapped_vector_instructions=2000), 3.2 + 21, "memory"),
        (cluster_kernel(**TILED, vector_instructions=4000, overlapped_vector_instructions=3000), 3.2 + 32, "vector"),
        (cluster_kernel(**TILED, scalar_ops=1000, overlapped_scalar_ops=10**6), 3.2 + 21, "memory"),
        (cluster_kernel(5, 5, scalar_ops=5000), 3 + 2 * 5, "scalar"),
        (cluster_kernel(5, 11, scalar_ops=5000), 3 + 2 * 3 * 5, "scalar"),
    ],
)
def test_time_and_bound(kernel, time_us, bound):
    result = estimate(kernel)
    assert (result.time_us, result.bound) == (pytest.approx(time_us), bound)


def test_l3_bounds_a_kernel_whose_cores_could_take_more():
    quick_cores = replace(ROUND, clusters=replace(ROUND.clusters, dma_bytes_per_cycle=80, dma_latency_cycles=0))
    result = estimate(cluster_kernel(**TILED, memory="l3"), quick_cores)
    assert (result.time_us, result.bound) == (pytest.approx(3 + 0.2 + 4), "l3")


def test_element_operations_do_not_add_to_a_kernels_time():
    work = replace(cluster_kernel(scalar_ops=5000).work, vector_ops=10**9)
    assert estimate_launch(ROUND, work, ()).time_us == 8


@pytest.mark.parametrize(("clusters", "end_us"), [(2, 2 + 10), (3, 1 + 10 + 10), (8, 1 + 17 + 17)])
def test_kernels_on_two_streams_overlap_if_their_clusters_fit(clusters, end_us):
    kernels = [cluster_kernel(clusters, stream=stream, scalar_ops=7000) for stream in (4, 5)]
    assert finish_us(replay(kernels, ROUND)) == pytest.approx(end_us)


@pytest.mark.parametrize(("tgemm", "units", "matrix_us"), [("int8", None, 20), ("int16", None, 40), ("int8", 1, 80)])
def test_multiply_adds_without_a_shape_run_at_the_sustained_peak(tgemm, units, matrix_us):
    profile = replace(ROUND, matrix=replace(ROUND.matrix, efficiency=0.5))
    result = estimate_launch(profile, Work(tgemm=tgemm, macs=4 * 16 * 8 * 10_000), (), units)
    assert (result.time_us, result.bound) == (3 + matrix_us, "matrix")
    assert (result.matrix_units, result.clusters) == (units or 4, 0)
