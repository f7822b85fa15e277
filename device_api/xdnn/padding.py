"""Borders around images and volumes."""

from typing import Any, Literal

from xpusim.device_api.declare import In, Out, Recipe, Size, Value, Vector, operator, require, vector_work
from xpusim.device_api.dtypes import ALL_TYPES, T
from xpusim.kernels import movement

FAMILY = "movement"

Mode = Literal["constant", "edge", "reflect"]

# fmt: off


@operator({T: ALL_TYPES})
def pad2d(
    x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size, pad: Vector, mode: Mode,
    value: Value[T] = 0,  # type: ignore[assignment]
    is_nchw: bool = True,
) -> Recipe:
    """`pad` is top, bottom, left, right. `mode` is "constant", "edge" or "reflect", which does not repeat the edge."""
    return _pad_images(x, y, n, c, (h, w), pad, mode, value, is_nchw)


@operator({T: ALL_TYPES})
def reflection_pad2d(x: In[T], y: Out[T], n: Size, c: Size, h: Size, w: Size, pad: Vector, is_nchw: bool) -> Recipe:
    """`pad2d` in the mode "reflect"."""
    return _pad_images(x, y, n, c, (h, w), pad, "reflect", None, is_nchw)


@operator({T: ALL_TYPES})
def constant_pad3d(
    x: In[T], y: Out[T], n: Size, c: Size, d: Size, h: Size, w: Size, pad: Vector, value: Value[T], is_ncdhw: bool
) -> Recipe:
    """Surround each volume with `value`. `pad` is front, back, top, bottom, left, right."""
    return _pad_images(x, y, n, c, (d, h, w), pad, "constant", value, is_ncdhw)


@operator({T: ALL_TYPES})
def reflection_pad3d(
    x: In[T], y: Out[T], n: Size, c: Size, d: Size, h: Size, w: Size, pad: Vector, is_ncdhw: bool
) -> Recipe:
    """As `constant_pad3d`, with the volume's reflections, which do not repeat its faces."""
    return _pad_images(x, y, n, c, (d, h, w), pad, "reflect", None, is_ncdhw)


@operator({T: ALL_TYPES})
def replication_pad3d(
    x: In[T], y: Out[T], n: Size, c: Size, d: Size, h: Size, w: Size, pad: Vector, is_ncdhw: bool
) -> Recipe:
    """As `constant_pad3d`, with copies of the volume's faces."""
    return _pad_images(x, y, n, c, (d, h, w), pad, "edge", None, is_ncdhw)


def _pad_images(
    x: In[T], y: Out[T], n: int, c: int, image: Vector, pad: Vector, mode: Mode, value: Value[Any] | None,
    channels_first: bool,
) -> Recipe:
    require(len(pad) == 2 * len(image), f"pad is {list(pad)}; it needs {2 * len(image)} entries")
    require(min(pad) >= 0, f"pad is {list(pad)}; none can be negative")
    sides = list(zip(image, pad[::2], pad[1::2]))
    fits = mode != "reflect" or all(max(low, high) < size for size, low, high in sides)
    require(fits, f"pad is {list(pad)}; a reflection must be smaller than the image, {list(image)}")
    axes = [(n, 0, 0), (c, 0, 0), *sides] if channels_first else [(n, 0, 0), *sides, (c, 0, 0)]
    shape, before, _ = zip(*axes)
    x.moves(xshape=shape)
    y.writes(padded=tuple(map(sum, axes))).as_bits()
    if value and mode == "constant":
        return Recipe(vector_work(0), movement.pad, x, y, list(map(range, shape)), before, value.bits)
    return Recipe(vector_work(0), movement.extend, x, y, before, mode == "reflect")
