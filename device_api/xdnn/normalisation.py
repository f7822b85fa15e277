"""Batch norm and layer norm. A null `scale` is 1, a null `bias` is 0, and statistics are float32 for every type."""

from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    Dims,
    In,
    OptionalIn,
    OptionalOut,
    Out,
    Real,
    Recipe,
    Size,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, TW, T
from xpusim.kernels import reduction

FAMILY = "norm"
_EPS: Any = 1e-5

# fmt: off


@operator({T: FLOATS})
def batch_norm(
    x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size, eps: Real, momentum: Real,
    scale: OptionalIn[np.float32], bias: OptionalIn[np.float32],
    batch_mean: OptionalOut[np.float32], batch_inv_std: OptionalOut[np.float32],
    global_mean: OptionalOut[np.float32], global_var: OptionalOut[np.float32],
    is_nchw: bool, unbiased_global_var: bool = False,
) -> Recipe:
    """Normalise each channel by the batch's own statistics. `batch_inv_std` is 1 / sqrt(variance + eps).

    The global statistics are **read** too: each becomes `momentum * global + (1 - momentum) * batch`, so PyTorch's
    momentum of 0.1 is 0.9 here. The variance divides by the count, or for `global_var` by one less if it is unbiased.
    """
    x.reads(**_around_channels(n, c, h, w, is_nchw))
    y.writes(**x.dims).may_coincide_with(x)
    return Recipe(
        vector_work(5 * x.size, "batch_norm"), reduction.batch_norm, x, y, eps, momentum,
        scale.reads(c=c), bias.reads(c=c), batch_mean.writes(c=c), batch_inv_std.writes(c=c),
        global_mean.updates(c=c), global_var.updates(c=c), unbiased_global_var,
    )


@operator({T: FLOATS})
def batch_norm_infer(
    x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size, eps: Real,
    scale: OptionalIn[np.float32], bias: OptionalIn[np.float32], mean: In[np.float32], var: In[np.float32],
    is_nchw: bool,
) -> Recipe:
    """x * a + b in float32, where each channel has a = scale / sqrt(var + eps) and b = bias - mean * a."""
    x.reads(**_around_channels(n, c, h, w, is_nchw))
    y.writes(**x.dims).may_coincide_with(x)
    per_channel = [operand.reads(c=c) for operand in (scale, bias, mean, var)]
    return Recipe(vector_work(2 * x.size, "batch_norm"), reduction.batch_norm_infer, x, y, eps, *per_channel)


@operator({T: FLOATS})
def batch_norm_grad(
    x: In[T], dy: In[T], dx: OptionalOut[T], n: Size, c: Size, h: Size, w: Size, scale: OptionalIn[np.float32],
    batch_mean: OptionalIn[np.float32], batch_inv_std: OptionalIn[np.float32],
    dscale: OptionalOut[np.float32], dbias: OptionalOut[np.float32], is_nchw: bool,
    global_mean: OptionalIn[np.float32] = NULL, global_var: OptionalIn[np.float32] = NULL, eps: Real = _EPS,
) -> Recipe:
    """The gradients of `batch_norm`, from the statistics that it saved.

    Given `global_mean` and `global_var`, they are those of `batch_norm_infer` instead. Only then is `eps` used, and
    the batch's statistics are not.
    """
    require(bool(global_mean) == bool(global_var), "give both global_mean and global_var, or neither")
    frozen = bool(global_mean)
    x.reads(**_around_channels(n, c, h, w, is_nchw))
    dy.reads(**x.dims)
    dx.writes(**x.dims).may_coincide_with(x, dy)
    batch, running = (batch_mean, batch_inv_std), (global_mean, global_var)
    for operand in (*batch, *running):
        operand.ignores(c=c)
    statistics = [operand.required().reads(c=c) for operand in (running if frozen else batch)]
    return Recipe(
        vector_work((5 if frozen else 8) * x.size, "batch_norm"), reduction.batch_norm_backward, x, dy, dx, eps,
        scale.reads(c=c), *statistics, dscale.writes(c=c), dbias.writes(c=c), frozen,
    )


@operator({T: FLOATS, TW: FLOATS})
def layer_norm(
    x: In[T], y: Out[T], m: Size, n: Size, eps: Real, scale: OptionalIn[TW], bias: OptionalIn[TW],
    mean: OptionalOut[np.float32], var: OptionalOut[np.float32], is_rstd: bool = False,
) -> Recipe:
    """Normalise each of `m` rows, then scale and shift each of the `n` columns.

    `var` takes a row's variance or, with `is_rstd`, 1 / sqrt(variance + eps).
    """
    x.reads(m=m, n=n)
    y.writes(m=m, n=n).may_coincide_with(x)
    return Recipe(
        vector_work(7 * x.size, chain=n), reduction.layer_norm, x, y, eps, scale.reads(n=n), bias.reads(n=n),
        mean.writes(m=m), var.writes(m=m), is_rstd,
    )


@operator({T: FLOATS, TW: FLOATS})
def layer_norm_grad(
    x: In[T], dy: In[T], dx: OptionalOut[T], m: Size, n: Size, eps: Real, scale: OptionalIn[TW],
    mean: In[np.float32], var: In[np.float32], dscale: OptionalOut[TW], dbias: OptionalOut[TW], is_rstd: bool = False,
) -> Recipe:
    """The gradients of `layer_norm`, from the statistics that it saved with the same `is_rstd`."""
    x.reads(m=m, n=n)
    dy.reads(m=m, n=n)
    dx.writes(m=m, n=n).may_coincide_with(x, dy)
    return Recipe(
        vector_work(12 * x.size, chain=n), reduction.layer_norm_backward, x, dy, dx, eps, scale.reads(n=n),
        mean.reads(m=m), var.reads(m=m), dscale.writes(n=n), dbias.writes(n=n), is_rstd,
    )


def _around_channels(n: int, c: int, h: int, w: int, is_nchw: bool) -> Dims:
    return {"n": n, "c": c, "h*w": h * w} if is_nchw else {"n*h*w": n * h * w, "c": c, "1": 1}
