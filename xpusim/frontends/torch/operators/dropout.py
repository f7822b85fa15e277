"""Dropout and its gradient."""

from typing import Any

import numpy as np
import torch

from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import dense
from xpusim.schema.arguments import expect


@kernel("native_dropout")
def dropout(x: torch.Tensor, p: float, train: bool | None) -> tuple[Any, Any]:
    """The CPU's generator draws the mask or, with `device_dropout`, only the seed of the library's."""
    expect(0 <= p <= 1, f"the probability is {p}; it must be from 0 to 1")
    if train is False or not x.numel():
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    if not TARGET.device_dropout:
        kept = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p)
        return dropout_backward(x, kept, 1 / (1 - p) if p < 1 else 0), kept
    values, seed = dense(x), int(torch.randint(2**32, (), device="cpu"))
    out, mask = TARGET.empty(x.shape, values.dtype), TARGET.empty(x.shape, np.bool_)
    TARGET.launch("dropout_v3", values, out, mask.view(x.shape, np.uint8), seed, out.size, True, p)
    return out, mask


@kernel("native_dropout_backward")
def dropout_backward(gradient: torch.Tensor, kept: torch.Tensor, scale: float) -> Any:
    if scale < 1 or kept.shape != gradient.shape or not gradient.numel() or not gradient.is_floating_point():
        return (gradient * kept).mul_(scale)
    inputs = dense(kept, gradient.dtype), dense(gradient)
    return TARGET.written_by("dropout_grad", inputs, gradient.shape, 1 - 1 / scale, gradient.numel())
