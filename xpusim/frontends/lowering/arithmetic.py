"""Element-wise operators and reductions. A `name` is xdnn's, and `out` may be an input."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.device_api.dtypes import HALVES
from xpusim.frontends.lowering.movement import expand, full
from xpusim.frontends.lowering.target import Target, axis_of, broadcast_shapes, dims

COMPARISONS = ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")
_OF_NOTHING = {"sum": 0, "L2": 0, "any": False, "prod": 1, "all": True, "mean": np.nan, "max": -np.inf, "min": np.inf}


def unary(target: Target, name: str, x: Tensor, *parameters: Any, out: Tensor | None = None) -> Tensor:
    """Any function of the form (x, y, len, ...), such as `scale` and `clip`."""
    out = out or target.empty(x.shape, x.dtype)
    if out.size:
        target.launch(name, x, out, x.size, *parameters)
    return out


def cast(target: Target, x: Tensor, dtype: Any) -> Tensor:
    return x if x.dtype == dtype else unary(target, "cast", x, out=target.empty(x.shape, dtype))


def at_least_float32(target: Target, x: Tensor) -> Tensor:
    """For work of several steps, which in a half type would overflow or lose digits on the way."""
    return cast(target, x, np.float32) if x.dtype.name in HALVES else x


def binary(target: Target, name: str, x: Tensor, y: Tensor, out: Tensor | None = None) -> Tensor:
    """`name` is that of a `broadcast_` function without the prefix, or of a `logical_` one."""
    shape = broadcast_shapes(x.shape, y.shape)
    out = out or target.empty(shape, np.bool_ if name in COMPARISONS else x.dtype)
    if not out.size:
        return out
    if name.startswith("logical_"):
        target.launch(name, expand(target, x, shape), expand(target, y, shape), out, out.size)
    else:
        target.launch(f"broadcast_{name}", x, y, out, dims(x.shape), dims(y.shape))
    return out


def reduce(target: Target, name: str, x: Tensor, axes: Iterable[int], keep: bool) -> Tensor:
    """`name` is that of a `reduce_` function without the prefix."""
    reduced = sorted({axis_of(axis, x.ndim) for axis in axes})
    shape = _reduced_shape(x, reduced, keep)
    if not x.size:
        value = _OF_NOTHING[name]
        if x.dtype.kind in "iu" and not math.isfinite(value):
            value = np.iinfo(x.dtype).max if value > 0 else np.iinfo(x.dtype).min
        return full(target, shape, value, x.dtype)
    return target.written_by(f"reduce_{name}", [x], shape, dims(x.shape), reduced)


def argmax(target: Target, x: Tensor, axis: int, keep: bool) -> Tensor:
    axis = axis_of(axis, x.ndim)
    return target.written_by("argmax", [x], _reduced_shape(x, [axis], keep), dims(x.shape), axis, dtype=np.int64)


def softmax(target: Target, x: Tensor, axis: int, name: str = "softmax") -> Tensor:
    return target.written_by(name, [x], x.shape, dims(x.shape), axis_of(axis, x.ndim))


def _reduced_shape(x: Tensor, reduced: list[int], keep: bool) -> list[int]:
    return [1 if axis in reduced else size for axis, size in enumerate(x.shape) if keep or axis not in reduced]
