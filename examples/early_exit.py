"""A program that copies between two devices, computes on one, and exits with status 3 before it frees its memory."""

import sys

import numpy as np

import xpusim
from xpusim import runtime, xdnn
from xpusim.cluster import GM2LM_ASYNC, LM2GM, kernel, local, mfence, vset_one, vstore_lm_float32x16

SIDE = 16
BYTES = 4 * SIDE * SIDE


@kernel
def ones(x):
    incoming, tile = local(16, np.float32), local(16, np.float32)
    GM2LM_ASYNC(x, incoming, 64)
    vstore_lm_float32x16(tile, vset_one())  # This runs while the DMA is in flight.
    mfence()
    LM2GM(tile, x, 64)


with xpusim.simulate(device_count=2):
    x = xpusim.to_device(np.ones((SIDE, SIDE), np.float32))
    runtime.xpu_set_device(1)
    _, copy = runtime.xpu_malloc(BYTES, runtime.XPU_MEM_MAIN_KL2_HUGE)
    runtime.xpu_memcpy_peer(1, copy, 0, x, BYTES)
    y = xpusim.empty((SIDE, SIDE), memory="l3")
    fc = xdnn.fc[np.float32, np.float32, np.float32, xdnn.float16]
    fc(xdnn.Context(), copy, copy, y, SIDE, SIDE, SIDE, False, False, None, None, None)
    ones[1, 1](y)
    runtime.xpu_memcpy(copy, y, BYTES, runtime.XPU_DEVICE_TO_DEVICE)
    sys.exit(3)
