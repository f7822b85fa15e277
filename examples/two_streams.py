"""Overlaps uploads with compute on two streams, ordered by events. It makes every kind of trace record."""

import numpy as np

import xpusim
from xpusim import runtime, xdnn

BATCH, WIDTH, STEPS = 256, 1024, 4


def check(code: int) -> None:
    if code:
        raise SystemExit(xpusim.last_error())


_, upload_stream = runtime.xpu_stream_create()
_, uploaded = runtime.xpu_event_create()
ctx = xdnn.create_context()
weights = xpusim.to_device(np.eye(WIDTH, dtype=np.float32))
hidden = xpusim.empty((BATCH, WIDTH), memory="l3")
batches = [np.full((BATCH, WIDTH), step, np.float32) for step in range(STEPS)]
inputs = [xpusim.empty((BATCH, WIDTH)) for _ in batches]

for batch, x in zip(batches, inputs):
    with xpusim.span("step"):
        check(runtime.xpu_memcpy_async(x, batch, batch.nbytes, runtime.XPU_HOST_TO_DEVICE, upload_stream))
        check(runtime.xpu_event_record(uploaded, upload_stream))
        check(runtime.xpu_stream_wait_event(None, uploaded))
        check(xdnn.fc(ctx, x, weights, hidden, BATCH, WIDTH, WIDTH, False, False, None, None, None))
        check(xdnn.relu(ctx, hidden, x, x.size))
check(runtime.xpu_wait())
print(f"the last batch's mean is {inputs[-1].numpy().mean():.3f}")

del inputs, x, hidden, weights
xdnn.destroy_context(ctx)
check(runtime.xpu_event_destroy(uploaded))
check(runtime.xpu_stream_destroy(upload_stream))
