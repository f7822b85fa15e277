"""Batch, layer, RMS and group norms, with their gradients."""

import math
from typing import Any

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import layers
from xpusim.frontends.lowering.movement import full
from xpusim.frontends.torch import kept
from xpusim.frontends.torch.aten import Ints, Maybe
from xpusim.frontends.torch.dispatch import exactly, kernel
from xpusim.frontends.torch.operators.layers import Gradients, cleared, wanted_gradients
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import adopt, dense, optional, store
from xpusim.schema.arguments import expect


def _floats(*tensors: Maybe) -> list[Any]:
    return [kept.as_float32(tensor) for tensor in tensors]


@exactly("native_batch_norm")
def batch_norm(x: torch.Tensor, weight: Maybe, bias: Maybe, *attributes: Any) -> tuple[torch.Tensor, ...]:
    *running, training, momentum, eps = attributes
    values, (scale, shift) = dense(x), _floats(weight, bias)
    statistics: list[Any] = [optional(each, torch.float32) for each in running] if training else _floats(*running)
    mean, variance = statistics
    saved = [TARGET.empty([x.shape[1] if training else 0], np.float32) for _ in range(2)]
    if not training:
        return tuple(map(adopt, (layers.batch_norm(TARGET, values, scale, shift, mean, variance, eps), *saved)))
    result = TARGET.empty(x.shape, values.dtype)
    parameters = eps, 1 - momentum, scale, shift, *saved, mean, variance, True, True
    TARGET.launch("batch_norm", values, result, *layers.as_channels(x.shape), *parameters)
    for updated, tensor in zip((mean, variance), running):
        if updated:
            store(updated, tensor)
    return tuple(map(adopt, (result, *saved)))


@kernel("native_batch_norm_backward")
def batch_norm_backward(gradient: torch.Tensor, x: torch.Tensor, weight: Maybe, *attributes: Any) -> Gradients:
    mean, variance, saved_mean, saved_inverse, training, eps, mask = attributes
    values, per_channel = dense(x), (x.shape[1:2], np.float32)
    dx, dscale, dbias = wanted_gradients(mask, (x.shape, values.dtype), per_channel, per_channel)
    saved = _floats(weight, saved_mean, saved_inverse) if training else _floats(weight, None, None)
    running = (None, None) if training else _floats(mean, variance)
    sizes = layers.as_channels(x.shape)
    TARGET.launch("batch_norm_grad", values, dense(gradient), dx, *sizes, *saved, dscale, dbias, True, *running, eps)
    return dx, dscale, dbias


def _first_normalised_axis(x: torch.Tensor, shape: Ints) -> int:
    axis = x.ndim - len(shape)
    expect(x.shape[axis:] == tuple(shape), f"a tensor of shape {tuple(x.shape)} does not end with {tuple(shape)}")
    return axis


@kernel("native_layer_norm")
def layer_norm(x: torch.Tensor, shape: Ints, weight: Maybe, bias: Maybe, eps: float) -> tuple[Tensor, ...]:
    return layers.layer_norm(TARGET, dense(x), _first_normalised_axis(x, shape), optional(weight), optional(bias), eps)


def _row_norm_backward(
    name: str, gradient: torch.Tensor, x: torch.Tensor, shape: Ints, weight: Maybe, saved: list[Any], mask: list[bool]
) -> Gradients:
    values, scale, width = dense(x), optional(weight), math.prod(shape)
    per_column = shape, scale.dtype if scale else np.float32
    dx, dscale, dbias = wanted_gradients(mask, (x.shape, values.dtype), per_column, per_column)
    if not values.size:
        return cleared(dx, dscale, dbias)
    arguments = values, dense(gradient, x.dtype), dx, values.size // width, width, 0.0, scale, *_floats(*saved)
    TARGET.launch(name, *arguments, dscale, dbias, True, types=(values.dtype, per_column[1]))
    return dx, dscale, dbias


@kernel("native_layer_norm_backward")
def layer_norm_backward(gradient: torch.Tensor, x: torch.Tensor, shape: Ints, *attributes: Any) -> Gradients:
    mean, inverse, weight, _, mask = attributes
    return _row_norm_backward("layer_norm_grad", gradient, x, shape, weight, [mean, inverse], mask)


@kernel("_fused_rms_norm")
def rms_norm(x: torch.Tensor, shape: Ints, weight: Maybe, eps: float | None) -> tuple[Tensor, Tensor]:
    axis, values, scale = _first_normalised_axis(x, shape), dense(x), optional(weight)
    expect(not scale or scale.shape == tuple(shape), f"the weight must have the shape {tuple(shape)}")
    out, inverse = TARGET.empty(x.shape, values.dtype), TARGET.empty((*x.shape[:axis], *[1] * len(shape)), np.float32)
    if not out.size:
        return out, full(TARGET, inverse.shape, np.nan, np.float32, inverse)
    sizes = inverse.size, math.prod(shape), torch.finfo(torch.float32).eps if eps is None else eps
    types = values.dtype, (scale or values).dtype
    TARGET.launch("rms_layer_norm", values, out, *sizes, scale, None, inverse, True, types=types)
    return out, inverse


@kernel("_fused_rms_norm_backward")
def rms_norm_backward(gradient: torch.Tensor, x: torch.Tensor, shape: Ints, *attributes: Any) -> Gradients:
    inverse, weight, mask = attributes
    return _row_norm_backward("rms_layer_norm_grad", gradient, x, shape, weight, [inverse], [*mask, False])[:2]


@kernel("native_group_norm")
def group_norm(x: torch.Tensor, weight: Maybe, bias: Maybe, *attributes: Any) -> tuple[Tensor, ...]:
    batch, channels, pixels, groups, eps = attributes
    expect(x.numel() == batch * channels * pixels, f"{tuple(x.shape)} is not {batch} x {channels} x {pixels}")
    for each in (weight, bias):
        expect(each is None or each.numel() == channels, f"{channels} channels need as many weights and biases")
    values = dense(x)
    out = TARGET.empty(x.shape, values.dtype)
    mean, inverse = (TARGET.empty((batch, groups), np.float32) for _ in range(2))
    if not out.size:
        return out, full(TARGET, mean.shape, 0, np.float32), full(TARGET, mean.shape, np.nan, np.float32)
    sizes = batch, channels, pixels, 1, groups, eps
    TARGET.launch("group_norm", values, out, *sizes, *_floats(weight, bias), mean, inverse, True, True)
    return out, mean, inverse


@kernel("native_group_norm_backward")
def group_norm_backward(gradient: torch.Tensor, x: torch.Tensor, *attributes: Any) -> Gradients:
    mean, inverse, weight, batch, channels, pixels, groups, mask = attributes
    values, per_channel = dense(x), ([channels], np.float32)
    dx, dscale, dbias = wanted_gradients(mask, (x.shape, values.dtype), per_channel, per_channel)
    if not values.size:
        return cleared(dx, dscale, dbias)
    data, sizes = (values, None, dense(gradient, x.dtype), dx), (batch, channels, pixels, 1, groups, 0.0)
    TARGET.launch("group_norm_grad", *data, *sizes, *_floats(weight, None, mean, inverse), dscale, dbias, True, True)
    return dx, dscale, dbias
