"""Operators that are written in terms of other torch operators, each of which launches on the device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._pytree import tree_map_only

from xpusim.frontends.torch.dispatch import differentiable, exactly, kernel, overload
from xpusim.frontends.torch.storage import HALVES

Tensor = torch.Tensor
_NONE, _MEAN = 0, 1

# torch's own definitions serve for these.
_DECOMPOSED = (
    *("leaky_relu_backward", "hardtanh_backward", "hardswish_backward", "hardsigmoid_backward"),
    *("nll_loss_forward", "nll_loss2d_forward", "binary_cross_entropy_backward"),
    *("mse_loss", "mse_loss_backward", "smooth_l1_loss", "smooth_l1_loss_backward", "baddbmm"),
    *("softplus", "softplus_backward"),
    *("elu", "elu_backward", "mish", "mish_backward", "glu", "glu_backward", "threshold", "nan_to_num"),
    *("_prelu_kernel", "_prelu_kernel_backward"),
)
# And for these, whose gradients follow from the definitions.
_DECOMPOSED_WITH_GRADIENTS = (*("reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d"),)


def in_float32(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Half types are rounded once, at the end, as the CPU does it."""

    def run(*arguments: Any, **keywords: Any) -> Tensor:
        types = {each.dtype for each in arguments if isinstance(each, Tensor)}
        if len(types) > 1 or not types.issubset(HALVES):
            return function(*arguments, **keywords)
        return function(*tree_map_only(Tensor, Tensor.float, arguments), **keywords).to(types.pop())

    return run


@kernel("addcmul")
@in_float32
def addcmul(x: Tensor, first: Tensor, second: Tensor, *, value: Any = 1) -> Tensor:
    return torch.add(x, first * second, alpha=value)


@kernel("addcdiv")
@in_float32
def addcdiv(x: Tensor, first: Tensor, second: Tensor, *, value: Any = 1) -> Tensor:
    return torch.add(x, first / second, alpha=value)


@kernel("lerp.Scalar", "lerp.Tensor")
@in_float32
def lerp(start: Tensor, end: Tensor, weight: Any) -> Tensor:
    """From the nearer end, so that a weight of 1 gives `end` exactly."""
    if isinstance(weight, Tensor):
        is_early = weight.abs() < 0.5
        return torch.where(is_early, start, end) + (end - start) * torch.where(is_early, weight, weight - 1)
    return start.add(end - start, alpha=weight) if abs(weight) < 0.5 else end.add(end - start, alpha=weight - 1)


@kernel("rsub.Tensor")
def rsub(x: Tensor, y: Any, *, alpha: Any = 1) -> Tensor:
    return x * -alpha + y


@kernel("isnan")
def isnan(x: Tensor) -> Tensor:
    return x != x


@kernel("isin.Tensor_Tensor")
def isin(x: Tensor, candidates: Tensor, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    found = (x[..., None] == candidates.reshape(-1)).any(-1)
    return ~found if invert else found


@exactly("equal")
def equal(x: Tensor, y: Tensor) -> bool:
    return x.shape == y.shape and bool((x == y).all())


@kernel("roll")
def roll(x: Tensor, shifts: Any, dims: Any = ()) -> Tensor:
    if not dims:
        return roll(x.flatten(), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = torch.cat(x.tensor_split([-shift % max(x.shape[dim], 1)], dim)[::-1], dim)
    return x


@kernel("dot")
def dot(x: Tensor, y: Tensor) -> Tensor:
    return torch.mm(x[None], y[:, None]).reshape(())


@kernel("mv")
def mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return torch.mm(matrix, vector[:, None]).reshape(-1)


@kernel("var.correction")
@in_float32
def var(x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim)
    count = x.numel() // max(squares.numel(), 1)
    return squares / max(count - (1 if correction is None else correction), 0)


@kernel("std.correction")
@in_float32
def std(x: Tensor, dim: Any = None, **options: Any) -> Tensor:
    return var(x, dim, **options).sqrt_()


@kernel("var_mean.correction")
def var_mean(x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> tuple[Any, ...]:
    return var(x, dim, correction=correction, keepdim=keepdim), x.mean(dim, keepdim)


def _reduced(losses: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    losses = losses if weight is None else losses * weight
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


@kernel("binary_cross_entropy")
@in_float32
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = _MEAN) -> Tensor:
    log_yes, log_no = (each.log().clamp_min_(-100) for each in (x, 1 - x))
    return _reduced((target - 1) * log_no - target * log_yes, weight, reduction)


@kernel("log_sigmoid_forward")
def log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    return x.clamp_max(0) - log1p((-x.abs()).exp_()), x.new_empty(0)


@kernel("log_sigmoid_backward")
def log_sigmoid_backward(gradient: Tensor, x: Tensor, buffer: Tensor) -> Tensor:
    return gradient * (-x).sigmoid_()


@kernel("log1p")
@in_float32
def log1p(x: Tensor) -> Tensor:
    """The quotient makes up for what rounding 1 + x loses."""
    total = x + 1.0
    kept = total - 1
    return torch.where(kept == 0, x, total.log() * torch.where(kept == x, 1.0, x / kept))


@kernel("expm1")
@in_float32
def expm1(x: Tensor) -> Tensor:
    """As (exp(x) + 1) tanh(x / 2), which keeps the digits of a small x."""
    return (x.exp() + 1) * (x / 2).tanh()


@exactly("eye.out", "eye.m_out")
def eye(rows: int, columns: int | None = None, *, out: Tensor) -> Tensor:
    out.resize_(rows, rows if columns is None else columns).zero_().diagonal().fill_(1)
    return out


@kernel("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(gradient: Tensor, x: Tensor, target: Tensor, *attributes: Any) -> Tensor:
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


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


# torch sends recurrent layers on any accelerator to these two. The last result is scratch for its own gradients.
@differentiable("_thnn_fused_lstm_cell")
def lstm_cell(
    inputs: Tensor, hidden: Tensor, cell: Tensor, input_bias: Tensor | None = None, hidden_bias: Tensor | None = None
) -> tuple[Tensor, ...]:
    admit, forget, candidate, emit = (_biased(inputs, input_bias) + _biased(hidden, hidden_bias)).chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


@differentiable("_thnn_fused_gru_cell")
def gru_cell(
    inputs: Tensor, hidden: Tensor, state: Tensor, input_bias: Tensor | None = None, hidden_bias: Tensor | None = None
) -> tuple[Tensor, ...]:
    reset, update, new = zip(_biased(inputs, input_bias).chunk(3, 1), _biased(hidden, hidden_bias).chunk(3, 1))
    candidate = (new[0] + torch.add(*reset).sigmoid() * new[1]).tanh()
    return candidate + (state - candidate) * torch.add(*update).sigmoid(), state.new_empty(0)


def _decomposed(name: str, *arguments: Any, **keywords: Any) -> Any:
    return decomposition_table[overload(name)](*arguments, **keywords)


for _name in _DECOMPOSED:
    kernel(_name)(partial(_decomposed, _name))
for _name in _DECOMPOSED_WITH_GRADIENTS:
    differentiable(_name)(partial(_decomposed, _name))
