"""Optimisers, losses, dropout, activations and their gradients on 16M float32 elements, against PyTorch CPU."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import xpusim
from benchmarks.elementwise import FLOOR, SIDE, SIZE
from benchmarks.harness import THREADS, Case, compare, normal
from xpusim import to_device, xdnn

aten = torch.ops.aten


def _case(name: str, arguments: tuple[Any, ...], peer: Callable[[], object]) -> Case:
    function, ctx = getattr(xdnn, name), xdnn.Context()

    def ours() -> None:
        if function(ctx, *arguments):
            raise RuntimeError(xpusim.last_error())

    return Case(name, ours, peer, FLOOR)


def _on_both(values: np.ndarray) -> tuple[Any, torch.Tensor]:
    return to_device(values), torch.from_numpy(values)


def pointwise_cases() -> Iterator[Case]:
    """Both sides write to outputs that exist already."""
    (x, tx), (y, ty), (z, out) = (_on_both(normal(SIDE, SIDE)) for _ in range(3))
    share, tshare = _on_both(tx.sigmoid().numpy())
    yield _case("elu", (x, z, SIZE), partial(aten.elu.out, tx, out=out))
    yield _case("softplus", (x, z, SIZE), partial(aten.softplus.out, tx, out=out))
    yield _case("mish", (x, z, SIZE), partial(aten.mish.out, tx, out=out))
    yield _case("logit", (share, z, SIZE, 1e-6), partial(torch.logit, tshare, 1e-6, out=out))
    yield _case("log1p", (share, z, SIZE), partial(torch.log1p, tshare, out=out))
    yield _case("round", (x, z, SIZE, 0), partial(torch.round, tx, out=out))
    for name in ("fmod", "arctan2"):
        yield _case(name, (x, y, z, SIZE), partial(getattr(torch, name), tx, ty, out=out))
    yield _case("addcmul", (x, y, share, z, 0.5, SIZE), partial(torch.addcmul, tx, ty, tshare, value=0.5, out=out))
    yield _case("sum", ([x, y, share], z, SIZE), lambda: torch.add(tx, ty, out=out).add_(tshare))
    fused = x, y, z, SIZE, None, None, None, xdnn.Activation_t.RELU
    yield _case("add_activation_fusion", fused, lambda: torch.add(tx, ty, out=out).relu_())
    peer = partial(aten.leaky_relu_backward.grad_input, ty, tx, 0.1, False, grad_input=out)
    yield _case("leaky_relu_grad", (x, x, y, z, SIZE, 0.1), peer)
    peer = partial(aten.softplus_backward.grad_input, ty, tx, 1, 20, grad_input=out)
    yield _case("softplus_grad", (x, x, y, z, SIZE), peer)
    yield _case("linspace", (z, 0, 1, SIZE), partial(torch.linspace, 0, 1, SIZE, out=out.view(-1)))
    yield _case("random", (z, SIZE, 0, 1, 7), out.uniform_)
    yield _case("dropout", (x, z, share, 7, SIZE, True, 0.1), lambda: torch.mul(tx, tshare.bernoulli_(0.9), out=out))


def step_cases() -> Iterator[Case]:
    """PyTorch's optimisers are its fused ones. Its losses make their own outputs."""
    (grad, tgrad), (param, tparam), (first, tfirst) = (_on_both(normal(SIDE, SIDE)) for _ in range(3))
    second = to_device(np.ones(SIZE, np.float32))
    rate, power, result = (to_device(np.float32([value])) for value in (1e-3, 0.9, 0))
    tparam.grad = tgrad
    yield _case("sgd", (grad, param, rate, param, SIZE), partial(tparam.add_, tgrad, alpha=-1e-3))
    peer = torch.optim.SGD([tparam], 1e-3, momentum=0.9, fused=True).step
    yield _case("momentum", (param, first, grad, param, first, SIZE, rate, 0, 0.9), peer)
    arguments = grad, first, second, param, power, power, rate, first, second, param, 0.9, 0.999, 1e-8, 0.01, SIZE
    yield _case("adamw", arguments, torch.optim.AdamW([tparam], fused=True).step)
    yield _case("square_reduce_sum", (grad, result, SIZE, True), partial(torch.linalg.vector_norm, tgrad))
    peer = partial(torch._amp_foreach_non_finite_check_and_unscale_, [tfirst], torch.zeros(1), -torch.ones(1))
    yield _case("check_finite_unscale", (first, first, SIZE, -1.0, xpusim.empty([1], bool)), peer)

    (label, tlabel), loss = _on_both(np.arange(SIDE)), xpusim.empty([SIDE])
    cross_entropy = partial(torch.nn.functional.cross_entropy, reduction="none")
    peer = partial(cross_entropy, tgrad, tlabel)
    yield _case("hard_softmax_with_cross_entropy", (grad, label, first, loss, -100, SIDE, SIDE), peer)
    losses = cross_entropy(tfirst.requires_grad_(), tlabel)
    peer = partial(torch.autograd.grad, losses, tfirst, torch.ones(SIDE), retain_graph=True)
    yield _case("hard_softmax_with_cross_entropy_grad", (loss, label, first, param, -100, True, SIDE, SIDE), peer)
    peer = partial(cross_entropy, tgrad, tparam)
    yield _case("soft_softmax_with_cross_entropy", (grad, first, param, loss, SIDE, SIDE), peer)


def main() -> None:
    torch.set_num_threads(THREADS)
    with xpusim.simulate(checks="strict", threads=THREADS):
        ratios = compare((case for cases in (pointwise_cases, step_cases) for case in cases()), rounds=3, calls=3)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}x (target 1x)")
