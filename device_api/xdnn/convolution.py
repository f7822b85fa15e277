"""Convolutions.

Template arguments are the input, weight, output and arithmetic types. `pad` is (top, bottom, left, right), or one value
for each axis. The filter is [f, c/group, kh, kw], or [f, kh, kw, c/group] when channels come last.
"""

import numpy as np

from xpusim.device_api.declare import (
    NULL,
    Activation,
    In,
    MaxIn,
    MaxOut,
    OptionalIn,
    OptionalOut,
    Out,
    Recipe,
    Size,
    Vector,
    not_implemented,
    operator,
)
from xpusim.device_api.dtypes import TW, TX, TY
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES
from xpusim.device_api.xdnn.fusion import Fusion, activation_kernel
from xpusim.device_api.xdnn.geometry import make_window
from xpusim.device_api.xdnn.layer import layer_over


def _scaled_branch(branch: OptionalIn[TY], branch_max: MaxIn) -> OptionalIn[TY]:
    if not branch.scaled_by(branch_max).scale:
        branch_max.ignores()
    return branch


# fmt: off


@operator(PRODUCT_TYPES)
def conv2d(
    x: In[TX], w: In[TW], y: Out[TY], n: Size, c: Size, xh: Size, xw: Size, f: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, is_nchw: bool, *, tgemm: str,
) -> Recipe:
    """2-D convolution. `group == c` makes it depthwise."""
    window = make_window(2, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, c=c, xh=xh, xw=xw), dict(f=f), window, group, not is_nchw, tgemm)
    return layer.forward((x, x_max), (w, w_max), (y, y_max))


@operator(PRODUCT_TYPES)
def conv2d_fusion(
    x: In[TX], w: In[TW], y: Out[TY], n: Size, c: Size, xh: Size, xw: Size, f: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, is_nchw: bool,
    bias: OptionalIn[np.float32], branch: OptionalIn[TY], act: Activation,
    branch_max: MaxIn = NULL, scale: OptionalIn[np.float32] = NULL, ld_out_f: int = -1, *, tgemm: str,
) -> Recipe:
    """act(scale * conv2d + bias + branch). `branch` has the shape of `y`, and may be `y`.

    For weights quantised filter by filter, `scale` holds each filter's max and `w_max` is 1.
    """
    if ld_out_f not in (-1, f):
        raise not_implemented("ld_out_f is not implemented; pass -1")
    window = make_window(2, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, c=c, xh=xh, xw=xw), dict(f=f), window, group, not is_nchw, tgemm)
    y_max.may_coincide_with(branch_max)
    fusion = Fusion(scale, bias, _scaled_branch(branch, branch_max), *activation_kernel(act))
    return layer.forward((x, x_max), (w, w_max), (y, y_max), fusion)


@operator(PRODUCT_TYPES)
def conv2d_grad(
    x: In[TX], w: In[TW], dy: In[TY], dx: OptionalOut[TX], dw: OptionalOut[TW],
    n: Size, c: Size, xh: Size, xw: Size, f: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    x_max: MaxIn, w_max: MaxIn, dy_max: MaxIn, dx_max: MaxOut, dw_max: MaxOut, is_nchw: bool, *, tgemm: str,
) -> Recipe:
    """Overwrite `dx` and `dw`, either of which may be null, with the gradients of `conv2d`."""
    window = make_window(2, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, c=c, xh=xh, xw=xw), dict(f=f), window, group, not is_nchw, tgemm)
    return layer.gradients((x, x_max), (w, w_max), (dy, dy_max), (dx, dx_max), (dw, dw_max), transposed=False)


@operator(PRODUCT_TYPES)
def conv3d(
    x: In[TX], w: In[TW], y: Out[TY], n: Size, c: Size, xd: Size, xh: Size, xw: Size, f: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, is_ncdhw: bool, *, tgemm: str,
) -> Recipe:
    """3-D convolution."""
    window = make_window(3, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, c=c, xd=xd, xh=xh, xw=xw), dict(f=f), window, group, not is_ncdhw, tgemm)
    return layer.forward((x, x_max), (w, w_max), (y, y_max))


@operator(PRODUCT_TYPES)
def conv3d_fusion(
    x: In[TX], w: In[TW], y: Out[TY], n: Size, c: Size, xd: Size, xh: Size, xw: Size, f: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, is_ncdhw: bool,
    bias: OptionalIn[np.float32], branch: OptionalIn[TY], act: Activation, branch_max: MaxIn = NULL, *, tgemm: str,
) -> Recipe:
    """act(conv3d + bias + branch)"""
    window = make_window(3, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, c=c, xd=xd, xh=xh, xw=xw), dict(f=f), window, group, not is_ncdhw, tgemm)
    y_max.may_coincide_with(branch_max)
    fusion = Fusion(None, bias, _scaled_branch(branch, branch_max), *activation_kernel(act))
    return layer.forward((x, x_max), (w, w_max), (y, y_max), fusion)


@operator(PRODUCT_TYPES)
def conv3d_grad(
    x: In[TX], w: In[TW], dy: In[TY], dx: OptionalOut[TX], dw: OptionalOut[TW],
    n: Size, c: Size, xd: Size, xh: Size, xw: Size, f: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    x_max: MaxIn, w_max: MaxIn, dy_max: MaxIn, dx_max: MaxOut, dw_max: MaxOut, is_ncdhw: bool, *, tgemm: str,
) -> Recipe:
    """Overwrite `dx` and `dw`, either of which may be null, with the gradients of `conv3d`."""
    window = make_window(3, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, c=c, xd=xd, xh=xh, xw=xw), dict(f=f), window, group, not is_ncdhw, tgemm)
    return layer.gradients((x, x_max), (w, w_max), (dy, dy_max), (dx, dx_max), (dw, dw_max), transposed=False)
