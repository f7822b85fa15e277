"""Max, average and adaptive pools, with their gradients."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import layers
from xpusim.frontends.torch.aten import Ints
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.operators.layers import window_of
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import dense, numpy_type
from xpusim.ops.attributes import Sliding, integers
from xpusim.schema.arguments import expect


def _pool_window(rank: int, ksize: Ints, stride: Ints, padding: Ints) -> Sliding:
    window = window_of(rank, ksize, stride, padding, [1])
    integers("kernel_size", window.ksize, rank)
    integers("stride", window.stride, rank)
    sides = integers("padding", window.pad[::2], rank, least=0)
    expect(all(2 * side <= size for side, size in zip(sides, window.ksize)), "the padding is over half the window")
    return window


def _batched(x: torch.Tensor, rank: int) -> Tensor:
    """torch's pools take an input with or without the batch axis."""
    expect(x.ndim - rank in (1, 2), f"a pool over {rank} axes cannot take a tensor of shape {tuple(x.shape)}")
    return dense(x if x.ndim == rank + 2 else x[None])


def _unbatched(result: Tensor, x: torch.Tensor) -> Tensor:
    return result.view(result.shape[-x.ndim :])


def _max_window(
    image: Ints, ksize: Ints, stride: Ints = (), padding: Ints = (0,), dilation: Ints = (1,), ceil_mode: bool = False
) -> Sliding:
    require(set(dilation) == {1}, "dilated pooling")
    window = _pool_window(len(image), ksize, stride, padding)
    return layers.with_ceiling(window, image) if ceil_mode else window


def _pool_gradient(name: str, x: torch.Tensor, rank: int, inputs: Sequence[Tensor | None], *geometry: Any) -> Tensor:
    dx = TARGET.empty(x.shape, numpy_type(x.dtype))
    if dx.size:
        TARGET.launch(f"{name}{rank}d_grad", *inputs, dx, *(1, *x.shape)[-rank - 2 :], *geometry, True)
    return dx


def _register_pools(rank: int) -> None:
    @kernel(f"max_pool{rank}d_with_indices")
    def max_pool(x: torch.Tensor, *attributes: Any) -> tuple[Tensor, Tensor]:
        values = _batched(x, rank)
        window = _max_window(values.shape[2:], *attributes)
        indices = TARGET.empty((*values.shape[:2], *window.output_size(values.shape[2:])), np.int64)
        return _unbatched(layers.max_pool(TARGET, values, window, indices), x), _unbatched(indices, x)

    @kernel(f"max_pool{rank}d_with_indices_backward")
    def max_pool_backward(gradient: torch.Tensor, x: torch.Tensor, *attributes: Any) -> Tensor:
        window = _max_window(x.shape[-rank:], *attributes[:-1])
        return _pool_gradient("max_pool", x, rank, (None, None, dense(attributes[-1]), dense(gradient)), *window[:3])

    @kernel(f"avg_pool{rank}d")
    def average_pool(
        x: torch.Tensor,
        ksize: Ints,
        stride: Ints = (),
        padding: Ints = (0,),
        ceil_mode: bool = False,
        count_padding: bool = True,
        divisor: int | None = None,
    ) -> Tensor:
        require(divisor is None, "divisor_override")
        window = _pool_window(rank, ksize, stride, padding)
        return _unbatched(layers.average_pool(TARGET, _batched(x, rank), window, count_padding, ceil_mode), x)

    @kernel(f"avg_pool{rank}d_backward")
    def average_pool_backward(gradient: torch.Tensor, x: torch.Tensor, *attributes: Any) -> Tensor:
        ksize, stride, padding, ceil_mode, count_padding, divisor = attributes
        require(divisor is None and not ceil_mode, "divisor_override or ceil_mode")
        inputs = (None, None, dense(gradient)) if rank == 2 else (dense(gradient),)
        window = _pool_window(rank, ksize, stride, padding)
        return _pool_gradient("avg_pool", x, rank, inputs, *window[:3], count_padding)

    @kernel(f"_adaptive_avg_pool{rank}d")
    def adaptive_pool(x: torch.Tensor, size: Ints) -> Tensor:
        values, shape = _batched(x, rank), (*x.shape[:-rank], *size)
        return TARGET.written_by(f"adaptive_avg_pool{rank}d", [values], shape, *values.shape, *size, True)

    @kernel(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_pool_backward(gradient: torch.Tensor, x: torch.Tensor) -> Tensor:
        return _pool_gradient("adaptive_avg_pool", x, rank, [dense(gradient)], *gradient.shape[-rank:])


def _adaptive_windows(image: Ints, pooled: Ints) -> torch.Tensor:
    """The flat positions in each window. A window that is short on an axis repeats its last element there."""
    positions = torch.zeros((1, 1), dtype=torch.int64, device="cpu")
    for size, count in zip(image, pooled):
        cells = torch.arange(count, device="cpu")[:, None]
        starts, ends = cells * size // count, -(-(cells + 1) * size // count)
        along = (starts + torch.arange(int((ends - starts).max()), device="cpu")).minimum(ends - 1)
        positions = (positions[:, None, :, None] * size + along[:, None]).flatten(2).flatten(0, 1)
    return positions


def _register_adaptive_max_pools(rank: int) -> None:
    """xdnn lacks them, so each window's elements are gathered into a row."""

    @kernel(f"adaptive_max_pool{rank}d")
    def pool(x: torch.Tensor, pooled: Ints) -> tuple[torch.Tensor, torch.Tensor]:
        fits = x.ndim - rank in (1, 2) and len(pooled) == rank and all(x.shape[-rank:])
        expect(fits, f"a tensor of shape {tuple(x.shape)} cannot be pooled to {tuple(pooled)}")
        shape = (*x.shape[:-rank], *pooled)
        if not math.prod(shape):
            return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)
        windows = _adaptive_windows(x.shape[-rank:], pooled).to(x.device)
        values, places = x.flatten(-rank)[..., windows].max(-1)
        return values.view(shape), windows[torch.arange(len(windows), device=x.device), places].view(shape)

    @kernel(f"adaptive_max_pool{rank}d_backward")
    def pool_backward(gradient: torch.Tensor, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        result = x.new_zeros(x.shape)
        result.flatten(-rank).scatter_add_(-1, indices.flatten(-rank), gradient.flatten(-rank))
        return result


for _rank in (2, 3):
    _register_pools(_rank)
    _register_adaptive_max_pools(_rank)
