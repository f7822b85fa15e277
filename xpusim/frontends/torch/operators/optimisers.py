"""The optimisers' steps with `fused=True`. An option that the library lacks is spelled out with torch's operators."""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.autograd.graph import increment_version

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.arithmetic import binary
from xpusim.frontends.torch import kept
from xpusim.frontends.torch.aten import Maybe, Tensors
from xpusim.frontends.torch.dispatch import exactly
from xpusim.frontends.torch.operators.list_steps import is_alike, joined
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import adopt, dense, on_device, store

_PADDLE_MODE = 0, 2, 1, 0.0
"""The only step, mode, bias correction and weight decay that `multi_tensor_adam` takes."""


class _Adam(NamedTuple):
    lr: Any
    beta1: float
    beta2: float
    eps: float
    shrinkage: float
    """The weight decay that is applied to the parameter itself."""


def _gradients(
    params: Tensors, grads: Tensors, decay: float, maximize: bool, grad_scale: Maybe = None, found_inf: Maybe = None
) -> Tensors:
    """What the step follows, or nothing if a `GradScaler` skips it. For that the host waits, as it does unfused."""
    if found_inf is not None and found_inf.item():
        return []
    increment_version(params)
    if grad_scale is not None:
        for grad in grads:
            grad.div_(grad_scale.reshape(()))
    grads = [-grad for grad in grads] if maximize else grads
    return [grad.add(param, alpha=decay) for param, grad in zip(params, grads)] if decay else grads


@contextlib.contextmanager
def _updating(*tensors: torch.Tensor) -> Iterator[list[Tensor]]:
    updated = [dense(each) for each in tensors]
    yield updated
    for values, tensor in zip(updated, tensors):
        store(values, tensor)


def adam(is_decoupled: bool, params: Tensors, grads: Tensors, *states: Tensors, **options: Any) -> None:
    firsts, seconds, peaks, steps = states
    decay, amsgrad = options.pop("weight_decay"), options.pop("amsgrad")
    settings = _Adam(**{name: options.pop(name) for name in _Adam._fields[:-1]}, shrinkage=decay * is_decoupled)
    grads = _gradients(params, grads, 0 if is_decoupled else decay, **options)
    by_type = collections.defaultdict(list)
    for place, tensors in enumerate(zip(params, grads, firsts, seconds)):
        if is_alike(*tensors) and not amsgrad:
            by_type[tensors[0].dtype].append((*tensors, steps[place]))
        else:
            _spell_out_adam(settings, *tensors, steps[place], peaks[place] if amsgrad else None)
    for dtype, rows in by_type.items():
        (_adam_in_float32 if dtype == torch.float32 else _adam_in_halves)(settings, rows)


def _adam_in_float32(settings: _Adam, rows: Sequence[Tensors]) -> None:
    lr, beta1, beta2, eps, shrinkage = settings
    owner, counts = rows[0][2], joined([row[-1] for row in rows])
    numbers = kept.constants(owner, "adam", [beta1, beta2, 1.0])
    powers = binary(TARGET, "pow", numbers.view((2, 1)), counts)
    # A rate on the host goes as a ratio to 1, so that a schedule costs no launch.
    rate, ratio = (dense(lr, torch.float32), 1.0) if on_device(lr) else (_element(numbers, 2), float(lr))
    for place, (param, grad, first, second, _) in enumerate(rows):
        scalars = _element(powers, place), _element(powers, len(rows) + place), rate
        with _updating(first, second, param) as state:
            TARGET.launch(
                "adamw", dense(grad), *state, *scalars, *state, beta1, beta2, eps, shrinkage, grad.numel(), ratio
            )


def _element(values: Tensor, place: int) -> Tensor:
    return values.view([1], offset=place * values.dtype.itemsize)


def _adam_in_halves(settings: _Adam, rows: Sequence[Tensors]) -> None:
    """Only `multi_tensor_adam` takes moments in a half type. It has no decay, and needs the step counts on the host."""
    lr, beta1, beta2, eps, shrinkage = map(float, settings)
    by_count = collections.defaultdict(list)
    for count, row in zip(adopt(joined([row[-1] for row in rows])).tolist(), rows):
        by_count[count].append(row)
        if shrinkage:
            row[0].mul_(1 - lr * shrinkage)
    for count, group in by_count.items():
        params, grads, firsts, seconds, _ = zip(*group)
        with _updating(*params) as values, _updating(*firsts) as means, _updating(*seconds) as squares:
            lists = [dense(grad) for grad in grads], values, means, squares, [each.size for each in values]
            TARGET.launch("multi_tensor_adam", *lists, lr, beta1, beta2, eps, *_PADDLE_MODE, beta1**count, beta2**count)


def _spell_out_adam(settings: _Adam, param: torch.Tensor, grad: torch.Tensor, *state: Any) -> None:
    (lr, beta1, beta2, eps, shrinkage), (first, second, count, peak) = settings, state
    grad = grad.float()
    mean, square = first.float().lerp(grad, 1 - beta1), (second.float() * beta2).addcmul_(grad, grad, value=1 - beta2)
    first.copy_(mean)
    second.copy_(square)
    if peak is not None:
        square = square.maximum(peak)
        peak.copy_(square)
    spread = (square / (1 - beta2**count)).sqrt_().add_(eps)
    param.copy_(param.float() * (1 - lr * shrinkage) - mean / spread * (lr / (1 - beta1**count)))


@exactly("_fused_sgd_", "_fused_sgd_.tensor_lr")
def sgd(params: Tensors, grads: Tensors, velocities: Tensors, **options: Any) -> None:
    decay, momentum, lr, dampening, nesterov, is_first = (
        options.pop(name) for name in ("weight_decay", "momentum", "lr", "dampening", "nesterov", "is_first_step")
    )
    if is_first:
        dampening = 0
        for velocity in velocities:
            velocity.zero_()
    decays_itself = bool(momentum) and not dampening
    for place, grad in enumerate(_gradients(params, grads, 0 if decays_itself else decay, **options)):
        param = params[place]
        if not param.numel():
            continue
        rate = dense(lr, torch.float32) if on_device(lr) else kept.constants(params[0], "rate", [float(lr)])
        if decays_itself:
            with _updating(param, velocities[place]) as state:
                TARGET.launch(
                    "momentum", *state, dense(grad), *state, grad.numel(), rate, int(nesterov), momentum, decay
                )
            continue
        if momentum:
            velocity = velocities[place].mul_(momentum).add_(grad, alpha=1 - dampening)
            grad = grad.add(velocity, alpha=momentum) if nesterov else velocity
        with _updating(param) as (values,):
            TARGET.launch("sgd", dense(grad), values, rate, values, values.size)


@exactly("_fused_adagrad_", "_fused_adagrad_.tensor_lr")
def adagrad(params: Tensors, grads: Tensors, sums: Tensors, steps: Tensors, **options: Any) -> None:
    lr, lr_decay, decay, eps = (options.pop(name) for name in ("lr", "lr_decay", "weight_decay", "eps"))
    for param, grad, total, count in zip(params, _gradients(params, grads, decay, **options), sums, steps):
        rate = lr / (1 + (count - 1) * lr_decay) if lr_decay else lr
        param.addcdiv_(grad * rate, total.addcmul_(grad, grad).sqrt().add_(eps), value=-1)


exactly("_fused_adam_", "_fused_adam_.tensor_lr")(partial(adam, False))
exactly("_fused_adamw_", "_fused_adamw_.tensor_lr")(partial(adam, True))
