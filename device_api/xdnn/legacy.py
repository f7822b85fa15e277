"""The functions of the library's first generation."""

import math

import numpy as np

from xpusim.device_api.declare import (
    In,
    OptionalIn,
    OptionalOut,
    Out,
    Recipe,
    Size,
    not_implemented,
    operator,
    require,
    vector_work,
)
from xpusim.device_api.dtypes import FLOATS, TX, TY, Void
from xpusim.device_api.enums import Pooling_t
from xpusim.device_api.xdnn.geometry import by, make_window, output_size, require_indexable, window_count
from xpusim.kernels import elementwise, movement, windows
from xpusim.kernels.base.window import Window

_MAX_POOLS = (Pooling_t.MAX_WITH_INDEX, Pooling_t.MAX_WITHOUT_INDEX)

# fmt: off


@operator()
def memset(p: Out[Void], value: int, bytes: Size) -> Recipe:
    """Fill `bytes` bytes with the low byte of `value`."""
    p.writes(bytes=bytes)
    return Recipe(vector_work(0, "elementwise"), elementwise.fill, p, value & 0xFF)


@operator()
def memcpy_device(dst: Out[Void], src: In[Void], bytes: Size) -> Recipe:
    """Copy within the device, in stream order. The target comes first, unlike that of `copy`."""
    src.moves(bytes=bytes)
    dst.writes(bytes=bytes).may_coincide_with(src)
    return Recipe(vector_work(0, "movement"), movement.strided_copy, src, dst)


@operator({TX: FLOATS, TY: FLOATS})
def pooling_forward(
    x: In[TX], y: Out[TY], y_index: OptionalOut[np.int32], type: Pooling_t, c: Size, in_h: Size, in_w: Size,
    pad_left: int, pad_right: int, pad_up: int, pad_down: int, win_h: Size, win_w: Size,
    stride_h: Size, stride_w: Size, out_h: Size, out_w: Size,
) -> Recipe:
    """Pool `c` planes (batch times channels). The output size is the floor or the ceiling one on each axis.

    The pads are left, right, up, down, unlike those of the newer functions. Only `MAX_WITH_INDEX` uses `y_index`.
    """
    window = make_window(2, (win_h, win_w), (stride_h, stride_w), (pad_up, pad_down, pad_left, pad_right))
    _check_pool(type, window, (in_h, in_w), (out_h, out_w))
    x.reads(c=c, in_h=in_h, in_w=in_w)
    y.writes(c=c, out_h=out_h, out_w=out_w)
    (y_index.writes if type == Pooling_t.MAX_WITH_INDEX else y_index.ignores)(**y.dims)
    work = vector_work(y.size * math.prod(map(min, window.size, (in_h, in_w))), "pooling")
    if type == Pooling_t.MAX_WITH_INDEX and y_index:
        require_indexable((in_h, in_w))
    if type in _MAX_POOLS:
        return Recipe(work, windows.max_pool, x, y, y_index, window)
    return Recipe(work, windows.average_pool, x, y, window, type == Pooling_t.AVG_WITH_PAD)


@operator({TX: FLOATS, TY: FLOATS})
def pooling_backward(
    x: OptionalIn[TX], y: OptionalIn[TY], y_index: OptionalIn[np.int32], dy: In[TY], dx: Out[TX], type: Pooling_t,
    c: Size, in_h: Size, in_w: Size, pad_left: int, pad_right: int, pad_up: int, pad_down: int,
    win_h: Size, win_w: Size, stride_h: Size, stride_w: Size, out_h: Size, out_w: Size,
) -> Recipe:
    """**Add** the gradient of `pooling_forward` into `dx`, so clear that first.

    Only a max pool without an index needs `x` and `y`. A window's first maximum takes its whole gradient.
    """
    window = make_window(2, (win_h, win_w), (stride_h, stride_w), (pad_up, pad_down, pad_left, pad_right))
    _check_pool(type, window, (in_h, in_w), (out_h, out_w))
    dx.updates(c=c, in_h=in_h, in_w=in_w)
    dy.reads(c=c, out_h=out_h, out_w=out_w)
    x.ignores(**dx.dims)
    y.ignores(**dy.dims)
    y_index.ignores(**dy.dims)
    work = vector_work(dy.size * math.prod(map(min, window.size, (in_h, in_w))), "pooling")
    if type not in _MAX_POOLS:
        return Recipe(work, windows.average_pool_backward, dy, dx, window, type == Pooling_t.AVG_WITH_PAD)
    require_indexable((in_h, in_w))
    if type == Pooling_t.MAX_WITH_INDEX and y_index:
        y_index.reads(**dy.dims).indexes("values of a plane", in_h * in_w, skipped=-1)
        work = vector_work(dy.size, "pooling")
    else:
        x.required().reads(**dx.dims)
        y.required().reads(**dy.dims)
    return Recipe(work, windows.max_pool_backward, x, y_index, dy, dx, window)


def _check_pool(type: Pooling_t, window: Window, image: tuple[int, int], output: tuple[int, int]) -> None:
    if type in (Pooling_t.SUM, Pooling_t.LAST):
        raise not_implemented(f"{type.name} is for sequence pooling, not for windows")
    floor, ceiling = window_count(window, image), output_size(window, image, ceiling=True)
    require(
        all(size in allowed for size, *allowed in zip(output, floor, ceiling)),
        f"the output is {by(output)}, but this window over {by(image)} gives {by(floor)}, or {by(ceiling)} rounding up "
        "(the pads are left, right, up, down)",
    )
