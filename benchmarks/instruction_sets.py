"""The same operators shaped for each instruction set. Each set runs in a process of its own, one after the other."""

import hashlib
import json
import os
import subprocess
import sys

import numpy as np

import xpusim
from benchmarks.harness import THREADS, best_times, normal
from xpusim import ops, xdnn
from xpusim.kernels.base.target import instruction_set


def measure() -> dict[str, tuple[float, str]]:
    """Each operator's seconds, and a hash of its result."""
    ctx = xdnn.Context()
    x, w, taps = (xpusim.to_device(normal(*shape)) for shape in ((8, 64, 56, 56), (64, 64, 3, 3), (64, 1, 3, 3)))
    y = xpusim.empty(x.shape)

    def into_y(operator, *arguments):
        assert operator(ctx, *arguments) == 0, xpusim.last_error()
        return y

    layer = (x, w, y, *x.shape, 64, [3, 3], [1, 1], [1, 1], [1, 1], 1, None, None, None, True)
    calls = {
        "conv2d, int16": lambda: into_y(xdnn.conv2d, *layer),
        "conv2d, float32": lambda: into_y(xdnn.conv2d[(np.float32,) * 4], *layer),
        "depthwise": lambda: ops.depthwise_conv2d(x, taps, paddings=[1, 1]),
        "max pool": lambda: ops.pool2d(x, pooling_type="max", ksize=[3, 3], strides=[2, 2], paddings=[1, 1]),
        "gelu": lambda: into_y(xdnn.gelu, x, y, x.size),
    }
    digests = [hashlib.sha256(call().numpy().tobytes()).hexdigest() for call in calls.values()]
    return dict(zip(calls, zip(best_times(*calls.values(), rounds=4), digests)))


def measure_in_child(name: str) -> dict[str, tuple[float, str]]:
    command = [sys.executable, "-m", "benchmarks.instruction_sets"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"XPUSIM_ISA": name}))


def main() -> None:
    native, portable = measure_in_child(instruction_set()), measure_in_child("portable")
    print(f"| Work, (8,64,56,56) | {instruction_set()}, ms | portable, ms | Time | Bits |\n|---|---|---|---|---|")
    for name, (seconds, digest) in native.items():
        other_seconds, other_digest = portable[name]
        times = f"{seconds * 1e3:.2f} | {other_seconds * 1e3:.2f} | {other_seconds / seconds:.1f}x"
        print(f"| {name} | {times} | {'the same' if digest == other_digest else 'DIFFERENT'} |")


if __name__ == "__main__":
    with xpusim.simulate(threads=THREADS):
        print(json.dumps(measure()))
