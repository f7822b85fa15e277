"""Resizing and grid sampling against PyTorch CPU, both channels first."""

import functools
from collections.abc import Iterator

import torch
from torch.nn import functional

from benchmarks.harness import Case, uniform
from benchmarks.paddle import both
from xpusim import xdnn

_SMALL, _LARGE = (4, 64, 128, 128), (4, 64, 256, 256)


def cases() -> Iterator[Case]:
    ctx, aten, call = xdnn.Context(), torch.ops.aten, functools.partial
    (small, peer_small), (large, peer_large) = both(*_SMALL), both(*_LARGE)
    up, down = (small, large, *_SMALL, *_LARGE[2:]), (large, small, *_LARGE, *_SMALL[2:])
    yield Case(
        "interpolate2d, bilinear, doubling",
        call(xdnn.interpolate2d, ctx, *up, False, 1, True),
        call(aten.upsample_bilinear2d.out, peer_small, _LARGE[2:], False, out=peer_large),
    )
    yield Case(
        "interpolate2d, bilinear, halving",
        call(xdnn.interpolate2d, ctx, *down, False, 1, True),
        call(aten.upsample_bilinear2d.out, peer_large, _SMALL[2:], False, out=peer_small),
    )
    yield Case(
        "interpolate2d, nearest, doubling",
        call(xdnn.interpolate2d, ctx, *up, True, 2, True),
        call(aten.upsample_nearest2d.out, peer_small, _LARGE[2:], out=peer_large),
    )
    yield Case(
        "bicubic_resize2d, doubling",
        call(xdnn.bicubic_resize2d, ctx, *up, 1, True),
        call(aten.upsample_bicubic2d.out, peer_small, _LARGE[2:], False, out=peer_large),
    )
    yield Case(
        "interpolate2d_grad, bilinear",
        call(xdnn.interpolate2d_grad, ctx, large, small, *up[2:], False, 1, True),
        call(
            aten.upsample_bilinear2d_backward.grad_input, peer_large, _LARGE[2:], _SMALL, False, grad_input=peer_small
        ),
    )
    grid, peer_grid = both(_SMALL[0], *_SMALL[2:], 2, draw=uniform)
    yield Case(
        "grid_sample, bilinear",
        call(xdnn.grid_sample, ctx, large, grid, *down[1:], False, False, 0, True),
        call(functional.grid_sample, peer_large, peer_grid, align_corners=False),
    )
