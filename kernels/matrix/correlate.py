"""Runs an arranged correlation."""

import functools
import itertools
import math

import numpy as np

from xpusim.kernels.base.tasks import new_counter
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.matrix.arrangement import Arrangement, Phase, Staging, arrange_phase
from xpusim.kernels.matrix.blocked import multiply_blocks, packs_in_passing
from xpusim.kernels.matrix.geometry import Arithmetic, Correlation
from xpusim.kernels.matrix.packing import pack_filters, stage_image, stage_interleaved
from xpusim.kernels.matrix.plain import correlate_plainly
from xpusim.kernels.matrix.quantisation import Multiplicand, Quantised, Recall, max_abs, product_scale
from xpusim.kernels.matrix.scratch import scratch
from xpusim.kernels.matrix.tile import MOST_CARRIED_STEPS, TILE_WORDS

_Panels = tuple[np.ndarray, np.ndarray]
"""Packed filters, and their carry marks."""

_FLOAT32 = Arithmetic(np.float32(0), np.float32(1))
_NOT_PACKED = np.empty(0, np.uint32), np.empty(0, np.uint8)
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


def correlate(arrangement: Arrangement, image: Multiplicand, filters: Multiplicand, out: np.ndarray) -> None:
    is_never_negative = isinstance(image, Quantised) and not image.is_signed
    recall = filters.recall if isinstance(filters, Quantised) else None
    image, filters, arithmetic = unpack(image, filters)
    # Staged padding is zeros, which would turn an infinite filter value into NaN.
    plainly = not arrangement.affordable or (
        arrangement.padded and arithmetic is _FLOAT32 and math.isinf(max_abs(filters))
    )
    correlation = arrangement.correlation
    image, filters, out = image.reshape(-1), filters.reshape(-1), out.reshape(-1)
    if plainly:
        for axes in itertools.product(*arrangement.phases):
            work = correlation.groups * correlation.items * correlation.channels * correlation.columns
            work *= math.prod(axis.positions * axis.taps for axis in axes)
            run_parallel(correlate_plainly, work, correlation, axes, image, filters, arithmetic, out)
        return

    per_word = 4 // image.itemsize
    staging = arrangement.staging[per_word]
    phases = [arrange_phase(correlation, staging, axes, per_word) for axes in itertools.product(*arrangement.phases)]
    if staging is not None:
        if (
            is_never_negative
            and per_word == 2
            and all(each.image_depth.length <= MOST_CARRIED_STEPS for each in phases)
        ):
            arithmetic = arithmetic._replace(is_centred=True)
        image = _staged(image, correlation, staging, arithmetic.is_centred)
    for phase in phases:
        _multiply(phase, image, filters, _panels(phase, filters, arithmetic.is_centred, recall), arithmetic, out)


def _staged(image: np.ndarray, correlation: Correlation, staging: Staging, is_centred: bool) -> np.ndarray:
    if staging.interleaved:
        lines = -(-correlation.groups // TILE_WORDS) * staging.pitches.group
        words = scratch((lines * TILE_WORDS,), np.uint32)
        run_parallel(stage_interleaved, 3 * words.size, image, correlation, staging, is_centred, words)
        return words.view(image.dtype).reshape(lines, -1)
    words = scratch((correlation.groups * staging.pitches.group,), np.uint32)
    run_parallel(stage_image, 2 * words.size, image, correlation, staging, is_centred, words)
    return words.view(image.dtype)


def _multiply(
    phase: Phase, image: np.ndarray, filters: np.ndarray, panels: _Panels, arithmetic: Arithmetic, out: np.ndarray
) -> None:
    words = phase.groups * phase.columns * phase.image_depth.length
    work = words * phase.image_rows.length // _PRODUCTS_PER_OPERATION + 2 * words + 4 * out.size
    run_parallel(multiply_blocks, work, image, filters, *panels, phase, arithmetic, out, new_counter())


def _panels(phase: Phase, filters: np.ndarray, is_centred: bool, recall: Recall | None) -> _Panels:
    if packs_in_passing(phase):
        return _NOT_PACKED
    if recall is None:
        return _packed(phase, filters, is_centred, is_kept=False)
    layout = phase.groups, phase.columns, phase.filters, phase.filter_depth, phase.paired_depth, is_centred
    size = 4 * phase.groups * phase.columns * phase.image_depth.length
    return recall(layout, size, functools.partial(_packed, phase, filters, is_centred))


def _packed(phase: Phase, filters: np.ndarray, is_centred: bool, is_kept: bool) -> _Panels:
    words = phase.groups * phase.columns * phase.image_depth.length
    # The tile reads its full width from a narrow panel too.
    panels = scratch((words + TILE_WORDS,), np.uint32, is_kept)
    panels[words:] = 0
    panel_steps = phase.groups * -(-phase.columns // TILE_WORDS) * phase.image_depth.length
    carries = np.empty(panel_steps if filters.dtype == np.int16 else 0, np.uint8)
    run_parallel(pack_filters, 4 * words, filters, phase, panels, carries, is_centred)
    return panels, carries
