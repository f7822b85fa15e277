"""Data movement of 16M float32 elements against PyTorch CPU. Both sides write into outputs that already exist."""

from collections.abc import Iterator

import numpy as np
import torch

import xpusim
from benchmarks.harness import Case
from benchmarks.paddle import both
from xpusim import xdnn

_FLOOR = 0.6
_TRANSPOSES = {
    "2-D": ((4096, 4096), (1, 0)),
    "NCHW to NHWC": ((16, 64, 128, 128), (0, 2, 3, 1)),
    "NHWC to NCHW": ((16, 128, 128, 64), (0, 3, 1, 2)),
    "attention heads": ((32, 512, 16, 64), (0, 2, 1, 3)),
}


def cases() -> Iterator[Case]:
    ctx, side = xdnn.Context(), 4096
    (x, peer_x), (y, peer_y) = both(side, side), both(side, side)

    def transpose(name: str, shape: tuple[int, ...], order: tuple[int, ...]) -> Case:
        source = peer_x.view(shape).permute(order)
        target = peer_y.view(source.shape)
        return Case(
            f"transpose, {name}", lambda: xdnn.transpose(ctx, x, y, shape, order), lambda: target.copy_(source), _FLOOR
        )

    yield from (transpose(name, *layout) for name, layout in _TRANSPOSES.items())
    yield Case("copy", lambda: xdnn.copy(ctx, x, y, side * side), lambda: peer_y.copy_(peer_x), _FLOOR)
    (left, peer_left), (right, peer_right) = both(side, side // 2), both(side, side // 2)
    yield Case(
        "concat",
        lambda: xdnn.concat(ctx, [left, right], y, [[side, side // 2]] * 2, 1),
        lambda: torch.cat([peer_left, peer_right], 1, out=peer_y),
        _FLOOR,
    )
    rows = np.random.default_rng(0).integers(0, 65536, 65536)
    ids, peer_ids = xpusim.to_device(rows), torch.from_numpy(rows)
    yield Case(
        "gather, rows of 256",
        lambda: xdnn.gather(ctx, x, ids, y, [65536, 256], 65536, 0),
        lambda: torch.index_select(peer_x.view(-1, 256), 0, peer_ids, out=peer_y.view(-1, 256)),
        _FLOOR,
    )


def global_pool() -> Case:
    ctx, (x, peer_x), (y, _) = xdnn.Context(), both(32, 2048, 7, 7), both(32, 2048)
    return Case(
        "global average pool, (32,2048,7,7)",
        lambda: xdnn.adaptive_avg_pool2d(ctx, x, y, 32, 2048, 7, 7, 1, 1, True),
        lambda: torch.nn.functional.adaptive_avg_pool2d(peer_x, 1),
        1,
    )
