"""RMS, group, instance and local response norms. A null `scale` is 1, and a null `bias` is 0."""

from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    In,
    Operand,
    Operator,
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

# fmt: off


@operator({T: FLOATS, TW: FLOATS})
def rms_layer_norm(
    x: In[T], y: Out[T], m: Size, n: Size, eps: Real, scale: OptionalIn[TW], bias: OptionalIn[TW],
    var: OptionalOut[np.float32], is_rstd: bool = False,
) -> Recipe:
    """Divide each of `m` rows by sqrt(its mean square + eps), then scale and shift each of the `n` columns.

    `var` takes a row's mean square or, with `is_rstd`, the inverse of that root.
    """
    y.writes(m=m, n=n).may_coincide_with(x.reads(m=m, n=n))
    return Recipe(
        vector_work(5 * x.size, chain=n), reduction.layer_norm, x, y, eps, scale.reads(n=n), bias.reads(n=n),
        None, var.writes(m=m), is_rstd, False,
    )


@operator({T: FLOATS, TW: FLOATS})
def rms_layer_norm_grad(
    x: In[T], dy: In[T], dx: OptionalOut[T], m: Size, n: Size, eps: Real, scale: OptionalIn[TW],
    var: In[np.float32], dscale: OptionalOut[TW], dbias: OptionalOut[TW], is_rstd: bool = False,
) -> Recipe:
    """The gradients of `rms_layer_norm`, from the statistic that it saved with the same `is_rstd`."""
    dx.writes(m=m, n=n).may_coincide_with(x.reads(m=m, n=n), dy.reads(m=m, n=n))
    return Recipe(
        vector_work(9 * x.size, chain=n), reduction.layer_norm_backward, x, dy, dx, eps, scale.reads(n=n),
        None, var.reads(m=m), dscale.writes(n=n), dbias.writes(n=n), is_rstd,
    )


def _transforms(
    result: Operand[Any], sources: list[Operand[Any]], n: int, c: int, h: int, w: int, groups: int, is_nchw: bool
) -> None:
    require(c % groups == 0, f"c is {c}, which the {groups} groups do not divide")
    result.writes(n=n, c=c, h=h, w=w).channels_last(not is_nchw).may_coincide_with(*sources)
    for source in sources:
        source.reads(n=n, c=c, h=h, w=w).channels_last(not is_nchw)


def _group_norm(name: str, doc: str, then_silu: bool) -> Operator:
    @operator({T: FLOATS}, name=name, doc=doc)
    def normalise(
        x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size, groups: Size, eps: Real,
        scale: OptionalIn[np.float32], bias: OptionalIn[np.float32],
        mean: OptionalOut[np.float32], var: OptionalOut[np.float32], is_nchw: bool, is_rstd: bool = False,
    ) -> Recipe:
        _transforms(y, [x], n, c, h, w, groups, is_nchw)
        statistics = (each.writes(**{"n*groups": n * groups}) for each in (mean, var))
        return Recipe(
            vector_work((9 if then_silu else 5) * x.size, chain=c // groups * h * w), reduction.group_norm,
            x, y, groups, eps, scale.reads(c=c), bias.reads(c=c), *statistics, is_rstd, then_silu,
        )

    return normalise


group_norm = _group_norm(
    "group_norm",
    "Normalise each of a sample's `groups` of neighbouring channels, then scale and shift each channel.\n\n"
    "The statistics are [n, groups]. `var` takes the variance or, with `is_rstd`, 1 / sqrt(variance + eps).",
    then_silu=False,
)
group_norm_silu_fusion = _group_norm("group_norm_silu_fusion", "`group_norm`, and then `swish`.", then_silu=True)


@operator({T: FLOATS})
def group_norm_grad(
    x: In[T], y: OptionalIn[T], dy: In[T], dx: OptionalOut[T], n: Size, c: Size, h: Size, w: Size, groups: Size,
    eps: Real, scale: OptionalIn[np.float32], bias: OptionalIn[np.float32], mean: In[np.float32], var: In[np.float32],
    dscale: OptionalOut[np.float32], dbias: OptionalOut[np.float32], is_nchw: bool, is_rstd: bool = False,
) -> Recipe:
    """The gradients of `group_norm`, from the statistics that it saved. `y` and `bias` are not read."""
    _transforms(dx, [x, dy], n, c, h, w, groups, is_nchw)
    y.ignores(**x.dims)
    bias.ignores(c=c)
    statistics = (each.reads(**{"n*groups": n * groups}) for each in (mean, var))
    return Recipe(
        vector_work(9 * x.size, chain=c // groups * h * w), reduction.group_norm_backward, x, dy, dx, groups, eps,
        scale.reads(c=c), *statistics, dscale.writes(c=c), dbias.writes(c=c), is_rstd,
    )


@operator({T: FLOATS})
def instance_norm(
    x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size, eps: Real,
    scale: OptionalIn[np.float32], bias: OptionalIn[np.float32],
    saved_mean: OptionalOut[np.float32], saved_var: OptionalOut[np.float32], is_nchw: bool,
) -> Recipe:
    """Normalise each plane, then scale and shift each channel. `saved_var` takes **1 / sqrt(variance + eps)**."""
    return group_norm.declaration(x, y, n, c, h, w, c, eps, scale, bias, saved_mean, saved_var, is_nchw, True)


@operator({T: FLOATS})
def instance_norm_grad(
    x: In[T], dy: In[T], dx: OptionalOut[T], scale: OptionalIn[np.float32], mean: In[np.float32], var: In[np.float32],
    dscale: OptionalOut[np.float32], dbias: OptionalOut[np.float32], n: Size, c: Size, h: Size, w: Size, eps: Real,
    is_nchw: bool,
) -> Recipe:
    """The gradients of `instance_norm`, from the statistics that it saved."""
    unused: Operand[Any] = OptionalIn("unused", x.type, null=True)
    return group_norm_grad.declaration(
        x, unused, dy, dx, n, c, h, w, c, eps, scale, unused, mean, var, dscale, dbias, is_nchw, True
    )


@operator({T: FLOATS})
def lrn(x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size, m: Size, k: Real, alpha: Real, beta: Real) -> Recipe:
    """x / (k + alpha * the sum of squares over `m` neighbouring channels) ** beta, with channels first.

    `alpha` is not divided by `m`, as PyTorch's is. An even window reaches further up than down.
    """
    x.reads(n=n, c=c, **{"h*w": h * w})
    y.writes(**x.dims).may_coincide_with(x)
    return Recipe(vector_work((6 + min(m, c)) * x.size), reduction.local_response_norm, x, y, m, k, alpha, beta)
