"""Operators that are written in terms of other torch operators, each of which launches on the device."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from xpusim.frontends.torch.aten import Maybe, decomposed
from xpusim.frontends.torch.dispatch import differentiable, exactly, kernel
from xpusim.frontends.torch.internals import tree_map_only
from xpusim.frontends.torch.operators.pointwise import floating
from xpusim.frontends.torch.storage import HALVES
from xpusim.schema.arguments import expect

# Any missing operator tries torch's own definition. Naming these common ones saves a copy of each result.
_DECOMPOSED = (
    *("nll_loss_forward", "nll_loss2d_forward", "binary_cross_entropy_backward", "baddbmm"),
    *("mse_loss_backward", "smooth_l1_loss", "smooth_l1_loss_backward"),
    *("hardsigmoid_backward", "glu", "glu_backward", "threshold", "logit_backward"),
)
# And for these, whose gradients follow from the definitions.
_DECOMPOSED_WITH_GRADIENTS = [f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)]


def in_float32(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Half types are rounded once, at the end, as the CPU does it."""

    def run(*arguments: Any, **keywords: Any) -> Tensor:
        types = {each.dtype for each in arguments if isinstance(each, Tensor)}
        if len(types) > 1 or not types.issubset(HALVES):
            return function(*arguments, **keywords)
        return function(*tree_map_only(Tensor, Tensor.float, arguments), **keywords).to(types.pop())

    return run


@kernel("rsub.Tensor")
def rsub(x: Tensor, y: Any, *, alpha: Any = 1) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.result_type(x, y))) * -alpha + y


@kernel("isin.Tensor_Tensor")
def isin(x: Tensor, candidates: Tensor, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    found = (x[..., None] == candidates.reshape(-1)).any(-1)
    return ~found if invert else found


@exactly("equal")
def equal(x: Tensor, y: Tensor) -> bool:
    return x.shape == y.shape and bool((x == y).all())


@kernel("dot", "vdot")
def dot(x: Tensor, y: Tensor) -> Tensor:
    return torch.mm(x[None], y[:, None]).reshape(())


@kernel("mv")
def mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return torch.mm(matrix, vector[:, None]).reshape(-1)


@kernel("addbmm")
def addbmm(bias: Tensor, x: Tensor, w: Tensor, **factors: Any) -> Tensor:
    """The sum over the batch is one product of greater depth."""
    expect(x.ndim == w.ndim == 3 and len(x) == len(w), f"{tuple(x.shape)} and {tuple(w.shape)} are no two batches")
    return torch.addmm(bias, x.transpose(0, 1).flatten(1), w.flatten(0, 1), **factors)


@differentiable("_cdist_forward")
def cdist(x: Tensor, y: Tensor, order: float, mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(x[..., :, None, :] - y[..., None, :, :], order, -1)


@differentiable("_pdist_forward")
def pdist(x: Tensor, order: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1, device="cpu").to(x.device)
    return torch.linalg.vector_norm(x[first] - x[second], order, -1)


@exactly("_native_batch_norm_legit")
def batch_norm(*arguments: Any) -> Any:
    """torch's definition gives the saved statistics another shape than the CPU does."""
    return torch.native_batch_norm(*arguments)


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


@kernel("trunc")
def trunc(x: Tensor) -> Tensor:
    return torch.where(x < 0, x.ceil(), x.floor()) if x.is_floating_point() else x.clone()


def logarithm(base: int, x: Tensor) -> Tensor:
    """Exact for a whole power of the base."""
    x = x.to(floating(x.dtype))
    near = x.log() / math.log(base)
    whole = near.round()
    return torch.where(base**whole == x, whole, near)


@kernel("signbit")
def signbit(x: Tensor) -> Tensor:
    return (x.float().view(torch.int32) if x.is_floating_point() else x.long()) < 0


@kernel("copysign.Tensor")
def copysign(x: Tensor, y: Any) -> Tensor:
    sizes = x.to(floating(torch.result_type(x, y))).abs()
    return torch.where(torch.as_tensor(y).signbit().to(x.device), -sizes, sizes)


def skipping_nan(extreme: Callable[..., Tensor], x: Tensor, y: Tensor) -> Tensor:
    return torch.where(x.isnan(), y, torch.where(y.isnan(), x, extreme(x, y)))


@kernel("hypot")
def hypot(x: Tensor, y: Tensor) -> Tensor:
    sides = torch.stack(torch.broadcast_tensors(x, y))
    return torch.linalg.vector_norm(sides, dim=0).masked_fill_(sides.isinf().any(0), math.inf)


@kernel("expm1")
@in_float32
def expm1(x: Tensor) -> Tensor:
    """As (exp(x) + 1) tanh(x / 2), which keeps the digits of a small x."""
    return (x.exp() + 1) * (x / 2).tanh()


def _biased(gates: Tensor, bias: Maybe) -> Tensor:
    return gates if bias is None else gates + bias


# torch sends recurrent layers on any accelerator to these two. The last result is scratch for its own gradients.
@differentiable("_thnn_fused_lstm_cell")
def lstm_cell(
    inputs: Tensor, hidden: Tensor, cell: Tensor, input_bias: Maybe = None, hidden_bias: Maybe = None
) -> tuple[Tensor, ...]:
    admit, forget, candidate, emit = (_biased(inputs, input_bias) + _biased(hidden, hidden_bias)).chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


@differentiable("_thnn_fused_gru_cell")
def gru_cell(
    inputs: Tensor, hidden: Tensor, state: Tensor, input_bias: Maybe = None, hidden_bias: Maybe = None
) -> tuple[Tensor, ...]:
    reset, update, new = zip(_biased(inputs, input_bias).chunk(3, 1), _biased(hidden, hidden_bias).chunk(3, 1))
    candidate = (new[0] + torch.add(*reset).sigmoid() * new[1]).tanh()
    return candidate + (state - candidate) * torch.add(*update).sigmoid(), state.new_empty(0)


for _base in (2, 10):
    kernel(f"log{_base}")(in_float32(partial(logarithm, _base)))
kernel("fmax")(partial(skipping_nan, torch.maximum))
kernel("fmin")(partial(skipping_nan, torch.minimum))
for _name in _DECOMPOSED:
    kernel(_name)(partial(decomposed, _name))
for _name in _DECOMPOSED_WITH_GRADIENTS:
    differentiable(_name)(partial(decomposed, _name))
