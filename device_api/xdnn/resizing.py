"""Resizing images.

A mode says where output pixel i lies in the input: 0 aligns the corner pixels, 1 aligns the edges (half-pixel), and 2
puts it at i x input size / output size.
"""

from xpusim.device_api.declare import (
    NULL,
    Dims,
    In,
    MaxIn,
    MaxOut,
    Out,
    Recipe,
    Size,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, T
from xpusim.device_api.xdnn.pooling import rescale_if_quantised
from xpusim.kernels import sampling

_OPERATIONS = {"nearest": 1, "linear": 8, "cubic": 16}
"""For each resized pixel: a multiplication and an addition for each tap along each axis."""


def _resize(
    source: In[T], result: Out[T], dims: tuple[Dims, Dims], method: sampling.Method, mode: int, is_nchw: bool,
    is_gradient: bool = False,
) -> Recipe:  # fmt: skip
    require(mode in list(sampling.Alignment), f"the mode is {mode}; it must be 0, 1 or 2")
    if method == "nearest" and mode == sampling.Alignment.HALF_PIXEL:
        raise not_implemented("no public source says how the nearest pixel is chosen in mode 1")
    source.reads(**dims[0]).channels_last(not is_nchw).as_float32()
    result.writes(**dims[1]).channels_last(not is_nchw).as_float32()
    kernel, resized = (sampling.resize_gradient, source) if is_gradient else (sampling.resize, result)
    work = vector_work(_OPERATIONS[method] * resized.size)
    return Recipe(work, kernel, source, result, method, sampling.Alignment(mode))


# fmt: off


@operator({T: (*FLOATS, "int8")})
def interpolate2d(
    x: In[T], y: Out[T], n: Size, c: Size, xh: Size, xw: Size, yh: Size, yw: Size,
    is_nearest: bool, trans_mode: int, is_nchw: bool, x_max: MaxIn = NULL, y_max: MaxOut = NULL, ld_out_c: int = -1,
) -> Recipe:
    """Resize bilinearly, or take the nearest pixel: the place rounded in mode 0, and its floor in mode 2."""
    if ld_out_c not in (-1, c):
        raise not_implemented("ld_out_c is not implemented; pass -1")
    dims = dict(n=n, c=c, xh=xh, xw=xw), dict(n=n, c=c, yh=yh, yw=yw)
    recipe = _resize(x, y, dims, "nearest" if is_nearest else "linear", trans_mode, is_nchw)
    rescale_if_quantised(x, y, x_max, y_max)
    return recipe


@operator({T: FLOATS})
def interpolate2d_grad(
    dy: In[T], dx: Out[T], n: Size, c: Size, xh: Size, xw: Size, yh: Size, yw: Size,
    is_nearest: bool, trans_mode: int, is_nchw: bool,
) -> Recipe:
    """Overwrite `dx` with the gradient of `interpolate2d`."""
    dims = dict(n=n, c=c, yh=yh, yw=yw), dict(n=n, c=c, xh=xh, xw=xw)
    return _resize(dy, dx, dims, "nearest" if is_nearest else "linear", trans_mode, is_nchw, is_gradient=True)


@operator({T: FLOATS})
def bicubic_resize2d(
    x: In[T], y: Out[T], n: Size, c: Size, xh: Size, xw: Size, yh: Size, yw: Size,
    coordinate_transformation_mode: int, is_nchw: bool, scale_h: float = -1.0, scale_w: float = -1.0,
) -> Recipe:
    """Resize with the cubic kernel of PyTorch and Paddle, whose coefficient is -0.75."""
    if scale_h > 0 or scale_w > 0:
        raise not_implemented("scale_h and scale_w are not implemented; pass -1")
    dims = dict(n=n, c=c, xh=xh, xw=xw), dict(n=n, c=c, yh=yh, yw=yw)
    return _resize(x, y, dims, "cubic", coordinate_transformation_mode, is_nchw)
