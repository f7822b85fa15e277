"""Scans, rearrangements, scatters, sequence operators and an LSTM, against PyTorch CPU."""

import statistics
from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

import xpusim
from benchmarks.harness import THREADS, Case, compare
from benchmarks.paddle import both
from xpusim import xdnn

_SIDE = 4096
_SQUARE = (_SIDE, _SIDE)
_random = np.random.default_rng(0)


def _ids(values: np.ndarray) -> tuple[xpusim.Tensor, torch.Tensor]:
    return xpusim.to_device(values), torch.from_numpy(values)


def cases() -> Iterator[Case]:
    """16M elements each. PyTorch writes into an output that exists wherever it can."""
    ctx, (x, peer_x), (y, peer_y) = xdnn.Context(), both(*_SQUARE), both(*_SQUARE)

    def along(axis: int) -> Iterator[Case]:
        yield Case(f"flip, axis {axis}", lambda: xdnn.flip(ctx, x, y, _SQUARE, [axis]), lambda: peer_x.flip(axis))
        yield Case(
            f"cumsum, axis {axis}",
            lambda: xdnn.cumsum(ctx, x, y, _SQUARE, False, False, axis),
            lambda: torch.cumsum(peer_x, axis, out=peer_y),
        )

    yield from (*along(0), *along(1))
    yield Case("roll", lambda: xdnn.roll(ctx, x, y, _SQUARE, [3, 3], [0, 1]), lambda: peer_x.roll((3, 3), (0, 1)))
    yield Case("tril", lambda: xdnn.tril(ctx, x, y, _SQUARE, 0), lambda: torch.tril(peer_x, out=peer_y))
    yield Case(
        "pixel_shuffle",
        lambda: xdnn.pixel_shuffle(ctx, x, y, 4, 64, 256, 256, 2, True),
        lambda: functional.pixel_shuffle(peer_x.view(4, 64, 256, 256), 2),
    )
    volumes = peer_x.view(-1)[: 64 * 62**3].view(4, 16, 62, 62, 62)
    yield Case(
        "reflection_pad3d",
        lambda: xdnn.reflection_pad3d(ctx, x, y, *volumes.shape, [1] * 6, True),
        lambda: functional.pad(volumes, [1] * 6, "reflect"),
    )

    shape = (_SIDE, _SIDE // 4)
    (index, peer_index), (updates, peer_updates) = _ids(_random.integers(0, _SIDE, shape)), both(*shape)
    yield Case(
        "gather_element, a quarter",
        lambda: xdnn.gather_element(ctx, x, index, updates, _SQUARE, shape, 1),
        lambda: torch.gather(peer_x, 1, peer_index, out=peer_updates),
    )
    yield Case(
        "scatter_element, adding to a quarter",
        lambda: xdnn.scatter_element(ctx, x, updates, index, y, _SQUARE, shape, shape, 1, 1),
        lambda: torch.scatter_add(peer_x, 1, peer_index, peer_updates, out=peer_y),
    )
    rows, peer_rows = _ids(_random.permutation(65536))
    yield Case(
        "index_put, rows of 256 in place",
        lambda: xdnn.index_put(ctx, y, x, rows, y, [65536, 256], [65536, 1]),
        lambda: peer_y.view(-1, 256).index_put_((peer_rows,), peer_x.view(-1, 256)),
    )

    lod, sequences = np.arange(0, 65537, 64), peer_x.view(1024, 64, 256)
    yield Case("sequence_reverse", lambda: xdnn.sequence_reverse(ctx, x, y, lod, 256), lambda: sequences.flip(1))
    yield Case(
        "sequence_sum_pool", lambda: xdnn.sequence_sum_pool(ctx, x, y, lod, 1024, 256, 0), lambda: sequences.sum(1)
    )
    yield Case(
        "sequence_max_pool",
        lambda: xdnn.sequence_max_pool(ctx, x, y, lod, 1024, 256, 0, None),
        lambda: sequences.amax(1),
    )


def lstm() -> Case:
    steps, batch, width = 64, 32, 512
    ctx, layer = xdnn.Context(), torch.nn.LSTM(width, width).requires_grad_(False)
    (x, peer_x), (y, _) = both(steps, batch, width), both(steps, batch, width)
    wx, wh, bx, bh = (xpusim.to_device(each.numpy()) for each in layer.parameters())
    operands = x, None, None, None, wx, None, wh, None, bx, bh, y, None, None
    return Case(
        f"lstm_inference, int16, {steps} steps of {batch} x {width}",
        lambda: xdnn.lstm_inference(ctx, steps, batch, width, width, False, *operands),
        lambda: layer(peer_x),
    )


def main() -> None:
    torch.set_num_threads(THREADS)
    with xpusim.simulate(checks="strict", threads=THREADS):
        ratios = compare(cases(), rounds=3, calls=3)
        print()
        compare([lstm()], rounds=3, calls=3)
    print(f"\nGeometric mean of the first table {statistics.geometric_mean(ratios):.2f}x (target 1x)")
