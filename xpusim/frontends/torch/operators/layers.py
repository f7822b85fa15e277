"""Products, convolutions and pools, with their gradients."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import arithmetic, layers, movement
from xpusim.frontends.torch import kept
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import adopt, dense, numpy_type
from xpusim.ops.attributes import Sliding, integers
from xpusim.schema.arguments import expect
from xpusim.schema.errors import InvalidArgument

Ints = Sequence[int]
Maybe = torch.Tensor | None
Gradients = tuple[Tensor | None, ...]


def _matrices(x: torch.Tensor, w: torch.Tensor, rank: int) -> tuple[Tensor, Tensor, tuple[bool, bool]]:
    """The operands, and for each whether it is stored transposed, which xdnn takes with no copy."""
    if not x.ndim == w.ndim == rank:
        raise InvalidArgument(f"the operands must be {rank}-D, not {tuple(x.shape)} and {tuple(w.shape)}")
    if x.dtype != w.dtype:
        raise InvalidArgument(f"the operands must have one type, not {x.dtype} and {w.dtype}")
    require(x.is_floating_point(), "products take floats")
    x_flipped, w_flipped = _is_transposed(x), _is_transposed(w)
    return dense(x.mT if x_flipped else x), kept.as_weights(w, w_flipped), (x_flipped, w_flipped)


def _is_transposed(x: torch.Tensor) -> bool:
    return not x.is_contiguous() and _has_contiguous_transpose(x.shape, x.stride())


@functools.lru_cache(maxsize=1024)
def _has_contiguous_transpose(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return torch.empty_strided(shape, strides, device="meta").mT.is_contiguous()


@kernel("mm")
def mm(x: torch.Tensor, w: torch.Tensor, bias: Maybe = None, alpha: float = 1) -> Tensor:
    left, right, transposed = _matrices(x, w, 2)
    return layers.linear(TARGET, left, right, kept.as_float32(bias), transposed=transposed, alpha=alpha)


@kernel("addmm")
def addmm(bias: torch.Tensor, x: torch.Tensor, w: torch.Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    if not beta or (beta == 1 and bias.shape == w.shape[1:]):
        return mm(x, w, bias if beta else None, alpha)
    return adopt(mm(x, w, alpha=alpha)).add_(bias, alpha=beta)


@kernel("bmm")
def bmm(x: torch.Tensor, w: torch.Tensor) -> Tensor:
    expect(x.shape[:1] == w.shape[:1], f"the batches of {tuple(x.shape)} and {tuple(w.shape)} differ")
    return layers.matmul(TARGET, *_matrices(x, w, 3))


def _window(rank: int, ksize: Ints, stride: Ints, padding: Ints, dilation: Ints) -> Sliding:
    """One value serves every axis, and no stride is the window's size."""
    ksize, stride, padding, dilation = (
        tuple(each) * (rank if len(each) == 1 else 1) for each in (ksize, stride or ksize, padding, dilation)
    )
    return Sliding(tuple(ksize), tuple(stride), tuple(side for side in padding for _ in range(2)), tuple(dilation))


def _pool_window(rank: int, ksize: Ints, stride: Ints, padding: Ints) -> Sliding:
    window = _window(rank, ksize, stride, padding, [1])
    integers("kernel_size", window.ksize, rank)
    integers("stride", window.stride, rank)
    sides = integers("padding", window.pad[::2], rank, least=0)
    expect(all(2 * side <= size for side, size in zip(sides, window.ksize)), "the padding is over half the window")
    return window


def wanted_gradients(mask: Sequence[bool], *likes: tuple[Ints, Any]) -> list[Tensor | None]:
    return [TARGET.empty(*like) if wanted else None for wanted, like in zip(mask, likes)]


def cleared(*gradients: Tensor | None) -> Gradients:
    """What an empty batch gives."""
    return tuple(each and movement.full(TARGET, each.shape, 0, each.dtype, each) for each in gradients)


@kernel("convolution_overrideable")
def convolution(x: torch.Tensor, w: torch.Tensor, bias: Maybe, *attributes: Any) -> Tensor:
    stride, padding, dilation, transposed, extra, groups = attributes
    expect(x.dtype == w.dtype, f"the input and the filter must have one type, not {x.dtype} and {w.dtype}")
    require(x.is_floating_point(), "convolutions take floats")
    window = _window(x.ndim - 2, w.shape[2:], stride, padding, dilation)
    layer = dense(x), kept.as_weights(w), kept.as_float32(bias), window, groups
    return layers.transposed_convolution(TARGET, *layer, extra) if transposed else layers.convolution(TARGET, *layer)


@kernel("convolution_backward_overrideable")
def convolution_backward(gradient: torch.Tensor, x: torch.Tensor, w: torch.Tensor, *attributes: Any) -> Gradients:
    stride, padding, dilation, transposed, extra, groups, mask = attributes
    inputs, filters, incoming = dense(x), kept.as_weights(w), dense(gradient)
    dx, dw = wanted_gradients(mask, (x.shape, inputs.dtype), (w.shape, filters.dtype))
    if not incoming.size:
        cleared(dx, dw)
    elif dx or dw:
        name = f"conv{x.ndim - 2}d{'_transpose' if transposed else ''}_grad"
        window, reached = _window(x.ndim - 2, w.shape[2:], stride, padding, dilation), incoming
        if transposed:
            window, beyond = layers.cropping_less(window, extra)
            within = [size - rows for size, rows in zip(incoming.shape, (0, 0, *beyond))]
            reached = movement.take_ranges(TARGET, incoming, list(map(range, within)))
        sizes = *x.shape, *(reached.shape[1:] if name == "conv2d_transpose_grad" else reached.shape[1:2])
        maxima = None, TARGET.max_of(filters), None, None, None
        arguments = inputs, filters, reached, dx, dw, *sizes, *window, groups, *maxima, True
        TARGET.launch(name, *arguments, types=TARGET.product_types(inputs, filters))
    return dx, dw, arithmetic.reduce(TARGET, "sum", incoming, [0, *range(2, x.ndim)], False) if mask[2] else None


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
        values = _batched(x, rank)
        result = TARGET.empty((*x.shape[:-rank], *size), values.dtype)
        if result.size:
            TARGET.launch(f"adaptive_avg_pool{rank}d", values, result, *values.shape, *size, True)
        return result

    @kernel(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_pool_backward(gradient: torch.Tensor, x: torch.Tensor) -> Tensor:
        return _pool_gradient("adaptive_avg_pool", x, rank, [dense(gradient)], *gradient.shape[-rank:])


_register_pools(2)
_register_pools(3)
