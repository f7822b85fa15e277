"""Convolutions and matrix products through `xdnn`, with checks on and null max pointers, against PyTorch float32.

`python -m benchmarks.products TABLE...` runs only some tables.
"""

import argparse
import functools
import statistics
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch

import xpusim
from benchmarks.harness import THREADS, best_times, normal, verdict
from xpusim import xdnn

TGEMMS = (np.float32, np.int16)


class Layer(NamedTuple):
    channels: int
    size: int
    filters: int
    taps: int
    stride: int = 1

    def __str__(self) -> str:
        return f"{self.channels}x{self.size}x{self.size} to {self.filters}, k{self.taps} s{self.stride}"


class Row(NamedTuple):
    name: str
    ours: Callable[[type], object]  # Takes the TGEMM.
    peer: Callable[[], object]


def resnet50_layers() -> list[Layer]:
    """Each distinct convolution, with the stride on a block's 3x3 layer."""
    layers = [Layer(3, 224, 64, 7, 2)]
    channels, size = 64, 56
    for width, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        layers += [Layer(channels, size, width, 1), Layer(width, size, width, 3, stride)]
        layers += [Layer(channels, size, 4 * width, 1, stride)]
        channels, size = 4 * width, size // stride
        layers += [Layer(width, size, channels, 1), Layer(channels, size, width, 1), Layer(width, size, width, 3)]
    return list(dict.fromkeys(layers))


def launch(operator: Any, *arguments: object) -> Callable[[type], None]:
    ctx = xdnn.Context()

    def run(tgemm: type) -> None:
        if operator[np.float32, np.float32, np.float32, tgemm](ctx, *arguments) or xpusim.runtime.xpu_wait():
            raise RuntimeError(xpusim.last_error())

    return run


def convolution(layer: Layer, batch: int, *, gradient: bool) -> Row:
    channels, size, filters, taps, stride = layer
    x, w = normal(batch, channels, size, size), normal(filters, channels, taps, taps)
    y = normal(batch, filters, size // stride, size // stride)
    window = [stride] * 2, [taps // 2] * 2, [1, 1]
    sizes = (*x.shape, filters, [taps] * 2, *window, 1)
    peer_x, peer_w, peer_y = map(torch.from_numpy, (x, w, y))
    if gradient:
        ours = launch(xdnn.conv2d_grad, *map(xpusim.to_device, (x, w, y, x, w)), *sizes, *[None] * 5, True)
        arguments = (peer_y, peer_x, peer_w, None, *window, False, [0, 0], 1, [True, True, False])
        return Row(str(layer), ours, lambda: torch.ops.aten.convolution_backward(*arguments))
    ours = launch(xdnn.conv2d, *map(xpusim.to_device, (x, w, y)), *sizes, *[None] * 3, True)
    return Row(str(layer), ours, lambda: torch.conv2d(peer_x, peer_w, None, *window))


def fc(m: int, k: int, n: int) -> Row:
    """oneDNN's operands are converted to its tensors beforehand."""
    x, w, y = normal(m, k), normal(n, k), normal(m, n)
    ours = launch(xdnn.fc, *map(xpusim.to_device, (x, w, y)), m, n, k, False, True, None, None, None)
    peer_x, peer_w = (torch.from_numpy(values).to_mkldnn() for values in (x, w))
    return Row(f"[{m},{k}] x [{k},{n}]", ours, lambda: torch.ops.aten.mkldnn_linear(peer_x, peer_w))


def table(title: str, peer: str, rows: Iterable[Row], least: float | None = None, int16_mean: float = 1.0) -> None:
    """Each TGEMM's geometric mean should be level with the peer, or `int16_mean`, and its slowest row reach `least`."""
    print(f"| {title} | {peer}, ms | float32, ms | Speed | int16, ms | Speed |\n|---|---|---|---|---|---|")
    speeds = []
    for row in rows:
        variants = (functools.partial(row.ours, tgemm) for tgemm in TGEMMS)
        theirs, *ours = best_times(row.peer, *variants, rounds=2, calls=3)
        speeds.append([theirs / seconds for seconds in ours])
        cells = " | ".join(f"{seconds * 1e3:.2f} | {theirs / seconds:.2f}x" for seconds in ours)
        print(f"| {row.name} | {theirs * 1e3:.2f} | {cells} |", flush=True)
    by_tgemm = list(zip(*speeds))
    summarise("geometric mean", map(statistics.geometric_mean, by_tgemm), (1.0, int16_mean))
    summarise("slowest", map(min, by_tgemm), (least, least))
    print()


def summarise(name: str, speeds: Iterable[float], targets: Iterable[float | None]) -> None:
    cells = (
        f"{speed:.2f}x" + ("" if target is None else f" (target {verdict(speed, target)})")
        for speed, target in zip(speeds, targets)
    )
    print(f"| **{name}** | | | {' | | '.join(cells)} |")


def convolutions(batch: int, *, gradient: bool) -> Iterable[Row]:
    return (convolution(layer, batch, gradient=gradient) for layer in resnet50_layers())


# 1024 cubed, then BERT-base's three layers for one sequence of 128 tokens and for eight.
FC_SHAPES = [(1024,) * 3, *((m, k, n) for m in (128, 1024) for k, n in ((768, 768), (768, 3072), (3072, 768)))]

TABLES = {
    "conv2d": lambda: table("conv2d", "PyTorch", convolutions(8, gradient=False), least=0.5),
    "conv2d_batch_1": lambda: table("conv2d, batch 1", "PyTorch", convolutions(1, gradient=False), int16_mean=1.1),
    "conv2d_grad": lambda: table("conv2d_grad", "PyTorch", convolutions(8, gradient=True)),
    "stem_grad": lambda: table(
        "conv2d_grad, the stem", "PyTorch", [convolution(resnet50_layers()[0], 8, gradient=True)], int16_mean=0.8
    ),
    "fc": lambda: table("fc", "oneDNN", (fc(*shape) for shape in FC_SHAPES), int16_mean=1.1),
    "fc_batch_1": lambda: table(
        "fc, one row", "oneDNN", (fc(1, k, n) for k, n in ((768, 768), (2048, 1000), (768, 3072)))
    ),
}


def main(names: Iterable[str] = TABLES) -> None:
    torch.set_num_threads(THREADS)
    with xpusim.simulate(checks="strict", threads=THREADS):
        for name in names:
            TABLES[name]()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.products", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=list(TABLES))
    main(parser.parse_args().tables)
