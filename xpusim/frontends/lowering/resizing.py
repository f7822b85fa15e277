"""Resizing as PyTorch defines it, channels first: one call where the library has one, else a few for each axis."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from xpusim.device.tensor import Tensor, to_device
from xpusim.frontends.lowering.arithmetic import at_least_float32, binary, cast, reduce
from xpusim.frontends.lowering.layers import planar
from xpusim.frontends.lowering.movement import gather
from xpusim.frontends.lowering.target import Target

Method = Literal["nearest", "nearest-exact", "linear", "cubic"]
_CORNERS, _HALF_PIXEL, _ASYMMETRIC = range(3)
_SHARPNESS = -0.75


class Axis(NamedTuple):
    size: int
    resized: int
    step: np.float32
    """How far apart the resized pixels lie in the input."""


class Resizing(NamedTuple):
    method: Method
    align_corners: bool
    axes: Sequence[Axis]

    def mode(self) -> int | None:
        """The library's name for it. It has none for three axes, or where a scale is not the ratio of the sizes."""
        has_plain_steps = all(axis.step == step_of(axis.size, axis.resized, self.align_corners) for axis in self.axes)
        if len(self.axes) > 2 or self.method == "nearest-exact" or not has_plain_steps:
            return None
        return _ASYMMETRIC if self.method == "nearest" else _CORNERS if self.align_corners else _HALF_PIXEL


def step_of(size: int, resized: int, align_corners: bool) -> np.float32:
    return np.float32(size - align_corners) / np.float32(max(resized - align_corners, 1))


def resize(target: Target, x: Tensor, how: Resizing) -> Tensor:
    shape, mode = (*x.shape[:2], *(axis.resized for axis in how.axes)), how.mode()
    if not x.size:
        return target.empty(shape, x.dtype)
    if mode is None or x.dtype.kind in "iu":
        return _resize_by_taps(target, x, how)
    sizes = *planar(x.shape), *planar(shape)[2:]
    if how.method == "cubic":
        return target.written_by("bicubic_resize2d", [x], shape, *sizes, mode, True)
    return target.written_by("interpolate2d", [x], shape, *sizes, how.method == "nearest", mode, True)


def resize_gradient(target: Target, gradient: Tensor, how: Resizing) -> Tensor:
    shape, mode = (*gradient.shape[:2], *(axis.size for axis in how.axes)), how.mode()
    if not gradient.size:
        return target.empty(shape, gradient.dtype)
    if mode is None or how.method == "cubic":
        return _spread_by_taps(target, gradient, how)
    sizes = *planar(shape), *planar(gradient.shape)[2:]
    return target.written_by("interpolate2d_grad", [gradient], shape, *sizes, how.method == "nearest", mode, True)


def _resize_by_taps(target: Target, x: Tensor, how: Resizing) -> Tensor:
    values = x if how.method.startswith("nearest") else at_least_float32(target, x)
    for axis, (sources, weights) in _taps_on_device(how):
        values = gather(target, values, sources, axis)
        if weights:
            values = reduce(target, "sum", binary(target, "mul", values, weights, out=values), [axis + 1], keep=False)
    return cast(target, values, x.dtype)


def _spread_by_taps(target: Target, gradient: Tensor, how: Resizing) -> Tensor:
    values = at_least_float32(target, gradient)
    for axis, (sources, weights) in _taps_on_device(how):
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        if weights:
            values = binary(target, "mul", values.view((*before, values.shape[axis], 1, *after)), weights)
        shape = (*before, how.axes[axis - 2].size, *after)
        values = target.written_by("gather_grad", [values, sources], shape, shape, sources.size, axis)
    return cast(target, values, gradient.dtype)


def _taps_on_device(how: Resizing) -> list[tuple[int, tuple[Tensor, Tensor | None]]]:
    """For each axis of the tensor that is resized, its taps, with weights that broadcast over the later axes."""
    found = []
    for number, axis in enumerate(how.axes):
        sources, weights = _taps(how, axis)
        shape = (*sources.shape, *[1] * (len(how.axes) - 1 - number))
        on_device = None if weights is None else to_device(weights.astype(np.float32).reshape(shape))
        found.append((number + 2, (to_device(sources.clip(0, axis.size - 1).astype(np.int64)), on_device)))
    return found


def _taps(how: Resizing, axis: Axis) -> tuple[np.ndarray, np.ndarray | None]:
    """The pixels that make up each resized one, and their weights. Places are rounded to float32, as torch has them."""
    pixels, half = np.arange(axis.resized, dtype=np.float32), np.float32(0.5)
    if how.method.startswith("nearest"):
        return np.floor((pixels + half * (how.method == "nearest-exact")) * axis.step), None
    places = pixels * axis.step if how.align_corners else (pixels + half) * axis.step - half
    places = places.clip(0, math.inf)[:, None] if how.method == "linear" else places[:, None]
    sources = np.floor(places) + np.array([0, 1] if how.method == "linear" else [-1, 0, 1, 2])
    apart = np.abs(sources - places)
    if how.method == "linear":
        return sources, 1 - apart
    near, far = np.polyval([_SHARPNESS + 2, -_SHARPNESS - 3, 0, 1], apart), np.polyval([1, -5, 8, -4], apart)
    return sources, np.where(apart <= 1, near, _SHARPNESS * far)
