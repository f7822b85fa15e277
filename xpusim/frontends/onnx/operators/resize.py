"""Resizing, an axis at a time, as a weighted sum of gathers. The positions and weights depend only on the shapes."""

import functools
import math
from collections.abc import Callable

import numpy as np

from xpusim.frontends.lowering.movement import gather
from xpusim.frontends.lowering.target import axis_of
from xpusim.frontends.onnx.operators.call import Call, Lowerings
from xpusim.frontends.onnx.operators.elementwise import binary
from xpusim.ops.calling import expect
from xpusim.ops.tensor import Tensor

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _resize(call: Call) -> Tensor:
    expect(not call.get("antialias"), "antialiasing is not supported")
    x = call[0]
    for axis, count, factor in _targets(call):
        if count == x.shape[axis] and factor == 1:
            continue
        parts = []
        for positions, weights in _taps(call, _sources(call, x.shape[axis], count, factor), x.shape[axis]):
            part = gather(call.target, x, call.constant(np.clip(positions, 0, x.shape[axis] - 1), np.int64), axis)
            if weights is not None:
                expect(x.dtype.kind not in "biu", f"interpolating {x.dtype} is not supported")
                column = weights.reshape(count, *[1] * (x.ndim - axis - 1))
                part = binary(call, "mul", part, call.constant(column, x.dtype))
            parts.append(part)
        x = functools.reduce(functools.partial(binary, call, "add"), parts)
    return x if call.get("mode") == "cubic" else call.target.bounded_by(x, call[0])


def _targets(call: Call) -> list[tuple[int, int, float]]:
    """Each resized axis, with its new size and its scale."""
    shape = call.shape(0)
    axes = [axis_of(axis, len(shape)) for axis in call.get("axes", range(len(shape)))]
    if not call.has(3):
        factors = zip(axes, call.host(1 if call.opset < 11 else 2), strict=True)
        # In float32, 10 times 0.7 is 7. In float64 the stored scale falls just short of that.
        return [(axis, int(np.float32(shape[axis]) * factor), float(factor)) for axis, factor in factors]
    targets = [(axis, count, count / shape[axis]) for axis, count in zip(axes, call.ints(3), strict=True)]
    if (policy := call.mode("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")) == "stretch":
        return targets
    common = (min if policy == "not_larger" else max)(factor for _, _, factor in targets)
    return [(axis, math.floor(shape[axis] * common + 0.5), common) for axis in axes]


def _sources(call: Call, size: int, count: int, factor: float) -> np.ndarray:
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
    mode = call.get("coordinate_transformation_mode", "asymmetric" if call.opset < 11 else "half_pixel")
    expect(mode in by_mode, f"the mode {mode} is not supported")
    return by_mode[mode]


def _taps(call: Call, sources: np.ndarray, size: int) -> list[tuple[np.ndarray, np.ndarray | None]]:
    mode = call.mode("mode", "nearest", "linear", "cubic")
    if mode == "nearest":
        before_opset_11 = "ceil" if len(sources) < size else "floor"
        rounding = before_opset_11 if call.opset < 11 else call.mode("nearest_mode", *_ROUNDINGS)
        return [(_ROUNDINGS[rounding](sources), None)]
    positions = np.floor(sources) + np.array({"linear": [[0], [1]], "cubic": [[-1], [0], [1], [2]]}[mode])
    distance, a = np.abs(positions - sources), call.get("cubic_coeff_a", -0.75)
    near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), a * np.polyval([1, -5, 8, -4], distance)
    weights = 1 - distance if mode == "linear" else np.where(distance <= 1, near, far)
    if call.get("exclude_outside"):
        weights *= (positions >= 0) & (positions < size)
        weights /= weights.sum(axis=0)
    return list(zip(positions, weights))


LOWERINGS: Lowerings = {"Resize": _resize, "Upsample": _resize}
