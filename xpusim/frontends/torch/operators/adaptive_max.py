"""Adaptive max pools, which xdnn lacks: each window's elements are gathered into a row."""

import math
from collections.abc import Sequence

import torch

from xpusim.frontends.torch.dispatch import kernel
from xpusim.schema.arguments import expect

Tensor = torch.Tensor


def _windows(image: Sequence[int], pooled: Sequence[int]) -> Tensor:
    """The flat positions in each window. A window that is short on an axis repeats its last element there."""
    positions = torch.zeros((1, 1), dtype=torch.int64, device="cpu")
    for size, count in zip(image, pooled):
        cells = torch.arange(count, device="cpu")[:, None]
        starts, ends = cells * size // count, -(-(cells + 1) * size // count)
        along = (starts + torch.arange(int((ends - starts).max()), device="cpu")).minimum(ends - 1)
        positions = (positions[:, None, :, None] * size + along[:, None]).flatten(2).flatten(0, 1)
    return positions


def _register(rank: int) -> None:
    @kernel(f"adaptive_max_pool{rank}d")
    def pool(x: Tensor, pooled: Sequence[int]) -> tuple[Tensor, Tensor]:
        fits = x.ndim - rank in (1, 2) and len(pooled) == rank and all(x.shape[-rank:])
        expect(fits, f"a tensor of shape {tuple(x.shape)} cannot be pooled to {tuple(pooled)}")
        shape = (*x.shape[:-rank], *pooled)
        if not math.prod(shape):
            return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)
        windows = _windows(x.shape[-rank:], pooled).to(x.device)
        values, places = x.flatten(-rank)[..., windows].max(-1)
        return values.view(shape), windows[torch.arange(len(windows), device=x.device), places].view(shape)

    @kernel(f"adaptive_max_pool{rank}d_backward")
    def pool_backward(gradient: Tensor, x: Tensor, indices: Tensor) -> Tensor:
        result = x.new_zeros(x.shape)
        result.flatten(-rank).scatter_add_(-1, indices.flatten(-rank), gradient.flatten(-rank))
        return result


_register(2)
_register(3)
