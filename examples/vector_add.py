"""Vector add as a cluster kernel: each core takes a share, and moves it through local memory a tile at a time."""

import numpy as np

import xpusim
from xpusim.cluster import (
    GM2LM,
    GM2LM_ASYNC,
    LM2GM,
    cluster_id,
    cluster_num,
    core_id,
    core_num,
    kernel,
    local,
    mfence,
    partition,
    vload_lm_float32x16,
    vstore_lm_float32x16,
    vvadd_float32x16,
)

TILE = 512


@kernel
def vector_add(x, y, z, n):
    x_tile = local(TILE, np.float32)
    y_tile = local(TILE, np.float32)
    start, end = partition(cluster_id() * core_num() + core_id(), cluster_num() * core_num(), n, 16)
    for i in range(start, end, TILE):
        count = min(TILE, end - i)
        GM2LM_ASYNC(x + i, x_tile, count * 4)
        GM2LM(y + i, y_tile, count * 4)  # It fences, so x_tile has arrived too.
        # The last vector may reach past `count`. Its spare lanes never leave local memory.
        for j in range(0, count, 16):
            total = vvadd_float32x16(vload_lm_float32x16(x_tile + j), vload_lm_float32x16(y_tile + j))
            vstore_lm_float32x16(x_tile + j, total)
        mfence()
        LM2GM(x_tile, z + i, count * 4)


if __name__ == "__main__":
    x, y = np.random.default_rng(0).standard_normal((2, 1_000_003), np.float32)
    with xpusim.simulate("r200") as sim:
        z = xpusim.empty(x.shape)
        vector_add[8, 64](xpusim.to_device(x), xpusim.to_device(y), z, x.size)
        np.testing.assert_array_equal(z.numpy(), x + y)
    print(sim.summary())
