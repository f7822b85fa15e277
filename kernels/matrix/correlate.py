"""Runs an arranged correlation."""

import itertools
import math

import numpy as np

from xpusim.kernels.base.tasks import new_counter
from xpusim.kernels.base.threads import most_parts, run_parallel
from xpusim.kernels.matrix.arrangement import Arrangement, Phase, Staging, arrange_phase
from xpusim.kernels.matrix.blocked import multiply_blocks, packs_in_passing
from xpusim.kernels.matrix.carries import find_ranges
from xpusim.kernels.matrix.geometry import Arithmetic, Correlation
from xpusim.kernels.matrix.packing import pack_filters, stage_image, stage_interleaved
from xpusim.kernels.matrix.plain import correlate_plainly
from xpusim.kernels.matrix.quantisation import Multiplicand, Quantised, Recall, largest_of, max_abs, product_scale
from xpusim.kernels.matrix.scratch import scratch
from xpusim.kernels.matrix.storing import UNFINISHED, Finish, finish_plainly
from xpusim.kernels.matrix.tile import TILE_WORDS

_FLOAT32 = Arithmetic(np.float32(0), np.float32(1))
_NOT_PACKED = np.empty(0, np.uint32)
_PRODUCTS_PER_OPERATION = 8


def unpack(image: Multiplicand, filters: Multiplicand) -> tuple[np.ndarray, np.ndarray, Arithmetic]:
    if isinstance(image, Quantised) and isinstance(filters, Quantised):
        if image.integers.dtype != filters.integers.dtype:
            raise TypeError("both operands of a product must be quantised to integers of one width")
        zero = np.int64(0) if image.integers.dtype == np.int16 else np.float64(0)
        return image.integers, filters.integers, Arithmetic(zero, product_scale(image, filters))
    if isinstance(image, np.ndarray) and isinstance(filters, np.ndarray):
        return image, filters, _FLOAT32
    raise TypeError("either both operands of a product are quantised, or neither is")


def correlate(
    arrangement: Arrangement, image: Multiplicand, filters: Multiplicand, out: np.ndarray, finish: Finish = UNFINISHED
) -> float | None:
    """Returns the largest magnitude that it stored, if it saw that in passing."""
    recall = filters.recall if isinstance(filters, Quantised) else None
    image, filters, arithmetic = unpack(image, filters)
    correlation, image, filters = arrangement.correlation, image.reshape(-1), filters.reshape(-1)
    # Staged padding is zeros, which would turn an infinite filter value into NaN.
    if not arrangement.affordable or (arrangement.padded and arithmetic is _FLOAT32 and math.isinf(max_abs(filters))):
        finish = finish._replace(branch=finish.branch.copy())  # It may be the output.
        for axes in itertools.product(*arrangement.phases):
            work = correlation.groups * correlation.items * correlation.channels * correlation.columns
            work *= math.prod(axis.positions * axis.taps for axis in axes)
            run_parallel(correlate_plainly, work, correlation, axes, image, filters, arithmetic, out.reshape(-1))
        finish_plainly(out, finish)
        return None

    per_word = 4 // image.itemsize
    staging = arrangement.staging[per_word]
    phases = [arrange_phase(correlation, staging, axes, per_word) for axes in itertools.product(*arrangement.phases)]
    int16_channels = correlation.channels + correlation.channels % 2 if per_word == 2 else 0
    ranges = np.zeros((most_parts(), 2, int16_channels), np.int16)
    if staging is not None:
        image = _staged(image, correlation, staging, ranges)
    elif per_word == 2:
        run_parallel(find_ranges, image.size // 2, image, correlation, ranges)
    largest, out = [], out.reshape(-1)
    for phase in phases:
        panels = _panels(phase, filters, recall)
        words = phase.groups * phase.columns * phase.image_depth.length
        work = words * phase.image_rows.length // _PRODUCTS_PER_OPERATION + 2 * words + 4 * out.size
        operands = image, ranges, filters, panels
        largest += run_parallel(multiply_blocks, work, *operands, phase, arithmetic, finish, out, new_counter())
    return largest_of(largest)


def _staged(image: np.ndarray, correlation: Correlation, staging: Staging, ranges: np.ndarray) -> np.ndarray:
    if staging.interleaved:
        lines = -(-correlation.groups // TILE_WORDS) * staging.pitches.group
        words = scratch((lines * TILE_WORDS,), np.uint32)
        run_parallel(stage_interleaved, 3 * words.size, image, correlation, staging, words, ranges)
        return words.view(image.dtype).reshape(lines, -1)
    words = scratch((correlation.groups * staging.pitches.group,), np.uint32)
    run_parallel(stage_image, 2 * words.size, image, correlation, staging, words, ranges)
    return words.view(image.dtype)


def _panels(phase: Phase, filters: np.ndarray, recall: Recall | None) -> np.ndarray:
    words = phase.groups * phase.columns * phase.image_depth.length

    def pack(is_kept: bool) -> np.ndarray:
        if not is_kept and packs_in_passing(phase):
            return _NOT_PACKED
        # The tile reads its full width from a narrow panel too.
        panels = scratch((words + TILE_WORDS,), np.uint32, is_kept)
        panels[words:] = 0
        run_parallel(pack_filters, 4 * words, filters, phase, panels)
        return panels

    layout = phase.groups, phase.columns, phase.filters, phase.filter_depth, phase.paired_depth
    return pack(False) if recall is None else recall(layout, 4 * words, pack)
