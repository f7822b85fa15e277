"""Images as columns of their windows.

The columns are [n, windows down, windows across, c, kh, kw], or [..., kh, kw, c] when `is_nchw` is false.
Neither is the layout of Paddle's `unfold`, which `plugin.unfold` gives.
"""

from xpusim.device_api.declare import Dims, In, Out, Recipe, Size, Vector, operator, vector_work
from xpusim.device_api.dtypes import ALL_TYPES, FLOATS, T
from xpusim.device_api.xdnn.geometry import make_window, output_size
from xpusim.kernels import windows
from xpusim.kernels.base.window import Window

FAMILY = "movement"

# fmt: off


@operator({T: ALL_TYPES})
def im2col(
    x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, is_nchw: bool,
) -> Recipe:
    """Copy each window of the image `x` into the columns `y`. Padding gives zeros."""
    window = make_window(2, ksize, stride, pad, dilation)
    image, columns = _layouts(n, c, h, w, window, is_nchw)
    x.moves(**image)
    y.writes(**columns).as_bits()
    return Recipe(vector_work(y.size), windows.image_to_patches, x, y, window, is_nchw)


@operator({T: FLOATS})
def col2im(
    y: In[T], x: Out[T], n: Size, c: Size, xh: Size, xw: Size,
    ksize: Vector, stride: Vector, pad: Vector, dilation: Vector, is_nchw: bool,
) -> Recipe:
    """The adjoint of `im2col`: overwrite the image `x` with the sum of the columns `y`."""
    window = make_window(2, ksize, stride, pad, dilation)
    image, columns = _layouts(n, c, xh, xw, window, is_nchw)
    y.reads(**columns)
    x.writes(**image)
    return Recipe(vector_work(y.size), windows.patches_to_image, y, x, window, is_nchw)


def _layouts(n: int, c: int, h: int, w: int, window: Window, is_nchw: bool) -> tuple[Dims, Dims]:
    """The dimensions of the image and of its columns, in memory order."""
    down, across = output_size(window, (h, w))
    kh, kw = window.size
    before, after = ({"c": c}, {}) if is_nchw else ({}, {"c": c})
    return (
        {"n": n, **before, "h": h, "w": w, **after},
        {"n": n, "windows down": down, "windows across": across, **before, "kh": kh, "kw": kw, **after},
    )
