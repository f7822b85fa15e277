"""Kernels in `.xpu` source beside their Python twins, with checks on. Then the time to compile a plugin."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import xpusim
from benchmarks.harness import best_times, normal
from examples import depthwise_porting
from examples.reduction import cluster_sums
from examples.vector_add import vector_add
from xpusim import xdnn
from xpusim.analysis.launches import TimedLaunch
from xpusim.cluster import Library, load_library

TWINS = Path(__file__).with_name("twins.xpu")
PLUGIN = [Path(depthwise_porting.__file__).with_name("xpu") / name for name in ("depthwise.xpu", "wrapper.cpp")]
GRID = 8, 64
MOST_TIME_RATIO, MOST_COMPILE_SECONDS = 1.5, 2


class Twins(NamedTuple):
    name: str
    from_source: Callable[[], object]
    from_python: Callable[[], object]
    output: xpusim.Tensor


def build() -> Library:
    return load_library(TWINS, *PLUGIN, "-fxpu-launch-return")


def twins(library: Library, length: int, image: tuple[int, int, int]) -> Iterator[Twins]:
    ctx, call = xdnn.Context(), functools.partial
    x, y = xpusim.to_device(normal(length)), xpusim.to_device(normal(length))
    z, sums = xpusim.empty(length), xpusim.empty(GRID[0])
    add = library.wrapper(lambda x, y, z, n: ..., name="add")
    yield Twins("vector add", call(add, ctx, x, y, z, length), call(vector_add[GRID], x, y, z, length), z)
    total = library.wrapper(lambda x, sums, n: ..., name="sum")
    yield Twins("reduction", call(total, ctx, x, sums, length), call(cluster_sums[GRID], x, sums, length), sums)

    depthwise = library.wrapper(lambda x, weights, y, height, width, channels, step: ..., name="depthwise")
    output = xpusim.empty(image)
    arguments = xpusim.to_device(normal(*image)), xpusim.to_device(normal(3, 3, image[2])), output, *image
    for step, name in enumerate(("dma_per_element", "tiled", "vectorised", "double_buffered"), 1):
        in_python = call(getattr(depthwise_porting, name)[GRID], *arguments)
        yield Twins(f"depthwise, {name}", call(depthwise, ctx, *arguments, step), in_python, output)


def counts(launch: TimedLaunch) -> tuple[int, ...]:
    """Those that do not depend on the language."""
    total = launch.work.cluster.total
    return total.dmas, total.dma_bytes, total.dma_waits, total.vector_instructions, total.barriers


def compare_languages() -> None:
    print("| Kernel | .xpu, ms | Python, ms | Time against Python | Target | DMA and vector counts | Scalar count |")
    print("|---" * 7 + "|")
    with xpusim.simulate("r200", checks="strict") as sim:
        for name, from_source, from_python, _ in twins(build(), 1 << 20, (56, 56, 128)):
            from_source(), from_python()
            pair = sim.launches[-2:]
            same = "equal" if counts(pair[0]) == counts(pair[1]) else "DIFFERENT"
            scalars = pair[0].work.cluster.total.scalar_ops / pair[1].work.cluster.total.scalar_ops
            ours, theirs = best_times(from_source, from_python, rounds=3, calls=2)
            target = f"{MOST_TIME_RATIO}x{' MISSED' * (ours > MOST_TIME_RATIO * theirs)}"
            times = f"{ours * 1e3:.1f} | {theirs * 1e3:.1f} | {ours / theirs:.2f}x"
            print(f"| {name} | {times} | {target} | {same} | {scalars:.2f}x |", flush=True)
    assert not sim.findings


def time_the_compiler() -> None:
    print("\n| `xpusim cc -O2 -c` | Seconds | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for source in PLUGIN:
            side = ["--xpu-host-only"] * (source.suffix == ".cpp")  # As plugins' builds compile their wrappers.
            command = [sys.executable, "-m", "xpusim", "cc", "-std=c++11", "-O2", "-c", *side, source]
            (seconds,) = best_times(
                functools.partial(subprocess.run, command, cwd=folder, check=True), rounds=3, calls=1
            )
            target = f"{MOST_COMPILE_SECONDS} s{' MISSED' * (seconds > MOST_COMPILE_SECONDS)}"
            print(f"| {source.name} | {seconds:.2f} | {target} |", flush=True)


def main() -> None:
    compare_languages()
    time_the_compiler()
