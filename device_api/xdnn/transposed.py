"""Transposed convolutions, in which `y` is the input and `x` the output.

The filter is [yc, xc/group, kh, kw], or [yc, kh, kw, xc/group] when channels come last.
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
    operator,
)
from xpusim.device_api.dtypes import TW, TX, TY
from xpusim.device_api.xdnn.arithmetic import TRANSPOSED_TYPES
from xpusim.device_api.xdnn.fusion import Fusion, activation_kernel
from xpusim.device_api.xdnn.geometry import make_window
from xpusim.device_api.xdnn.layer import Layer, layer_over, layer_under

# fmt: off


@operator(TRANSPOSED_TYPES)
def conv2d_transpose(
    y: In[TY], w: In[TW], x: Out[TX], n: Size, yc: Size, yh: Size, yw: Size, xc: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    y_max: MaxIn, w_max: MaxIn, x_max: MaxOut, is_nchw: bool, *, tgemm: str,
) -> Recipe:
    """2-D transposed convolution of `y` into `x`, given the input's size."""
    window = make_window(2, ksize, stride, pad, dilation)
    layer = layer_under(dict(n=n, yc=yc, yh=yh, yw=yw), dict(xc=xc), window, group, not is_nchw, tgemm)
    return layer.transposed((y, y_max), (w, w_max), (x, x_max))


@operator(TRANSPOSED_TYPES)
def conv2d_transpose_v2(
    y: In[TY], w: In[TW], x: Out[TX], n: Size, yc: Size, xh: Size, xw: Size, xc: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    y_max: MaxIn, w_max: MaxIn, x_max: MaxOut, is_nchw: bool, *, tgemm: str,
) -> Recipe:
    """`conv2d_transpose` given the output's size, which may be up to `stride - 1` larger than the inferred one."""
    window = make_window(2, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, xc=xc, xh=xh, xw=xw), dict(yc=yc), window, group, not is_nchw, tgemm)
    return layer.transposed((y, y_max), (w, w_max), (x, x_max))


@operator(TRANSPOSED_TYPES)
def conv2d_transpose_fusion(
    y: In[TY], w: In[TW], x: Out[TX], n: Size, yc: Size, yh: Size, yw: Size, xc: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    y_max: MaxIn, w_max: MaxIn, x_max: MaxOut, bias: OptionalIn[np.float32], act: Activation, is_nchw: bool,
    scale: OptionalIn[np.float32] = NULL, *, tgemm: str,
) -> Recipe:
    """act(scale * conv2d_transpose + bias), with a scale and a bias for each output channel."""
    window = make_window(2, ksize, stride, pad, dilation)
    layer = layer_under(dict(n=n, yc=yc, yh=yh, yw=yw), dict(xc=xc), window, group, not is_nchw, tgemm)
    return layer.transposed((y, y_max), (w, w_max), (x, x_max), Fusion(scale, bias, None, *activation_kernel(act)))


@operator(TRANSPOSED_TYPES)
def conv2d_transpose_fusion_v2(
    y: In[TY], w: In[TW], x: Out[TX], n: Size, yc: Size, xh: Size, xw: Size, xc: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    y_max: MaxIn, w_max: MaxIn, x_max: MaxOut, bias: OptionalIn[np.float32], act: Activation, is_nchw: bool,
    scale: OptionalIn[np.float32] = NULL, *, tgemm: str,
) -> Recipe:
    """`conv2d_transpose_fusion` given the output's size."""
    window = make_window(2, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, xc=xc, xh=xh, xw=xw), dict(yc=yc), window, group, not is_nchw, tgemm)
    return layer.transposed((y, y_max), (w, w_max), (x, x_max), Fusion(scale, bias, None, *activation_kernel(act)))


@operator(TRANSPOSED_TYPES)
def conv2d_transpose_grad(
    y: In[TY], w: In[TW], dx: In[TX], dy: OptionalOut[TY], dw: OptionalOut[TW],
    n: Size, yc: Size, yh: Size, yw: Size, xc: Size, xh: Size, xw: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    y_max: MaxIn, w_max: MaxIn, dx_max: MaxIn, dy_max: MaxOut, dw_max: MaxOut, is_nchw: bool, *, tgemm: str,
) -> Recipe:
    """Overwrite `dy` and `dw`, either of which may be null, from the incoming gradient `dx`."""
    window = make_window(2, ksize, stride, pad, dilation)
    layer = Layer(dict(n=n, xc=xc, xh=xh, xw=xw), dict(n=n, yc=yc, yh=yh, yw=yw), window, group, not is_nchw, tgemm)
    return layer.gradients((y, y_max), (w, w_max), (dx, dx_max), (dy, dy_max), (dw, dw_max), transposed=True)


@operator(TRANSPOSED_TYPES)
def conv3d_transpose(
    y: In[TY], w: In[TW], x: Out[TX], n: Size, yc: Size, yd: Size, yh: Size, yw: Size, xc: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    y_max: MaxIn, w_max: MaxIn, x_max: MaxOut, is_ndhwc: bool, *, tgemm: str,
) -> Recipe:
    """3-D transposed convolution. Unlike every other layout flag, this one is true for channels **last**."""
    window = make_window(3, ksize, stride, pad, dilation)
    layer = layer_under(dict(n=n, yc=yc, yd=yd, yh=yh, yw=yw), dict(xc=xc), window, group, is_ndhwc, tgemm)
    return layer.transposed((y, y_max), (w, w_max), (x, x_max))


@operator(TRANSPOSED_TYPES)
def conv3d_transpose_grad(
    y: In[TY], w: In[TW], dx: In[TX], dy: OptionalOut[TY], dw: OptionalOut[TW],
    n: Size, yc: Size, yd: Size, yh: Size, yw: Size, xc: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    y_max: MaxIn, w_max: MaxIn, dx_max: MaxIn, dy_max: MaxOut, dw_max: MaxOut, is_ncdhw: bool, *, tgemm: str,
) -> Recipe:
    """The gradients of `conv3d_transpose`. Here the layout flag is true for channels first again."""
    window = make_window(3, ksize, stride, pad, dilation)
    layer = layer_under(dict(n=n, yc=yc, yd=yd, yh=yh, yw=yw), dict(xc=xc), window, group, not is_ncdhw, tgemm)
    return layer.gradients((y, y_max), (w, w_max), (dx, dx_max), (dy, dy_max), (dw, dw_max), transposed=True)
