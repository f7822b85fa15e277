"""Transposes a batch of matrices, in square tiles that are turned in registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.lib.stride_tricks import as_strided

from xpusim.kernels.base.compiler import inline, kernel
from xpusim.kernels.base.ir import INT64, array_data, lane_constants, pointer_at
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write

_TILE = 16
# The side of a thread's unit of work. Its cache lines and pages stay at hand until they are used up.
_BLOCK = 64


def transpose_last_axes(source: np.ndarray, target: np.ndarray) -> None:
    """Copy between views [..., rows, columns]. The source is dense down the columns, and the target along the rows."""
    run_parallel(_transpose, target.size, *_flattened(source), *_flattened(target), np.array(target.shape))


def _flattened(view: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The memory that a view spans, and its strides in elements."""
    strides = np.array(view.strides) // view.itemsize
    span = 1 + sum((size - 1) * stride for size, stride in zip(view.shape, strides))
    return as_strided(view, (span,), (view.itemsize,)), strides


@intrinsic
def _turn_tile(_: Any, source: Any, origin: Any, source_pitch: Any, target: Any, corner: Any, target_pitch: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        line_type = ir.VectorType(context.get_data_type(target.dtype), _TILE)

        def line_pointers(array_type: Any, array: Any, first: Any, pitch: Any) -> list[Any]:
            data = array_data(context, builder, array_type, array)
            starts = (builder.add(first, builder.mul(pitch, INT64(line))) for line in range(_TILE))
            return [pointer_at(builder, data, start, line_type) for start in starts]

        lines = [builder.load(pointer, align=1) for pointer in line_pointers(source, *values[:3])]
        half = _TILE // 2
        zips = [lane_constants(first + lane // 2 + lane % 2 * _TILE for lane in range(_TILE)) for first in (0, half)]
        # Each perfect shuffle moves one bit of an element's line number into its lane number.
        for _round in range(_TILE.bit_length() - 1):
            lines = [builder.shuffle_vector(*pair, picks) for pair in zip(lines[:half], lines[half:]) for picks in zips]
        for line, pointer in zip(lines, line_pointers(target, *values[3:])):
            builder.store(line, pointer, align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


@inline
def _turn_block(
    source: np.ndarray,
    origin: int,
    source_pitch: int,
    target: np.ndarray,
    corner: int,
    target_pitch: int,
    rows: int,
    columns: int,
) -> None:
    if min(rows, columns) >= _TILE:
        for next_row in range(0, rows, _TILE):
            for next_column in range(0, columns, _TILE):
                # A last tile steps back over its neighbour, so that it is whole.
                row, column = min(next_row, rows - _TILE), min(next_column, columns - _TILE)
                start, end = origin + column * source_pitch + row, corner + row * target_pitch + column
                _turn_tile(source, start, source_pitch, target, end, target_pitch)
    elif rows < columns:
        for row in range(rows):
            for column in range(columns):
                write(target, corner + row * target_pitch + column, read(source, origin + column * source_pitch + row))
    else:
        for column in range(columns):
            for row in range(rows):
                write(target, corner + row * target_pitch + column, read(source, origin + column * source_pitch + row))


@kernel
def _transpose(
    part: int,
    parts: int,
    source: np.ndarray,
    source_strides: np.ndarray,
    target: np.ndarray,
    target_strides: np.ndarray,
    shape: np.ndarray,
) -> None:
    rows, columns, source_pitch, target_pitch = shape[-2], shape[-1], source_strides[-1], target_strides[-2]
    blocks_down, blocks_across = (rows + _BLOCK - 1) // _BLOCK, (columns + _BLOCK - 1) // _BLOCK
    blocks = blocks_down * blocks_across
    for axis in range(len(shape) - 2):
        blocks *= shape[axis]
    for block in range(blocks * part // parts, blocks * (part + 1) // parts):
        matrix, within = divmod(block, blocks_down * blocks_across)
        row, column = within // blocks_across * _BLOCK, within % blocks_across * _BLOCK
        origin, corner = column * source_pitch + row, row * target_pitch + column
        for axis in range(len(shape) - 3, -1, -1):
            matrix, position = divmod(matrix, shape[axis])
            origin += position * source_strides[axis]
            corner += position * target_strides[axis]
        height, width = min(_BLOCK, rows - row), min(_BLOCK, columns - column)
        _turn_block(source, origin, source_pitch, target, corner, target_pitch, height, width)
