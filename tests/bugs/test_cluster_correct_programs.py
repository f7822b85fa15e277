"""Kernels that look suspect and are right. `run` fails on any finding."""

import numpy as np

import xpusim
from tests.cluster.support import both_modes, run
from xpusim.cluster import (
    GM2LM,
    GM2LM_ASYNC,
    LM2GM,
    LM2GM_ASYNC,
    SM2GM,
    cluster_id,
    cluster_num,
    core_id,
    core_num,
    device,
    kernel,
    local,
    mfence,
    partition,
    shared,
    svmul_float32x16,
    sync_all,
    vload_lm_float32x16,
    vstore_lm_float32x16,
)


@kernel
def double(x, y, n):
    """Both halves of one array take turns, and the last vector reaches past the data."""
    tiles = local(32)
    start, end = partition(cluster_id() * core_num() + core_id(), cluster_num() * core_num(), n, 16)
    if start == end:
        return
    GM2LM(x + start, tiles, 4 * min(16, end - start))
    half = 0
    for i in range(start, end, 16):
        if i + 16 < end:
            GM2LM_ASYNC(x + i + 16, tiles + (16 - half), 4 * min(16, end - i - 16))
        vstore_lm_float32x16(tiles + half, svmul_float32x16(2, vload_lm_float32x16(tiles + half)))
        mfence()
        LM2GM(tiles + half, y + i, 4 * min(16, end - i))
        half = 16 - half


@both_modes
def test_double_buffering_with_idle_cores_and_a_ragged_tail(plain):
    for count in (1, 37, 1001):
        x = np.arange(count, dtype=np.float32)
        assert (run(plain, double[2, 4], x, np.zeros_like(x), count)[1] == 2 * x).all()


@both_modes
def test_a_kernel_in_place(plain):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        x = xpusim.to_device(np.arange(301, dtype=np.float32))
        double[2, 4](x, x, 301)
        assert x.numpy().tolist() == list(range(0, 602, 2))
    assert sim.findings == []


@device
def exchange(slots, value, cores):
    slots[core_id()] = value
    mfence()
    sync_all()
    received = slots[(core_id() + 1) % cores]
    sync_all()
    return received


@device
def exchange_twice(slots, value, cores):
    return exchange(slots, exchange(slots, value, cores), cores)


@kernel
def rotate_bytes(y, last, cores):
    if core_id() >= cores:
        return
    slots, own = shared(8, np.uint8), local(1, np.uint8)
    own[0] = exchange_twice(slots, 10 * cluster_id() + core_id(), cores)
    mfence()
    LM2GM_ASYNC(own, y + core_id() * cluster_num() + cluster_id(), 1)
    if core_id() == 0:
        SM2GM(slots, last + cluster_id(), 1)


@both_modes
def test_barriers_in_helpers_after_an_early_return_and_interleaved_bytes(plain):
    y, last = run(plain, rotate_bytes[3, 8], np.zeros((5, 3), np.uint8), np.zeros(3, np.uint8), 5)
    assert y.tolist() == [[core, 10 + core, 20 + core] for core in (2, 3, 4, 0, 1)]
    assert last.tolist() == [1, 11, 21]


@device
def through_a_large_buffer(value):
    buffer = local(1000)
    buffer[999] = value
    return buffer[999]


@kernel
def reuse_local_memory(y):
    for i in range(10):
        tile = local(1000)
        tile[0] = through_a_large_buffer(i) + through_a_large_buffer(1)
        mfence()
        LM2GM(tile, y + i, 4)


@both_modes
def test_a_buffer_ends_with_its_helper_or_its_loop_pass(plain):
    assert run(plain, reuse_local_memory[1, 1], np.zeros(10, np.float32))[0].tolist() == list(range(1, 11))
