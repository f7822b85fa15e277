"""Copies the operands into the words that the tile reads."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from xpusim.kernels.base.compiler import helper, inline, kernel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.matrix.arrangement import Phase, Staging
from xpusim.kernels.matrix.carries import widen_ranges
from xpusim.kernels.matrix.geometry import Correlation, Pitches, list_offsets
from xpusim.kernels.matrix.squares import SQUARE, transpose_pairs, transpose_square
from xpusim.kernels.matrix.tile import TILE_WORDS

_PACKING_DEPTH = 256


@kernel
def stage_image(
    part: int,
    parts: int,
    values: np.ndarray,
    correlation: Correlation,
    staging: Staging,
    words: np.ndarray,
    all_ranges: np.ndarray,
) -> None:
    """Each part notes the ranges of the int16 channels that it meets."""
    ranges = all_ranges[part]
    planes = correlation.groups * correlation.items * staging.channel_words
    for plane in range(planes * part // parts, planes * (part + 1) // parts):
        _stage_plane(values, correlation, staging, ranges, plane, words, plane * staging.pitches.inner)


@kernel
def stage_interleaved(
    part: int,
    parts: int,
    values: np.ndarray,
    correlation: Correlation,
    staging: Staging,
    words: np.ndarray,
    all_ranges: np.ndarray,
) -> None:
    """Stage `SQUARE` groups at a time, and turn them into lanes. Lanes past the last group repeat it."""
    ranges = all_ranges[part]
    group_planes, plane_words = correlation.items * staging.channel_words, staging.pitches.inner
    staged = np.empty(SQUARE * plane_words, np.uint32)
    jobs = -(-correlation.groups // TILE_WORDS) * group_planes
    for job in range(jobs * part // parts, jobs * (part + 1) // parts):
        panel, plane = divmod(job, group_planes)
        for first_lane in range(0, TILE_WORDS, SQUARE):
            for lane in range(SQUARE):
                group = min(panel * TILE_WORDS + first_lane + lane, correlation.groups - 1)
                source = group * group_planes + plane
                _stage_plane(values, correlation, staging, ranges, source, staged, lane * plane_words)
            for word in range(0, plane_words, SQUARE):
                target = (job * plane_words + word) * TILE_WORDS + first_lane
                transpose_square(staged, word, plane_words, words, target, TILE_WORDS)


@inline
def _stage_plane(
    values: np.ndarray,
    correlation: Correlation,
    staging: Staging,
    ranges: np.ndarray,
    plane: int,
    words: np.ndarray,
    target_plane: int,
) -> None:
    """Copy the staging box out of a plane, with zeros for padding. 16-bit channels are joined in pairs."""
    items, image = correlation.items, correlation.image
    _, height, width = correlation.image_size
    z_reach, y_reach, x_reach = staging.box
    per_word = 4 // values.itemsize
    skipped, run = x_reach.inside[0], x_reach.inside[1] - x_reach.inside[0]
    channel = plane % staging.channel_words * per_word
    sample = plane // staging.channel_words
    source_plane = sample // items * image.group + sample % items * image.outer + channel * image.inner
    partner = image.inner if channel + 1 < correlation.channels else 0
    if staging.is_whole_image:
        for index in range(z_reach.length * height * width):
            write(words, target_plane + index, _read_word(values, source_plane + index, partner))
    else:
        for index in range(staging.pitches.inner):
            write(words, target_plane + index, 0)
        for z in range(*z_reach.inside):
            for y in range(*y_reach.inside):
                line = (z_reach.first + z * z_reach.step) * height + y_reach.first + y * y_reach.step
                source = source_plane + line * width + x_reach.first + skipped * x_reach.step
                target = target_plane + (z * y_reach.length + y) * x_reach.length + skipped
                if x_reach.step == 1:  # Apart, so that it vectorises.
                    for x in range(run):
                        write(words, target + x, _read_word(values, source + x, partner))
                else:
                    for x in range(run):
                        write(words, target + x, _read_word(values, source + x * x_reach.step, partner))
    if per_word == 2:
        widen_ranges(words, target_plane, z_reach.length * y_reach.length * x_reach.length, ranges, channel)


def _read_word(values: np.ndarray, source: int, partner: int) -> Any:
    """The bits of a 32-bit value, or an int16 beside the one `partner` elements on (0 for none)."""


@overload(_read_word)
def _read_word_of_type(values: Any, source: Any, partner: Any) -> Any:
    def float_bits(values: Any, source: Any, partner: Any) -> Any:
        return np.float32(read(values, source)).view(np.uint32)

    def integer_bits(values: Any, source: Any, partner: Any) -> Any:
        return np.uint32(read(values, source))

    def pair(values: Any, source: Any, partner: Any) -> Any:
        second = np.uint16(read(values, source + partner)) * np.uint16(partner != 0)
        return np.uint32(np.uint16(read(values, source)) | second << 16)

    return {types.float32: float_bits, types.int32: integer_bits, types.int16: pair}[values.dtype]


@kernel
def pack_filters(part: int, parts: int, filters: np.ndarray, phase: Phase, panels: np.ndarray) -> None:
    """Lay out each panel of up to `TILE_WORDS` columns as [depth][column]."""
    depth = phase.filter_depth.length
    group_panels = -(-phase.columns // TILE_WORDS)
    all_panels = phase.groups * group_panels
    sources = np.empty(_PACKING_DEPTH, np.int64)
    jobs = -(-depth // _PACKING_DEPTH) * all_panels
    listed = -1
    for job in range(jobs * part // parts, jobs * (part + 1) // parts):
        block, panel = divmod(job, all_panels)
        first_step = block * _PACKING_DEPTH
        steps = min(_PACKING_DEPTH, depth - first_step)
        if block != listed:
            list_offsets(phase.filter_depth, first_step, steps, sources)
            listed = block
        group, first_column = panel // group_panels, panel % group_panels * TILE_WORDS
        width = min(TILE_WORDS, phase.columns - first_column)
        source = group * phase.filters.group + first_column * phase.filters.outer
        target = panels[(group * phase.columns + first_column) * depth + first_step * width :]
        pack_block(filters, phase.filters, source, sources[:steps], phase.paired_depth - first_step, width, target)


@helper
def pack_block(
    filters: np.ndarray,
    pitches: Pitches,
    source: int,
    step_offsets: np.ndarray,
    paired_steps: int,
    width: int,
    target: np.ndarray,
) -> None:
    """Pack some steps of one panel, whose first column starts at `source`. `step_offsets` ascend."""
    is_int16 = filters.itemsize == 2
    # An int16 whose partner lies next to it is a word already.
    joining = is_int16 and pitches.inner != 1
    square_span = (SQUARE - 1) * (2 if is_int16 and not joining else 1)
    square_steps = min(step_offsets.size, paired_steps) if is_int16 else step_offsets.size
    step = 0
    while step < step_offsets.size:
        line, target_at = source + step_offsets[step], step * width
        partner = pitches.inner if step < paired_steps else 0
        if pitches.outer == 1:
            for column in range(width):
                write(target, target_at + column, _read_word(filters, line + column, partner))
            step += 1
        elif (
            width % SQUARE == 0
            and step + SQUARE <= square_steps
            and step_offsets[step + SQUARE - 1] - step_offsets[step] == square_span
        ):
            for column in range(0, width, SQUARE):
                corner = line + column * pitches.outer
                if joining:
                    transpose_pairs(filters, corner, pitches.outer, target, target_at + column, width, partner)
                else:
                    transpose_square(filters, corner, pitches.outer, target, target_at + column, width)
            step += SQUARE
        else:
            for column in range(width):
                write(target, target_at + column, _read_word(filters, line + column * pitches.outer, partner))
            step += 1
