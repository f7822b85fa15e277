"""Decides when the tile must carry an int16 sum out of its 32 bits.

The values of each channel of the image lie within some *radius* of some *centre*. A *run* of steps therefore adds to a
sum the centres times the filters, which is known beforehand, give or take the radii times the filters' magnitudes.
The tile starts each run with the known part taken off. The sum may wrap on the way, but it ends within 32 bits as long
as the unknown part keeps to a budget. That allows five to ten steps for the usual data, a single one for full-scale
data, and any number for int8.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.compiler import helper, inline, kernel
from xpusim.kernels.base.ir import INT16, INT32, INT64, array_data, broadcast, call_llvm, first_lanes, type_suffix
from xpusim.kernels.base.numba_internals import cgutils
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.matrix.geometry import Correlation
from xpusim.kernels.matrix.tile import TILE_WORDS, multiply_pairs

# A run ends less than 2^16 from its unknown part. Radii are halved so that they fit in an int16, and so is this.
_BUDGET = (2**31 - 2**16) // 2
# A wider range is centred on 0. So only a step with no known part can pass the budget by itself, and such a step
# starts from a negative sum, which leaves room even for 2 * (-2^15)^2.
_WIDEST_CENTRED = 3 * 2**14

_LINE, _HALVES = ir.VectorType(INT32, TILE_WORDS), ir.VectorType(INT16, 2 * TILE_WORDS)


@inline
def widen_ranges(words: np.ndarray, start: int, count: int, ranges: np.ndarray, channel: int) -> None:
    """`ranges` are the least and the greatest value of each channel. These words hold `channel` and the next."""
    least = greatest = next_least = next_greatest = np.int32(0)
    for index in range(start, start + count):
        word = np.int32(read(words, index))
        shifted = np.int32(word << 16)
        least, greatest = min(least, shifted), max(greatest, shifted)
        next_least, next_greatest = min(next_least, word), max(next_greatest, word)
    _widen(ranges, channel, np.int16(least >> 16), np.int16(greatest >> 16))
    _widen(ranges, channel + 1, np.int16(next_least >> 16), np.int16(next_greatest >> 16))


@inline
def _widen(ranges: np.ndarray, channel: int, least: np.int16, greatest: np.int16) -> None:
    write(ranges, channel, min(read(ranges, channel), least))
    write(ranges, ranges.shape[1] + channel, max(read(ranges, ranges.shape[1] + channel), greatest))


@kernel
def find_ranges(part: int, parts: int, values: np.ndarray, correlation: Correlation, all_ranges: np.ndarray) -> None:
    """Of an image that is not staged, whose channels lie side by side."""
    ranges = all_ranges[part]
    items, samples = correlation.items, correlation.groups * correlation.items
    for sample in range(samples * part // parts, samples * (part + 1) // parts):
        start = sample // items * correlation.image.group + sample % items * correlation.image.outer
        for channel in range(correlation.channels):
            value = read(values, start + channel)
            _widen(ranges, channel, value, value)


@helper
def centres_and_radii(ranges: np.ndarray) -> np.ndarray:
    """From the ranges that each thread found. Both come as words, and the radii halved."""
    spans = np.empty(ranges.shape[1:], np.int16)
    for channel in range(ranges.shape[2]):
        least = greatest = 0
        for part in range(len(ranges)):
            least, greatest = min(least, ranges[part, 0, channel]), max(greatest, ranges[part, 1, channel])
        centre = (least + greatest) >> 1 if greatest - least <= _WIDEST_CENTRED else 0
        spans[0, channel], spans[1, channel] = centre, (max(greatest - centre, centre - least) + 1) >> 1
    return spans.view(np.int32)


@inline
def list_spans(spans: np.ndarray, taps: int, first_step: int, steps: int, step_spans: np.ndarray) -> None:
    """Write the centres and the radii of each step in turn."""
    word, tap = divmod(first_step, taps)
    for step in range(steps):
        write(step_spans, 2 * step, read(spans, word))
        write(step_spans, 2 * step + 1, read(spans, spans.shape[1] + word))
        tap += 1
        if tap == taps:
            word, tap = word + 1, 0


@intrinsic
def plan_runs(_: Any, panels: Any, start: Any, width: Any, steps: Any, step_spans: Any, runs: Any) -> Any:
    """Cut some steps of an int16 panel into the longest runs that no column's budget forbids.

    `runs` gets the lines that `tile` describes, of which there are at most `steps + 2`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, start, width, steps, _, _ = arguments
        words = builder.gep(array_data(context, builder, panels, arguments[0]), [start])
        spans = array_data(context, builder, step_spans, arguments[4])
        lines = builder.bitcast(array_data(context, builder, runs, arguments[5]), _LINE.as_pointer())
        latest = cgutils.alloca_once_value(builder, lines)
        known, unknown, taken = (cgutils.alloca_once_value(builder, _LINE(None)) for _ in range(3))
        inside = first_lanes(builder, width, TILE_WORDS)

        def end_run(end: Any) -> None:
            upper = builder.not_(builder.ashr(builder.load(known), _LINE(16)))
            builder.store(builder.sub(builder.load(taken), upper), taken)
            builder.store(builder.gep(builder.load(latest), [INT64(1)]), latest)
            ends = broadcast(builder, builder.trunc(end, INT32), TILE_WORDS)
            builder.store(builder.or_(builder.shl(upper, _LINE(16)), ends), builder.load(latest), align=4)
            for total in (known, unknown):
                builder.store(_LINE(None), total)

        def span_line(step: Any, which: int) -> Any:
            place = builder.gep(spans, [builder.add(builder.add(step, step), INT64(which))])
            return broadcast(builder, builder.load(place), TILE_WORDS)

        with cgutils.for_range(builder, steps) as loop:
            step = loop.index
            start_of_line = builder.gep(words, [builder.mul(step, width)])
            line = builder.load(builder.bitcast(start_of_line, _LINE.as_pointer()), align=4)
            centres, radii = span_line(step, 0), span_line(step, 1)
            # Magnitudes are negative here, since that of -2^15 is no int16.
            halves = builder.bitcast(line, _HALVES)
            magnitudes = call_llvm(builder, f"llvm.smin.{type_suffix(_HALVES)}", _HALVES, halves, builder.neg(halves))
            cost = multiply_pairs(builder, builder.bitcast(magnitudes, _LINE), radii)
            over = builder.icmp_signed("<", builder.add(builder.load(unknown), cost), _LINE(-_BUDGET))
            is_over = cgutils.is_true(builder, builder.bitcast(builder.and_(over, inside), ir.IntType(TILE_WORDS)))
            with builder.if_then(is_over, likely=False):
                end_run(step)
            builder.store(builder.add(builder.load(unknown), cost), unknown)
            builder.store(builder.add(builder.load(known), multiply_pairs(builder, line, centres)), known)
        end_run(steps)
        builder.store(builder.load(taken), lines, align=4)

    integer = types.int64
    return types.void(panels, integer, integer, integer, step_spans, runs), generate
