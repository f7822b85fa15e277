"""The register tile: a few rows of the image, broadcast, against a panel of filter columns held in vectors.

A float sum is one chain of fused multiply-adds in depth order, so the tile's shape cannot change it. Integer sums run in
int32, which is exact for `MOST_STEPS` if one factor fits a byte. Wider filters are *split* as 256 * high + low,
and each half takes half of the vectors.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from xpusim.kernels.base.ir import (
    FLOAT32,
    INT16,
    INT32,
    INT64,
    array_data,
    broadcast,
    call_llvm,
    lane_constants,
    pointer_at,
    type_suffix,
)
from xpusim.kernels.base.target import instruction_set

TILE_ROWS = 6
_VECTORS, _LANES = {"avx512": (4, 16), "avx2": (2, 8), "portable": (2, 4)}[instruction_set()]
TILE_WORDS = _VECTORS * _LANES
SQUARE = min(_LANES, 8)

# A step adds two products of at most 2^7 * 2^15.
MOST_STEPS = 255

_FLOATS, _WORDS, _TOTALS = (ir.VectorType(element, _LANES) for element in (FLOAT32, INT32, INT64))


@intrinsic
def multiply_tile(
    _: Any,
    image: Any,
    row_offsets: Any,
    depth_offsets: Any,
    panels: Any,
    sums: Any,
    places: Any,
    steps: Any,
    width: Any,
    split: Any,
    resume: Any,
) -> Any:
    """Multiply `steps` of depth into `sums`, on top of what it holds if `resume`.

    `places` says where to start in `image` (in words), `row_offsets`, `panels` and `sums`. Rows of `sums` are as long as a
    full panel; lanes past the panel's `width` get junk.
    """
    is_float = image.dtype == types.float32
    vector_type = _FLOATS if is_float else _WORDS

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        image_data, row_table, depth_table, panel_data, sum_data = (
            array_data(context, builder, array_type, array) for array_type, array in zip(signature.args, arguments[:5])
        )
        image_start, first_row, panel_start, sum_start = cgutils.unpack_tuple(builder, arguments[5])
        steps, width, split, resume = arguments[6:]
        words = builder.gep(builder.bitcast(image_data, vector_type.element.as_pointer()), [image_start])
        rows = [
            builder.gep(words, [builder.load(builder.gep(row_table, [builder.add(first_row, INT64(row))]))])
            for row in range(TILE_ROWS)
        ]
        panel, sum_data = builder.gep(panel_data, [panel_start]), builder.gep(sum_data, [sum_start])
        halves = [panel, builder.gep(panel, [builder.select(split, width, INT64(TILE_WORDS // 2))])]
        vectors = [builder.gep(half, [INT64(lane)]) for half in halves for lane in range(0, TILE_WORDS // 2, _LANES)]
        step_pitch = builder.select(split, builder.add(width, width), width)
        slots = [cgutils.alloca_once(builder, vector_type) for _ in range(TILE_ROWS * _VECTORS)]

        for slot in slots:
            builder.store(vector_type(None), slot)
        if is_float:
            homes = [pointer_at(builder, sum_data, INT64(index * _LANES), _FLOATS) for index in range(len(slots))]
            with builder.if_then(resume):
                _copy(builder, homes, slots)
        with cgutils.for_range(builder, steps) as loop:
            depth_offset = builder.load(builder.gep(depth_table, [loop.index]))
            panel_offset = builder.mul(loop.index, step_pitch)
            columns = [builder.load(pointer_at(builder, at, panel_offset, vector_type), align=1) for at in vectors]
            for row, row_data in enumerate(rows):
                word = broadcast(builder, builder.load(builder.gep(row_data, [depth_offset]), align=1), _LANES)
                for slot, column in zip(slots[row * _VECTORS :], columns):
                    builder.store(_multiply_add(builder, word, column, builder.load(slot)), slot)
        if is_float:
            _copy(builder, slots, homes)
        else:
            _add_to_totals(builder, [builder.load(slot) for slot in slots], sum_data, split, resume)

    integer, flag = types.int64, types.boolean
    return types.void(image, row_offsets, depth_offsets, panels, sums, places, integer, integer, flag, flag), generate


def _copy(builder: Any, sources: list[Any], targets: list[Any]) -> None:
    for source, target in zip(sources, targets):
        builder.store(builder.load(source, align=4), target, align=4)


def _multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    if total.type == _FLOATS:
        return call_llvm(builder, f"llvm.fma.{type_suffix(_FLOATS)}", _FLOATS, left, right, total)
    # LLVM recognises this shape as one instruction (pmaddwd, or vpdpwssd with the addition).
    narrow, wide = ir.VectorType(INT16, 2 * _LANES), ir.VectorType(INT32, 2 * _LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(factor, narrow), wide) for factor in (left, right)))
    even, odd = (
        builder.shuffle_vector(products, products, lane_constants(range(first, 2 * _LANES, 2))) for first in (0, 1)
    )
    return builder.add(total, builder.add(even, odd))


def _add_to_totals(builder: Any, partial_sums: list[Any], totals: Any, split: Any, resume: Any) -> None:
    def add(values: list[Any]) -> None:
        homes = [pointer_at(builder, totals, INT64(index * _LANES), _TOTALS) for index in range(len(values))]
        with builder.if_else(resume) as (resuming, starting):
            with resuming:
                for home, value in zip(homes, values):
                    builder.store(builder.add(builder.load(home, align=8), widened(value)), home, align=8)
            with starting:
                for home, value in zip(homes, values):
                    builder.store(widened(value), home, align=8)

    def widened(halves: tuple[Any, ...]) -> Any:
        *high, low = (builder.sext(half, _TOTALS) for half in halves)
        return builder.add(builder.shl(high[0], _TOTALS([8] * _LANES)), low) if high else low

    half = _VECTORS // 2
    highs = [index for index in range(len(partial_sums)) if index % _VECTORS < half]
    with builder.if_else(split) as (in_halves, whole):
        with in_halves:
            add([(partial_sums[index], partial_sums[index + half]) for index in highs])
        with whole:
            add([(partial_sum,) for partial_sum in partial_sums])


@intrinsic
def transpose_square(_: Any, source: Any, source_at: Any, source_pitch: Any, target: Any, at: Any, pitch: Any) -> Any:
    """Copy a square of `SQUARE` 32-bit elements a side, turning its rows into columns."""
    line_type = ir.VectorType(FLOAT32, SQUARE)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def line_pointers(first_argument: int) -> list[Any]:
            array, start, line_pitch = arguments[first_argument : first_argument + 3]
            data = array_data(context, builder, signature.args[first_argument], array)
            starts = [builder.add(start, builder.mul(line_pitch, INT64(line))) for line in range(SQUARE)]
            return [pointer_at(builder, data, line_start, line_type) for line_start in starts]

        lines = [builder.load(pointer, align=4) for pointer in line_pointers(0)]
        for line, pointer in zip(_transposed(builder, lines), line_pointers(3)):
            builder.store(line, pointer, align=4)

    integer = types.int64
    return types.void(source, integer, integer, target, integer, integer), generate


def _transposed(builder: Any, lines: list[Any]) -> list[Any]:
    """Each round swaps one bit of the line's number with the same bit of the lane's."""
    lines = list(lines)
    for bit in (1 << power for power in range(SQUARE.bit_length() - 1)):
        lower = lane_constants(SQUARE + lane - bit if lane & bit else lane for lane in range(SQUARE))
        upper = lane_constants(SQUARE + lane if lane & bit else lane + bit for lane in range(SQUARE))
        for line in range(SQUARE):
            if not line & bit:
                pair = lines[line], lines[line + bit]
                lines[line], lines[line + bit] = (builder.shuffle_vector(*pair, order) for order in (lower, upper))
    return lines
