"""Builds depthwise.xpu, shows the estimate for each step of the port, and checks the last one on many shapes.

With XPUSIM_TRACE=run.jsonl, steps 1 to 4 write run.2.jsonl to run.5.jsonl, and `xpusim report` on each gives the hint
that leads to the next.
"""

from pathlib import Path

import numpy as np

import xpusim
from xpusim import runtime, xdnn
from xpusim.cluster import custom_operator, load_library
from xpusim.testing import check_operator

HERE = Path(__file__).parent
IMAGE = ("height", "width", "channels")
library = load_library(HERE / "depthwise.xpu", HERE / "wrapper.cpp")


@custom_operator(reads={"x": IMAGE, "weights": (3, 3, "channels")}, writes={"y": IMAGE})
@library.wrapper
def depthwise(x, weights, y, height, width, channels, step=4): ...


def reference(x, weights, height, width):
    padded = np.pad(x.astype(np.float64), [(1, 1), (1, 1), (0, 0)])
    return sum(padded[i : i + height, j : j + width] * weights[i, j] for i in range(3) for j in range(3))


def run_step(step, x, weights):
    with xpusim.simulate("r200") as sim:
        y = xpusim.empty(x.shape)
        code = depthwise(xdnn.Context(), xpusim.to_device(x), xpusim.to_device(weights), y, *x.shape, step)
        assert code == 0, xpusim.last_error()
        if code := runtime.xpu_wait():
            return f"Step {step} traps, and the wait returns {code}: {sim.findings[0].details[0]}"
        np.testing.assert_allclose(y.numpy(), reference(x, weights, *x.shape[:2]), atol=1e-5)
    (launch,) = sim.launches
    return f"{step:<6}{launch.name:16}{launch.time_us:13.1f}  {launch.bound}"


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    data = rng.standard_normal((56, 56, 128), np.float32), rng.standard_normal((3, 3, 128), np.float32)
    print(f"{run_step(0, *data)}\n\nstep  {'kernel':16}{'estimated us':>13}  bound")
    for step in range(1, 5):
        print(run_step(step, *data))
    sizes = {"height": range(1, 50), "width": range(1, 50), "channels": range(16, 161, 16)}
    print(f"\nThe operator agrees with NumPy on {check_operator(depthwise, reference, sizes, atol=1e-5)} shapes.")
