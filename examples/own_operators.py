"""Custom operators and a cluster kernel between library calls, on a context that has part of the device."""

import numpy as np
from reduction import cluster_sums
from vector_add import vector_add

import xpusim
from xpusim import runtime, xdnn
from xpusim.cluster import custom_operator

SIDE = 64
SIZE = SIDE * SIDE

add = custom_operator(reads={"x": "n", "y": "n"}, writes={"z": "n"})(vector_add)


@custom_operator(reads={"x": ("n", "n")}, updates={"total": ("n", "n")}, macs=lambda n: n**3)
def add_gram_matrix(x, total, n):
    total += x.T @ x


def check(code: int) -> None:
    if code:
        raise SystemExit(xpusim.last_error())


ctx = xdnn.create_context()
check(ctx.set_nsdnn(2) or ctx.set_ncluster(4))
_, pinned = runtime.xpu_host_alloc(4 * SIZE)
_, finished = runtime.xpu_event_create()
pinned.view(np.float32)[:] = 1
x, y, z = (xpusim.empty((SIDE, SIDE)) for _ in range(3))
weights, result = xpusim.to_device(np.ones((4, 2, 3, 3), np.float32)), xpusim.empty(1)
check(runtime.xpu_memcpy(x, pinned, x.nbytes, runtime.XPU_HOST_TO_DEVICE))

check(add(ctx, x, x, y, SIZE))
check(add_gram_matrix(ctx, x, y, SIDE))
check(xdnn.conv2d(ctx, y, weights, z, 1, 4, 32, 32, 4, [3, 3], [1, 1], [1, 1], [1, 1], 2, None, None, None, True))
check(xdnn.slice(ctx, z, x.ptr + 4 * SIDE, [SIDE, SIDE], [0, 0], [2, SIDE // 2]))
cluster_sums[1, 8](x, result, SIZE)
check(runtime.xpu_event_record(finished, None))
check(runtime.xpu_event_wait(finished))
print(f"the sum is {result.numpy()[0]:.0f}")

del x, y, z, weights, result
xdnn.destroy_context(ctx)
check(runtime.xpu_event_destroy(finished))
check(runtime.xpu_host_free(pinned))
