"""Convolutions. The filter is [f, c/group, kh, kw], or [f, kh, kw, c/group] when channels come last."""

from xpusim.device_api.declare import In, Launch, MaxIn, MaxOut, Out, Size, Vector, operator
from xpusim.device_api.dtypes import TW, TX, TY
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES
from xpusim.device_api.xdnn.geometry import make_window
from xpusim.device_api.xdnn.layer import layer_over

# fmt: off


@operator(PRODUCT_TYPES)
def conv2d(
    x: In[TX], w: In[TW], y: Out[TY], n: Size, c: Size, xh: Size, xw: Size, f: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, group: Size,
    x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, is_nchw: bool, *, tgemm: str,
) -> Launch:
    """2-D convolution."""
    window = make_window(2, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, c=c, xh=xh, xw=xw), dict(f=f), window, group, not is_nchw, tgemm)
    return layer.forward((x, x_max), (w, w_max), (y, y_max))
