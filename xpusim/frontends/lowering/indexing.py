"""Selecting and placing single elements, by positions that are worked out on the device."""

import math
from typing import Any

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.arithmetic import binary, unary
from xpusim.frontends.lowering.movement import gather
from xpusim.frontends.lowering.target import Shape, Target
from xpusim.schema.arguments import expect


def arange(target: Target, start: float, step: float, count: int, dtype: Any = np.int64) -> Tensor:
    out = target.empty([count], dtype)
    if count:
        target.launch("range", out, start, step, count)
    return out


def offsets(target: Target, index: Tensor, size: int, stride: int) -> Tensor:
    """index * stride, looked up in a table so that the device checks each index against its own axis."""
    return gather(target, arange(target, 0, stride, size), index, 0)


def element_positions(target: Target, shape: Shape, index: Tensor, axis: int) -> Tensor:
    """Where in a row-major tensor the elements lie that have `index` on one axis, and its place on the others."""
    others = [each for each in range(len(shape)) if each != axis]
    fits = index.ndim == len(shape) and all(index.shape[each] <= shape[each] for each in others)
    expect(fits, f"an index of shape {index.shape} does not fit a tensor of shape {shape}")
    positions = offsets(target, index, shape[axis], math.prod(shape[axis + 1 :]))
    for each in others:
        starts = arange(target, 0, math.prod(shape[each + 1 :]), index.shape[each])
        binary(target, "add", positions, starts.view((starts.size, *[1] * (index.ndim - 1 - each))), out=positions)
    return positions


def apart_from(target: Target, values: Tensor, memory: Tensor) -> Tensor:
    """`values`, or a copy if they lie within the `memory` that they are about to be written to."""
    overlaps = values.ptr < memory.ptr + memory.nbytes and memory.ptr < values.ptr + values.nbytes
    return unary(target, "copy", values) if overlaps else values


def put_rows(target: Target, table: Tensor, rows: Tensor, values: Tensor, accumulate: bool = False) -> None:
    """In place, touching no other row of `table`."""
    updates, index = (apart_from(target, each, table) for each in (values, rows))
    target.launch("index_put", table, updates, index, table, table.shape, [rows.size, 1], accumulate)
