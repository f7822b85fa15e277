"""What a call and a start cost, apart from the kernels."""

import itertools
import os
import subprocess
import sys
import tempfile

import numpy as np

import xpusim
from benchmarks.harness import best_times
from xpusim import xdnn

FIRST_RESULT = """
import numpy as np, xpusim
x = xpusim.to_device(np.ones((1, 8, 32, 32), np.float32))
xpusim.ops.pool2d(x, pooling_type="avg", ksize=[2, 2], strides=[2, 2]).numpy()
"""
CALLS = 2000


def per_call_us(call) -> float:
    def many() -> None:
        for _ in range(CALLS):
            call()

    return best_times(many, rounds=3)[0] / CALLS * 1e6


def process_seconds(*arguments: str, runs: int, **variables: str) -> float:
    command, environment = [sys.executable, *arguments], os.environ | variables
    return best_times(
        lambda: subprocess.run(command, env=environment, check=True, capture_output=True), rounds=runs, calls=1
    )[0]


def tiny_calls() -> dict[str, float]:
    with xpusim.simulate(checks="strict"):
        ctx = xdnn.Context()
        x, y = xpusim.to_device(np.ones(16, np.float32)), xpusim.empty(16)
        pool = (xdnn.Pooling_t.MAX_WITHOUT_INDEX, 1, 4, 4, 0, 0, 0, 0, 2, 2, 2, 2, 2, 2)
        arena = xpusim.empty(16 * CALLS * 12)
        fresh = itertools.count(arena.ptr, 64)
        assert xdnn.relu(ctx, x, y, 16) == xdnn.pooling_forward(ctx, x, y, None, *pool) == 0
        return {
            "`relu` on 16 values": per_call_us(lambda: xdnn.relu(ctx, x, y, 16)),
            "`pooling_forward` on 4x4": per_call_us(lambda: xdnn.pooling_forward(ctx, x, y, None, *pool)),
            "`relu` on buffers that it has not seen": per_call_us(lambda: xdnn.relu(ctx, x, next(fresh), 16)),
        }


def main() -> None:
    print("| What | Time | Target |\n|---|---|---|")
    for name, microseconds in tiny_calls().items():
        print(f"| {name} | {microseconds:.1f} µs | 25 µs |", flush=True)
    print(f"| a script's first result, warm cache | {process_seconds('-c', FIRST_RESULT, runs=4):.2f} s | 1.5 s |")
    with tempfile.TemporaryDirectory() as empty_cache:
        seconds = process_seconds("-m", "xpusim", "demo", runs=1, XPUSIM_CACHE_DIR=empty_cache)
    print(f"| `xpusim demo`, cold cache | {seconds:.0f} s | 60 s |")
