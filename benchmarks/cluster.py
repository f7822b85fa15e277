"""The example cluster kernels, with checks on, beside the same work in Numba's CUDA simulator.

Then what a launch pays for the size of a buffer that it barely touches.
"""

import functools
import importlib
import os

import numba
import numpy as np

import xpusim
from benchmarks.harness import Case, best_times, compare, normal
from examples.reduction import cluster_sums
from examples.vector_add import vector_add
from xpusim import runtime
from xpusim.cluster import GM2LM, LM2GM, kernel, local

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
numba.config.reload_config()
cuda = importlib.import_module("numba.cuda")

SIZE, CLUSTERS, CORES = 1 << 16, 8, 64
KB, SMALL_BUFFER, LARGE_BUFFER = 1 << 10, 1 << 13, 1 << 30


# One thread for each core, looping over its share. A thread for each element takes the simulator fifty times as long.
@cuda.jit
def cuda_add(x, y, z):
    for i in range(cuda.grid(1), len(z), cuda.gridsize(1)):
        z[i] = x[i] + y[i]


@cuda.jit
def cuda_sums(x, sums):
    partial, thread = cuda.shared.array(CORES, np.float32), cuda.threadIdx.x
    total = np.float32(0)
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        total += x[i]
    partial[thread] = total
    cuda.syncthreads()
    stride = CORES // 2
    while stride > 0:
        if thread < stride:
            partial[thread] += partial[thread + stride]
        cuda.syncthreads()
        stride //= 2
    if thread == 0:
        sums[cuda.blockIdx.x] = partial[0]


@kernel
def move_kilobyte(memory, to):
    tile = local(KB, np.uint8)
    GM2LM(memory, tile, KB)
    LM2GM(tile, memory + to, KB)


def buffer_with(size: int, written_bytes: int, period: int) -> xpusim.Tensor:
    """Its first `written_bytes` of each `period` are written."""
    memory, zeros = xpusim.empty(size, np.uint8), np.zeros(written_bytes, np.uint8)
    for start in range(0, size if written_bytes else 0, period):
        assert runtime.xpu_memcpy(memory.ptr + start, zeros, written_bytes, runtime.XPU_HOST_TO_DEVICE) == 0
    return memory


def compare_buffer_sizes() -> None:
    print("\n| First KB to last KB | In 1 GB, µs | In 8 KB, µs | Time in 1 GB against 8 KB |\n|---|---|---|---|")
    for name, written_bytes in {"unwritten": 0, "written": SMALL_BUFFER, "a gap in every 8 KB": KB // 2}.items():
        with xpusim.simulate("r200", checks="strict") as sim:
            buffers = [buffer_with(size, written_bytes, SMALL_BUFFER) for size in (LARGE_BUFFER, SMALL_BUFFER)]
            launches = (functools.partial(move_kilobyte[1, 1], each, each.size - KB) for each in buffers)
            large, small = best_times(*launches, calls=20)
        assert not sim.findings
        print(f"| {name} | {large * 1e6:.0f} | {small * 1e6:.0f} | {large / small:.2f}x |", flush=True)


def compare_with_cuda_simulator() -> None:
    x, y = normal(SIZE), normal(SIZE)
    host = [x, y, np.zeros(SIZE, np.float32), np.zeros(CLUSTERS, np.float32)]
    with xpusim.simulate("r200", checks="strict") as sim:
        (our_x, our_y, our_z, our_sums), (x_, y_, z_, sums_) = map(xpusim.to_device, host), map(cuda.to_device, host)
        cases = [
            Case(
                "vector add, 64K",
                lambda: vector_add[CLUSTERS, CORES](our_x, our_y, our_z, SIZE),
                lambda: cuda_add[CLUSTERS, CORES](x_, y_, z_),
                500,
            ),
            Case(
                "reduction, 64K",
                lambda: cluster_sums[CLUSTERS, CORES](our_x, our_sums, SIZE),
                lambda: cuda_sums[CLUSTERS, CORES](x_, sums_),
                200,
            ),
        ]
        compare(cases, peer="CUDASIM", rounds=3, calls=5)
        np.testing.assert_array_equal(our_z.numpy(), z_.copy_to_host())
        np.testing.assert_allclose(our_sums.numpy().sum(), sums_.copy_to_host().sum(), rtol=1e-3)
    assert not sim.findings


def main() -> None:
    compare_with_cuda_simulator()
    compare_buffer_sizes()
