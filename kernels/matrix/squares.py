"""Copies that turn the rows of a small square into columns, in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.ir import FLOAT32, INT16, INT64, array_data, lane_constants, pointer_at
from xpusim.kernels.base.vector import lane_count

SQUARE = min(lane_count(4), 8)
_WORDS, _HALF_WORDS = ir.VectorType(FLOAT32, SQUARE), ir.VectorType(INT16, SQUARE)


@intrinsic
def transpose_square(_: Any, source: Any, source_at: Any, source_pitch: Any, target: Any, at: Any, pitch: Any) -> Any:
    """Copy `SQUARE` lines of `SQUARE` 32-bit words. Places and pitches count each array's own elements."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        pointers = _line_pointers(context, builder, source, arguments[:3], _WORDS)
        lines = [builder.load(pointer, align=1) for pointer in pointers]
        _store_transposed(builder, lines, _line_pointers(context, builder, target, arguments[3:], _WORDS))

    integer = types.int64
    return types.void(source, integer, integer, target, integer, integer), generate


@intrinsic
def transpose_pairs(
    _: Any, source: Any, source_at: Any, source_pitch: Any, target: Any, at: Any, pitch: Any, partner: Any
) -> Any:
    """The same, where each word is made of an int16 and the one `partner` elements on."""
    interleaved = lane_constants(lane // 2 + lane % 2 * SQUARE for lane in range(2 * SQUARE))

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        array, start, line_pitch = arguments[:3]
        halves = (
            _line_pointers(context, builder, source, (array, half_start, line_pitch), _HALF_WORDS)
            for half_start in (start, builder.add(start, arguments[6]))
        )
        pairs = ([builder.load(pointer, align=1) for pointer in pointers] for pointers in zip(*halves))
        lines = [builder.bitcast(builder.shuffle_vector(*pair, interleaved), _WORDS) for pair in pairs]
        _store_transposed(builder, lines, _line_pointers(context, builder, target, arguments[3:6], _WORDS))

    integer = types.int64
    return types.void(source, integer, integer, target, integer, integer, integer), generate


def _line_pointers(context: Any, builder: Any, array_type: Any, place: Any, line_type: Any) -> list[Any]:
    array, start, pitch = place
    data = array_data(context, builder, array_type, array)
    starts = [builder.add(start, builder.mul(pitch, INT64(line))) for line in range(SQUARE)]
    return [pointer_at(builder, data, line_start, line_type) for line_start in starts]


def _store_transposed(builder: Any, lines: list[Any], pointers: list[Any]) -> None:
    for line, pointer in zip(transposed(builder, lines), pointers):
        builder.store(line, pointer, align=4)


def transposed(builder: Any, lines: list[Any]) -> list[Any]:
    """Each round swaps one bit of the line's number with the same bit of the lane's."""
    lines = lines.copy()
    for bit in (1 << power for power in range(SQUARE.bit_length() - 1)):
        lower = lane_constants(SQUARE + lane - bit if lane & bit else lane for lane in range(SQUARE))
        upper = lane_constants(SQUARE + lane if lane & bit else lane + bit for lane in range(SQUARE))
        for line in range(SQUARE):
            if not line & bit:
                pair = lines[line], lines[line + bit]
                lines[line], lines[line + bit] = (builder.shuffle_vector(*pair, order) for order in (lower, upper))
    return lines
