"""The plugin operators on windows that `xpusim.ops` needs. The other plugins are declared with their families."""

import math

from xpusim.device_api.declare import In, Out, Recipe, Size, Vector, operator, require, vector_work
from xpusim.device_api.dtypes import T
from xpusim.device_api.xdnn.geometry import make_window, output_size
from xpusim.kernels import windows

FAMILY = "movement"
_FLOAT_OR_DOUBLE = {T: ("float32", "float64")}

# fmt: off


@operator(_FLOAT_OR_DOUBLE, name="plugin.depthwise_conv2d")
def depthwise_conv2d(
    x: In[T], w: In[T], y: Out[T], n: Size, c: Size, xh: Size, xw: Size, f: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, is_nchw: bool, relu_input: bool = False,
) -> Recipe:
    """Convolve each channel with `f / c` filters of its own. The filter is [f, kh, kw] in both layouts."""
    require(f % c == 0, f"f is {f}, which is no multiple of the {c} input channels")
    window = make_window(2, ksize, stride, pad, dilation)
    yh, yw = output_size(window, (xh, xw))
    x.reads(n=n, c=c, xh=xh, xw=xw).channels_last(not is_nchw)
    w.reads(f=f, ksize=window.size)
    y.writes(n=n, f=f, yh=yh, yw=yw).channels_last(not is_nchw)
    work = vector_work(y.size * math.prod(window.size), "depthwise")
    return Recipe(work, windows.depthwise, x, w, y, window, relu_input)


@operator(_FLOAT_OR_DOUBLE, name="plugin.unfold")
def unfold(
    x: In[T], y: Out[T], n: Size, c: Size, xh: Size, xw: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector,
) -> Recipe:
    """Copy each window of the image `x` into the columns `y`, laid out [n, c, kh, kw, windows down, windows across]."""
    window = make_window(2, ksize, stride, pad, dilation)
    x.reads(**{"n*c": n * c}, xh=xh, xw=xw)
    y.writes(**{"n*c": n * c}, ksize=window.size, windows=output_size(window, (xh, xw)))
    return Recipe(vector_work(y.size), windows.unfold, x, y, window)


@operator(_FLOAT_OR_DOUBLE, name="plugin.fold")
def fold(
    y: In[T], x: Out[T], n: Size, c: Size, xh: Size, xw: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector,
) -> Recipe:
    """The adjoint of `unfold`: overwrite the image `x` with the sum of the columns `y`."""
    window = make_window(2, ksize, stride, pad, dilation)
    y.reads(**{"n*c": n * c}, ksize=window.size, windows=output_size(window, (xh, xw)))
    x.writes(**{"n*c": n * c}, xh=xh, xw=xw)
    return Recipe(vector_work(y.size), windows.fold, y, x, window)
