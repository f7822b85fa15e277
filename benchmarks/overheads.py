"""What a call and a start cost, apart from the kernels."""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

import numpy as np

import xpusim
from benchmarks.harness import best_times
from xpusim import ops, runtime, xdnn

FIRST_RESULT = """
import numpy as np, xpusim
x = xpusim.to_device(np.ones((1, 8, 32, 32), np.float32))
xpusim.ops.pool2d(x, pooling_type="avg", ksize=[2, 2], strides=[2, 2]).numpy()
"""
CALLS, ROUNDS = 1000, 8


def repeat(call: Callable[[], object]) -> None:
    for _ in range(CALLS):
        call()


def process_seconds(*arguments: str, runs: int, **variables: str) -> float:
    command, environment = [sys.executable, *arguments], os.environ | variables
    return best_times(
        lambda: subprocess.run(command, env=environment, check=True, capture_output=True), rounds=runs, calls=1
    )[0]


def tiny_calls() -> Iterator[tuple[str, Callable[[], object], int | None]]:
    """Each with its target in microseconds, if it has one."""
    ctx, values = xdnn.Context(), np.ones(16, np.float32)
    x, y, w = xpusim.to_device(values.reshape(1, 1, 4, 4)), xpusim.empty(16), xpusim.to_device(values[:9])
    pool = (xdnn.Pooling_t.MAX_WITHOUT_INDEX, 1, 4, 4, 0, 0, 0, 0, 2, 2, 2, 2, 2, 2)
    layer = (1, 1, 4, 4, 1, [3, 3], [1, 1], [1, 1], [1, 1], 1, None, None, None, True)
    arena = xpusim.empty(16 * CALLS * ROUNDS)
    offsets = itertools.count(0, 64)

    yield "`relu` on 16 values", lambda: xdnn.relu(ctx, x, y, 16), 25
    yield "`pooling_forward` on 4x4", lambda: xdnn.pooling_forward(ctx, x, y, None, *pool), 25
    yield "`relu` at a new address", lambda: xdnn.relu(ctx, x, arena.ptr + next(offsets), 16), 25
    yield "`conv2d` on 4x4, int16", lambda: xdnn.conv2d(ctx, x, w, y, *layer), None
    yield "`xpu_malloc` and `xpu_free`", lambda: runtime.xpu_free(runtime.xpu_malloc(64)[1]), None
    yield "the same, then `relu`", lambda: runtime.xpu_free(runtime.xpu_malloc(64)[1]) + xdnn.relu(ctx, x, y, 16), None
    yield "`xpu_memcpy` of 64 bytes", lambda: runtime.xpu_memcpy(y, values, 64, runtime.XPU_HOST_TO_DEVICE), None
    yield "`empty`, and its release", lambda: xpusim.empty(16), None
    yield "`to_device`, `numpy` and the release", lambda: xpusim.to_device(values).numpy(), None
    yield "`ops.pool2d` on 4x4, with its output", lambda: ops.pool2d(x, pooling_type="max", ksize=2, strides=2), None


def call_costs() -> None:
    with xpusim.simulate(checks="strict") as simulation:
        names, calls, targets = zip(*tiny_calls())
        times = best_times(*(functools.partial(repeat, call) for call in calls), rounds=ROUNDS, calls=1)
        assert not simulation.findings and not xpusim.last_error(), xpusim.last_error()
    for name, seconds, target in zip(names, times, targets):
        print(f"| {name} | {seconds / CALLS * 1e6:.1f} µs | {f'{target} µs' if target else ''} |", flush=True)


def main() -> None:
    print("| What | Time | Target |\n|---|---|---|")
    call_costs()
    print(f"| a script's first result, warm cache | {process_seconds('-c', FIRST_RESULT, runs=4):.2f} s | 1.5 s |")
    with tempfile.TemporaryDirectory() as empty_cache:
        seconds = process_seconds("-m", "xpusim", "demo", runs=1, XPUSIM_CACHE_DIR=empty_cache)
    print(f"| `xpusim demo`, cold cache | {seconds:.0f} s | 60 s |")
