"""Two threads that each drive a device. Run it with `xpusim run --device k200 --clock simulated`."""

import threading
import time

import numpy as np

import xpusim
from xpusim import runtime, xdnn

N = 1 << 16
sums = [0.0, 0.0]


def work(device: int) -> None:
    assert runtime.xpu_set_device(device) == 0, xpusim.last_error()
    time.sleep(0.001 * (1 + device))  # It stands for reading the input.
    with xpusim.span("job"):
        x = xpusim.to_device(np.full(N, 1 + device, np.float32))
        assert xdnn.add(xdnn.Context(), x, x, x, N) == 0, xpusim.last_error()
        sums[device] = float(x.numpy().sum())
        del x


threads = [threading.Thread(target=work, args=(device,)) for device in range(2)]
with xpusim.span("all"):
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
print(f"the sums are {sums[0]:.0f} and {sums[1]:.0f}")
