"""Two ranks that sum their data, and then swap parts of it. Run it with `xpusim run --device k200`."""

import numpy as np

import xpusim
from xpusim import bkcl, runtime, xdnn

N = 1 << 16


def check(code: int) -> None:
    assert code == 0, xpusim.last_error()


code, comms = bkcl.bkcl_comm_init_all(2)
check(code)
data, swapped = [], []
for rank in range(2):
    check(runtime.xpu_set_device(rank))
    data.append(xpusim.to_device(np.full(N, 1 + rank, np.float32)))
    swapped.append(xpusim.empty(4, np.float32))

# Only rank 1 has this to do, so the report shows rank 0 waiting for it.
check(xdnn.add(xdnn.Context(), data[1], data[1], data[1], N))

check(bkcl.bkcl_group_start())
for comm, x in zip(comms, data):
    check(bkcl.bkcl_all_reduce(comm, x, x, N, bkcl.BKCL_FLOAT, bkcl.BKCL_ADD))
check(bkcl.bkcl_group_end())

check(bkcl.bkcl_group_start())
for rank, comm in enumerate(comms):
    check(bkcl.bkcl_send(comm, data[rank], 4, 1 - rank, bkcl.BKCL_FLOAT))
    check(bkcl.bkcl_recv(comm, swapped[rank], 4, 1 - rank, bkcl.BKCL_FLOAT))
check(bkcl.bkcl_group_end())

print(f"the ranks got {swapped[0].numpy()[0]:.0f} and {swapped[1].numpy()[0]:.0f}")
for comm in comms:
    check(bkcl.bkcl_destroy_context(comm))
