"""Pooling. The output has the floor size; to round up, enlarge the bottom and right padding.

`pad` is top, bottom, left, right, or one value for each axis. An index is a flat position in its input plane, and on
a tie it names the first maximum. Gradients overwrite `dx`. With both max pointers, int8 data is rescaled from `x_max`
to `y_max`; otherwise it is pooled as plain integers.
"""

import math
from typing import NamedTuple

from xpusim.device_api.declare import (
    NULL,
    Dims,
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
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, TID, T
from xpusim.device_api.xdnn.geometry import make_window, output_size, require_indexable
from xpusim.kernels import windows
from xpusim.kernels.base.window import Window

FAMILY = "pooling"
_AVERAGE, _AVERAGE_GRADIENT = {T: (*FLOATS, "int8")}, {T: FLOATS}
_MAX, _MAX_GRADIENT = {**_AVERAGE, TID: INDICES}, {**_AVERAGE_GRADIENT, TID: INDICES}


class _Pool(NamedTuple):
    n: int
    c: int
    image: Vector
    output: Vector
    channels_first: bool
    window: Window | None = None
    """None for an adaptive pool."""

    @property
    def x_dims(self) -> Dims:
        return self._dims("x", self.image)

    @property
    def y_dims(self) -> Dims:
        return self._dims("y", self.output)

    @property
    def taps(self) -> int:
        if self.window:
            per_axis = [count * min(sizes) for count, *sizes in zip(self.output, self.window.size, self.image)]
        else:
            # Neighbours share an element wherever their edge does not fall between two.
            per_axis = [sum(sizes) - math.gcd(*sizes) for sizes in zip(self.image, self.output)]
        return self.n * self.c * math.prod(per_axis)

    def _dims(self, tensor: str, space: Vector) -> Dims:
        return {"n": self.n, "c": self.c} | {tensor + axis: size for axis, size in zip("dhw"[-len(space) :], space)}


def _sliding(n: int, c: int, image: Vector, ksize: Vector, stride: Vector, pad: Vector, channels_first: bool) -> _Pool:
    window = make_window(len(image), ksize, stride, pad)
    return _Pool(n, c, image, output_size(window, image), channels_first, window)


def _declare_forward(pool: _Pool, x: In[T], y: Out[T], x_max: MaxIn, y_max: MaxOut) -> None:
    x.reads(**pool.x_dims).channels_last(not pool.channels_first).as_float32()
    y.writes(**pool.y_dims).channels_last(not pool.channels_first).as_float32()
    rescale_if_quantised(x, y, x_max, y_max)


def rescale_if_quantised(x: In[T], y: Out[T], x_max: MaxIn, y_max: MaxOut) -> None:
    """With both maxima int8 data goes from one scale to the other. Otherwise it is plain integers."""
    rescales = x.type == "int8" and x_max and y_max
    if rescales:
        x.scaled_by(x_max)
        y.scaled_by(y_max)
    else:
        x_max.ignores()
    if rescales or x.type in FLOATS:
        y_max.describes(y)


def _declare_gradient(pool: _Pool, dy: In[T], dx: Out[T]) -> None:
    dy.reads(**pool.y_dims).channels_last(not pool.channels_first)
    dx.writes(**pool.x_dims).channels_last(not pool.channels_first)


def _max(pool: _Pool, x: In[T], y: Out[T], indices: OptionalOut[TID], x_max: MaxIn, y_max: MaxOut) -> Recipe:
    _declare_forward(pool, x, y, x_max, y_max)
    if indices:
        require_indexable(pool.image)
        indices.writes(**pool.y_dims).channels_last(not pool.channels_first)
    return Recipe(vector_work(pool.taps), windows.batch_max_pool, x, y, indices, pool.window)


def _max_gradient(
    pool: _Pool, x: OptionalIn[T], y: OptionalIn[T], indices: OptionalIn[TID], dy: In[T], dx: Out[T]
) -> Recipe:
    require_indexable(pool.image)
    _declare_gradient(pool, dy, dx)
    if indices:
        indices.reads(**pool.y_dims).channels_last(not pool.channels_first)
        indices.indexes("values of a plane", math.prod(pool.image), skipped=-1)
        x.ignores(**pool.x_dims)
        y.ignores(**pool.y_dims)
    else:
        x.required().reads(**pool.x_dims).channels_last(not pool.channels_first)
        y.required().reads(**pool.y_dims)
    work = vector_work(dy.size if indices else pool.taps)
    return Recipe(work, windows.batch_max_pool_gradient, x, indices, dy, dx, pool.window)


def _average(pool: _Pool, x: In[T], y: Out[T], x_max: MaxIn, y_max: MaxOut, include_padding: bool = False) -> Recipe:
    _declare_forward(pool, x, y, x_max, y_max)
    is_global = math.prod(pool.output) == 1
    work = vector_work(pool.taps, "reduction", chain=math.prod(pool.image)) if is_global else vector_work(pool.taps)
    return Recipe(work, windows.batch_average_pool, x, y, pool.window, include_padding)


def _average_gradient(pool: _Pool, dy: In[T], dx: Out[T], include_padding: bool = False) -> Recipe:
    _declare_gradient(pool, dy, dx)
    return Recipe(vector_work(pool.taps), windows.batch_average_pool_gradient, dy, dx, pool.window, include_padding)


# fmt: off


@operator(_MAX)
def max_pool2d(
    x: In[T], y: Out[T], indices: OptionalOut[TID], n: Size, c: Size, h: Size, w: Size,
    ksize: Vector, stride: Vector, pad: Vector, is_nchw: bool, x_max: MaxIn = NULL, y_max: MaxOut = NULL,
    xpu1_pad: bool = True, ld_out_c: int = -1,
) -> Recipe:
    """The largest value of each window. Padding never wins, whatever `xpu1_pad` is. `ld_out_c` must be -1 or `c`."""
    if ld_out_c not in (-1, c):
        raise not_implemented(f"ld_out_c is {ld_out_c}, and only -1 or the {c} channels are implemented")
    return _max(_sliding(n, c, (h, w), ksize, stride, pad, is_nchw), x, y, indices, x_max, y_max)


@operator(_MAX_GRADIENT)
def max_pool2d_grad(
    x: OptionalIn[T], y: OptionalIn[T], indices: OptionalIn[TID], dy: In[T], dx: Out[T],
    n: Size, c: Size, h: Size, w: Size, ksize: Vector, stride: Vector, pad: Vector, is_nchw: bool,
) -> Recipe:
    """The gradient of `max_pool2d`. It needs either `indices`, or `x` and `y`."""
    return _max_gradient(_sliding(n, c, (h, w), ksize, stride, pad, is_nchw), x, y, indices, dy, dx)


@operator(_AVERAGE)
def avg_pool2d(
    x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size, ksize: Vector, stride: Vector, pad: Vector,
    count_include_pad: bool, is_nchw: bool, x_max: MaxIn = NULL, y_max: MaxOut = NULL,
) -> Recipe:
    """The mean of each window. `count_include_pad` is the opposite of Paddle's `exclusive`."""
    return _average(_sliding(n, c, (h, w), ksize, stride, pad, is_nchw), x, y, x_max, y_max, count_include_pad)


@operator(_AVERAGE_GRADIENT)
def avg_pool2d_grad(
    x: OptionalIn[T], y: OptionalIn[T], dy: In[T], dx: Out[T], n: Size, c: Size, h: Size, w: Size,
    ksize: Vector, stride: Vector, pad: Vector, count_include_pad: bool, is_nchw: bool,
) -> Recipe:
    """The gradient of `avg_pool2d`. It reads neither `x` nor `y`."""
    pool = _sliding(n, c, (h, w), ksize, stride, pad, is_nchw)
    x.ignores(**pool.x_dims)
    y.ignores(**pool.y_dims)
    return _average_gradient(pool, dy, dx, count_include_pad)


@operator(_MAX)
def adaptive_max_pool2d(
    x: In[T], y: Out[T], indices: OptionalOut[TID], n: Size, c: Size, xh: Size, xw: Size, yh: Size, yw: Size,
    is_nchw: bool, x_max: MaxIn = NULL, y_max: MaxOut = NULL,
) -> Recipe:
    """The largest value of each of the windows that `adaptive_avg_pool2d` averages."""
    return _max(_Pool(n, c, (xh, xw), (yh, yw), is_nchw), x, y, indices, x_max, y_max)


@operator(_MAX_GRADIENT)
def adaptive_max_pool2d_grad(
    x: OptionalIn[T], y: OptionalIn[T], indices: OptionalIn[TID], dy: In[T], dx: Out[T],
    n: Size, c: Size, xh: Size, xw: Size, yh: Size, yw: Size, is_nchw: bool,
) -> Recipe:
    """The gradient of `adaptive_max_pool2d`. It needs either `indices`, or `x` and `y`."""
    return _max_gradient(_Pool(n, c, (xh, xw), (yh, yw), is_nchw), x, y, indices, dy, dx)


@operator(_AVERAGE)
def adaptive_avg_pool2d(
    x: In[T], y: Out[T], n: Size, c: Size, xh: Size, xw: Size, yh: Size, yw: Size, is_nchw: bool,
    x_max: MaxIn = NULL, y_max: MaxOut = NULL,
) -> Recipe:
    """Output row `i` averages the input rows from `floor(i*xh/yh)` up to `ceil((i+1)*xh/yh)`, and columns likewise."""
    return _average(_Pool(n, c, (xh, xw), (yh, yw), is_nchw), x, y, x_max, y_max)


@operator(_AVERAGE_GRADIENT)
def adaptive_avg_pool2d_grad(
    dy: In[T], dx: Out[T], n: Size, c: Size, xh: Size, xw: Size, yh: Size, yw: Size, is_nchw: bool
) -> Recipe:
    """The gradient of `adaptive_avg_pool2d`."""
    return _average_gradient(_Pool(n, c, (xh, xw), (yh, yw), is_nchw), dy, dx)


@operator(_MAX)
def max_pool3d(
    x: In[T], y: Out[T], indices: OptionalOut[TID], n: Size, c: Size, d: Size, h: Size, w: Size,
    ksize: Vector, stride: Vector, pad: Vector, is_ncdhw: bool, x_max: MaxIn = NULL, y_max: MaxOut = NULL,
) -> Recipe:
    """`max_pool2d` over volumes."""
    return _max(_sliding(n, c, (d, h, w), ksize, stride, pad, is_ncdhw), x, y, indices, x_max, y_max)


@operator(_MAX_GRADIENT)
def max_pool3d_grad(
    x: OptionalIn[T], y: OptionalIn[T], indices: OptionalIn[TID], dy: In[T], dx: Out[T],
    n: Size, c: Size, d: Size, h: Size, w: Size, ksize: Vector, stride: Vector, pad: Vector, is_ncdhw: bool,
) -> Recipe:
    """The gradient of `max_pool3d`. It needs either `indices`, or `x` and `y`."""
    return _max_gradient(_sliding(n, c, (d, h, w), ksize, stride, pad, is_ncdhw), x, y, indices, dy, dx)


@operator(_AVERAGE)
def avg_pool3d(
    x: In[T], y: Out[T], n: Size, c: Size, d: Size, h: Size, w: Size, ksize: Vector, stride: Vector, pad: Vector,
    count_include_pad: bool, is_ncdhw: bool, x_max: MaxIn = NULL, y_max: MaxOut = NULL,
) -> Recipe:
    """`avg_pool2d` over volumes."""
    return _average(_sliding(n, c, (d, h, w), ksize, stride, pad, is_ncdhw), x, y, x_max, y_max, count_include_pad)


@operator(_AVERAGE_GRADIENT)
def avg_pool3d_grad(
    dy: In[T], dx: Out[T], n: Size, c: Size, d: Size, h: Size, w: Size, ksize: Vector, stride: Vector, pad: Vector,
    count_include_pad: bool, is_ncdhw: bool,
) -> Recipe:
    """The gradient of `avg_pool3d`. Unlike the 2-D form, it takes no `x` and `y`."""
    return _average_gradient(_sliding(n, c, (d, h, w), ksize, stride, pad, is_ncdhw), dy, dx, count_include_pad)


@operator(_MAX)
def adaptive_max_pool3d(
    x: In[T], y: Out[T], indices: OptionalOut[TID], n: Size, c: Size, xd: Size, xh: Size, xw: Size,
    yd: Size, yh: Size, yw: Size, is_ncdhw: bool, x_max: MaxIn = NULL, y_max: MaxOut = NULL,
) -> Recipe:
    """`adaptive_max_pool2d` over volumes."""
    return _max(_Pool(n, c, (xd, xh, xw), (yd, yh, yw), is_ncdhw), x, y, indices, x_max, y_max)


@operator(_MAX_GRADIENT)
def adaptive_max_pool3d_grad(
    x: OptionalIn[T], y: OptionalIn[T], indices: OptionalIn[TID], dy: In[T], dx: Out[T],
    n: Size, c: Size, xd: Size, xh: Size, xw: Size, yd: Size, yh: Size, yw: Size, is_ncdhw: bool,
) -> Recipe:
    """The gradient of `adaptive_max_pool3d`. It needs either `indices`, or `x` and `y`."""
    return _max_gradient(_Pool(n, c, (xd, xh, xw), (yd, yh, yw), is_ncdhw), x, y, indices, dy, dx)


@operator(_AVERAGE)
def adaptive_avg_pool3d(
    x: In[T], y: Out[T], n: Size, c: Size, xd: Size, xh: Size, xw: Size, yd: Size, yh: Size, yw: Size,
    is_ncdhw: bool, x_max: MaxIn = NULL, y_max: MaxOut = NULL,
) -> Recipe:
    """`adaptive_avg_pool2d` over volumes."""
    return _average(_Pool(n, c, (xd, xh, xw), (yd, yh, yw), is_ncdhw), x, y, x_max, y_max)


@operator(_AVERAGE_GRADIENT)
def adaptive_avg_pool3d_grad(
    dy: In[T], dx: Out[T], n: Size, c: Size, xd: Size, xh: Size, xw: Size, yd: Size, yh: Size, yw: Size,
    is_ncdhw: bool,
) -> Recipe:
    """The gradient of `adaptive_avg_pool3d`."""
    return _average_gradient(_Pool(n, c, (xd, xh, xw), (yd, yh, yw), is_ncdhw), dy, dx)
