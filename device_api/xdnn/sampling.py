"""Reading images at places that other data gives, or at a displacement."""

import functools
import math

import numpy as np

from xpusim.device_api.declare import (
    Composition,
    In,
    MaxIn,
    MaxOut,
    Operator,
    Out,
    Real,
    Recipe,
    Size,
    Vector,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, INDICES, TID, TW, TX, TY, T
from xpusim.device_api.xdnn.arithmetic import PRODUCT_TYPES, gives
from xpusim.device_api.xdnn.convolution import conv2d
from xpusim.device_api.xdnn.geometry import make_window, output_size
from xpusim.device_api.xdnn.layer import layer_over
from xpusim.kernels import sampling

_BILINEAR_OPERATIONS = 8
_MOST_SAMPLES = 4096
_ASSUMED_SAMPLES = 2
"""Along each side of a bin, for the cost of a call that leaves their number to each box's size."""


def _misplaced_offset(total: int, offsets: np.ndarray) -> str | None:
    if offsets[0] != 0 or offsets[-1] != total:
        return f"lod runs from {offsets[0]} to {offsets[-1]}, but must run from 0 to yn, which is {total}"
    falls = np.flatnonzero(offsets[1:] < offsets[:-1]) + 1
    return f"lod[{falls[0]}] is {offsets[falls[0]]}, less than the offset before it" if len(falls) else None


# fmt: off


@operator({T: FLOATS})
def grid_sample(
    x: In[T], grid: In[T], y: Out[T], n: Size, c: Size, xh: Size, xw: Size, yh: Size, yw: Size,
    is_nearest: bool, align_corners: bool, padding_mode: int, is_nchw: bool,
) -> Recipe:
    """Read `x` at the (column, row) pairs of `grid`, which is [n, yh, yw, 2] and spans the image from -1 to 1.

    Outside the image, `padding_mode` 0 gives zeros, 1 the border and 2 a reflection.
    """
    require(padding_mode in (0, 1, 2), f"padding_mode is {padding_mode}; it must be 0, 1 or 2")
    x.reads(n=n, c=c, xh=xh, xw=xw).channels_last(not is_nchw)
    grid.reads(n=n, yh=yh, yw=yw, axes=2)
    y.writes(n=n, c=c, yh=yh, yw=yw).channels_last(not is_nchw)
    work = vector_work((1 if is_nearest else _BILINEAR_OPERATIONS) * y.size + 4 * grid.size)
    return Recipe(work, sampling.grid_sample, x, grid, y, is_nearest, align_corners, padding_mode)


@operator({T: FLOATS, TID: INDICES})
def roi_align(
    x: In[T], y: Out[T], rois: In[T], lod: In[TID], xn: Size, c: Size, xh: Size, xw: Size, yn: Size, yh: Size, yw: Size,
    spatial_scale: Real, sampling_ratio: int, is_nchw: bool, mode: int = 0, has_theta: bool = False,
) -> Recipe:
    """Cut each of `yn` boxes into yh x yw bins, and average bilinear samples of `x` in each bin.

    Image i has the boxes from `lod[i]` to `lod[i + 1]`. A bin has `sampling_ratio` samples a side, or about one a pixel
    if that is not positive. `mode` 1 moves the boxes back by half a pixel, and 0 makes each at least a pixel wide.
    """
    if has_theta or mode not in (0, 1):
        raise not_implemented("has_theta, and a mode other than 0 or 1, are not implemented")
    require(sampling_ratio <= _MOST_SAMPLES, f"sampling_ratio is {sampling_ratio}, and the limit is {_MOST_SAMPLES}")
    x.reads(xn=xn, c=c, xh=xh, xw=xw).channels_last(not is_nchw)
    y.writes(yn=yn, c=c, yh=yh, yw=yw).channels_last(not is_nchw)
    rois.reads(yn=yn, edges=4)
    lod.reads(offsets=xn + 1).index_check = functools.partial(_misplaced_offset, yn)
    samples = max(sampling_ratio, 0)
    work = vector_work(_BILINEAR_OPERATIONS * (samples or _ASSUMED_SAMPLES) ** 2 * y.size)
    return Recipe(work, sampling.roi_align, x, rois, lod, y, spatial_scale, samples, mode == 1)


@operator({**PRODUCT_TYPES, TX: FLOATS})
def deformable_conv(
    x: In[TX], weight: In[TW], offset: In[np.float32], mask: In[np.float32], y: Out[TY],
    n: Size, c: Size, h: Size, w: Size, f: Size, ksize: Vector, stride: Vector, pad: Vector, dilation: Vector,
    group: Size, deformable_group: Size, x_max: MaxIn, w_max: MaxIn, y_max: MaxOut, is_nchw: bool, *, tgemm: str,
) -> Recipe:
    """`conv2d`, with each tap moved by its (row, column) in `offset` and multiplied by its `mask`.

    `offset` is [n, deformable_group, kh, kw, 2, yh, yw], and `mask` is the same without the 2. It takes two launches:
    one samples `x` into scratch, and `conv2d` multiplies that.
    """
    if not is_nchw:
        raise not_implemented("no public source gives the layout of offset and mask when channels come last")
    window = make_window(2, ksize, stride, pad, dilation)
    layer = layer_over(dict(n=n, c=c, h=h, w=w), dict(f=f), window, group, False, tgemm)
    yh, yw = _reads_deformed(x, offset, mask, (n, c, h, w), ksize, stride, pad, dilation, deformable_group)
    weight.reads(**layer.w)
    gives((y.writes(**layer.y), y_max))
    x_max.ignores()

    parts, depth = Composition(), c * math.prod(window.size)
    columns = parts.scratch("float32", n * depth * yh * yw)
    parts.add(_DEFORM, x, offset, mask, columns, (n, c, h, w), ksize, stride, pad, dilation, deformable_group)
    pointwise = n, depth, yh, yw, f, (1,), (1,), (0,), (1,), group
    parts.add(conv2d["float32", weight.type, y.type, tgemm], columns, weight, y, *pointwise, None, w_max, y_max, True)
    return parts


def _reads_deformed(
    x: In[TX], offset: In[np.float32], mask: In[np.float32], xshape: Vector,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, deformable_group: int,
) -> Vector:
    """Returns the output's height and width."""
    (n, c, h, w), window = xshape, make_window(2, ksize, stride, pad, dilation)
    require(c % deformable_group == 0, f"c is {c}, which {deformable_group} deformable groups do not divide")
    yh, yw = output_size(window, (h, w))
    x.reads(n=n, c=c, h=h, w=w)
    offset.reads(n=n, deformable_group=deformable_group, ksize=window.size, axes=2, yh=yh, yw=yw)
    mask.reads(n=n, deformable_group=deformable_group, ksize=window.size, yh=yh, yw=yw)
    return yh, yw


def _declare_deform(
    x: In[TX], offset: In[np.float32], mask: In[np.float32], columns: Out[np.float32], xshape: Vector,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, deformable_group: Size,
) -> Recipe:
    yh, yw = _reads_deformed(x, offset, mask, xshape, ksize, stride, pad, dilation, deformable_group)
    window = make_window(2, ksize, stride, pad, dilation)
    columns.writes(n=xshape[0], c=xshape[1], ksize=window.size, yh=yh, yw=yw)
    work = vector_work((_BILINEAR_OPERATIONS + 1) * columns.size)
    return Recipe(work, sampling.deformed_columns, x, offset, mask, columns, window)


_DEFORM = Operator("deformable_conv", _declare_deform, {TX: FLOATS})
"""The first step, which the library has no function for."""


@operator({T: FLOATS})
def correlation(
    x: In[T], y: In[T], z: Out[T], n: Size, xc: Size, xh: Size, xw: Size,
    pad_size: int, kernel_size: Size, stride1: Size, stride2: Size, max_displacement: int, corr_type_multiply: int,
) -> Recipe:
    """FlowNet's cost volume: the mean product of each patch of `x` and the nearby patches of `y`.

    Patches are `stride1` apart. `z` has a channel for each displacement, in steps of `stride2` down and across.
    """
    if corr_type_multiply not in (0, 1):
        raise not_implemented("corr_type_multiply must be 0 or 1, both of which multiply")
    require(kernel_size % 2, f"kernel_size is {kernel_size}; it must be odd")
    require(max_displacement >= 0, f"max_displacement is {max_displacement}; it must not be negative")
    reach = make_window(2, (kernel_size + 2 * max_displacement,), (stride1,), (pad_size,))
    (zh, zw), shifts = output_size(reach, (xh, xw)), 2 * (max_displacement // stride2) + 1
    x.reads(n=n, xc=xc, xh=xh, xw=xw)
    y.reads(n=n, xc=xc, xh=xh, xw=xw)
    z.writes(n=n, displacements=(shifts, shifts), zh=zh, zw=zw)
    work = vector_work(2 * z.size * xc * min(kernel_size, xh) * min(kernel_size, xw))
    return Recipe(work, sampling.correlate_images, x, y, z, max_displacement - pad_size, kernel_size, stride1, stride2)
