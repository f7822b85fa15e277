"""The operators behind `torch.amp.GradScaler("xpusim")`."""

import numpy as np
import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.torch.aten import Maybe, Tensors
from xpusim.frontends.torch.dispatch import exactly, kernel
from xpusim.frontends.torch.operators.pointwise import float_unary
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import adopt, dense, direct, store


@kernel("reciprocal")
def reciprocal(x: torch.Tensor, *, out: Maybe = None) -> Tensor | torch.Tensor:
    """The scaler inverts its scale in float64, which xdnn lacks. The host does that, as it needs the number anyway."""
    if x.dtype == torch.float64 and not x.ndim:
        return x.cpu().reciprocal().to(x.device)
    return float_unary("reciprocal", x, out=out)


@exactly("_amp_foreach_non_finite_check_and_unscale_")
def check_and_unscale(gradients: Tensors, found: torch.Tensor, inverse_scale: torch.Tensor) -> None:
    gradients = [each for each in gradients if each.numel()]
    if not gradients:
        return
    factor = inverse_scale.item()  # xdnn takes it from the host.
    flags = TARGET.empty([len(gradients)], np.bool_)
    for number, gradient in enumerate(gradients):
        values = dense(gradient)
        unscaled = direct(gradient) or TARGET.empty(values.shape, values.dtype)
        TARGET.launch("check_finite_unscale", values, unscaled, values.size, factor, flags.view([1], offset=number))
        store(unscaled, gradient)
    found.masked_fill_(adopt(flags).any(), 1.0)


@exactly("_amp_update_scale_")
def update_scale(
    scale: torch.Tensor, good_steps: torch.Tensor, found: torch.Tensor, growth: float, backoff: float, interval: int
) -> torch.Tensor:
    """On the device, so that the host need not wait for the step."""
    has_failed, steps, grown = found != 0, good_steps + 1, scale * growth
    is_due = steps == interval
    kept = torch.where(is_due & (grown < torch.inf), grown, scale)
    good_steps.copy_(steps.masked_fill(has_failed | is_due, 0).reshape(good_steps.shape))
    return scale.copy_(torch.where(has_failed, scale * backoff, kept).reshape(scale.shape))
