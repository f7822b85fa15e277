"""Activations and their gradients. Each is one launch, unless its options are ones that xdnn lacks."""

import math
from functools import partial
from typing import Any

import torch

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.target import dims
from xpusim.frontends.torch.aten import Maybe, decomposed
from xpusim.frontends.torch.dispatch import kernel
from xpusim.frontends.torch.operators.pointwise import clamp, float_unary, unary
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import as_element, dense, numpy_type
from xpusim.ops.attributes import choice
from xpusim.schema.arguments import expect

_GELUS = {"none": "gelu", "tanh": "approximate_gelu"}
# Above this, softplus is x in float32.
_MISH_THRESHOLD = 20.0
# These have no parameter for the output.
_FROM_X_ALONE = ("swish_grad", "log_sigmoid_grad", "selu_grad", "celu_grad", "plugin.threshold_grad")


def gradient_of(name: str, gradient: torch.Tensor, saved: torch.Tensor, *parameters: float) -> Tensor:
    """`saved` is the input or the output, whichever both torch and xdnn use for this function."""
    gradient, saved = torch.broadcast_tensors(gradient, saved)
    values = dense(saved)
    inputs = [values] if name in _FROM_X_ALONE else [values, values]
    return TARGET.written_by(name, [*inputs, dense(gradient, saved.dtype)], values.shape, values.size, *parameters)


@kernel("relu")
def relu(x: torch.Tensor, *, out: Maybe = None) -> Tensor:
    expect(x.dtype != torch.bool, "relu takes numbers, not bool")
    return unary("relu", x, out=out) if x.is_floating_point() else clamp(x, 0, out=out)


@kernel("hardtanh")
def hardtanh(x: torch.Tensor, low: Any = -1, high: Any = 1, *, out: Maybe = None) -> Tensor:
    return clamp(x, *(as_element(bound, numpy_type(x.dtype)) for bound in (low, high)), out=out)


@kernel("threshold_backward", "hardtanh_backward")
def threshold_backward(gradient: torch.Tensor, x: torch.Tensor, low: float, high: float = math.nan) -> Tensor:
    """xdnn's `relu_grad` stops the gradient at a NaN, and so would hide a run that has diverged."""
    return gradient_of("plugin.threshold_grad", gradient, x, low, high)


@kernel("hardshrink_backward", "softshrink_backward")
def shrink_backward(gradient: torch.Tensor, x: torch.Tensor, limit: float) -> Tensor:
    return threshold_backward(gradient, x.abs(), limit)


@kernel("leaky_relu")
def leaky_relu(x: torch.Tensor, slope: float = 0.01, *, out: Maybe = None) -> Tensor:
    return unary("leaky_relu", x, slope, out=out)


@kernel("leaky_relu_backward")
def leaky_relu_backward(gradient: torch.Tensor, x: torch.Tensor, slope: float, is_result: bool) -> Tensor:
    if is_result and slope < 0:
        raise RuntimeError("an in-place leaky_relu with a negative slope has no gradient")
    return gradient_of("leaky_relu_grad", gradient, x, slope)


@kernel("hardsigmoid")
def hardsigmoid(x: torch.Tensor, *, out: Maybe = None) -> Tensor:
    return unary("hard_sigmoid", x, 1 / 6, out=out)


@kernel("gelu")
def gelu(x: torch.Tensor, *, approximate: str = "none", out: Maybe = None) -> Tensor:
    return unary(_GELUS[choice("approximate", approximate, *_GELUS)], x, out=out)


@kernel("gelu_backward")
def gelu_backward(gradient: torch.Tensor, x: torch.Tensor, *, approximate: str = "none") -> Tensor:
    return gradient_of(f"{_GELUS[choice('approximate', approximate, *_GELUS)]}_grad", gradient, x)


def _exponential_unit(alpha: float, scale: float, input_scale: float) -> tuple[Any, ...] | None:
    """torch's one operator covers ELU, SELU and CELU. This is xdnn's name for it, and the parameters."""
    if input_scale == 1:
        return "selu", scale, alpha
    return ("celu", alpha) if scale == 1 and math.isclose(alpha * input_scale, 1) else None


@kernel("elu")
def elu(x: torch.Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1, *, out: Maybe = None) -> Any:
    if unit := _exponential_unit(alpha, scale, input_scale):
        return unary(unit[0], x, *unit[1:], out=out)
    return decomposed("elu", x, alpha, scale, input_scale)


@kernel("elu_backward")
def elu_backward(gradient: torch.Tensor, *attributes: Any) -> Any:
    alpha, scale, input_scale, is_result, saved = attributes
    if not is_result and (unit := _exponential_unit(alpha, scale, input_scale)):
        return gradient_of(f"{unit[0]}_grad", gradient, saved, *unit[1:])
    return decomposed("elu_backward", gradient, *attributes)


@kernel("softplus")
def softplus(x: torch.Tensor, beta: float = 1, threshold: float = 20, *, out: Maybe = None) -> Tensor:
    return unary("softplus", x, beta, threshold, out=out)


@kernel("mish")
def mish(x: torch.Tensor, *, out: Maybe = None) -> Tensor:
    return unary("mish", x, _MISH_THRESHOLD, out=out)


@kernel("mish_backward")
def mish_backward(gradient: torch.Tensor, x: torch.Tensor) -> Tensor:
    return gradient_of("mish_grad", gradient, x, _MISH_THRESHOLD)


@kernel("log_sigmoid_forward")
def log_sigmoid(x: torch.Tensor) -> tuple[Tensor, torch.Tensor]:
    return unary("log_sigmoid", x), x.new_empty(0)


@kernel("log_sigmoid_backward")
def log_sigmoid_backward(gradient: torch.Tensor, x: torch.Tensor, buffer: torch.Tensor) -> Tensor:
    return gradient_of("log_sigmoid_grad", gradient, x)


@kernel("logit")
def logit(x: torch.Tensor, eps: float | None = None, *, out: Maybe = None) -> Any:
    """xdnn would clip to 1 - eps without first rounding that to the data's type."""
    return float_unary("logit", x, -math.inf, out=out) if eps is None else decomposed("logit", x, eps)


@kernel("_prelu_kernel")
def prelu(x: torch.Tensor, slopes: torch.Tensor) -> Tensor:
    return TARGET.written_by("prelu", [dense(x), dense(slopes)], x.shape, dims(x.shape), dims(slopes.shape))


for _theirs, _ours in {"sigmoid": "sigmoid", "tanh": "tanh", "silu": "swish", "hardswish": "hard_swish"}.items():
    kernel(_theirs)(partial(float_unary, _ours))
    kernel(f"{_theirs}_backward")(partial(gradient_of, f"{_ours}_grad"))
kernel("softplus_backward")(partial(gradient_of, "softplus_grad"))
