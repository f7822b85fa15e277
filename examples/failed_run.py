"""A program that goes wrong: it overruns a buffer in each step, ignores the error codes, and fails its own check."""

import numpy as np

import xpusim
from xpusim import xdnn

SIZE, STEPS = 1024, 3

with xpusim.simulate():
    ctx = xdnn.create_context()
    x = xpusim.to_device(np.full(SIZE, -1, np.float32))
    y = xpusim.to_device(np.ones(SIZE, np.float32))
    for _ in range(STEPS):
        with xpusim.span("step"):
            xdnn.add(ctx, x, x, x, SIZE)
            xdnn.relu(ctx, x, y, SIZE + 1)
    if y.numpy().any():
        raise ValueError("relu left values that are not 0")
    xdnn.destroy_context(ctx)
