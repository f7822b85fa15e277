"""The sums that the tile leaves in memory, and their rounding to float32."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import helper, inline
from xpusim.kernels.base.ir import FLOAT32, INT32, INT64, array_data, broadcast, pointer_at
from xpusim.kernels.base.vector import aligned_empty, read, write
from xpusim.kernels.matrix.geometry import Arithmetic
from xpusim.kernels.matrix.tile import TILE_WORDS

_MOST_CARRIED_STEPS = 2**16 - 1  # After more, the upper halves of int16 sums could overflow too.
_FLOAT_LINE = ir.VectorType(FLOAT32, TILE_WORDS)


class Sums(NamedTuple):
    """Those of one task. Each panel has a line for each row."""

    running: np.ndarray
    is_carried: bool  # They are of int16 products, and so in the two parts that `tile` describes.
    is_deep: bool  # Too deep to carry, so each block of steps starts afresh and is added to `totals`.
    totals: np.ndarray
    scale: np.float32
    biases: np.ndarray
    rounded: np.ndarray  # One panel's results.


@helper
def new_sums(rows: int, panels: int, depth: int, arithmetic: Arithmetic) -> Sums:
    is_carried = isinstance(arithmetic.zero, np.int64)
    is_deep = is_carried and depth > _MOST_CARRIED_STEPS
    running = aligned_empty(panels * rows * TILE_WORDS, type(arithmetic.zero))
    totals, rounded = np.empty(running.size * is_deep, np.int64), aligned_empty(rows * TILE_WORDS, np.float32)
    biases = np.full(TILE_WORDS, -0.0, np.float32)  # Only this zero leaves both zeros as they are.
    return Sums(running, is_carried, is_deep, totals, arithmetic.scale, biases, rounded)


@inline
def add_to_totals(sums: Sums, start: int, rows: int) -> None:
    halves, totals = sums.running.view(np.int32), sums.totals
    for row in range(start, start + rows * TILE_WORDS, TILE_WORDS):
        for column in range(TILE_WORDS):
            low, upper = read(halves, 2 * row + column), read(halves, 2 * row + TILE_WORDS + column)
            write(totals, row + column, read(totals, row + column) + low + (upper << 16))


@inline
def round_panel(sums: Sums, start: int, rows: int, bias: np.ndarray, first_column: int, width: int) -> None:
    """Fill `rounded` from the sums at `start`. `bias` is empty if there is none."""
    for column in range(width if bias.size else 0):
        sums.biases[column] = bias[first_column + column]
    for at in range(0, rows * TILE_WORDS, TILE_WORDS):
        if sums.is_deep:
            _round_row(sums.totals, start + at, sums.scale, sums.biases, sums.rounded, at)
        elif sums.is_carried:
            _round_carried_row(sums.running, start + at, sums.scale, sums.biases, sums.rounded, at)
        else:
            _round_row(sums.running, start + at, sums.scale, sums.biases, sums.rounded, at)


def _rounder(round_line: Callable[[Any, Any], Any]) -> Any:
    @intrinsic
    def round_row(_: Any, sums: Any, at: Any, scale: Any, biases: Any, rounded: Any, rounded_at: Any) -> Any:
        """Round a row of sums to float32, scale it and add a line of biases."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            total = round_line(builder, builder.gep(array_data(context, builder, sums, arguments[0]), [arguments[1]]))
            scaled = builder.fmul(total, broadcast(builder, arguments[2], TILE_WORDS))
            line = pointer_at(builder, array_data(context, builder, biases, arguments[3]), INT64(0), _FLOAT_LINE)
            target = pointer_at(builder, array_data(context, builder, rounded, arguments[4]), arguments[5], _FLOAT_LINE)
            builder.store(builder.fadd(scaled, builder.load(line, align=4)), target, align=4)

        return types.void(sums, types.int64, types.float32, biases, rounded, types.int64), generate

    return round_row


def _round_whole(builder: Any, sums: Any) -> Any:
    element = sums.type.pointee
    line = builder.load(pointer_at(builder, sums, INT64(0), ir.VectorType(element, TILE_WORDS)), align=4)
    return builder.sitofp(line, _FLOAT_LINE) if element == INT64 else builder.fptrunc(line, _FLOAT_LINE)


def _round_carried(builder: Any, sums: Any) -> Any:
    """Each is cut at bit 24 into two parts that float32 holds exactly, so that only their addition rounds."""
    words = ir.VectorType(INT32, TILE_WORDS)
    eight, sixteen, low_bits = words(8), words(16), words(2**24 - 1)
    lines = builder.bitcast(sums, words.as_pointer())
    low, upper = (builder.load(builder.gep(lines, [INT64(line)]), align=1) for line in (0, 1))
    above = builder.sitofp(builder.ashr(builder.add(upper, builder.ashr(low, sixteen)), eight), _FLOAT_LINE)
    below = builder.sitofp(builder.and_(builder.add(low, builder.shl(upper, sixteen)), low_bits), _FLOAT_LINE)
    return builder.fadd(builder.fmul(above, _FLOAT_LINE(2.0**24)), below)


_round_row, _round_carried_row = _rounder(_round_whole), _rounder(_round_carried)
