"""Selecting and placing single elements, by positions that are worked out on the device."""

from typing import Any

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.arithmetic import unary
from xpusim.frontends.lowering.target import Target


def arange(target: Target, start: float, step: float, count: int, dtype: Any = np.int64) -> Tensor:
    return target.written_by("range", [], [count], start, step, count, dtype=dtype)


def apart_from(target: Target, values: Tensor, memory: Tensor) -> Tensor:
    """`values`, or a copy if they lie within the `memory` that they are about to be written to."""
    overlaps = values.ptr < memory.ptr + memory.nbytes and memory.ptr < values.ptr + values.nbytes
    return unary(target, "copy", values) if overlaps else values


def put_rows(target: Target, table: Tensor, rows: Tensor, values: Tensor, accumulate: bool = False) -> None:
    """In place, touching no other row of `table`."""
    updates, index = (apart_from(target, each, table) for each in (values, rows))
    target.launch("index_put", table, updates, index, table, table.shape, [rows.size, 1], accumulate)
