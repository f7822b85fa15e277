"""Pools half a batch on each of two devices, and gathers the results on the first."""

import numpy as np

import xpusim
from xpusim import ops, runtime

images = np.random.default_rng(0).standard_normal((2, 4, 16, 56, 56), np.float32)
gathered = xpusim.empty((2, 4, 16, 28, 28))
for device, half in enumerate(images):
    assert runtime.xpu_set_device(device) == 0, xpusim.last_error()
    out = ops.pool2d(xpusim.to_device(half), pooling_type="max", ksize=2, strides=2)
    assert runtime.xpu_memcpy_peer(0, gathered.ptr + device * out.nbytes, device, out, out.nbytes) == 0
print(f"the largest value is {gathered.numpy().max():.3f}")
del gathered, out
