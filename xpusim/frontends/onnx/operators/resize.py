"""Resizing: one call where the device has the mode, and otherwise a weighted sum of gathers for each axis."""

import functools
import math
from collections.abc import Callable

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.device_api.dtypes import FLOATS
from xpusim.frontends.lowering.movement import gather
from xpusim.frontends.lowering.target import axis_of
from xpusim.frontends.onnx.graph import supports
from xpusim.frontends.onnx.operators.calls import binary
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _resize(node: ScopedNode) -> Tensor:
    supports(not node.get("antialias"), "antialiasing")
    x = node[0]
    if whole := _in_one_call(node):
        return node.target.bounded_by(whole, x)
    for axis, count, factor in _targets(node):
        if count == x.shape[axis] and factor == 1:
            continue
        parts = []
        for positions, weights in _taps(node, _sources(node, x.shape[axis], count, factor), x.shape[axis]):
            part = gather(node.target, x, node.constant(np.clip(positions, 0, x.shape[axis] - 1), np.int64), axis)
            if weights is not None:
                supports(x.dtype.kind not in "biu", f"interpolating {x.dtype}")
                column = weights.reshape(count, *[1] * (x.ndim - axis - 1))
                part = binary(node, "mul", part, node.constant(column, x.dtype))
            parts.append(part)
        x = functools.reduce(functools.partial(binary, node, "add"), parts)
    return x if node.get("mode") == "cubic" else node.target.bounded_by(x, node[0])


def _in_one_call(node: ScopedNode) -> Tensor | None:
    """`interpolate2d`, if one of its modes samples the very same places."""
    x, mode = node[0], node.get("mode", "nearest")
    changed = [each for each in _targets(node) if each[1:] != (x.shape[each[0]], 1)]
    if x.ndim != 4 or not x.size or x.dtype.name not in FLOATS or mode == "cubic" or node.get("exclude_outside"):
        return None
    if not changed or any(axis < 2 for axis, _, _ in changed):
        return None
    shape, fitting = list(x.shape), {0, 1, 2}
    for axis, count, factor in changed:
        size, steps, shape[axis] = x.shape[axis], np.arange(count), count
        sources = _sources(node, size, count, factor)
        if mode == "nearest":
            # Which neighbour is taken must not hang on how the device rounds.
            floors = steps * size // count, np.floor(np.float32(size / count) * steps.astype(np.float32))
            wanted = np.clip(_taps(node, sources, size)[0][0], 0, size - 1)
            fitting &= {2} if all(np.array_equal(wanted, each) for each in floors) else set()
        else:
            places = steps * (size - 1) / (count - 1 or 1), (steps + 0.5) * size / count - 0.5, steps * size / count
            fitting &= {number for number, each in enumerate(places) if np.allclose(each, sources, 1e-6, 1e-6)}
    if not fitting:
        return None
    return node.target.written_by(
        "interpolate2d", [x], shape, *x.shape, *shape[2:], mode == "nearest", min(fitting), True
    )


def _targets(node: ScopedNode) -> list[tuple[int, int, float]]:
    """Each resized axis, with its new size and its scale."""
    shape = node.shape(0)
    axes = [axis_of(axis, len(shape)) for axis in node.get("axes", range(len(shape)))]
    if not node.has(3):
        scales = node.get("scales") or node.host(1 if node.opset < 11 else 2)
        factors = zip(axes, np.asarray(scales, np.float32), strict=True)
        # In float32, 10 times 0.7 is 7. In float64 the stored scale falls just short of that.
        return [(axis, int(np.float32(shape[axis]) * factor), float(factor)) for axis, factor in factors]
    targets = [(axis, count, count / shape[axis]) for axis, count in zip(axes, node.ints(3), strict=True)]
    if (policy := node.mode("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")) == "stretch":
        return targets
    common = (min if policy == "not_larger" else max)(factor for _, _, factor in targets)
    return [(axis, math.floor(shape[axis] * common + 0.5), common) for axis in axes]


def _sources(node: ScopedNode, size: int, count: int, factor: float) -> np.ndarray:
    """Where each output element lies in the input. float32 decides between two neighbours as onnxruntime does."""
    steps, exact = np.arange(count, dtype=np.float32), size * factor
    centred = (steps + 0.5) / factor - 0.5
    by_mode = {
        "asymmetric": steps / factor,
        "half_pixel": centred,
        "half_pixel_symmetric": centred + size / 2 * (1 - count / exact),
        "pytorch_half_pixel": centred * (count > 1),
        "tf_half_pixel_for_nn": centred + 0.5,
        "align_corners": steps * (size - 1) / (count - 1 or 1),
    }
    mode = node.get("coordinate_transformation_mode", "asymmetric" if node.opset < 11 else "half_pixel")
    supports(mode in by_mode, f"the mode {mode}")
    return by_mode[mode]


def _taps(node: ScopedNode, sources: np.ndarray, size: int) -> list[tuple[np.ndarray, np.ndarray | None]]:
    mode = node.mode("mode", "nearest", "linear", "cubic")
    if mode == "nearest":
        before_opset_11 = "ceil" if len(sources) < size else "floor"
        rounding = before_opset_11 if node.opset < 11 else node.mode("nearest_mode", *_ROUNDINGS)
        return [(_ROUNDINGS[rounding](sources), None)]
    positions = np.floor(sources) + np.array({"linear": [[0], [1]], "cubic": [[-1], [0], [1], [2]]}[mode])
    distance, a = np.abs(positions - sources), node.get("cubic_coeff_a", -0.75)
    near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), a * np.polyval([1, -5, 8, -4], distance)
    weights = 1 - distance if mode == "linear" else np.where(distance <= 1, near, far)
    if node.get("exclude_outside"):
        weights *= (positions >= 0) & (positions < size)
        weights /= weights.sum(axis=0)
    return list(zip(positions, weights))


LOWERINGS: Lowerings = {"Resize": _resize, "Upsample": _resize}
