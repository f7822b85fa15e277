"""Operators that reshape, move or fill."""

import math

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering import movement
from xpusim.frontends.lowering.indexing import arange
from xpusim.frontends.lowering.movement import expand, full, gather, reshape, transpose
from xpusim.frontends.lowering.target import axis_of, broadcast_shapes
from xpusim.frontends.onnx.graph import supports
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.schema.arguments import expect


def _reshape(node: ScopedNode) -> Tensor:
    x, asked = node[0], node.ints(1)
    shape = [x.shape[axis] if size == 0 and not node.get("allowzero") else size for axis, size in enumerate(asked)]
    if shape.count(-1) == 1 and (rest := -math.prod(shape)):
        shape[shape.index(-1)] = x.size // rest
    expect(math.prod(shape) == x.size, f"a tensor of shape {list(x.shape)} cannot take the shape {asked}")
    return reshape(node.target, x, shape)


def _flatten(node: ScopedNode) -> Tensor:
    x, axis = node[0], node.get("axis", 1)
    expect(abs(axis) <= x.ndim, f"axis {axis} is out of range for {x.ndim} dimensions")
    return reshape(node.target, x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _squeeze(node: ScopedNode) -> Tensor:
    x = node[0]
    axes = [axis_of(axis, x.ndim) for axis in node.ints(1, "axes")] or [i for i in range(x.ndim) if x.shape[i] == 1]
    expect(all(x.shape[axis] == 1 for axis in axes), f"the axes {axes} of {list(x.shape)} are not all of size 1")
    return reshape(node.target, x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def _unsqueeze(node: ScopedNode) -> Tensor:
    shape, axes = list(node.shape(0)), node.ints(1, "axes")
    for axis in sorted(axis_of(axis, len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return reshape(node.target, node[0], shape)


def _transpose(node: ScopedNode) -> Tensor:
    axes = list(range(node[0].ndim))
    order = node.get("perm", axes[::-1])
    expect(sorted(order) == axes, f"{order} is no order of {len(axes)} axes")
    return transpose(node.target, node[0], order)


def _dropout(node: ScopedNode) -> list[Tensor]:
    supports(not node.setting(2) or node.setting(1) == 0, "training mode")
    mask_type = np.bool_ if node.opset >= 10 else node[0].dtype
    return [node[0], full(node.target, node.shape(0), 1, mask_type)] if node.wants(1) else [node[0]]


def _split(node: ScopedNode) -> list[Tensor]:
    axis, count = node.get("axis", 0), len(node.outputs)
    size = node.shape(0)[axis]
    share = -(-size // count)
    sizes = node.ints(1, "split") or [len(range(size)[part * share : (part + 1) * share]) for part in range(count)]
    expect(sum(sizes) == size and len(sizes) == count, f"{sizes} are not {count} parts that add up to {size}")
    return movement.split(node.target, node[0], sizes, axis)


def _slice(node: ScopedNode) -> Tensor:
    starts, ranges = node.ints(1, "starts"), [range(size) for size in node.shape(0)]
    axes, steps = node.ints(3, "axes", range(len(starts))), node.ints(4, default=[1] * len(starts))
    for axis, start, end, step in zip(axes, starts, node.ints(2, "ends"), steps, strict=True):
        # Going backwards from before the first element, ONNX takes that element, and Python none.
        ranges[axis] = ranges[axis][max(start, -len(ranges[axis])) : end : step]
    return movement.take_ranges(node.target, node[0], ranges)


def _pad(node: ScopedNode) -> Tensor:
    x, pads, mode = node[0], node.ints(1, "pads"), node.mode("mode", "constant", "edge", "reflect", "wrap")
    axes, before, after = node.ints(3, default=range(x.ndim)), [0] * x.ndim, [0] * x.ndim
    for axis, first, last in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        before[axis], after[axis] = first, last
    if mode == "constant":
        return movement.pad(node.target, x, before, after, node.setting(2, "value", 0))
    sides = [side for pair in zip(before[2:], after[2:]) for side in pair]
    fits = (
        x.ndim == 4 and x.size and not any(before[:2] + after[:2]) and 0 <= min(sides) <= max(sides) < min(x.shape[2:])
    )
    if fits and mode != "wrap":
        shape = [sum(sizes) for sizes in zip(before, x.shape, after)]
        return node.target.bounded_by(node.target.written_by("pad2d", [x], shape, *x.shape, sides, mode), x)
    for axis, (first, last) in enumerate(zip(before, after)):
        if first or last:
            kept = np.arange(max(-first, 0), x.shape[axis] + min(last, 0))
            positions = np.pad(kept, (max(first, 0), max(last, 0)), mode)
            x = gather(node.target, x, node.constant(positions, np.int64), axis)
    return node.target.bounded_by(x, node[0])


def _tile(node: ScopedNode) -> Tensor:
    x, pairs = node[0], list(zip(node.ints(1), node.shape(0), strict=True))
    spread = x.view([each for size in x.shape for each in (1, size)])
    tiled = expand(node.target, spread, [each for pair in pairs for each in pair])
    return tiled.view([math.prod(pair) for pair in pairs])


def _depth_to_space(node: ScopedNode) -> Tensor:
    (n, c, h, w), block = node.shape(0), node.get("blocksize")
    depth = c // block**2
    expect(c % block**2 == 0, f"{c} channels do not fill blocks of {block}x{block}")
    if node.mode("mode", "DCR", "CRD") == "DCR":
        moved = transpose(node.target, node[0].view((n, block, block, depth, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        moved = transpose(node.target, node[0].view((n, depth, block, block, h, w)), (0, 1, 4, 2, 5, 3))
    return moved.view((n, depth, h * block, w * block))


def _space_to_depth(node: ScopedNode) -> Tensor:
    (n, c, h, w), block = node.shape(0), node.get("blocksize")
    expect(h % block == w % block == 0, f"blocks of {block} do not tile {h}x{w}")
    order = (0, 3, 5, 1, 2, 4) if node.mode("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    moved = transpose(node.target, node[0].view((n, c, h // block, block, w // block, block)), order)
    return moved.view((n, c * block**2, h // block, w // block))


def _constant_of_shape(node: ScopedNode) -> Tensor:
    value = node.get("value", np.zeros(1, np.float32))
    return full(node.target, node.ints(0), value.item(), value.dtype)


def _range(node: ScopedNode) -> Tensor:
    start, limit, step = map(node.setting, range(3))
    return arange(node.target, start, step, max(math.ceil((limit - start) / step), 0), node.value(0).dtype)


def _trilu(node: ScopedNode) -> Tensor:
    x, function = node[0], "triu" if node.get("upper", 1) else "tril"
    return node.target.written_by(function, [x], x.shape, x.shape, node.setting(1, default=0))


LOWERINGS: Lowerings = {
    "Identity": lambda node: node[0],
    "Dropout": _dropout,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": _transpose,
    "Concat": lambda node: movement.concat(node.target, node.tensors(), node.get("axis")),
    "Split": _split,
    "Slice": _slice,
    "Pad": _pad,
    "Expand": lambda node: expand(node.target, node[0], broadcast_shapes(node.shape(0), tuple(node.ints(1)))),
    "Tile": _tile,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "ConstantOfShape": _constant_of_shape,
    "Range": _range,
    "Trilu": _trilu,
}
