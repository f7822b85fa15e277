"""Operators that select or place elements by index."""

import math
from typing import Any

import numpy as np

from xpusim.device.current import current_state
from xpusim.device.tensor import Tensor
from xpusim.device_api.declare.host import VectorParam
from xpusim.frontends.lowering.arithmetic import cast, unary
from xpusim.frontends.lowering.movement import concat, gather, transpose, where
from xpusim.frontends.lowering.target import axis_of, dims
from xpusim.frontends.onnx.graph import supports
from xpusim.frontends.onnx.operators.calls import binary
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.schema.arguments import expect


def _from_start(node: ScopedNode, indices: Tensor, size: Any) -> Tensor:
    moved = binary(node, "add", indices, node.constant(size, indices.dtype))
    return where(node.target, binary(node, "less_than", indices, 0), moved, indices)


def _indices(node: ScopedNode, size: Any) -> Tensor:
    """Input 1, with the negative ones counted from the start instead. `size` may have a value for each column."""
    if not node.is_constant(1):
        return _from_start(node, node[1], size)
    positions = node.host(1)
    expect(np.all((np.negative(size) <= positions) & (positions < size)), f"an index is outside an axis of size {size}")
    return node.constant(positions % size, np.int64)


def _gather(node: ScopedNode) -> Tensor:
    x, axis = node[0], axis_of(node.get("axis", 0), node[0].ndim)
    return gather(node.target, x, _indices(node, x.shape[axis]), axis)


def _gather_elements(node: ScopedNode) -> Tensor:
    x, axis, shape = node[0], axis_of(node.get("axis", 0), node[0].ndim), node.shape(1)
    fits = len(shape) == x.ndim and all(shape[each] <= x.shape[each] for each in range(x.ndim) if each != axis)
    expect(fits, f"an index of shape {shape} does not fit a tensor of shape {x.shape}")
    return node.target.written_by("gather_element", [x, _indices(node, x.shape[axis])], shape, x.shape, shape, axis)


def _points(node: ScopedNode, batch_axes: int = 0) -> tuple[Tensor, tuple[int, ...]]:
    """Input 1 as rows of positions along the leading axes of input 0, and the shape of what they select."""
    shape, (*outer, depth) = node.shape(0), node.shape(1)
    fits = 0 < depth <= len(shape) - batch_axes and tuple(outer[:batch_axes]) == shape[:batch_axes]
    expect(fits, f"an index of shape {node.shape(1)} does not fit a tensor of shape {shape}")
    points = _indices(node, shape[batch_axes : batch_axes + depth])
    if batch_axes:
        batches = node.constant(np.moveaxis(np.indices(outer)[:batch_axes], 0, -1), points.dtype)
        points = concat(node.target, [batches, points], -1)
    return points.view((math.prod(outer), batch_axes + depth)), (*outer, *shape[batch_axes + depth :])


def _gather_nd(node: ScopedNode) -> Tensor:
    points, shape = _points(node, node.get("batch_dims", 0))
    return node.target.written_by("gather_nd", [node[0], points], shape, node.shape(0), points.shape)


def _scatter_nd(node: ScopedNode) -> Tensor:
    x, updates, (points, shape), reduction = node[0], node[2], _points(node), node.get("reduction", "none")
    supports(reduction in ("none", "add"), f"the reduction {reduction}")
    expect(updates.shape == shape, f"the updates have shape {updates.shape}, but the index selects {shape}")
    if not updates.size:
        return x
    out = unary(node.target, "copy", x)  # It is made only if something else still needs `x`.
    index = VectorParam(None, points.size, points)
    node.target.launch("scatter_nd", None, updates, out, index, x.shape, points.shape, reduction == "none")
    return out


def _non_zero(node: ScopedNode) -> Tensor:
    """NonZero comes here as two nodes. The first counts the elements, and the second gets that count as input 1."""
    x = node[0]
    if not node.has(1):
        if not x.size:
            return node.constant([0], np.int64)
        return node.target.written_by("nonzero_count", [x], [1], x.size, dtype=np.int64)
    # A count that a timing-only run has not computed takes its upper bound.
    count, shape = node.setting(1) or x.size * current_state().settings.timing_only, dims(x.shape)
    rows = node.target.written_by("nonzero_compute", [x], (count, len(shape)), shape, count, dtype=np.int64)
    return transpose(node.target, rows, (1, 0))


def _one_hot(node: ScopedNode) -> Tensor:
    target, depth, values = node.target, int(node.setting(1)), node[2]
    expect(values.size == 2 and depth > 0, f"it takes 2 values and a positive depth, not {values.size} and {depth}")
    classes = _from_start(node, cast(target, node[0], np.int64), depth)
    axis = axis_of(node.get("axis", -1), classes.ndim + 1)
    places = node.constant(np.arange(depth).reshape(-1, *[1] * (classes.ndim - axis)), np.int64)
    is_hot = binary(node, "equal", classes.view((*classes.shape[:axis], 1, *classes.shape[axis:])), places)
    return gather(target, values.view([2]), cast(target, is_hot, np.int32), 0)


LOWERINGS: Lowerings = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "ScatterND": _scatter_nd,
    "NonZero": _non_zero,
    "OneHot": _one_hot,
}
