"""Losses. Cross entropy with a class for each row is one pass over the logits, and one for their gradient."""

import math
from typing import Any

import torch

from xpusim.device.issuer import issued_by
from xpusim.frontends.lowering import movement
from xpusim.frontends.torch.aten import Maybe, overload
from xpusim.frontends.torch.devices import on_its_tensors_device
from xpusim.frontends.torch.dispatch import differentiable, kernel
from xpusim.frontends.torch.internals import is_in_functorch
from xpusim.frontends.torch.operators.composed import in_float32
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import FLOATS, adopt, dense, on_device

_NONE, _MEAN = 0, 1


class _RowLosses(torch.autograd.Function):
    """It returns the softmax too, since a second derivative has to pass through that."""

    @staticmethod
    @on_its_tensors_device
    @issued_by("torch")
    def forward(context: Any, logits: torch.Tensor, labels: torch.Tensor, ignored: int) -> tuple[torch.Tensor, ...]:
        values = dense(logits)
        results = TARGET.empty(values.shape, values.dtype), TARGET.empty(labels.shape, values.dtype)
        TARGET.launch("hard_softmax_with_cross_entropy", values, dense(labels), *results, ignored, *values.shape)
        softmax, losses = map(adopt, results)
        context.save_for_backward(softmax, labels)
        context.set_materialize_grads(False)
        context.ignored = ignored
        return losses, softmax

    @staticmethod
    @on_its_tensors_device
    @issued_by("torch")
    def backward(context: Any, *gradients: Any) -> tuple[Maybe, ...]:
        (of_losses, of_softmax), (softmax, labels) = gradients, context.saved_tensors
        if of_softmax is not None or of_losses is None or torch.is_grad_enabled():
            return _in_steps(of_losses, of_softmax, softmax, labels, context.ignored), None, None
        inputs, shape = (dense(of_losses), dense(labels), dense(softmax)), softmax.shape
        result = TARGET.written_by("hard_softmax_with_cross_entropy_grad", inputs, shape, context.ignored, True, *shape)
        return adopt(result), None, None


def _in_steps(of_losses: Maybe, of_softmax: Maybe, softmax: torch.Tensor, labels: torch.Tensor, ignored: int) -> Any:
    """The logits' gradient, from operators that autograd can follow."""
    total = torch.zeros_like(softmax)
    if of_losses is not None:
        is_label = labels[:, None] == torch.arange(softmax.shape[1], device=labels.device)
        total = (softmax - is_label.to(softmax.dtype)) * of_losses.masked_fill(labels == ignored, 0)[:, None]
    if of_softmax is not None:
        total = total + softmax * (of_softmax - (of_softmax * softmax).sum(1, keepdim=True))
    return total


def _fits_the_library(logits: torch.Tensor, labels: torch.Tensor) -> bool:
    """Tensor subclasses and `torch.func` need operators, and cannot see into a launch."""
    is_plain = all(type(each) in (torch.Tensor, torch.nn.Parameter) and on_device(each) for each in (logits, labels))
    has_types = logits.dtype in FLOATS and labels.dtype == torch.int64
    has_shapes = logits.ndim >= 2 and logits.numel() > 0 and labels.shape == (len(logits), *logits.shape[2:])
    return is_plain and has_types and has_shapes and not is_in_functorch()


@differentiable("cross_entropy_loss")
def cross_entropy(
    logits: torch.Tensor,
    labels: torch.Tensor,
    weight: Maybe = None,
    reduction: int = _MEAN,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> torch.Tensor:
    if weight is not None or smoothing or not _fits_the_library(logits, labels):
        return overload("cross_entropy_loss").decompose(logits, labels, weight, reduction, ignored, smoothing)
    rows = logits.movedim(1, -1).reshape(labels.numel(), -1)
    losses = _RowLosses.apply(rows, labels.reshape(-1), ignored)[0]
    if reduction == _NONE:
        return losses.view(labels.shape)
    total = losses.sum(dtype=torch.float32)
    if reduction == _MEAN:
        total = total / (labels != ignored).sum(dtype=torch.float32)
    return total.to(logits.dtype)


@kernel("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(gradient: torch.Tensor, x: torch.Tensor, target: torch.Tensor, *attributes: Any) -> torch.Tensor:
    weight, reduction, ignored, total_weight = attributes
    axis = min(x.ndim - 1, 1)
    per_class = (-1, *[1] * (x.ndim - 1 - axis))
    target = target.unsqueeze(axis) if x.ndim > 1 else target
    if reduction == _MEAN:
        gradient = gradient / total_weight
    elif reduction == _NONE and x.ndim > 1:
        gradient = gradient.unsqueeze(axis)
    if weight is not None:
        gradient = gradient * weight.view(per_class)
    classes = torch.arange(x.shape[axis], device=x.device).view(per_class)
    return torch.where((classes == target) & (target != ignored), -gradient, 0)


def _reduced(losses: torch.Tensor, weight: Maybe, reduction: int) -> torch.Tensor:
    losses = losses if weight is None else losses * weight
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


@kernel("binary_cross_entropy")
@in_float32
def binary_cross_entropy(
    x: torch.Tensor, target: torch.Tensor, weight: Maybe = None, reduction: int = _MEAN
) -> torch.Tensor:
    log_yes, log_no = (each.log().clamp_min_(-100) for each in (x, 1 - x))
    return _reduced((target - 1) * log_no - target * log_yes, weight, reduction)


@kernel("mse_loss")
def mse_loss(x: torch.Tensor, y: torch.Tensor, reduction: int = _MEAN) -> Any:
    """xdnn numbers the reductions as torch does."""
    values, targets = (dense(each, torch.result_type(x, y)) for each in torch.broadcast_tensors(x, y))
    shape = values.shape if reduction == _NONE else ()
    if not values.size:
        return movement.full(TARGET, shape, math.nan if reduction == _MEAN else 0, values.dtype)
    return TARGET.written_by("mse_loss", [values, targets], shape, values.size, reduction)
