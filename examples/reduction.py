"""A sum in shared memory. No barrier spans clusters, so each writes a partial sum, and a second launch adds those."""

import numpy as np

import xpusim
from xpusim.cluster import (
    GM2LM,
    SM2GM,
    cluster_id,
    cluster_num,
    core_id,
    core_num,
    kernel,
    local,
    mfence,
    partition,
    shared,
    sync_all,
)

TILE = 1024
CORES = 64


@kernel
def cluster_sums(x, sums, n):
    tile = local(TILE, np.float32)
    partial = shared(CORES, np.float32)
    core = core_id()
    start, end = partition(cluster_id() * core_num() + core, cluster_num() * core_num(), n, 16)
    total = 0.0
    for i in range(start, end, TILE):
        count = min(TILE, end - i)
        GM2LM(x + i, tile, count * 4)
        for j in range(count):
            total += tile[j]
        mfence()  # Or the next DMA could overtake these loads.
    partial[core] = total
    mfence()
    sync_all()
    stride = CORES // 2
    while stride > 0:
        if core < stride and core + stride < core_num():
            partial[core] += partial[core + stride]
        mfence()
        sync_all()
        stride //= 2
    if core == 0:
        SM2GM(partial, sums + cluster_id(), 4)


if __name__ == "__main__":
    x = np.random.default_rng(0).random(1_000_003, np.float32)
    with xpusim.simulate("r200") as sim:
        sums, result = xpusim.empty(8), xpusim.empty(1)
        cluster_sums[8, CORES](xpusim.to_device(x), sums, x.size)
        cluster_sums[1, 1](sums, result, 8)
        np.testing.assert_allclose(result.numpy(), x.sum(dtype=np.float64), rtol=1e-5)
    print(sim.summary())
