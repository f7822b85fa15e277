"""Products and convolutions, with their gradients."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import arithmetic, layers, movement
from xpusim.frontends.torch import kept
from xpusim.frontends.torch.aten import Ints, Maybe
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.options import TARGET, require
from xpusim.frontends.torch.storage import adopt, dense
from xpusim.ops.attributes import Sliding
from xpusim.schema.arguments import expect
from xpusim.schema.errors import InvalidArgument

Gradients = tuple[Tensor | None, ...]


def _matrices(x: torch.Tensor, w: torch.Tensor, rank: int) -> tuple[Tensor, Tensor, tuple[bool, bool]]:
    """The operands, and for each whether it is stored transposed, which xdnn takes with no copy."""
    if not x.ndim == w.ndim == rank:
        raise InvalidArgument(f"the operands must be {rank}-D, not {tuple(x.shape)} and {tuple(w.shape)}")
    if x.dtype != w.dtype:
        raise InvalidArgument(f"the operands must have one type, not {x.dtype} and {w.dtype}")
    require(x.is_floating_point(), "products take floats")
    x_flipped, w_flipped = is_transposed(x), is_transposed(w)
    return dense(x.mT if x_flipped else x), kept.as_weights(w, w_flipped), (x_flipped, w_flipped)


def is_transposed(x: torch.Tensor) -> bool:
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


def window_of(rank: int, ksize: Ints, stride: Ints, padding: Ints, dilation: Ints) -> Sliding:
    """One value serves every axis, and no stride is the window's size."""
    ksize, stride, padding, dilation = (
        tuple(each) * (rank if len(each) == 1 else 1) for each in (ksize, stride or ksize, padding, dilation)
    )
    return Sliding(tuple(ksize), tuple(stride), tuple(side for side in padding for _ in range(2)), tuple(dilation))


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
    window = window_of(x.ndim - 2, w.shape[2:], stride, padding, dilation)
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
        window, reached = window_of(x.ndim - 2, w.shape[2:], stride, padding, dilation), incoming
        if transposed:
            window, beyond = layers.cropping_less(window, extra)
            within = [size - rows for size, rows in zip(incoming.shape, (0, 0, *beyond))]
            reached = movement.take_ranges(TARGET, incoming, list(map(range, within)))
        sizes = *x.shape, *(reached.shape[1:] if name == "conv2d_transpose_grad" else reached.shape[1:2])
        maxima = None, TARGET.max_of(filters), None, None, None
        arguments = inputs, filters, reached, dx, dw, *sizes, *window, groups, *maxima, True
        TARGET.launch(name, *arguments, types=TARGET.product_types(inputs, filters))
    return dx, dw, arithmetic.reduce(TARGET, "sum", incoming, [0, *range(2, x.ndim)], False) if mask[2] else None
