"""A kernel's counts against figures worked out by hand, and what they do to its time."""

import numpy as np
import pytest
from msgspec.structs import replace

import xpusim
from tests.cluster.support import both_modes
from tests.support import ones
from tests.timing.samples import launches
from xpusim.cluster import (
    GM2LM,
    GM2LM_ASYNC,
    LM2GM,
    cluster_id,
    core_id,
    kernel,
    local,
    mfence,
    shared,
    sync_all,
    vset_one,
    vvadd_float32x16,
)
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Launch
from xpusim.schema.work import ClusterWork, CoreWork
from xpusim.trace.file import read_trace


def recorded(path):
    return list(read_trace(path).records(pytest.fail))


@kernel
def uneven(x):
    tile = local(32)
    shared(10)
    if core_id() == 0:  # 1 scalar operation on each core.
        GM2LM_ASYNC(x, tile, 64)
        GM2LM_ASYNC(x + 16, tile + 16, 32)  # 2, counted before this DMA and after the first.
        vvadd_float32x16(vset_one(), vset_one())
        mfence()
        mfence()
        vset_one()
    sync_all()
    if core_id() == 1:  # 1
        for _ in range(cluster_id() + 1):  # 1, and 2 for each pass.
            GM2LM(x, tile, 8)


@both_modes
def test_counts(tmp_path, plain):
    with xpusim.simulate("r200", plain_kernels=plain, trace=tmp_path / "trace"):
        uneven[2, 3](ones(32))
    (launch,) = [record for record in recorded(tmp_path / "trace") if isinstance(record, Launch)]
    # Cluster 1's core 0 up to the barrier, and its core 1 from there on.
    slowest = CoreWork(3 + 6, 4, 2 + 2, 96 + 16, 1 + 2, 2, 3, 1)
    total = CoreWork(6 * 2 + 2 * 2 + 3 + 5, 8, 4 + 3, 192 + 24, 2 + 3, 4, 6, 6)
    assert replace(launch.work.cluster, sources=()) == ClusterWork(2, 3, 4, 128, 40, slowest, total)
    assert [(access.name, access.bytes) for access in launch.operands] == [("x", 216)]


@kernel
def copy(x, y, share, step):
    tile = local(256)
    start = (cluster_id() * 16 + core_id()) * share
    for i in range(start, min(start + share, 8192), step):
        GM2LM(x + i, tile, step * 4)
        LM2GM(tile, y + i, step * 4)


def time_copies(device, **settings):
    with xpusim.simulate(device, **settings) as sim:
        for share, step in [(256, 256), (256, 8), (8192, 256)]:
            y = xpusim.empty(8192)
            copy[2, 16](ones(8192), y, share, step)
            assert np.all(y.numpy() == 1)
        return [launch.time_us for launch in sim.launches]


def test_tiny_dmas_and_idle_cores_are_slower():
    tiled, tiny_dmas, one_core = time_copies("r200")
    assert min(tiny_dmas, one_core) > 2 * tiled
    assert time_copies("r200", plain_kernels=True) == [tiled, tiny_dmas, one_core]


def test_a_trace_replays_as_if_it_had_run_on_the_other_device(tmp_path):
    here = time_copies("r200", trace=tmp_path / "trace")
    replayed = [launch.time_us for launch in launches(recorded(tmp_path / "trace"), load_profile("k200"))]
    assert replayed == time_copies("k200") != here
