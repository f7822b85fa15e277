"""A kernel's counts by source line, against figures worked out by hand."""

import linecache

import pytest

import xpusim
from tests.cluster.support import both_modes, counts_by_mark, define
from tests.support import ones
from xpusim.analysis.analyse import analyse
from xpusim.trace.file import read_trace

# tests/source/test_lines.py has this kernel in `.xpu`.
UNEVEN = """
@device
def twice(vector):
    return vvadd_float32x16(vector, vector)  # helper

@kernel
def run(x):
    tile = local(32)
    if core_id() == 0:  # first test
        GM2LM_ASYNC(x, tile, 64)  # fetch
        GM2LM_ASYNC(x + 16, tile + 16, 64)  # fetch more
        mfence()  # fence
        mfence()
        low = vload_lm_float32x16(tile)  # load
        vstore_lm_float32x16(tile, twice(twice(low)))  # store
    sync_all()  # barrier
    if core_id() == 1:  # second test
        for _ in range(cluster_id() + 1):  # loop
            GM2LM(x, tile, 8)  # blocking
        GM2LM_ASYNC(x, tile, 4)  # unawaited
    if core_id() == 2:  # third test
        GM2LM(x, tile, 12)  # faster core
"""
# On 2 x 3 cores the slowest path is cluster 1's core 0 up to the barrier, and its core 1 from there on.
UNEVEN_COUNTS = {
    "helper": {"vector_instructions": 2},
    "first test": {"scalar_ops": 1},
    "fetch": {"dmas": 1, "dma_bytes": 64, "total_dma_bytes": 128},
    "fetch more": {"scalar_ops": 2, "dmas": 1, "dma_bytes": 64, "total_dma_bytes": 128},
    "fence": {"dma_waits": 1},
    "load": {"vector_instructions": 1},
    "store": {"vector_instructions": 1},
    "barrier": {"barriers": 1},
    "second test": {"scalar_ops": 1},
    "loop": {"scalar_ops": 1 + 2 * 2},
    "blocking": {"dmas": 2, "dma_bytes": 16, "dma_waits": 2, "total_dma_bytes": 24},
    "unawaited": {"dmas": 1, "dma_bytes": 4, "dma_waits": 1, "total_dma_bytes": 8},
    "third test": {"scalar_ops": 1},
    "faster core": {"total_dma_bytes": 24},
}


@both_modes
def test_each_line_has_its_part_of_the_slowest_path_in_every_launch(tmp_path, plain):
    run = define(tmp_path, UNEVEN)["run"]
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        run[2, 3](ones(32))
        run[1, 8](ones(32))
        run[2, 3](ones(32))
    assert counts_by_mark(sim.launches[0]) == counts_by_mark(sim.launches[2]) == UNEVEN_COUNTS


@both_modes
def test_the_library_works_for_its_caller_and_only_vector_instructions_that_ran_count(tmp_path, plain):
    source = """
    @device
    def halves(tile):
        return vload2_lm(tile)  # pair

    @kernel
    def run(x):
        tile = local(32)
        GM2LM(x, tile, 128)  # fetch
        low, high = halves(tile)
        vstore2_lm(tile, low, high)  # store
        low = vvadd_float32x16(low, low) if core_id() else vvadd_float32x16(vset_one(), vset_one())  # choice
        both = core_id() and vveq_float32x16(low, high)  # skipped
        while vveq_float32x16(high, high):  # while
            break
    """
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        define(tmp_path, source)["run"][1, 1](ones(32))
    assert counts_by_mark(sim.launches[0]) == {
        "pair": {"scalar_ops": 1, "vector_instructions": 2},
        "fetch": {"dmas": 1, "dma_bytes": 128, "dma_waits": 1, "total_dma_bytes": 128},
        "store": {"scalar_ops": 1, "vector_instructions": 2},
        "choice": {"vector_instructions": 3},
        "while": {"scalar_ops": 1, "vector_instructions": 1},
    }


def test_indexing_global_memory_and_an_inserted_fence_wait_on_their_own_lines(tmp_path):
    source = """
    @kernel(fix_mfence=True)
    def run(x):
        tile = local(4)
        GM2LM_ASYNC(x, tile, 16)  # fetch
        first = tile[0]  # use
        x[7] = first  # index
    """
    with xpusim.simulate("p800", plain_kernels=True) as sim:
        define(tmp_path, source)["run"][1, 1](ones(8))
    assert counts_by_mark(sim.launches[0]) == {
        "fetch": {"dmas": 1, "dma_bytes": 16, "total_dma_bytes": 16},
        "use": {"scalar_ops": 1, "dma_waits": 1},
        "index": {"scalar_ops": 1, "dmas": 1, "dma_bytes": 4, "dma_waits": 1, "total_dma_bytes": 4},
    }


def test_a_saved_trace_gives_lines_that_add_up_and_hints_that_point_at_them(tmp_path):
    source = """
    @kernel
    def run(x):
        tile = local(1)
        for i in range(1000):
            GM2LM(x + i, tile, 4)
    """
    with xpusim.simulate("r200", plain_kernels=True, trace=tmp_path / "trace") as sim:
        define(tmp_path, source)["run"][1, 1](ones(1000))
    report = analyse(read_trace(tmp_path / "trace"))
    (row,) = report.cluster_kernels
    assert row.split_us["fixed"] + sum(line.time_us for line in row.lines) == pytest.approx(sim.launches[0].time_us)
    (hint,) = [hint for hint in report.hints if hint.kind == "merge-dmas"]
    file, _, number = hint.site.rpartition(":")
    assert hint.site == row.lines[0].site and linecache.getline(file, int(number)).strip() == "GM2LM(x + i, tile, 4)"
    assert hint.advice.endswith(f"{sim.launches[0].site[-16:]}.")
