"""Operators that reshape, move or fill."""

import math

import numpy as np

from xpusim.frontends.lowering import movement
from xpusim.frontends.lowering.indexing import arange, element_positions
from xpusim.frontends.lowering.movement import expand, full, gather, reshape, transpose
from xpusim.frontends.lowering.target import axis_of, broadcast_shapes
from xpusim.frontends.onnx.operators.call import Call, Lowerings
from xpusim.frontends.onnx.operators.elementwise import binary
from xpusim.ops.calling import expect
from xpusim.ops.tensor import Tensor


def _reshape(call: Call) -> Tensor:
    x, asked = call[0], call.ints(1)
    shape = [x.shape[axis] if size == 0 and not call.get("allowzero") else size for axis, size in enumerate(asked)]
    if shape.count(-1) == 1 and (rest := -math.prod(shape)):
        shape[shape.index(-1)] = x.size // rest
    expect(math.prod(shape) == x.size, f"a tensor of shape {list(x.shape)} cannot take the shape {asked}")
    return reshape(call.target, x, shape)


def _flatten(call: Call) -> Tensor:
    x, axis = call[0], call.get("axis", 1)
    expect(abs(axis) <= x.ndim, f"axis {axis} is out of range for {x.ndim} dimensions")
    return reshape(call.target, x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _squeeze(call: Call) -> Tensor:
    x = call[0]
    axes = [axis_of(axis, x.ndim) for axis in call.ints(1, "axes")] or [i for i in range(x.ndim) if x.shape[i] == 1]
    expect(all(x.shape[axis] == 1 for axis in axes), f"the axes {axes} of {list(x.shape)} are not all of size 1")
    return reshape(call.target, x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def _unsqueeze(call: Call) -> Tensor:
    shape, axes = list(call.shape(0)), call.ints(1, "axes")
    for axis in sorted(axis_of(axis, len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return reshape(call.target, call[0], shape)


def _transpose(call: Call) -> Tensor:
    axes = list(range(call[0].ndim))
    order = call.get("perm", axes[::-1])
    expect(sorted(order) == axes, f"{order} is no order of {len(axes)} axes")
    return transpose(call.target, call[0], order)


def _dropout(call: Call) -> list[Tensor]:
    expect(not call.setting(2) or call.setting(1) == 0, "training mode is not supported")
    mask_type = np.bool_ if call.opset >= 10 else call[0].dtype
    return [call[0], full(call.target, call.shape(0), 1, mask_type)] if call.wants(1) else [call[0]]


def _split(call: Call) -> list[Tensor]:
    axis, count = call.get("axis", 0), len(call.node.outputs)
    size = call.shape(0)[axis]
    share = -(-size // count)
    sizes = call.ints(1, "split") or [len(range(size)[part * share : (part + 1) * share]) for part in range(count)]
    expect(sum(sizes) == size and len(sizes) == count, f"{sizes} are not {count} parts that add up to {size}")
    return movement.split(call.target, call[0], sizes, axis)


def _slice(call: Call) -> Tensor:
    starts, ranges = call.ints(1, "starts"), [range(size) for size in call.shape(0)]
    axes, steps = call.ints(3, "axes", range(len(starts))), call.ints(4, default=[1] * len(starts))
    for axis, start, end, step in zip(axes, starts, call.ints(2, "ends"), steps, strict=True):
        # Going backwards from before the first element, ONNX takes that element, and Python none.
        ranges[axis] = ranges[axis][max(start, -len(ranges[axis])) : end : step]
    return movement.take_ranges(call.target, call[0], ranges)


def _indices(call: Call, size: int) -> Tensor:
    """Input 1, with the negative ones counted from the start instead."""
    if call.is_constant(1):
        positions = call.host(1)
        expect(np.all((-size <= positions) & (positions < size)), f"an index is outside an axis of size {size}")
        return call.constant(positions % size, np.int64)
    negative = binary(call, "less_than", call[1], 0)
    return movement.where(call.target, negative, binary(call, "add", call[1], size), call[1])


def _gather(call: Call) -> Tensor:
    x, axis = call[0], axis_of(call.get("axis", 0), call[0].ndim)
    return gather(call.target, x, _indices(call, x.shape[axis]), axis)


def _gather_elements(call: Call) -> Tensor:
    x, axis = call[0], axis_of(call.get("axis", 0), call[0].ndim)
    positions = element_positions(call.target, x.shape, _indices(call, x.shape[axis]), axis)
    return gather(call.target, x.view((x.size,)), positions, 0)


def _pad(call: Call) -> Tensor:
    x, pads, mode = call[0], call.ints(1, "pads"), call.mode("mode", "constant", "edge", "reflect", "wrap")
    axes, before, after = call.ints(3, default=range(x.ndim)), [0] * x.ndim, [0] * x.ndim
    for axis, first, last in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        before[axis], after[axis] = first, last
    if mode == "constant":
        return movement.pad(call.target, x, before, after, call.setting(2, "value", 0))
    for axis, (first, last) in enumerate(zip(before, after)):
        if first or last:
            kept = np.arange(max(-first, 0), x.shape[axis] + min(last, 0))
            positions = np.pad(kept, (max(first, 0), max(last, 0)), mode)
            x = gather(call.target, x, call.constant(positions, np.int64), axis)
    return call.target.bounded_by(x, call[0])


def _tile(call: Call) -> Tensor:
    x, pairs = call[0], list(zip(call.ints(1), call.shape(0), strict=True))
    spread = x.view([each for size in x.shape for each in (1, size)])
    tiled = expand(call.target, spread, [each for pair in pairs for each in pair])
    return tiled.view([math.prod(pair) for pair in pairs])


def _depth_to_space(call: Call) -> Tensor:
    (n, c, h, w), block = call.shape(0), call.get("blocksize")
    depth = c // block**2
    expect(c % block**2 == 0, f"{c} channels do not fill blocks of {block}x{block}")
    if call.mode("mode", "DCR", "CRD") == "DCR":
        moved = transpose(call.target, call[0].view((n, block, block, depth, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        moved = transpose(call.target, call[0].view((n, depth, block, block, h, w)), (0, 1, 4, 2, 5, 3))
    return moved.view((n, depth, h * block, w * block))


def _space_to_depth(call: Call) -> Tensor:
    (n, c, h, w), block = call.shape(0), call.get("blocksize")
    expect(h % block == w % block == 0, f"blocks of {block} do not tile {h}x{w}")
    order = (0, 3, 5, 1, 2, 4) if call.mode("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    moved = transpose(call.target, call[0].view((n, c, h // block, block, w // block, block)), order)
    return moved.view((n, c * block**2, h // block, w // block))


def _constant_of_shape(call: Call) -> Tensor:
    value = call.get("value", np.zeros(1, np.float32))
    return full(call.target, call.ints(0), value.item(), value.dtype)


def _range(call: Call) -> Tensor:
    start, limit, step = map(call.setting, range(3))
    return arange(call.target, start, step, max(math.ceil((limit - start) / step), 0), call.value(0).dtype)


def _trilu(call: Call) -> Tensor:
    rows, columns = np.indices(call.shape(0)[-2:], sparse=True)
    diagonals = columns - rows - call.setting(1, default=0)
    kept = call.constant(diagonals >= 0 if call.get("upper", 1) else diagonals <= 0, np.bool_)
    return movement.where(call.target, kept, call[0], call.constant(0, call[0].dtype))


LOWERINGS: Lowerings = {
    "Identity": lambda call: call[0],
    "Dropout": _dropout,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": _transpose,
    "Concat": lambda call: movement.concat(call.target, call.tensors(), call.get("axis")),
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "Pad": _pad,
    "Expand": lambda call: expand(call.target, call[0], broadcast_shapes(call.shape(0), tuple(call.ints(1)))),
    "Tile": _tile,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "ConstantOfShape": _constant_of_shape,
    "Range": _range,
    "Trilu": _trilu,
}
