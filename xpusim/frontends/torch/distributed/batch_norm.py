"""The steps of `nn.SyncBatchNorm`. torch has them only for CUDA, so the CPU cannot stand in. All work in float32."""

import torch
from torch import Tensor

from xpusim.frontends.torch.aten import Maybe
from xpusim.frontends.torch.dispatch import exactly


@exactly("batch_norm_stats")
def own_statistics(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(x.float(), _all_but_channels(x), correction=0)
    return mean, (variance + eps).rsqrt()


@exactly("batch_norm_gather_stats_with_counts")
def pooled_statistics(
    x: Tensor,
    means: Tensor,
    inverse_deviations: Tensor,
    running_mean: Maybe,
    running_variance: Maybe,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """From a row of each rank's own. It also updates the running ones."""
    counts = counts.float()
    total = counts.sum()
    shares = (counts / total).unsqueeze(1)
    mean = (shares * means).sum(0)
    variance = (shares * (inverse_deviations.pow(-2) - eps + (means - mean).square())).sum(0)
    for running, latest in ((running_mean, mean), (running_variance, variance * (total / (total - 1)))):
        if running is not None:
            running.copy_(running * (1 - momentum) + latest * momentum)
    return mean, (variance + eps).rsqrt()


@exactly("batch_norm_elemt")
def normalise(x: Tensor, weight: Maybe, bias: Maybe, mean: Tensor, inverse_deviation: Tensor, eps: float) -> Tensor:
    y = _centred(x, mean) * _gain(x, weight, inverse_deviation)
    return (y if bias is None else y + _by_channel(bias, x)).to(x.dtype)


@exactly("batch_norm_backward_reduce")
def own_gradient_sums(
    gradient: Tensor, x: Tensor, mean: Tensor, inverse_deviation: Tensor, weight: Maybe, *wanted: bool
) -> tuple[Tensor, ...]:
    """The two sums that the ranks add up, and then the gradients of the weight and the bias."""
    axes, dtype = _all_but_channels(x), torch.float32 if weight is None else weight.dtype
    plain, centred = gradient.float().sum(axes), (gradient * _centred(x, mean)).sum(axes)
    return plain, centred, (centred * inverse_deviation).to(dtype), plain.to(dtype, copy=True)


@exactly("batch_norm_backward_elemt")
def input_gradient(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Maybe,
    plain_sum: Tensor,
    centred_sum: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.float().sum()
    offset, slope = plain_sum / total, centred_sum / total * inverse_deviation.square()
    rest = gradient - _by_channel(offset, x) - _centred(x, mean) * _by_channel(slope, x)
    return (rest * _gain(x, weight, inverse_deviation)).to(x.dtype)


def _all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


def _by_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.view(-1, *[1] * (x.ndim - 2))


def _centred(x: Tensor, mean: Tensor) -> Tensor:
    return x.float() - _by_channel(mean, x)


def _gain(x: Tensor, weight: Maybe, inverse_deviation: Tensor) -> Tensor:
    return _by_channel(inverse_deviation if weight is None else inverse_deviation * weight, x)
